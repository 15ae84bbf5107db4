"""The real program, as a daemon and as commands."""

import contextlib
import functools
import http.client
import json
import os
import re
import signal
import subprocess
import threading
from pathlib import Path

from .exposition import parse
from .host import EXPORTER, children, wait_for

OPENMETRICS = "application/openmetrics-text; version=1.0.0"
USAGE = {f"process_{name}" for name in ("cpu_seconds_total", "max_fds", "open_fds", "resident_memory_bytes",
                                        "start_time_seconds", "virtual_memory_bytes")}


def command(*arguments, prefix=(), program=EXPORTER, env=None, **options):
    environment = {name: value for name, value in os.environ.items() if name.upper() != "PROMETHEUS_MULTIPROC_DIR"}
    return subprocess.run([*map(str, prefix), program, *map(str, arguments)], capture_output=True, text=True,
                          env=environment | (env or {}), **options)


def output(*arguments, **options):
    done = command(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def of_shards(series):
    """Without the application's process_*, whose values no test can foretell."""
    return {key: value for key, value in series.items() if key.partition("{")[0] not in USAGE}


def lines_of_shards(text):
    return [line for line in text.splitlines() if not USAGE & set(re.findall(r"\w+", line))]


def dump(*arguments, **options):
    return of_shards(parse(output("dump", *arguments, **options)))


def fetch(connection, path, method="GET", **headers):
    connection.request(method, path, headers={name.replace("_", "-"): value for name, value in headers.items()})
    response = connection.getresponse()
    response.body = response.read()
    return response


class Server:
    """A daemon that something else has started, known by its log, which is in JSON."""

    def __init__(self, log_path):
        self.log_path = log_path
        self.tls = None
        wait_for(lambda: self.log("started"))
        self.host, port = self.log("listening")[-1]["address"].rsplit(":", 1)
        self.port = int(port)

    @functools.cached_property
    def pid(self):
        return int(self.log("started")[-1]["pid"])

    def log(self, message, **fields):
        lines = [json.loads(line) for line in self.log_path.read_text().split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if (fields | {"msg": message}).items() <= line.items()]

    def rank_port(self, rank):
        return int(self.log("listening for a rank", rank=str(rank))[-1]["address"].rsplit(":", 1)[1])

    def view_port(self, view):
        return int(self.log("listening for a view", view=view)[-1]["address"].rsplit(":", 1)[1])

    def connect(self, port=None):
        if self.tls:
            return http.client.HTTPSConnection(self.host, port or self.port, timeout=60, context=self.tls)
        return http.client.HTTPConnection(self.host, port or self.port, timeout=60)

    def get(self, path, method="GET", port=None, **headers):
        connection = self.connect(port)
        try:
            return fetch(connection, path, method, **headers)
        finally:
            connection.close()

    def text(self, path="/metrics/ranks", **options):
        response = self.get(path, **options)
        assert response.status == 200, response.body
        return response.body.decode()

    def everything(self, path="/metrics/ranks", **options):
        return parse(self.text(path, **options))

    def scrape(self, path="/metrics/ranks", **options):
        return of_shards(self.everything(path, **options))

    def combined(self):
        return self.scrape("/metrics/combined")

    def own(self, name):
        return self.scrape("/-/metrics")[f"multiproc_exporter_{name}"]

    def status(self):
        return json.loads(self.text("/api/status"))

    def health(self, rank=None, **options):
        """Of a rank, or of the service. Checks that the reply is one line, with the status that goes with it."""
        response = self.get("/health" if rank is None else f"/health/rank/{rank}", **options)
        [line] = response.body.decode().splitlines()
        health, reason = line.split(": ", 1)
        assert reason and response.status == (503 if health in ("starting", "stalled", "down") else 200), line
        return health

    def findings(self):
        return {finding["code"]: finding for finding in self.status()["findings"]}

    def expect_findings(self, *codes):
        """These and no others are present, counted, and were each logged once."""
        # Some are given only once the host's processes have been looked at.
        wait_for(lambda: self.findings().keys() >= set(codes))
        findings = self.status()["findings"]
        assert sorted({finding["code"] for finding in findings}) == sorted(codes), findings
        for finding in findings:
            assert self.own(f'findings{{code="{finding["code"]}"}}') >= 1
            about = {"code": finding["code"], "subject": finding["subject"]}
            assert len(self.log("finding", **about)) == len(self.log("finding cleared", **about)) + 1

    def reload(self):
        """Whether it was accepted."""
        accepted, refused = "configuration reloaded", "reload failed; keeping the old configuration"
        before = len(self.log(accepted)), len(self.log(refused))
        self.signal(signal.SIGHUP)
        wait_for(lambda: (len(self.log(accepted)), len(self.log(refused))) != before)
        return len(self.log(accepted)) > before[0]

    def signal(self, number):
        os.kill(self.pid, number)

    def proc(self, name):
        return Path(f"/proc/{self.pid}/{name}")

    def descriptors(self):
        """What each leads to, by its number. One may be closed while they are listed."""
        targets = {}
        for path in self.proc("fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                targets[path.name] = os.readlink(path)
        return targets

    def pause(self):
        self.signal(signal.SIGSTOP)
        wait_for(lambda: all(" T " in stat.read_text() for stat in self.proc("task").glob("*/stat")))

    def memory_kib(self, field="RssAnon"):
        return int(self.proc("status").read_text().split(f"{field}:")[1].split()[0])


class Daemon(Server):
    def __init__(self, log_path, arguments, prefix=(), program=EXPORTER, listen="127.0.0.1:0"):
        self.log_path = log_path
        self.expected_status = 0
        listening = ["--web.listen-address", listen] if listen else []
        with open(log_path, "w") as log:
            self.process = subprocess.Popen(
                [*map(str, prefix), program, "serve", "--log.format", "json", *listening, *map(str, arguments)],
                stdin=subprocess.DEVNULL, stderr=log)
        wait_for(lambda: self.log("started") or self.process.poll() is not None)
        assert self.process.poll() is None, log_path.read_text()
        super().__init__(log_path)
        # A prefix that enters a pid namespace forks.
        self.pid = self.process.pid
        while forked := children(self.pid):
            self.pid = forked[0]

    def crash(self):
        assert self.process.poll() is None, self.log_path.read_text()[-8000:]
        self.signal(signal.SIGKILL)
        self.process.wait()
        self.expected_status = -signal.SIGKILL

    def stop(self):
        """It must exit cleanly, which under a sanitizer also means without a report."""
        if self.process.poll() is None:
            self.signal(signal.SIGCONT)
            self.signal(signal.SIGTERM)
        assert self.process.wait(60) == self.expected_status, self.log_path.read_text()[-8000:]


class Repeating:
    """Calls `action` over and over on other threads while the block runs, and raises its first failure."""

    def __init__(self, action, threads=1, wait=True):
        """With `wait`, the block begins only after the first round."""
        self.waits = wait
        self.action, self.rounds, self.failures, self.stopping = action, 0, [], False
        self.threads = [threading.Thread(target=self.loop) for _ in range(threads)]

    def loop(self):
        try:
            while not self.stopping:
                self.action()
                self.rounds += 1
        except BaseException as failure:
            self.failures.append(failure)

    def wait_rounds(self, count=1):
        target = self.rounds + count
        wait_for(lambda: self.rounds >= target or self.failures, seconds=120)

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        self.wait_rounds(1 if self.waits else 0)
        return self

    def __exit__(self, failure, *_):
        if not failure:
            self.wait_rounds(len(self.threads) + 1)
        self.stopping = True
        for thread in self.threads:
            thread.join()
        if self.failures and not failure:
            raise self.failures[0]
