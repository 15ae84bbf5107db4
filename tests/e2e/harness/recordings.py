"""What real servers wrote, replayed with live writers. tests/README.md describes the files."""

import gzip
import json
import os
import select
import signal
import subprocess
import sys

from .host import PROJECT
from .writers import NEWEST, client_environment

FOLDER = PROJECT / "tests/recordings"
FASTDEPLOY, VLLM, SGLANG = (sorted(path.name.removesuffix(".json.gz") for path in FOLDER.glob(f"{server}-*.json.gz"))
                            for server in ("fastdeploy", "vllm", "sglang"))


def spell(sample, labels):
    """As `exposition.parse` does."""
    pairs = ",".join(f"{name}={json.dumps(value)}" for name, value in sorted(labels.items()))
    return sample + (f"{{{pairs}}}" if labels else "")


class Recording:
    def __init__(self, name):
        self.name, self.path = name, FOLDER / f"{name}.json.gz"
        self.data = json.loads(gzip.decompress(self.path.read_bytes()))
        self.endpoints = sorted(self.data["builtin"])
        self.pids = {}

    def at_zero(self, folder):
        """Makes it a run that has ended, and counted nothing."""
        for writer in self.data["writers"]:
            writer["alive"] = False
        for entry in self.entries(""):
            entry[3] = 0
        self.path = folder / "zero.json.gz"
        self.path.write_bytes(gzip.compress(json.dumps(self.data).encode()))
        return self

    def replay(self, spawn, top):
        """The root is `top`/metrics."""
        process = spawn(sys.executable, FOLDER / "replay.py", self.path, top, stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE, env=client_environment(NEWEST))
        self.pids = json.loads(process.stdout.readline())
        return self

    def kill(self, role=""):
        """Ends the live writers that have this in their role."""
        for writer in self.data["writers"]:
            if writer["alive"] and role in writer["role"]:
                pidfd = os.pidfd_open(self.pids[writer["id"]])
                signal.pidfd_send_signal(pidfd, signal.SIGKILL)
                assert select.select([pidfd], [], [], 30)[0]
                os.close(pidfd)

    def entries(self, kind, writers=None):
        """Each [metric, sample, labels, value, timestamp] in the shards of a kind, such as "gauge"."""
        return [entry for writer in writers or self.data["writers"] for path, entries in writer["shards"].items()
                if path.rsplit("/", 1)[1].startswith(kind) for entry in entries]

    def engines(self):
        return [writer for writer in self.data["writers"] if writer["alive"] and "ENGINE" in writer["role"]]

    def builtin(self, endpoint):
        """The server's own scrape, as (series, value) pairs. It may have a series twice."""
        return [(spell(sample, labels | ({"pid": str(self.pids[labels["pid"]])} if "pid" in labels else {})), value)
                for sample, labels, value in self.data["builtin"][endpoint]]

    def builtin_text(self, endpoint):
        return "".join(f"{series} {value!r}\n" for series, value in self.builtin(endpoint))
