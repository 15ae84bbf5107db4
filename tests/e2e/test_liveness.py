"""Each row of the liveness table, seen through a livesum gauge."""

import signal
import time
from pathlib import Path

import pytest
from harness.exporter import Repeating, dump
from harness.host import NOBODY, ON_OVERLAY_TOO, OWN_PIDS, as_user, require_root, shell, tool, wait_for

pytestmark = ON_OVERLAY_TOO
APPLICATION = 61001


def states(daemon):
    return {state: count for state, count in daemon.status()["writers"].items() if count}


def test_exited_killed_and_zombie_writers_are_dead(writer, serve):
    exits, killed, zombie, _ = [writer(prefix=[]).set("g", value) for value in (1, 2, 4, 8)]
    daemon = serve()
    assert daemon.scrape() == {"g": 15}
    exits.begin("os._exit(0)")
    exits.process.wait()
    killed.kill()
    zombie.kill(reap=False)
    assert ") Z " in Path(f"/proc/{zombie.pid}/stat").read_text()
    assert daemon.scrape() == {"g": 8}
    assert states(daemon) == {"alive": 1, "dead": 3}
    zombie.kill()


def test_dead_though_an_idle_child_holds_its_file(writer, serve, root):
    writer().set("g", 1)
    parent = writer().set("g", 8)
    child = parent.fork()
    daemon = serve()
    assert daemon.scrape() == {"g": 9}
    parent.kill()
    wait_for(lambda: daemon.scrape() == {"g": 1})
    assert dump(root) == {"g": 1}
    child.set("g", 2)
    assert daemon.scrape() == {"g": 3}


def test_the_first_scrape_to_notice_such_a_death_is_right_though_a_collector_has_been_by(writer, serve, root):
    parent = writer().set("g", 8)
    parent.fork()
    daemon = serve()
    assert daemon.scrape() == {"g": 8}
    for shard in root.iterdir():
        shard.read_bytes()
    assert daemon.scrape() == {"g": 8}
    parent.kill()
    time.sleep(1)  # The promise is about time, and a scrape meanwhile would help the daemon to keep it.
    assert daemon.scrape() == {}


def test_dead_though_an_unrelated_process_has_its_pid(writer, serve):
    stranger = writer()
    writer(id=stranger.pid).set("g", 8).kill()
    writer().set("g", 1)
    assert serve().scrape() == {"g": 1}


def test_a_writer_that_reopens_an_old_shard_is_in_the_next_scrape(writer, serve):
    daemon = serve()
    for turn in range(1, 20):
        one = writer(id=4242).count("c").set("g", turn)
        assert daemon.scrape() == {"c_total": turn, "g": turn}
        one.kill()
        if turn % 2:
            assert daemon.scrape() == {"c_total": turn}


@pytest.mark.parametrize("watcher", [[], OWN_PIDS], ids=["host", "sibling"])
def test_writers_in_other_pid_namespaces(writer, serve, watcher):
    require_root()
    first, second = [writer(rank, prefix=OWN_PIDS).set("g", rank + 1) for rank in range(2)]
    assert first.run("result = os.getpid()") == second.run("result = os.getpid()") == 1
    daemon = serve(prefix=watcher)
    assert daemon.combined() == {"g": 3} and states(daemon) == {"alive": 2}
    first.kill()
    assert daemon.combined() == {"g": 2} and states(daemon) == {"alive": 1, "dead": 1}
    writer(0, prefix=OWN_PIDS).set("g", 10)
    assert daemon.combined() == {"g": 12}


def test_the_host_sees_through_an_idle_child_in_a_container(writer, serve):
    require_root()
    parent = writer(prefix=OWN_PIDS).fork().set("g", 8)
    parent.fork()
    daemon = serve()
    assert daemon.scrape() == {"g": 8}
    parent.kill()
    wait_for(lambda: daemon.scrape() == {})


@pytest.mark.parametrize("writer_id", ["worker_3", "web-0_17", "3", "1"])
def test_an_id_that_is_no_pid(writer, serve, writer_id):
    one = writer(id=writer_id).set("g", 8, "liveall")
    daemon = serve()
    assert daemon.scrape() == {f'g{{pid="{writer_id}"}}': 8} and states(daemon) == {"alive": 1}
    one.kill()
    assert daemon.scrape() == {}


def test_a_stopped_writer_is_alive(writer, serve):
    writer().set("g", 8).signal(signal.SIGSTOP)
    daemon = serve()
    assert daemon.scrape() == {"g": 8} and states(daemon) == {"alive": 1}


@pytest.mark.parametrize("uid, capabilities", [
    (APPLICATION, []),
    (NOBODY, ["dac_read_search", "lease"]),
    (NOBODY, ["dac_read_search", "lease", "sys_ptrace"]),
])
def test_an_unprivileged_exporter_that_may_tell(writer, serve, root, public_program, uid, capabilities):
    shell("install", "-d", "-m", "700", "-o", APPLICATION, root)
    doomed, _ = [writer(prefix=as_user(APPLICATION)).set("g", value) for value in (8, 1)]
    daemon = serve(prefix=as_user(uid, *capabilities), program=public_program)
    assert daemon.scrape() == {"g": 9}
    doomed.kill()
    assert daemon.scrape() == {"g": 1}
    daemon.expect_findings()


def test_proc_alone_tells_where_no_lease_is_allowed(writer, serve, public_program):
    doomed, _ = [writer().set("g", value) for value in (8, 1)]
    daemon = serve(prefix=as_user(NOBODY, "dac_read_search", "sys_ptrace"), program=public_program)
    assert daemon.scrape() == {"g": 9} and states(daemon) == {"alive": 2}
    doomed.kill()
    wait_for(lambda: daemon.scrape() == {"g": 1})


@pytest.mark.parametrize("doubt", ["a collector has opened its shard", "its forks write on"])
def test_a_writer_that_proc_showed_is_seen_to_die_though_other_processes_are_hidden(
        writer, serve, root, public_program, doubt):
    shell("install", "-d", "-o", APPLICATION, root)
    doomed = writer(prefix=as_user(APPLICATION)).set("g", 8)
    other = doomed.fork() if "forks" in doubt else writer(prefix=as_user(APPLICATION))
    other.set("g", 1)
    shell("chown", "root", *root.iterdir())  # So no lease is allowed.
    daemon = serve(prefix=as_user(APPLICATION), program=public_program)
    assert daemon.scrape() == {"g": 9} and states(daemon) == {"alive": 2}
    if "collector" in doubt:
        for shard in root.iterdir():
            shard.read_bytes()
    doomed.kill()
    wait_for(lambda: daemon.scrape() == {"g": 1})
    assert states(daemon) == {"alive": 1, "dead": 1}


def test_without_permission_nobody_is_taken_for_dead(writer, serve, public_program):
    writer().set("g", 8).kill()
    alive = writer().set("g", 1)
    daemon = serve(prefix=as_user(NOBODY), program=public_program)
    assert daemon.scrape() == {"g": 9} and states(daemon) == {"unknown": 2}
    alive.set("g", 2)
    assert daemon.scrape() == {"g": 10}
    daemon.expect_findings("liveness_unknown")
    assert "CAP_LEASE" in daemon.findings()["liveness_unknown"]["remedy"]


def test_on_fuse_liveness_is_unknown_and_changes_without_events_are_seen(writer, serve, root, folder, cleanup):
    require_root()
    behind = folder / "behind"
    writer(behind).set("g", 8).kill()
    shell(tool("bindfs"), "-o", "attr_timeout=0,entry_timeout=0", behind, root)
    cleanup.callback(shell, "umount", "--lazy", root)
    daemon = serve()
    assert daemon.scrape() == {"g": 8} and states(daemon) == {"unknown": 1}
    writer(behind).set("g", 1)
    writer(behind / "dp0").count("c")
    assert daemon.combined() == {"g": 9, "c_total": 1}
    daemon.expect_findings("liveness_unknown", "watch_degraded", "unranked_shards")


def test_liveness_none_keeps_the_dead(writer, serve):
    writer().set("g", 8).kill()
    daemon = serve(liveness="none")
    assert daemon.scrape() == {"g": 8} and states(daemon) == {"unknown": 1} and daemon.own("probes_total") == 0


@pytest.mark.concurrent
def test_a_writer_that_meets_a_probe_harms_nobody(writer, serve, root):
    writer(id="a").count("c").kill()
    daemon = serve()
    opener = writer()
    with Repeating(daemon.scrape):
        while daemon.own("probes_total") < 300:
            opener.run(f"for _ in range(1000): open({str(root / 'counter_a.db')!r}, 'a+b').close()")
    assert daemon.scrape() == {"c_total": 1}


def test_the_applications_collector_causes_no_storm_of_probes(writer, serve, root):
    for _ in range(50):
        writer().count("c").kill()
    reader, daemon = writer(), serve()
    before = daemon.own("probes_total")
    reader.run(f"for _ in range(200): collect({str(root)!r})")
    assert daemon.scrape() == {"c_total": 50}
    assert daemon.own("probes_total") - before <= 3 * 50
