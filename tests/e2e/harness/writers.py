"""Real prometheus_client processes. Each call returns once its write is complete."""

import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

from .host import PROJECT, require

SOURCE = Path(__file__).with_name("writer_process.py").read_text()
DEBIAN = "debian"
NEWEST = "0.26.0"
NARROW = "0.16.0"  # Its keys have help text, and its values no timestamp.


def client_environment(client):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if client != DEBIAN:
        path = PROJECT / f"build/tools/client-{client}"
        require((path / "prometheus_client").is_dir(), f"prometheus_client {client}")
        environment["PYTHONPATH"] = str(path)
    return environment


def make_link():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    return ours, theirs


class Writer:
    def __init__(self, link, crew, process=None):
        self.link, self.crew, self.process = link, crew, process
        # The kernel translates the pid, whatever namespace the writer is in.
        hello, [(_, _, credentials)], _, _ = link.recvmsg(16, socket.CMSG_SPACE(12))
        assert hello == b"hello"
        self.pid = struct.unpack("3i", credentials)[0]
        self.pidfd = os.pidfd_open(self.pid)
        crew.add(self)

    @classmethod
    def start(cls, crew, directory, client=DEBIAN, id=None, prefix=(), arguments=()):
        directory.mkdir(parents=True, exist_ok=True)
        environment = client_environment(client)
        environment["PROMETHEUS_MULTIPROC_DIR"] = environment["prometheus_multiproc_dir"] = str(directory)
        ours, theirs = make_link()
        with theirs:
            process = subprocess.Popen([*prefix, sys.executable, "-c", SOURCE, *arguments], stdin=theirs,
                                       env=environment, cwd="/")
        return cls(ours, crew, process).go_to(id=id)

    def fork(self, directory=None, id=None):
        ours, theirs = make_link()
        with theirs:
            socket.send_fds(self.link, [b"fork"], [theirs.fileno()])
        return Writer(ours, self.crew).go_to(directory, id)

    def go_to(self, directory=None, id=None):
        """Files that it has open stay where they are."""
        if directory is not None:
            directory.mkdir(parents=True, exist_ok=True)
            self.run(f"use_directory({str(directory)!r})")
        if id is not None:
            self.run(f"use_id({id!r})")
        return self

    def begin(self, code):
        self.link.sendall(code.encode())

    def finish(self):
        reply = json.loads(self.link.recv(1 << 18))
        assert "error" not in reply, reply["error"]
        return reply["result"]

    def run(self, code):
        """Returns what the code leaves in `result`."""
        self.begin(code)
        return self.finish()

    def apply(self, kind, name, labels, method, value, **options):
        options = {key: option for key, option in options.items() if option is not None}
        self.run(f"metric({kind!r}, {name!a}, {labels or {}!a}, **{options!a}).{method}(float('{value}'))")
        return self

    def count(self, name, amount=1, labels=None, help=None):
        return self.apply("Counter", name, labels, "inc", amount, help=help)

    def set(self, name, value, mode="livesum", labels=None, help=None):
        return self.apply("Gauge", name, labels, "set", value, multiprocess_mode=mode, help=help)

    def observe(self, name, value, buckets=(1, 10), labels=None):
        return self.apply("Histogram", name, labels, "observe", value, buckets=buckets)

    def summarise(self, name, value, labels=None):
        return self.apply("Summary", name, labels, "observe", value)

    def engine(self, mode="livesum", batch=64, **gauges):
        """Sets FastDeploy's marker, and some of its gauges."""
        for name, value in {"max_batch_size": batch, **gauges}.items():
            self.set(f"fastdeploy:{name}", value, mode)
        return self

    def count_many(self, name, first, last):
        self.run(f"for n in range({first}, {last}): metric('Counter', {name!r}, {{'n': n}}).inc(n)")
        return self

    def signal(self, number):
        signal.pidfd_send_signal(self.pidfd, number)

    def kill(self, reap=True):
        if self in self.crew:
            try:
                self.signal(signal.SIGKILL)
            except ProcessLookupError:
                pass
            assert select.select([self.pidfd], [], [], 30)[0]
            self.crew.remove(self)
            os.close(self.pidfd)
            self.link.close()
        if reap and self.process:
            self.process.wait()
        return self
