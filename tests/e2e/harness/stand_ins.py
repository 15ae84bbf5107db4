"""Drives the servers of stand_in_process.py."""

import json
import os
import select
import socket
import time
from pathlib import Path

from .host import children, free_ports, wait_for
from .stand_in_process import HUNG, PREFILLING, SPINNING, WORKING
from .writers import NEWEST

SERVERS = ["fastdeploy", "vllm", "sglang"]
COMMANDS = {"fastdeploy": ["-m", "fastdeploy.entrypoints.openai.api_server"], "vllm": ["bin/vllm", "serve", "m"],
            "sglang": ["-m", "sglang.launch_server"]}
CLASSES = {"fastdeploy": "FastDeploy", "vllm": "Vllm", "sglang": "Sglang"}
STALL_AFTER = 2
BRISK = {"stall_after": f"{STALL_AFTER}s"}
ENDLESS = 10**9
IMPORT = f"""
import sys
sys.dont_write_bytecode = True
sys.path.append({str(Path(__file__).parent)!r})
import stand_in_process
"""


def healths_for(daemon, seconds=2.5 * STALL_AFTER, rank=None, meanwhile=lambda: None):
    """Each that it has in that time, which by default is long enough for a stall."""
    seen, until = set(), time.monotonic() + seconds
    wait_for(lambda: (meanwhile(), seen.add(daemon.health(rank)), time.sleep(0.04)) and time.monotonic() > until)
    return seen


def reach(daemon, health, rank=None, never=("stalled", "down")):
    def has_come():
        now = daemon.health(rank)
        assert now == health or now not in never, daemon.get("/health").body
        return now == health

    try:
        wait_for(has_come)
    except AssertionError as failure:
        raise AssertionError(f"not {health}: {daemon.get('/health').body}") from failure


class StandIn:
    def __init__(self, writer, server, place, flags, prefix=(), port=None, **options):
        self.server, self.port, self.clients = server, port or free_ports(), []
        self.api = writer(place, NEWEST, prefix=prefix, arguments=[
            *COMMANDS[server], *([] if port else ["--port", str(self.port)]), *flags])
        self.api.run(f"{IMPORT}declared['it'] = stand_in_process.{CLASSES[server]}(metric, {self.port}, **{options!r})")
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.give_up()

    def do(self, code):
        return self.api.run(f"it = declared['it']; result = it.{code}")

    def load(self):
        self.engines, self.workers = self.do("load()")
        return self

    def open(self, certificate=None):
        self.do(f"open({certificate and str(certificate)!r})")
        return self

    def kill(self):
        """Its other processes end with the first."""
        others = [os.pidfd_open(pid) for pid in children(self.api.pid) if pid in self.engines]
        self.give_up().api.kill()
        for other in others:
            assert select.select([other], [], [], 30)[0]
            os.close(other)

    def ready(self):
        """It has loaded, and served a request."""
        self.load().open().complete()
        return self

    def send(self, tokens=ENDLESS, rank=0, prompt="Hi", key=""):
        """The client waits until `give_up`."""
        path, request = "/v1/completions", {"prompt": prompt, "max_tokens": tokens}
        if self.server == "sglang":
            path = "/generate"
            request = {"input_ids": prompt, "sampling_params": {"max_new_tokens": tokens}, "routed_dp_rank": rank}
        body = json.dumps(request)
        client = socket.create_connection(("127.0.0.1", self.port), timeout=30)
        client.sendall(f"POST {path} HTTP/1.1\r\nX-data-parallel-rank: {rank}\r\nAuthorization: Bearer {key}\r\n"
                       f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
        self.clients.append(client)
        return self

    def complete(self, **options):
        """Returns the status."""
        with self.send(tokens=3, **options).clients.pop() as client:
            return int(client.recv(4096).split()[1])

    def give_up(self):
        while self.clients:
            self.clients.pop().close()
        return self

    def set_mode(self, mode, rank):
        self.do(f"set_mode({mode}, {rank})")
        return self

    def work(self, rank=0):
        return self.set_mode(WORKING, rank)

    def hang(self, rank=0):
        return self.set_mode(HUNG, rank)

    def spin(self):
        return self.set_mode(SPINNING, 0)

    def prefill(self):
        return self.set_mode(PREFILLING, 0)

    def leave_stale(self, running, rank=0):
        self.do(f"tell({rank}, 'stale', {running})")
        return self

    def defer(self, count):
        self.do(f"tell(0, 'defer', {count})")
        return self

    def pause(self, how):
        self.do(f"pause({how!r})")
        return self

    def misbehave(self, path, how):
        self.do(f"mischief.update({{{path!r}: {how!r}}})")
        return self

    def signal_engine(self, number, rank=0):
        os.kill(self.engines[rank], number)

    def asked(self, method=None):
        """The exporter's requests."""
        return [one for one in self.do("asked[-200:]") if method in (None, one["method"])]
