"""Each row of the table of health, and all that shows it."""

import json
import re
import signal
import time
from pathlib import Path

import pytest
from harness.exporter import command, output
from harness.host import NOBODY, OWN_PIDS, as_user, require, require_root, wait_for
from harness.rank import QUICK, STALL_AFTER, TOKENS, Rank, verdicts_for_two_windows


@pytest.fixture
def rank(writer):
    return Rank(writer(0), writer(0))


def await_health(daemon, health):
    wait_for(lambda: daemon.health(0) == health)


@pytest.mark.concurrent
def test_from_starting_to_down(rank, serve):
    daemon = serve(health=QUICK)
    assert daemon.health(0) == daemon.health() == "starting"
    rank.load()
    assert verdicts_for_two_windows(daemon) == {"idle"}
    rank.work(3, 2).generate()
    assert verdicts_for_two_windows(daemon) == {"busy"}
    daemon.expect_findings()

    hung = time.time()
    rank.hang().receive()
    await_health(daemon, "stalled")
    [shown] = daemon.status()["ranks"]
    assert hung <= shown["last_progress"] <= time.time() - STALL_AFTER + 0.05
    assert shown["health_since"] == pytest.approx(shown["last_progress"], abs=0.2)
    assert shown["state"] == "up" and shown["health_reason"].startswith("3 running and 2 queued, and no progress for")
    assert shown["health_reason"].endswith(f"; its engine is {rank.engine.pid}")
    assert shown["signals"].items() >= {"running": 3, "queued": 2, "cache_usage": 0.25}.items()
    assert [daemon.own(f'rank_health{{dp="0",health="{health}"}}') for health in ("stalled", "busy")] == [1, 0]
    assert daemon.own('rank_last_progress_timestamp_seconds{dp="0"}') == shown["last_progress"]
    daemon.expect_findings("rank_stalled")

    rank.generate()
    await_health(daemon, "busy")
    rank.engine.kill()
    assert daemon.health(0) == daemon.health() == "down"


def test_a_stall_is_found_though_nobody_asks(rank, serve):
    rank.load().work(0, 4)
    daemon = serve(health=QUICK)
    wait_for(lambda: daemon.log("finding", code="rank_stalled"))


def test_work_after_a_long_rest_gets_the_whole_allowance(rank, serve):
    rank.load().hang()
    daemon = serve(health=QUICK)
    assert verdicts_for_two_windows(daemon) == {"idle"}
    begun = time.monotonic()
    rank.work(1)
    await_health(daemon, "stalled")
    assert time.monotonic() - begun >= STALL_AFTER


def test_requests_that_may_have_been_rejected_are_a_doubt_while_they_come(rank, serve):
    rank.load()
    daemon = serve(health=QUICK)
    assert daemon.health(0) == "idle"
    rank.receive()
    await_health(daemon, "unknown")
    assert verdicts_for_two_windows(daemon) == {"unknown"}
    daemon.expect_findings("rank_unsettled")
    rank.receive(False)
    await_health(daemon, "idle")


def test_an_engine_in_a_frozen_cgroup(rank, serve, folder, cleanup):
    require_root()
    hierarchy = re.search(r"^\S+ (\S+) cgroup2 rw", Path("/proc/mounts").read_text(), re.M)
    require(hierarchy, "a writable cgroup2 hierarchy")
    group = Path(hierarchy[1], re.search(r"^0::/(.*)", Path("/proc/self/cgroup").read_text(), re.M)[1], folder.name)
    group.mkdir()
    cleanup.callback(group.rmdir)
    cleanup.callback(wait_for, lambda: "populated 0" in (group / "cgroup.events").read_text())
    cleanup.callback(rank.load().engine.kill)
    (group / "cgroup.procs").write_text(str(rank.engine.pid))
    (group / "cgroup.freeze").write_text("1")
    rank.receive()
    await_health(serve(health=QUICK), "stalled")


@pytest.mark.plain_build
def test_requests_for_an_engine_that_cannot_be_seen(rank, serve):
    require_root()
    rank.load().stop_engine().receive()
    await_health(serve(health=QUICK, prefix=OWN_PIDS), "unknown")


def test_time_that_the_daemon_slept_through_does_not_count(rank, serve):
    rank.load().work(2)
    daemon = serve(health={"stall_after": "2s"})
    assert daemon.health(0) == "busy"
    daemon.pause()
    time.sleep(2.2)  # The suspension itself.
    daemon.signal(signal.SIGCONT)
    assert daemon.health(0) == "busy"


@pytest.mark.plain_build
@pytest.mark.shared_libraries
def test_a_step_of_the_clock_stalls_nothing_and_hides_no_engine(writer, serve, folder):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    require(library, "libfaketime")
    for running in (1, 2):
        writer(0).engine(num_requests_running=running)
    (folder / "step").write_text("+1h")
    daemon = serve(layout={"engines": 2}, prefix=[
        "env", f"LD_PRELOAD={library}", f"FAKETIME_TIMESTAMP_FILE={folder}/step", "FAKETIME_NO_CACHE=1",
        "FAKETIME_DONT_FAKE_MONOTONIC=1", "NO_FAKE_STAT=1"])
    assert daemon.combined()["fastdeploy:num_requests_running"] == 3
    assert daemon.status()["ranks"][0]["health_since"] > time.time() + 3000
    for step in ("+9h", "-9h"):
        (folder / "next").write_text(step)
        (folder / "next").rename(folder / "step")
        assert daemon.health(0) == "busy"


def test_a_counter_that_is_reset_while_the_engine_works(rank, serve, root):
    old = rank.api.fork().count(TOKENS, 1e6).kill()
    rank.load().work(2).generate()
    daemon = serve(health=QUICK)
    assert daemon.health(0) == "busy"
    (root / f"dp0/counter_{old.pid}.db").unlink()
    assert verdicts_for_two_windows(daemon) == {"busy"}


@pytest.mark.parametrize("pattern, if_kept", [("dp0/counter_{pid}.db", set()), ("dp0/*_{pid}.db", {"unknown"}),
                                              ("dp0/*", {"alive"}), ("dp0", {"alive"})])
@pytest.mark.parametrize("setting", ["keep", "drop"])
def test_a_working_engine_whose_shards_are_deleted_is_not_failed(rank, serve, root, pattern, if_kept, setting):
    """Its counts can be kept, but not its live gauges."""
    rank.load().work(2).generate()
    daemon = serve(health=QUICK, layout={"ranks": 1}, deleted_shards=setting)
    assert daemon.health(0) == "busy"
    for path in root.glob(pattern.format(pid=rank.engine.pid)):
        for file in path.iterdir() if path.is_dir() else []:
            file.unlink()
        path.rmdir() if path.is_dir() else path.unlink()
    assert verdicts_for_two_windows(daemon) - {"busy"} == (if_kept if setting == "keep" else {"unknown"})
    rank.engine.kill()
    await_health(daemon, "down")


def test_work_that_a_dead_writer_left_is_no_stall(writer, serve):
    writer(0).set("jobs", 2, "sum").count("done").kill()
    writer(0).set("jobs", 0, "sum")
    daemon = serve(health=QUICK, signals={"running": "jobs", "progress": "done_total"})
    await_health(daemon, "unknown")
    assert "jobs may hold the values of dead writers" in daemon.text("/health")


def test_a_rule_that_drops_the_progress_is_a_finding_and_no_stall(rank, serve):
    rank.load().work(2).generate()
    daemon = serve(health=QUICK, rules=[{"match": f"{TOKENS}_total", "drop": True}])
    await_health(daemon, "unknown")
    daemon.expect_findings("rank_unsettled", "signal_unusable")


def test_what_cannot_be_judged_is_unknown(rank, serve, root, public_program):
    rank.load()
    assert serve(liveness="none").health(0) == "unknown"
    for hidden in (root / f"dp0/gauge_livesum_{rank.engine.pid}.db", root / "dp0", root):
        hidden.chmod(0o700)
        daemon = serve(prefix=as_user(NOBODY, "lease", "sys_ptrace"), program=public_program, layout={"ranks": 1})
        assert daemon.health(0) == daemon.health() == "unknown"


def test_an_application_without_signals_is_alive(writer, serve):
    writer().count("hits")
    daemon = serve()
    assert daemon.health() == "alive" and daemon.status()["ranks"][0]["signals"] == {}
    assert daemon.own('rank_health{health="alive"}') == 1


def test_the_service_is_as_its_worst_expected_rank(writer, serve):
    for number in (0, 1):
        writer(number).engine()
    writer(5).engine().kill()
    daemon = serve(layout={"ranks": 2})
    assert (daemon.health(), daemon.health(5), daemon.get("/health/rank/6").status) == ("idle", "down", 404)
    daemon = serve(layout={"ranks": 3})
    assert daemon.get("/health").body == b"down: rank 2: it is expected, and has no directory (ranks: 1 down, 2 idle)\n"
    assert serve(root="nowhere").health() == "down"


@pytest.mark.parametrize("gated", [False, True])
def test_a_routers_port(rank, serve, gated):
    daemon = serve(health=QUICK | {"gate_rank_ports": gated}, layout={"ranks": 1, "rank_listen_base": "127.0.0.1:0"})
    port = daemon.rank_port(0)
    for change, health in [(lambda: None, "starting"), (rank.load, "idle"), (lambda: rank.work(1), "stalled")]:
        change()
        wait_for(lambda: daemon.health(port=port) == health)
        assert daemon.get("/metrics", port=port).status == (503 if gated and health != "idle" else 200)
        assert all(daemon.scrape(route) for route in ("/metrics", "/metrics/rank/0", "/metrics/combined"))
    assert daemon.health(0, port=port) == "stalled" and daemon.get("/health/rank/1", port=port).status == 404


def test_a_reload_keeps_a_stall_and_takes_new_signals(rank, serve, configure):
    rank.load().work(1)
    daemon = serve(health=QUICK)
    await_health(daemon, "stalled")
    configure(health=QUICK, signals={"spare": "fastdeploy:max_batch_size - 4", "occupied": None})
    assert daemon.reload() and daemon.health(0) == "stalled"
    signals = daemon.status()["ranks"][0]["signals"]
    assert signals["spare"] == 60 and "occupied" not in signals


def test_doctor_shows_health_and_says_what_one_look_cannot(rank, root):
    rank.load().work(3)
    [shown] = json.loads(output("doctor", "--json", root))["ranks"]
    assert (shown["health"], shown["last_progress"], shown["signals"]["running"]) == ("unknown", None, 3)
    text = output("doctor", root)
    assert re.search(r"^0 +up +unknown", text, re.M) and "cache_usage" in text and "Only a daemon can tell" in text


@pytest.mark.parametrize("settings, words", [
    ({"signals": {"running": "rate(x[1m])"}}, "signals.running: there is no rate()"),
    ({"signals": {"a b": "1"}}, "is not a signal's name"),
    ({"signals": {"running": {"x": 1}}}, "put it in quotes"),
    ({"health": {"stall_after": 120}}, "give a unit"),
    ({"health": {"stall": "1m"}}, "unknown key"),
    ({"layout": {"engines": 2}, "profile": "none"}, "needs a profile that has an engine_marker")])
def test_bad_settings_are_refused_with_the_cause(configure, settings, words):
    done = command("doctor", configure(**settings))
    assert done.returncode == 2 and words in done.stderr
