"""The checkout, the machine, and waiting for things on it."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
import yaml

PROJECT = Path(__file__).resolve().parents[3]
EXPORTER = Path(os.environ.get("MULTIPROC_EXPORTER", PROJECT / "build/multiproc-exporter"))
SANITIZED = EXPORTER.parent.name in ("address", "thread")
WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
NOBODY = 65534
OWN_PIDS = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
# Runs a test a second time on overlayfs, with a root that comes from the image.
ON_OVERLAY_TOO = pytest.mark.parametrize("folder", ["plain", "overlay"], indirect=True)


def require(condition, what):
    if not condition:
        (pytest.fail if os.environ.get("MULTIPROC_STRICT") else pytest.skip)(f"needs {what}")


def require_root():
    require(os.geteuid() == 0, "root")


def tool(name):
    require(shutil.which(name), name)
    return shutil.which(name)


def strace(folder, step, fault, nth):
    """A command prefix that injects a fault into a system call, and leaves its log in the folder's `trace`."""
    return [tool("strace"), "-o", folder / "trace", "-e", f"trace={step}", "-e", f"inject={step}:{fault}:when={nth}"]


def example(name):
    """The settings of a configuration that we ship, without its root."""
    settings = yaml.safe_load((PROJECT / f"config/{name}.yaml").read_text())
    settings.pop("root", None)
    return settings


def as_user(uid, *capabilities):
    """A command prefix."""
    granted = ",".join(["-all"] + [f"+{name}" for name in capabilities])
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", f"--inh-caps={granted}",
            f"--ambient-caps={granted}"]


def shell(*command, **options):
    """Its standard output. It must succeed."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


def wait_for(observe, seconds=30):
    """Returns the first true result."""
    deadline = time.monotonic() + seconds
    while not (result := observe()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(0.01)
    return result


def append(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a") as file:
        file.write(text)


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def hold_merge_thread(pid):
    """Code for a writer to run: it stops the daemon's merge thread, and no other, until it is killed."""
    return f"""
import ctypes, pathlib
[thread] = [int(task.name) for task in pathlib.Path("/proc/{pid}/task").iterdir()
            if (task / "comm").read_text() == "merge\\n"]
seize, interrupt = 0x4206, 0x4207
for request in (seize, interrupt):
    assert ctypes.CDLL(None).ptrace(request, thread, None, None) == 0"""


def free_ports(count=1):
    """The first of some adjacent ports, below those that the kernel hands out and apart from other workers'."""
    for first in range(20000 + 1000 * WORKER, 21000 + 1000 * WORKER, 20):
        if first not in free_ports.given and all(is_free(first + offset) for offset in range(count)):
            free_ports.given = free_ports.given[-20:] + [first]
            return first
    raise AssertionError("no free port")


free_ports.given = []


def is_free(port):
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
