"""Compaction that is killed, refused, paused or raced at each of its system calls."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import threading

import pytest
from harness import shards
from harness.exporter import Repeating, command, dump, output
from harness.host import EXPORTER, strace, wait_for
from harness.writers import NEWEST

# A sanitizer makes dozens of writes of its own, each of which would be a step.
STEPS = ["renameat2", pytest.param("write", marks=pytest.mark.plain_build), "fchown", "fsync", "renameat", "unlinkat"]
# LeakSanitizer does not work under a tracer.
TRACED = {"ASAN_OPTIONS": "detect_leaks=0"}
TOTALS = {"c_total": 15, "g": 5}


@pytest.fixture
def rebuild(root, folder):
    """Puts rank 0 back to an archive and three dead shards, which add up to TOTALS."""
    model = folder / "model"
    shards.write(model / "counter_first.db", shards.counter("c", 8))
    output("compact", model)
    shards.write(model / "counter_a.db", shards.counter("c", 3))
    shards.write(model / "counter_b.db", shards.counter("c", 4))
    shards.write(model / "gauge_sum_a.db", shards.gauge("g", 5))

    def again():
        for rank in root.iterdir():
            shutil.rmtree(rank)
        shutil.copytree(model, root / "dp0")

    return again


@pytest.mark.parametrize("fault", [pytest.param("signal=KILL", marks=pytest.mark.plain_build), "error=ENOSPC"])
@pytest.mark.parametrize("step", STEPS)
def test_killed_or_refused_at_every_step(serve, collect, rebuild, root, folder, step, fault):
    daemon = serve()
    for nth in itertools.count(1):
        rebuild()

        def check():
            assert daemon.combined() == TOTALS

        with Repeating(check):
            command("compact", root, prefix=strace(folder, step, fault, nth), env=TRACED)
            assert dump(root, "--view", "combined") == TOTALS
            output("compact", root)
        assert sorted(os.listdir(root / "dp0")) == ["counter_archive.db", "gauge_sum_archive.db"]
        assert collect(root / "dp0", client=NEWEST) == TOTALS
        if not any(mark in (folder / "trace").read_text() for mark in ("SIGKILL", "INJECTED")):
            break
    assert nth > 1


def pauses(spawn, rebuild, root, folder, step):
    """Yields while a compactor is stopped just after each call of `step`, then lets it finish."""
    trace = folder / "trace"
    # Of all the files that it closes, the moments that matter are just after each probe of this one.
    only = ["-P", root / "dp0/counter_a.db"] if step == "close" else []
    for nth in itertools.count(1):
        rebuild()
        trace.write_text("")
        tracer = spawn(*strace(folder, step, "signal=STOP", nth), *only, EXPORTER, "compact", root,
                       stdout=subprocess.DEVNULL, env=os.environ | TRACED)
        wait_for(lambda: "stopped by SIGSTOP" in trace.read_text() or tracer.poll() is not None)
        if tracer.poll() is not None:
            assert nth > 1
            return
        with open(f"/proc/{tracer.pid}/task/{tracer.pid}/children") as children:
            compactor = int(children.read())

        def resume():
            os.kill(compactor, signal.SIGCONT)
            assert tracer.wait(60) == 0

        yield resume


@pytest.mark.parametrize("leaves", [False, True])
@pytest.mark.parametrize("step", ["close", *STEPS])
def test_a_writer_reuses_the_id_at_every_step(writer, serve, collect, spawn, rebuild, root, folder, step, leaves):
    daemon = serve()
    for resume in pauses(spawn, rebuild, root, folder, step):
        heir = writer(0, NEWEST, id="a").count("c", 100)
        assert daemon.combined()["c_total"] == 115
        if leaves:
            heir.count("c", 1000).kill()
        resume()
        if not leaves:
            heir.count("c", 1000)
        assert daemon.combined()["c_total"] == collect(root / "dp0", client=NEWEST)["c_total"] == 1115
        heir.kill()


@pytest.mark.parametrize("step", STEPS)
def test_a_rename_and_a_second_compactor_at_every_step(serve, spawn, rebuild, root, folder, step):
    daemon = serve()
    for resume in pauses(spawn, rebuild, root, folder, step):
        (root / "dp0").rename(root / "dp1")
        second = command("compact", root)
        assert second.returncode == 0 or "another compaction is at work" in second.stderr
        assert daemon.combined() == TOTALS
        resume()
        assert daemon.scrape("/metrics/combined") == TOTALS
        assert sorted(os.listdir(root / "dp1")) == ["counter_archive.db", "gauge_sum_archive.db"]


@pytest.mark.parametrize("listed", ["just now", "before the run"])
@pytest.mark.parametrize("step", STEPS)
def test_a_wipe_at_every_step_leaves_nothing(spawn, rebuild, root, folder, step, listed):
    def rebuild_and_list():
        rebuild()
        (root / "dp0/gauge_sum_a.db").unlink()
        early[:] = (root / "dp0").glob("*.db")

    early = []
    for resume in pauses(spawn, rebuild_and_list, root, folder, step):
        for shard in early if listed == "before the run" else list((root / "dp0").glob("*.db")):
            shard.unlink(missing_ok=True)
        resume()
        assert os.listdir(root / "dp0") == []


@pytest.mark.parametrize("victims", ["*.db", "counter_*[ab].db", "counter_archive.db"])
@pytest.mark.parametrize("step", ["renameat2", "write", "renameat", "unlinkat"])
def test_deleted_shards_are_kept_once_at_every_step(writer, serve, spawn, rebuild, root, folder, step, victims):
    daemons = []

    def rebuild_and_serve():
        rebuild()
        writer(0).count("c", 100)
        daemons.append(serve(deleted_shards="keep"))

    for resume in pauses(spawn, rebuild_and_serve, root, folder, step):
        daemon = daemons[-1]
        assert daemon.combined()["c_total"] == 115
        for shard in list((root / "dp0").glob(victims)):
            shard.unlink()
        assert daemon.combined()["c_total"] == 115
        resume()
        assert daemon.combined()["c_total"] == 115
        daemon.stop()


@pytest.mark.parametrize("has_archive", [False, True])
def test_no_name_is_added_under_a_recursive_removal(spawn, rebuild, root, folder, has_archive):
    def rebuild_rank():
        rebuild()
        if not has_archive:
            (root / "dp0/counter_archive.db").unlink()

    for resume in pauses(spawn, rebuild_rank, root, folder, "renameat2"):
        directory = os.open(root / "dp0", os.O_RDONLY)
        listed = os.listdir(directory)
        resumed = threading.Thread(target=resume)
        resumed.start()
        for name in listed:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(name, dir_fd=directory)
        os.close(directory)
        (root / "dp0").rmdir()
        resumed.join()
        assert os.listdir(root) == []


@pytest.mark.concurrent
def test_racing_against_writers_that_reuse_ids(writer, serve, collect, root):
    daemon = serve(compaction={"enabled": True, "interval": "1ms"})
    served = [0]

    def check():
        served.append(daemon.scrape().get("c_total", 0))
        assert served[-2] <= served[-1]

    racers = [writer(client=NEWEST) for _ in range(2)]
    written = 0
    with Repeating(check), Repeating(lambda: command("compact", root)):
        while written < 2000 or daemon.own("compacted_shards_total") < 5:
            for number, racer in enumerate(racers):
                racer.begin(f"""
for turn in range(100):
    if (pid := os.fork()) == 0:
        use_id(f"w{number}-{{turn % 25}}")
        metric("Counter", "c").inc()
        os._exit(0)
    try:
        os.waitpid(pid, 0)
    except ChildProcessError:
        pass""")
            for racer in racers:
                racer.finish()
            written += 200
            assert daemon.scrape() == {"c_total": written}
    daemon.stop()
    assert max(served) == written and collect(root, client=NEWEST) == {"c_total": written}
