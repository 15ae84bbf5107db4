"""Starts servers on loopback, and measures them."""

import contextlib
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
COMBINED = "/metrics/combined"
SETTINGS = "state_dir: state\ncompaction: {follow_rules: true}\n"
REPORT_IN_LUA = """
done = function(summary, latency)
  local e = summary.errors
  print(latency:percentile(50), summary.requests, e.connect + e.write + e.status + e.timeout, e.read)
end"""
NGINX = """
daemon off; master_process off; pid {folder}/nginx.pid; events {{}}
http {{
  access_log off; sendfile on; tcp_nopush on; keepalive_requests 100000000;
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder};
  server {{ listen 127.0.0.1:{port}; root {folder}; }}
}}"""


class Client:
    """One connection, with little overhead of its own."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.reader = self.socket.makefile("rb")
        self.buffer = bytearray()

    def get(self, path: str, headers: str = "", method: str = "GET") -> memoryview:
        """The body is valid until the next request."""
        self.socket.sendall(f"{method} {path} HTTP/1.1\r\nHost: bench\r\n{headers}\r\n".encode())
        if b" 200 " not in (status := self.reader.readline()):
            sys.exit(f"{path} gave {status!r}")
        length = 0
        while (line := self.reader.readline()) != b"\r\n":
            if line.lower().startswith(b"content-length:"):
                length = int(line[15:])
        if len(self.buffer) < length:
            self.buffer = bytearray(2 * length)
        body = memoryview(self.buffer)[:length]
        self.reader.readinto(body)
        return body

    def time(self, path: str) -> float:
        return timed(lambda: self.get(path))


class Server:
    def __init__(self, process: "subprocess.Popen[bytes]", port: int) -> None:
        self.process, self.port = process, port
        self.proc = Path(f"/proc/{process.pid}")
        self.peak_kib = 0
        while True:
            with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                return
            if process.poll() is not None:
                sys.exit(f"{process.args!r} failed")
            time.sleep(0.005)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def cpu_seconds(self) -> float:
        return sum(int(path.read_text().split()[0]) for path in self.proc.glob("task/*/schedstat")) / 1e9

    def cpu_percent(self, during: Callable[[], object]) -> float:
        before = self.cpu_seconds()
        seconds = timed(during)
        return 100 * (self.cpu_seconds() - before) / seconds

    def private_mib(self) -> float:
        """The peak so far: the highest sample, or the kernel's own peak less the files now mapped."""
        lines = [line.split() for line in (self.proc / "status").read_text().splitlines()]
        kib = {words[0]: int(words[1]) for words in lines if words[-1] == "kB"}
        self.peak_kib = max(self.peak_kib, kib["RssAnon:"], kib["VmHWM:"] - kib["RssFile:"] - kib["RssShmem:"])
        return self.peak_kib / 1024

    def fetch(self, path: str, headers: str = "") -> bytes:
        with meanwhile(self.private_mib, 0.005):
            return bytes(Client(self.port).get(path, headers))

    def own_metric(self, name: str) -> float:
        return float(self.fetch(f"/-/metrics?name[]=multiproc_exporter_{name}").split()[-1])


class Rig(contextlib.ExitStack):
    """Owns a temporary folder, and ends every process that it starts."""

    def __init__(self, build: Path, seconds: int, parent: Path | None = None) -> None:
        super().__init__()
        self.build, self.exporter, self.seconds = build, build / "multiproc-exporter", seconds
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="multiproc-bench-", dir=parent)))
        self.root = self.folder / "metrics"
        (self.folder / "config.yaml").write_text(SETTINGS)

    def source(self) -> tuple[object, ...]:
        """The exporter's arguments for the root and its settings."""
        return self.root, "--config.file", self.folder / "config.yaml"

    def spawn(self, *command: object, **options: Any) -> "subprocess.Popen[bytes]":
        process = self.enter_context(subprocess.Popen([str(word) for word in command], **options))
        self.callback(process.kill)
        return process

    def shape(self, name: str, scale: int = 1, below: str = "",
              prefix: tuple[str, ...] = ()) -> "subprocess.Popen[bytes]":
        process = self.spawn(*prefix, sys.executable, HERE / "shapes.py", name, self.root / below, scale,
                             stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        await_ready(process)
        return process

    def ours(self, *flags: str, program: Path | None = None) -> Server:
        port = free_port()
        return Server(self.spawn("prlimit", "--nofile=1024", program or self.exporter, *self.source(),
                                 "--log.level=error", f"--web.listen-address=127.0.0.1:{port}", *flags), port)

    def python(self, *directories: Path) -> Server:
        port = free_port()
        command = [sys.executable, HERE / "baseline.py", port, *directories]
        return Server(self.spawn(*command, stderr=subprocess.DEVNULL), port)

    def nginx(self, body: bytes) -> Server:
        port = free_port()
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        (folder / "body").write_bytes(body)
        (folder / "nginx.conf").write_text(NGINX.format(folder=folder, port=port))
        return Server(self.spawn("nginx", "-e", "stderr", "-c", folder / "nginx.conf"), port)

    def wrk(self, server: Server, path: str, *flags: str, seconds: float = 0) -> tuple[float, int, int]:
        """The median in seconds, the number of replies, and the number of failures."""
        script = self.folder / "report.lua"
        script.write_text(REPORT_IN_LUA)
        command = ["wrk", "-t1", "-c1", f"-d{round(seconds or self.seconds)}s", "--timeout=120s", f"-s{script}"]
        report = subprocess.check_output([*command, *flags, f"http://127.0.0.1:{server.port}{path}"], text=True)
        median, replies, failures, cut_short = map(int, report.split()[-4:])
        return median / 1e6, replies, failures + cut_short

    def take_turns(self, *targets: tuple[Server, str], flags: tuple[str, ...] = ()) -> list[float]:
        """The median time of each target. They have a second each in turn, so that all meet the same noise."""
        rounds = [[self.wrk(server, path, *flags, seconds=1) for server, path in targets] for _ in range(self.seconds)]
        if failures := sum(failed for turns in rounds for _, _, failed in turns):
            sys.exit(f"{failures} scrapes failed")
        return [statistics.median(median for median, _, _ in turns) for turns in zip(*rounds)]

    def beside_nginx(self, ours: Server, path: str, header: str = "", *flags: str) -> list[float]:
        nginx = self.nginx(ours.fetch(path, header))
        medians = self.take_turns((ours, path), (nginx, "/body"), flags=flags)
        nginx.stop()
        return medians

    def run_time(self, *command: object, runs: int = 5) -> float:
        words = [str(word) for word in command]
        quiet = subprocess.DEVNULL
        return statistics.median(
            timed(lambda: subprocess.run(words, stdout=quiet, stderr=quiet, check=True)) for _ in range(runs))


def await_ready(process: "subprocess.Popen[bytes]") -> None:
    if process.stdout is None or process.stdout.readline() != b"ready\n":
        sys.exit("the workload failed")


def tell(workload: "subprocess.Popen[bytes]", line: str) -> None:
    assert workload.stdin is not None
    workload.stdin.write(f"{line}\n".encode())
    await_ready(workload)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


@contextlib.contextmanager
def meanwhile(action: Callable[[], object], interval: float) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(interval):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
