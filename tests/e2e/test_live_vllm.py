"""vLLM itself under `run`, beside its own /health. `scripts/test --live` runs this where there is only loopback."""

import http.client
import itertools
import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from harness.exporter import Repeating, Server, fetch, output
from harness.exposition import parse, values
from harness.host import EXPORTER, PROJECT, children, free_ports, wait_for
from harness.servers import Prometheus, job
from harness.traffic import queries

pytestmark = [pytest.mark.live, pytest.mark.timeout(0)]
INSTALLED = PROJECT / "build/tools/vllm"
MODEL = {
    "config.json": {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "hidden_size": 8, "vocab_size": 4,
                    "intermediate_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1, "eos_token_id": 2,
                    "max_position_embeddings": 8192, "torch_dtype": "float16"},
    "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "end", "unk_token": "other"},
    "tokenizer.json": {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": {
        "type": "WordLevel", "unk_token": "other", "vocab": {"other": 0, "start": 1, "end": 2, "word": 3}}}}


def descendants(pid):
    return [one for child in children(pid) for one in (child, *descendants(child))]


def saved_incidents():
    return json.loads(output("incidents", "--json"))["incidents"][::-1]


class Vllm:
    def __init__(self, folder, cleanup, servers, stall_after):
        assert [name for _, name in socket.if_nameindex() if name != "lo" and is_up(name)] == []
        self.folder, self.port, self.clients, self.stall_after = folder, free_ports(), [], stall_after
        for name, content in MODEL.items():
            (folder / name).write_text(json.dumps(content))
        (folder / "exporter.yaml").write_text(f"health: {{stall_after: {stall_after}s}}" if stall_after != 120 else "")
        environment = os.environ | dict.fromkeys(
            ["VLLM_NO_USAGE_STATS", "HF_HUB_OFFLINE", "VLLM_SERVER_DEV_MODE", "PYTHONDONTWRITEBYTECODE"], "1") | {
            "PYTHONPATH": f"{PROJECT}/tests/live/plugin:{INSTALLED}/package/lib/python3.11/site-packages",
            "VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "NO_GPU_CONTROL": str(folder), "HOME": str(folder)}
        with open(folder / "log", "w") as log:
            self.process = subprocess.Popen([
                EXPORTER, "run", "--log.format=json", "--web.listen-address=127.0.0.1:0",
                f"--config.file={folder}/exporter.yaml", "--", INSTALLED / "runtime/bin/python",
                INSTALLED / "package/bin/vllm", "serve", folder, "--host=127.0.0.1", f"--port={self.port}",
                "--max-num-seqs=8", "--max-num-batched-tokens=256", "--enforce-eager", "--enable-sleep-mode",
                f"--api-server-count={servers}", f"--data-parallel-size={servers}", "--api-key=secret"],
                stdout=log, stderr=log, env=environment, start_new_session=True)
        cleanup.callback(self.end)
        self.daemon = Server(folder / "log")

    def end(self):
        self.give_up()
        try:
            os.killpg(self.process.pid, signal.SIGKILL)
        except ProcessLookupError:
            pass
        self.process.wait()

    def ask(self, path, method="GET"):
        """The status, or 0 if there is none in 3 s."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=3)
        try:
            return fetch(connection, path, method).status
        except OSError:
            return 0
        finally:
            connection.close()

    def send(self, count=1, tokens=8000, words=3):
        body = json.dumps({"prompt": "word " * words, "max_tokens": tokens, "stream": tokens > 100})
        head = ("POST /v1/completions HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer secret\r\n"
                f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n")
        for _ in range(count):
            self.clients.append(socket.create_connection(("127.0.0.1", self.port), timeout=60))
            self.clients[-1].sendall(head.encode() + body.encode())

    def complete(self, words=3):
        self.send(tokens=3, words=words)
        with self.clients.pop() as client:
            return int(client.recv(4096).split()[1])

    def give_up(self):
        while self.clients:
            self.clients.pop().close()

    def processes(self, title):
        found = [pid for pid in descendants(self.process.pid) if title in Path(f"/proc/{pid}/cmdline").read_text()]
        return found or [self.process.pid]

    def running(self):
        reply = self.daemon.get("/metrics/view/gateway")
        return values(parse(reply.body.decode()), "vllm:num_requests_running")[0] if reply.status == 200 else -1

    def health(self):
        """`down` too once the exporter has gone with the server."""
        try:
            return self.daemon.health()
        except (OSError, http.client.HTTPException):
            self.process.wait(30)
            return "down"

    def hold(self, seconds, allowed):
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            assert self.health() in allowed, self.daemon.get("/health").body
            time.sleep(0.1)

    def start(self):
        begun = time.monotonic()
        while self.ask("/health") != 200:
            health = self.health()
            assert health == "starting" or self.ask("/health") == 200, self.daemon.log_path.read_text()[-3000:]
            time.sleep(0.1)
        opened = time.monotonic()
        wait_for(lambda: self.health() == "idle")
        print(f"  start: `starting` for {opened - begun:.0f} s, and `idle` {time.monotonic() - opened:.1f} s after "
              "its own 200")
        return self

    def expect(self, story, health):
        """Prints how long each took to tell."""
        begun, theirs, earlier = time.time(), [], len(saved_incidents())

        def watch_theirs():
            if not theirs and self.ask("/health") != 200:
                theirs.append(f"failed after {time.time() - begun:.1f} s")
            time.sleep(0.2)

        with Repeating(watch_theirs, wait=False):
            wait_for(lambda: time.sleep(0.1) or self.health() == health, seconds=2 * self.stall_after + 30)
            ours = time.time() - begun
        print(f"  {story}: `{health}` after {ours:.1f} s; its own /health {theirs[0] if theirs else 'stayed 200'}")
        incident = wait_for(lambda: saved_incidents()[earlier:])[0]
        assert incident["kind"] == {"stalled": "stall", "down": "death", "paused": "pause"}[health]
        assert abs(incident["began"] - begun) < 8 and "secret" not in json.dumps(incident)
        print(f"    recorded as from {incident['began'] - begun:+.1f} s: {incident['summary']}. {incident['cause']}")

    def recover(self):
        (self.folder / "hang").unlink(missing_ok=True)
        self.give_up()
        assert self.complete() == 200
        wait_for(lambda: self.health() == "idle", seconds=3 * self.stall_after)


def is_up(interface):
    return "UP" in subprocess.run(["ip", "-brief", "link", "show", interface], capture_output=True, text=True).stdout


@pytest.fixture(params=[1, 2], ids=["one API server", "two API servers"])
def vllm(request, folder, cleanup, pytestconfig):
    print()
    return Vllm(folder, cleanup, request.param, pytestconfig.getoption("live_stall_after")).start()


def disconnect_again_and_again(vllm):
    def raw_running():
        return sum(values(vllm.daemon.scrape(), "vllm:num_requests_running"))

    stale, seen = 0, []
    with Repeating(lambda: seen.append(vllm.health()) or time.sleep(0.02)):
        for _ in range(100):
            vllm.send(8)
            wait_for(lambda: raw_running() == 8)
            vllm.give_up()
            deadline = time.monotonic() + 0.7
            wait_for(lambda: raw_running() == 0 or time.monotonic() > deadline)
            if raw_running() > 0:
                stale += 1
                wait_for(lambda: vllm.running() == 0)
                # The first such gauge is left alone for longer than a stall takes.
                vllm.hold(1.3 * vllm.stall_after if stale == 1 else 0, {"idle", "unknown"})
    assert not {"stalled", "down"} & set(seen)
    print(f"  100 rounds of disconnects: {stale} left a stale gauge; none of {len(seen)} verdicts was stalled or down")


def test_through_load_disconnects_hangs_sleep_and_an_engines_death(vllm):
    tests = 'multiproc_exporter_server_requests_total{kind="test",outcome="2xx"}'
    vllm.hold(vllm.stall_after / 2, {"idle"})
    vllm.send(12)
    wait_for(lambda: vllm.running() >= 8)
    vllm.hold(vllm.stall_after / 4, {"busy"})
    assert vllm.complete(words=9000) == 400 and tests not in vllm.daemon.scrape("/-/metrics")
    vllm.recover()
    disconnect_again_and_again(vllm)

    hang = vllm.folder / "hang"
    for story, clients_leave in ("a hang under load", False), ("a hang whose clients give up", True):
        vllm.recover()
        vllm.send(4)
        wait_for(lambda: vllm.running() == 4)
        hang.touch()
        if clients_leave:
            vllm.hold(1, {"busy"})  # Their patience.
            vllm.give_up()
        vllm.expect(story, "stalled")

    for story, engines in ("a hang in the first step", []), ("a deadlock while idle", vllm.processes("EngineCore")):
        vllm.recover()
        vllm.hold(6, {"idle"})
        hang.touch()
        for engine in engines:
            os.kill(engine, signal.SIGUSR1)
        vllm.send(2)
        vllm.hold(1, {"idle", "busy"})  # The clients' patience.
        vllm.give_up()
        vllm.expect(story, "stalled")

    for story, title in ("a stopped engine", "EngineCore"), ("stopped API servers", "APIServer"):
        vllm.recover()
        stopped = vllm.processes(title)
        for pid in stopped:
            os.kill(pid, signal.SIGSTOP)
        vllm.expect(story, "stalled")
        for pid in stopped:
            os.kill(pid, signal.SIGCONT)

    vllm.recover()
    assert vllm.ask("/sleep", "POST") == 200
    vllm.expect("sleep", "paused")
    vllm.hold(1.3 * vllm.stall_after, {"paused"})
    assert [vllm.daemon.get(path).status for path in ("/health/ready", "/health/live", "/metrics/view/gateway")] == [
        503, 200, 503]
    assert vllm.ask("/wake_up", "POST") == 200
    vllm.recover()

    vllm.send(4)
    wait_for(lambda: vllm.running() == 4)
    os.kill(vllm.processes("EngineCore")[-1], signal.SIGKILL)
    vllm.expect("an engine's death", "down")


def test_an_api_servers_death(vllm):
    assert vllm.complete() == 200
    os.kill(vllm.processes("APIServer")[-1], signal.SIGKILL)
    vllm.expect("an API server's death", "down")


def test_latency_under_a_changing_load_agrees_with_prometheus(vllm, spawn, folder):
    prometheus = Prometheus(spawn, folder).start(scrape_configs=[job("it", f"127.0.0.1:{vllm.daemon.port}")])
    until, rounds = time.time() + 90, itertools.count()
    while time.time() < until:
        number = next(rounds)
        vllm.send(4 + number % 9, tokens=5 + number % 7, words=20 + 37 * (number % 5))
        for client in vllm.clients:
            assert client.recv(4096).split()[1] == b"200"
        vllm.give_up()
    ranks = vllm.daemon.status()["ranks"]
    wanted = queries("vllm", "engine")
    wanted["requests_per_second"] = "sum by (engine) (rate(vllm:request_success_total[1m]))"
    del wanted["acceptance"]
    for key, query in wanted.items():
        ours, theirs = {str(rank["rank"]): rank["recent"][key] for rank in ranks}, prometheus.values(query, "engine")
        print(f"  {key}: ours {ours}, Prometheus {theirs}")
        assert ours == pytest.approx(theirs, rel=0.1)
    print(output("top", "--once", vllm.daemon.port))
