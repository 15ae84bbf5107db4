"""The installed units, under a real systemd in private namespaces."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness.exposition import parse
from harness.host import EXPORTER, as_user, hold_merge_thread, require, require_root, shell, tool, wait_for

pytestmark = pytest.mark.plain_build
UNIT = "multiproc-exporter.service"
APPLICATION = 61001
RUNNING = "fastdeploy:num_requests_running"
DEFAULT_ROOT = "/tmp/fd_prom_1234"


def stage_system(stage):
    shell("cmake", "--install", EXPORTER.parent, "--prefix", "/usr", env=os.environ | {"DESTDIR": str(stage)})
    units = stage / "etc/systemd/system"
    shutil.copytree(stage / "usr/lib/systemd/system", units)
    for name in ("systemd-journald.service", "systemd-journald.socket"):
        shutil.copy(f"/lib/systemd/system/{name}", units)
    for name in ("sysinit", "basic", "sockets", "shutdown"):
        (units / f"{name}.target").write_text("[Unit]\nDefaultDependencies=no\n")
    (units / "test.target").write_text("[Unit]\nWants=systemd-journald.service\nAfter=systemd-journald.service\n")
    (stage / "etc/passwd").write_text(f"root:x:0:0::/root:/bin/sh\nfastdeploy:x:{APPLICATION}:{APPLICATION}::/:\n")
    (stage / "etc/group").write_text(f"root:x:0:\nfastdeploy:x:{APPLICATION}:\n")
    (stage / "etc/machine-id").write_text("1" * 32 + "\n")
    (stage / "etc/multiproc-exporter").mkdir()
    shipped = (stage / "usr/share/multiproc-exporter/config.yaml").read_text()
    (stage / "etc/multiproc-exporter/config.yaml").write_text(shipped.replace("# root_owner", "root_owner"))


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
        (self.top / path).parent.mkdir(exist_ok=True)
        with open(self.top / path, "a") as file:
            file.write(text)

    def drop_in(self, name, text=None):
        shipped = self.top / "usr/share/multiproc-exporter/drop-ins" / name
        self.append(f"etc/systemd/system/{UNIT}.d/{name}", text or shipped.read_text())
        self.control("daemon-reload")

    def application(self, root=DEFAULT_ROOT):
        one = self.start_writer(prefix=[*self.enter, *as_user(APPLICATION)])
        one.run(f"os.umask(0o77); os.makedirs('{root}/dp0', exist_ok=True); use_directory('{root}/dp0')")
        return one

    def scrape(self, path="/metrics/combined", port=10190):
        return parse(self.get(path, port))

    def get(self, path, port=10190):
        return self.client.run(f"""
import http.client
connection = http.client.HTTPConnection("127.0.0.1", {port}, timeout=30)
connection.request("GET", {path!r})
result = connection.getresponse().read().decode()""")


@pytest.fixture
def system(folder, writer, cleanup):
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
    boot = cleanup.enter_context(subprocess.Popen(
        [Path(__file__).parent / "harness/boot_systemd.sh", cgroup, folder / "stage", folder / "top"],
        stdin=subprocess.DEVNULL))
    cleanup.callback(boot.kill)
    pid = wait_for(lambda: Path(f"/proc/{boot.pid}/task/{boot.pid}/children").read_text().strip())
    wait_for(lambda: Path(f"/proc/{pid}/comm").read_text() == "systemd\n")
    return System(pid, writer)


def test_start_scrape_see_a_death_reload_and_survive_sigkill(system):
    system.application().count("c", 2)
    engine = system.application().engine(num_requests_running=8)
    engine.fork()
    system.control("start", UNIT)
    assert system.show("StatusText").startswith("1 of 1 rank up")
    assert system.scrape()[RUNNING] == 8
    status = (system.top / f"proc/{system.show('MainPID')}/status").read_text()
    assert "Uid:\t0" not in status and "CapEff:\t0000000010080004" in status

    engine.kill()
    wait_for(lambda: system.scrape() == {"c_total": 2})
    wait_for(lambda: "rank_down" in system.journal("err"))
    assert "started" in system.journal("info")

    system.append("etc/multiproc-exporter/config.yaml", "labels: {model: ernie}\n")
    system.control("reload", UNIT)
    wait_for(lambda: system.scrape() == {'c_total{model="ernie"}': 2})

    system.control("kill", "--signal=KILL", UNIT)
    wait_for(lambda: system.show("NRestarts") == "1" and system.show("ActiveState") == "active")
    assert system.scrape() == {'c_total{model="ernie"}': 2}
    system.control("stop", UNIT)
    assert system.show("Result") == "success"


def test_socket_activation_beside_an_instance_of_the_template(system):
    system.application().count("c", 1)
    system.application("/tmp/other").count("c", 2)
    system.append("etc/multiproc-exporter/other.yaml", "root: /tmp/other\nweb: {listen: ['127.0.0.1:10191']}\n")
    system.control("start", "multiproc-exporter.socket", "multiproc-exporter@other.service")
    assert system.show("ActiveState") == "inactive"
    assert system.scrape() == {"c_total": 1} and system.scrape(port=10191) == {"c_total": 2}


def test_discovery_reaches_a_server_under_private_tmp_across_a_restart(system):
    (system.top / "etc/multiproc-exporter/config.yaml").write_text("discover: true\nroot_owner: fastdeploy\n")
    system.append("etc/server.py", """
import os, signal, tempfile
os.environ["PROMETHEUS_MULTIPROC_DIR"] = tempfile.mkdtemp()
import prometheus_client
prometheus_client.Counter("pid", "").inc(os.getpid())
signal.pause()""")
    system.append("etc/systemd/system/server.service",
                  "[Service]\nUser=fastdeploy\nPrivateTmp=yes\nExecStart=/usr/bin/python3 /etc/server.py\n")
    system.control("daemon-reload")
    system.control("start", UNIT)
    for _ in range(2):
        system.control("restart", "server.service")
        wait_for(lambda: f"pid_total {system.show('MainPID', 'server.service')}.0" in system.get("/metrics"))


def test_the_watchdog_notices_a_stuck_merge(system):
    system.drop_in("watchdog.conf", "[Service]\nWatchdogSec=2\nLimitCORE=0\n")
    system.control("start", UNIT)
    first = system.show("WatchdogTimestampMonotonic")
    wait_for(lambda: system.show("WatchdogTimestampMonotonic") != first)
    holder = system.start_writer(prefix=system.enter)
    holder.run(hold_merge_thread(system.show("MainPID")))
    wait_for(lambda: system.show("Result") == "watchdog")
    holder.kill()
    wait_for(lambda: system.show("NRestarts") == "1" and system.show("ActiveState") == "active")


def test_the_timer_restarts_a_stalled_server_and_no_other(system):
    check = "multiproc-restart-stalled@server"
    tool("curl")
    system.append("etc/systemd/system/server.service", "[Service]\nExecStart=sleep infinity\n")
    system.append(f"etc/systemd/system/{check}.timer.d/quick.conf",
                  "[Timer]\nOnActiveSec=1ms\nOnUnitInactiveSec=100ms\nAccuracySec=1ms\n")
    system.append(f"etc/systemd/system/{check}.service.d/quick.conf", "[Unit]\nStartLimitIntervalSec=0\n")
    system.append("etc/multiproc-exporter/config.yaml", "health: {stall_after: 500ms}\n")
    system.control("daemon-reload")
    system.control("start", "server.service", f"{check}.timer")
    first = system.show("MainPID", "server.service")

    def survives_two_checks():
        seen = set()
        wait_for(lambda: seen.add(system.show("LastTriggerUSecMonotonic", f"{check}.timer")) or len(seen) > 3)
        return system.show("MainPID", "server.service") == first

    assert survives_two_checks()
    engine = system.application().engine(batch=0)
    system.control("start", UNIT)
    assert survives_two_checks()
    engine.engine(num_requests_running=1)
    wait_for(lambda: system.show("MainPID", "server.service") not in (first, "0"))
    wait_for(lambda: "stalled: rank 0" in shell(*system.enter, "journalctl", "-t", "sh", "-p", "warning"))


def test_as_the_applications_user_with_no_capabilities(system):
    system.drop_in("application-user.conf")
    engine = system.application().engine(num_requests_running=8)
    engine.fork()
    system.control("start", UNIT)
    assert "CapEff:\t0000000000000000" in (system.top / f"proc/{system.show('MainPID')}/status").read_text()
    assert system.scrape()[RUNNING] == 8
    engine.kill()
    wait_for(lambda: system.scrape() == {})


@pytest.mark.parametrize("unit", [UNIT, "multiproc-exporter@config.service"])
def test_no_mount_is_writable(system, unit):
    system.control("start", unit)
    options = {}
    for line in (system.top / f"proc/{system.show('MainPID', unit)}/mountinfo").read_text().splitlines():
        options[line.split()[4]] = line.split()[5]
    assert {"/", "/run", "/dev"} <= options.keys()
    assert [path for path in options if not options[path].startswith("ro") and not path.startswith("/proc")] == []


def test_compaction_fails_without_its_drop_in_and_works_with_it_on_a_root_that_comes_late(system):
    def start_application():
        shell(*system.enter, "install", "-d", "-o", "fastdeploy", "/run/fastdeploy")
        system.application("/run/fastdeploy/metrics").count("c", 3).kill()

    (system.top / "etc/multiproc-exporter/config.yaml").write_text(
        "root: /run/fastdeploy/metrics\ncompaction: {enabled: true, interval: 100ms}\n")
    start_application()
    # With the capabilities, only the read-only file system is in the way.
    shipped = (system.top / "usr/share/multiproc-exporter/drop-ins/compaction.conf").read_text()
    system.drop_in("capabilities.conf", re.sub("^Read.*", "", shipped, flags=re.M))
    system.control("start", UNIT)
    wait_for(lambda: re.search("compaction_failing.*Read-only file system", system.journal("warning")))
    assert system.scrape("/-/metrics")["multiproc_exporter_compaction_failures_total"]

    system.drop_in("compaction.conf")
    archive = system.top / "run/fastdeploy/metrics/dp0/counter_archive.db"
    for restart in (True, False):
        shutil.rmtree(system.top / "run/fastdeploy")
        if restart:
            system.control("restart", UNIT)
        start_application()
        wait_for(archive.exists)
        assert archive.stat().st_uid == APPLICATION and system.scrape() == {"c_total": 3}
        wait_for(lambda: not system.scrape("/-/metrics")['multiproc_exporter_findings{code="compaction_failing"}'])


def test_the_units_verify_and_are_hardened(system):
    for unit in (UNIT, "multiproc-exporter@other.service"):
        shell(*system.enter, "systemd-analyze", "verify", "--man=no", "--recursive-errors=no", unit)
        verdict = shell(*system.enter, "systemd-analyze", "security", "--offline=yes", unit)
        assert float(re.search(r"Overall exposure level for \S+ ([0-9.]+)", verdict)[1]) <= 2.5
