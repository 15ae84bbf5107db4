"""The application's process_* metrics."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness.exporter import Repeating, output
from harness.exposition import parse
from harness.host import OWN_PIDS, children, require_root, wait_for

CPU, MEMORY = "process_cpu_seconds_total", "process_resident_memory_bytes"
MIB = 1 << 20


def resident(*writers):
    pages = sum(int(Path(f"/proc/{one.pid}/statm").read_text().split()[1]) for one in writers)
    return pytest.approx(pages * os.sysconf("SC_PAGESIZE"), abs=3 * MIB)


def grow(writer, mebibytes):
    writer.run(f"declared['ballast'] = b'x' * {mebibytes * MIB}")
    return writer


def burn(seconds):
    return f"import time\nuntil = time.process_time() + {seconds}\nwhile time.process_time() < until: pass\n"


def test_every_view_has_each_ranks_writers_and_their_descendants(writer, serve, configure, root):
    launcher = writer().count("launches", 0)
    first = launcher.fork(root / "dp0").count("c")
    engine = grow(first.fork(), 60)
    second = grow(writer(1).count("c"), 30)
    assert not list(root.rglob(f"*_{engine.pid}.db"))
    settings = {"process_metrics": "application", "labels": {"site": "a"},
                "views": {"size": {"metrics": {"size_bytes": {"expr": MEMORY}}}}}
    daemon = serve(**settings)

    for ranks in daemon.everything(), daemon.everything("/metrics"), parse(output("dump", configure(**settings))):
        assert ranks[MEMORY + '{dp="0",site="a"}'] == resident(first, engine)
        assert ranks[MEMORY + '{dp="1",site="a"}'] == resident(second)
        assert ranks[MEMORY + '{site="a"}'] == resident(launcher) and MEMORY not in ranks
    assert daemon.everything("/metrics/rank/1")[MEMORY] == resident(second)
    everything = resident(launcher, first, engine, second)
    assert daemon.everything("/metrics/combined")[MEMORY + '{site="a"}'] == everything
    assert daemon.everything("/metrics/view/size") == {'size_bytes{site="a"}': everything}
    own = daemon.everything("/-/metrics")[MEMORY]
    assert own == pytest.approx(daemon.memory_kib("VmRSS") * 1024, rel=0.5)


LAUNCHER = """
import multiprocessing, os, sys, time

def work(engine, started):
    import prometheus_client
    if engine is None:
        work.ballast = b"x" * (80 << 20)
    else:
        prometheus_client.Gauge("vllm:num_requests_running", "Help", ["engine"]).labels(engine).set(0)
    started.release()
    multiprocessing.parent_process().join()

if __name__ == "__main__":
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = sys.argv[1]
    context = multiprocessing.get_context(sys.argv[2])
    started = context.Semaphore(0)
    for engine in (0, 1, None):
        context.Process(target=work, args=(engine, started)).start()
        started.acquire()
    print(flush=True)
    time.sleep(300)
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_launcher_and_an_engine_that_write_no_shard_count_too(serve, spawn, folder, root, method):
    """As vLLM runs with several API servers."""
    (folder / "launcher.py").write_text(LAUNCHER)
    launcher = spawn(sys.executable, folder / "launcher.py", root, method, stdout=-1)
    launcher.stdout.readline()
    family = [launcher.pid, *children(launcher.pid)]
    everything = resident(*(SimpleNamespace(pid=pid) for pid in family))
    daemon = serve()
    assert daemon.everything("/metrics/combined")[MEMORY] == everything
    assert parse(output("dump", root, "--view=combined"))[MEMORY] == everything
    assert daemon.everything("/metrics/rank/0")[MEMORY] < 80 * MIB < daemon.everything("/metrics/root")[MEMORY]
    assert {pid for rank in daemon.status()["ranks"] for pid in rank["processes"]} == set(family)


def test_descriptors_and_start_time(writer, serve):
    older = writer().count("c")
    newer = writer().count("c")
    newer.run("import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))")
    scrape = serve(process_metrics="application").everything()
    assert scrape["process_open_fds"] == sum(len(os.listdir(f"/proc/{one.pid}/fd")) for one in (older, newer))
    assert scrape["process_max_fds"] == 100
    theirs = older.run("result = prometheus_client.REGISTRY.get_sample_value('process_start_time_seconds')")
    assert scrape["process_start_time_seconds"] == pytest.approx(theirs, abs=1.5)


def test_ranks_from_a_label(writer, serve):
    front = writer().count("c", labels={"engine": "0"}).count("c", labels={"engine": "1"})
    back = grow(writer().count("c", labels={"engine": "1"}), 30)
    scrape = serve(process_metrics="application", profile="none", layout={"ranks_from_label": "engine"}).everything()
    assert {series: value for series, value in scrape.items() if series.startswith(MEMORY)} == {
        MEMORY: resident(front), MEMORY + '{engine="1"}': resident(back)}


@pytest.mark.concurrent
def test_cpu_time_outlasts_workers_and_counts_a_waited_for_child_once(writer, serve):
    steady, leaving = writer().count("c"), writer().count("c")
    leaving.run(burn(0.5))
    daemon = serve(process_metrics="application")
    seen = []
    with Repeating(lambda: seen.append(daemon.everything()[CPU])):
        leaving.kill()
        steady.run(f"""
signal.signal(signal.SIGCHLD, signal.SIG_DFL)
if declared.setdefault("child", os.fork()) == 0:
    exec({burn(0.5)!r})
    signal.pause()""")
        wait_for(lambda: seen[-1] >= 0.95)
        steady.run("os.kill(declared['child'], signal.SIGKILL); os.waitpid(declared['child'], 0)")
        wait_for(lambda: daemon.everything()[MEMORY] == resident(steady))
    assert seen == sorted(seen) and seen[-1] == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("where", ["other_id", "other_namespace"])
def test_a_writer_whose_id_is_not_its_pid(writer, serve, where):
    if where == "other_namespace":
        require_root()
    one = (writer(id="web") if where == "other_id" else writer(prefix=OWN_PIDS)).count("c")
    daemon = serve(process_metrics="application")
    assert daemon.everything()[MEMORY] == resident(one)
    daemon.expect_findings()


def test_absent_with_a_finding_where_processes_are_hidden(writer, serve):
    require_root()
    writer().count("c")
    daemon = serve(process_metrics="application", prefix=OWN_PIDS)
    assert not [series for series in daemon.everything("/metrics") if series.startswith("process_")]
    daemon.expect_findings("processes_unseen")


def test_on_by_default_and_switched_by_a_reload(writer, serve, configure):
    one = grow(writer().count("c"), 300)
    daemon = serve()
    assert daemon.everything("/metrics")[MEMORY] == resident(one)
    configure(process_metrics="exporter")
    assert daemon.reload()
    assert daemon.everything() == {"c_total": 1}
    assert daemon.everything("/metrics")[MEMORY] == pytest.approx(daemon.memory_kib("VmRSS") * 1024, rel=0.5)
    configure()
    assert daemon.reload()
    wait_for(lambda: daemon.everything().get(MEMORY) == resident(one))


def test_cpu_time_goes_to_the_rank_that_the_picked_profile_gives(writer, root):
    writer().set("vllm:num_requests_running", 1, labels={"engine": 0}).run(burn(0.2))
    assert [series for series in parse(output("dump", root)) if series.startswith(CPU)] == [CPU + '{engine="0"}']


def test_a_family_in_the_shards_keeps_its_name(writer, serve):
    writer().set(MEMORY, 7)
    scrape = serve(process_metrics="application").everything("/metrics")
    assert scrape[MEMORY] == 7 and CPU in scrape
