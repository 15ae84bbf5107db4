"""A real systemd in private namespaces."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from .exporter import of_shards
from .exposition import parse
from .host import append, as_user, children, require, require_root, shell, tool, wait_for

UNIT = "multiproc-exporter.service"
CONFIG = "etc/multiproc-exporter/config.yaml"
APPLICATION = 61001
DEFAULT_ROOT = "/tmp/fd_prom_1234"


class System:
    def __init__(self, pid, writer):
        self.enter = ["nsenter", f"--target={pid}", "--all"]
        self.top = Path(f"/proc/{pid}/root")
        self.start_writer = writer
        wait_for(lambda: subprocess.run([*self.enter, "systemctl", "is-active", "test.target"],
                                        capture_output=True).returncode == 0)
        self.client = writer(prefix=self.enter)

    def control(self, *arguments):
        return shell(*self.enter, "systemctl", *arguments)

    def show(self, name, unit=UNIT):
        return self.control("show", "--value", "-p", name, unit).strip()

    def journal(self, priority):
        return shell(*self.enter, "journalctl", "-u", UNIT, "-p", f"{priority}..{priority}", "-o", "cat")

    def append(self, path, text):
        append(self.top / path, text)

    def drop_in(self, name, text=None):
        shipped = self.top / "usr/share/multiproc-exporter/drop-ins" / name
        self.append(f"etc/systemd/system/{UNIT}.d/{name}", text or shipped.read_text())
        self.control("daemon-reload")

    def application(self, root=DEFAULT_ROOT):
        one = self.start_writer(prefix=[*self.enter, *as_user(APPLICATION)])
        one.run(f"os.umask(0o77); os.makedirs('{root}/dp0', exist_ok=True); use_directory('{root}/dp0')")
        return one

    def scrape(self, path="/metrics/combined", port=10190):
        return of_shards(parse(self.get(path, port)))

    def get(self, path, port=10190):
        return self.client.run(f"""
import http.client
connection = http.client.HTTPConnection("127.0.0.1", {port}, timeout=30)
connection.request("GET", {path!r})
result = connection.getresponse().read().decode()""")


def stage_system(stage):
    units = stage / "etc/systemd/system"
    units.mkdir(parents=True)
    for name in ("systemd-journald.service", "systemd-journald.socket"):
        shutil.copy(f"/lib/systemd/system/{name}", units)
    for name in ("sysinit", "basic", "sockets", "shutdown"):
        (units / f"{name}.target").write_text("[Unit]\nDefaultDependencies=no\n")
    (units / "test.target").write_text("[Unit]\nWants=systemd-journald.service\nAfter=systemd-journald.service\n")
    (stage / "etc/passwd").write_text(f"root:x:0:0::/root:/bin/sh\nfastdeploy:x:{APPLICATION}:{APPLICATION}::/:\n")
    (stage / "etc/group").write_text(f"root:x:0:\nfastdeploy:x:{APPLICATION}:\n")
    (stage / "etc/machine-id").write_text("1" * 32 + "\n")


def boot(folder, writer, cleanup):
    require_root()
    tool("systemctl")
    hierarchy = re.search(r"^\S+ (\S+) cgroup2 rw", Path("/proc/mounts").read_text(), re.M)
    require(hierarchy, "a writable cgroup2 hierarchy")
    own = re.search(r"^0::/(.*)", Path("/proc/self/cgroup").read_text(), re.M)[1]
    cgroup = Path(hierarchy[1], own, folder.name)
    cgroup.mkdir()
    cleanup.callback(lambda: [os.rmdir(path) for path, _, _ in os.walk(cgroup, topdown=False)])
    cleanup.callback(wait_for, lambda: "populated 0" in (cgroup / "cgroup.events").read_text())
    stage_system(folder / "stage")
    (folder / "top").mkdir()
    booting = cleanup.enter_context(subprocess.Popen(
        [Path(__file__).with_name("boot_systemd.sh"), cgroup, folder / "stage", folder / "top"],
        stdin=subprocess.DEVNULL))
    cleanup.callback(booting.kill)
    [pid] = wait_for(lambda: children(booting.pid))
    wait_for(lambda: Path(f"/proc/{pid}/comm").read_text() == "systemd\n")
    return System(pid, writer)
