"""The installed units, under a real systemd in private namespaces."""

import json
import os
import re
import shutil
import subprocess

import pytest
from harness.host import EXPORTER, PROJECT, hold_merge_thread, shell, tool, wait_for
from harness.systemd import APPLICATION, CONFIG, DEFAULT_ROOT, UNIT

pytestmark = pytest.mark.plain_build
RUNNING = "fastdeploy:num_requests_running"


@pytest.fixture
def system(bare_system, folder):
    """With what `cmake --install` gives."""
    stage = folder / "installed"
    shell("cmake", "--install", PROJECT / "build", "--prefix", "/usr", env=os.environ | {"DESTDIR": str(stage)})
    shutil.copy(EXPORTER, stage / "usr/bin")
    shutil.copytree(stage, bare_system.top, dirs_exist_ok=True)
    shell(*bare_system.enter, "systemd-sysusers", "multiproc-exporter.conf")
    shipped = (stage / "usr/share/multiproc-exporter/config.yaml").read_text()
    bare_system.append(CONFIG, shipped.replace("# root_owner: inference", "root_owner: fastdeploy"))
    bare_system.control("daemon-reload")
    return bare_system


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

    system.append(CONFIG, "labels: {model: ernie}\n")
    system.control("reload", UNIT)
    assert system.scrape() == {'c_total{model="ernie"}': 2}

    system.control("kill", "--signal=KILL", UNIT)
    wait_for(lambda: system.show("NRestarts") == "1" and system.show("ActiveState") == "active")
    assert system.scrape() == {'c_total{model="ernie"}': 2}
    system.control("stop", UNIT)
    assert system.show("Result") == "success"


def test_reload_fails_when_the_configuration_is_refused(system):
    system.application().count("c", 2)
    system.control("start", UNIT)
    pid, good = system.show("MainPID"), (system.top / CONFIG).read_text()
    system.append(CONFIG, "lables: {model: ernie}\n")
    assert subprocess.run([*system.enter, "systemctl", "reload", UNIT], capture_output=True).returncode != 0
    wait_for(lambda: "lables" in system.journal("err"))
    assert system.scrape() == {"c_total": 2}
    (system.top / CONFIG).write_text(good)
    system.control("reload", UNIT)
    assert (system.show("MainPID"), system.show("ActiveState")) == (pid, "active")


def test_socket_activation_beside_an_instance_of_the_template(system):
    system.application().count("c", 1)
    system.application("/tmp/other").count("c", 2)
    system.append(CONFIG, f"root: {DEFAULT_ROOT}\n")
    system.append("etc/multiproc-exporter/other.yaml", "root: /tmp/other\nweb: {listen: ['127.0.0.1:10191']}\n")
    system.control("start", "multiproc-exporter.socket", "multiproc-exporter@other.service")
    assert system.show("ActiveState") == "inactive"
    assert system.scrape() == {"c_total": 1} and system.scrape(port=10191) == {"c_total": 2}


def test_discovery_reaches_a_server_under_private_tmp_across_a_restart(system):
    (system.top / CONFIG).write_text("discover: true\nroot_owner: fastdeploy\n")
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


def test_on_incident_may_trace_only_with_its_drop_in_and_root_finds_the_incidents(system):
    seize = "import ctypes, sys; print(ctypes.CDLL(None).ptrace(0x4206, int(sys.argv[1]), None, None))"
    system.append(CONFIG, f"health: {{stall_after: 2s, on_incident: [python3, -c, '{seize}', '{{pid}}']}}\n")
    system.application().engine(num_requests_running=8).count("fastdeploy:generation_tokens")
    for expected in ("-1\n", "0\n"):
        system.control("start", UNIT)
        wait_for(lambda: system.get("/health/live").startswith("stalled"))
        system.control("stop", UNIT)
        listed = shell(*system.enter, "env", "-u", "STATE_DIRECTORY", "multiproc-exporter", "incidents", "--json")
        assert [one["output"] for one in json.loads(listed)["incidents"]] == [expected]
        shell(*system.enter, "rm", "-r", "/var/lib/multiproc-exporter")
        system.drop_in("on-incident.conf")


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


class RestartTimer:
    """It watches a unit that only sleeps, as a launcher does that outlives its ranks."""

    CHECK = "multiproc-restart-stalled@server"

    def __init__(self, system, environment):
        self.system = system
        tool("curl")
        system.append("etc/systemd/system/server.service", "[Service]\nExecStart=sleep infinity\n")
        system.append(f"etc/systemd/system/{self.CHECK}.timer.d/quick.conf",
                      "[Timer]\nOnActiveSec=1ms\nOnUnitInactiveSec=100ms\nAccuracySec=1ms\n")
        system.append(f"etc/systemd/system/{self.CHECK}.service.d/quick.conf",
                      f"[Unit]\nStartLimitIntervalSec=0\n[Service]\nEnvironment={environment}\n")
        system.append(CONFIG, "health: {stall_after: 500ms}\n")
        system.control("daemon-reload")
        system.control("start", "server.service")
        system.control("enable", "--now", f"{self.CHECK}.timer")
        self.pid = system.show("MainPID", "server.service")

    def survives_two_checks(self):
        seen = set()
        wait_for(lambda: seen.add(self.system.show("LastTriggerUSecMonotonic", f"{self.CHECK}.timer")) or len(seen) > 3)
        return self.system.show("MainPID", "server.service") == self.pid

    def await_restart(self):
        """Returns its time in seconds."""
        self.pid = wait_for(lambda: {self.system.show("MainPID", "server.service")} - {self.pid, "0"}).pop()
        return int(self.system.show("ExecMainStartTimestampMonotonic", "server.service")) / 1e6


@pytest.mark.parametrize("environment", ["", "HEALTH_URL=http://127.0.0.1:10190/health/rank/0"])
def test_the_timer_restarts_a_stalled_server_ever_more_slowly(system, environment):
    timer = RestartTimer(system, f"PAUSE=2 {environment}")
    assert timer.survives_two_checks()
    engine = system.application().engine(batch=0)
    system.control("start", UNIT)
    assert timer.survives_two_checks()
    engine.engine(num_requests_running=1)
    first, second, third = (timer.await_restart() for _ in range(3))
    # The unit counts whole seconds.
    assert second - first > 2 - 1.2 and third - second > 4 - 1.2
    wait_for(lambda: "stalled: " in shell(*system.enter, "journalctl", "-t", "sh", "-p", "warning"))


def test_the_timer_restarts_a_unit_with_a_dead_rank_once(system):
    timer = RestartTimer(system, "PAUSE=0")
    engine = system.application().engine()
    system.control("start", UNIT)
    assert timer.survives_two_checks()
    engine.kill()
    timer.await_restart()
    assert timer.survives_two_checks() and system.get("/health").startswith("down")


def test_the_timer_has_only_keys_that_systemd_239_knows():
    """It ignores any other, such as a condition."""
    known = """Description Documentation Type Environment RuntimeDirectory RuntimeDirectoryPreserve WorkingDirectory
               ExecStart LogLevelMax SyslogLevel OnActiveSec OnUnitInactiveSec AccuracySec WantedBy""".split()
    text = "".join(path.read_text() for path in (PROJECT / "systemd").glob("multiproc-restart-stalled@.*"))
    assert set(re.findall(r"^(\w+)=", text, re.M)) == set(known)


def test_as_the_applications_user_with_no_capabilities(system):
    system.drop_in("application-user.conf")
    engine = system.application().engine(num_requests_running=8)
    engine.fork()
    system.control("start", UNIT)
    assert "CapEff:\t0000000000000000" in (system.top / f"proc/{system.show('MainPID')}/status").read_text()
    system.control("reload", UNIT)
    assert system.scrape()[RUNNING] == 8
    engine.kill()
    wait_for(lambda: system.scrape() == {})


@pytest.mark.parametrize("unit, state", [(UNIT, "/var/lib/multiproc-exporter"),
                                         ("multiproc-exporter@config.service", "/var/lib/multiproc-exporter-config")])
def test_only_the_state_directory_is_writable(system, unit, state):
    system.control("start", unit)
    options = {}
    for line in (system.top / f"proc/{system.show('MainPID', unit)}/mountinfo").read_text().splitlines():
        options[line.split()[4]] = line.split()[5]
    assert {"/", "/run", "/dev"} <= options.keys()
    # Since version 254, systemd lets every service watch its own memory pressure.
    writable = [path for path in options if not options[path].startswith("ro") and not path.endswith("memory.pressure")]
    assert [path for path in writable if not path.startswith("/proc")] == [state]


def test_compaction_fails_without_its_drop_in_and_works_with_it_on_a_root_that_comes_late(system):
    def start_application():
        shell(*system.enter, "install", "-d", "-o", "fastdeploy", "/run/fastdeploy")
        system.application("/run/fastdeploy/metrics").count("c", 3).kill()

    (system.top / CONFIG).write_text(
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
