"""Deleted shards' counts are kept, or under deleted_shards: drop they give a finding."""

import json
import shutil
import signal

import pytest
from harness import shards
from harness.exporter import command, output
from harness.host import OWN_PIDS, hold_merge_thread, require_root, wait_for

KEEP_OR_DROP = pytest.mark.parametrize("setting", ["keep", "drop"])


def wipe(root):
    for shard in root.glob("*.db"):
        shard.unlink()


def remake(root):
    shutil.rmtree(root)
    root.mkdir()


@KEEP_OR_DROP
@pytest.mark.parametrize("clear", [wipe, remake])
@pytest.mark.parametrize("sees_processes", [True, False])
def test_a_wipe_under_a_live_writer(writer, serve, root, setting, clear, sees_processes):
    if not sees_processes:
        require_root()
    old = writer().count("c", 5).set("g", 1, "max")
    daemon = serve(deleted_shards=setting, prefix=() if sees_processes else OWN_PIDS)
    assert daemon.scrape() == {"c_total": 5, "g": 1}
    clear(root)
    writer().count("c", 1)
    old.count("c", 7).set("g", 0.5, "max").count_many("wide", 0, 2000)
    scrape = daemon.scrape()
    assert "runs on" in daemon.findings()["shard_deleted"]["seen"]
    if setting == "drop":
        assert scrape == {"c_total": 1}
        return
    assert (scrape["c_total"], scrape["g"], scrape['wide_total{n="1999"}']) == (13, 0.5, 1999)
    old.count("c", 100).kill()
    wait_for(lambda: "g" not in daemon.scrape())
    assert daemon.scrape()["c_total"] == 113
    wait_for(lambda: not any(target.endswith(".db (deleted)") for target in daemon.descriptors().values()))


@KEEP_OR_DROP
@pytest.mark.parametrize("paused", [False, True])
def test_an_exit_hook_deletes_each_dead_workers_shards(writer, serve, root, setting, paused):
    writer().count("c", 1)
    daemon = serve(deleted_shards=setting)
    for turn in range(1, 6):
        worker = writer().count("c", 10).observe("h", 2)
        daemon.scrape()
        if paused:
            daemon.pause()
        worker.count("c", 20).kill()
        for shard in root.glob(f"*_{worker.pid}.db"):
            shard.unlink()
        daemon.signal(signal.SIGCONT)
        scrape = daemon.scrape()
        assert (scrape["c_total"], scrape.get("h_count")) == ((1 + 30 * turn, turn) if setting == "keep" else (1, None))
    daemon.expect_findings(*(["shard_deleted"] if setting == "drop" else []))
    # What is kept is one sum for each type.
    wait_for(lambda: daemon.status()["shards"]["dead"] == (2 if setting == "keep" else 0))


@KEEP_OR_DROP
@pytest.mark.parametrize("paused", [False, True])
def test_compaction_and_mark_process_dead_are_no_loss(writer, serve, root, setting, paused):
    writer().count("c", 1)
    daemon = serve(deleted_shards=setting)
    for turn in 1, 2:
        worker = writer().count("c", 10).set("g", 1).set("m", 1, "min")
        daemon.scrape()
        if paused:
            daemon.pause()
        worker.run("multiprocess.mark_process_dead(os.getpid())")
        worker.kill()
        output("compact", root)
        daemon.signal(signal.SIGCONT)
        assert daemon.scrape() == {"c_total": 1 + 10 * turn, "m": 1}
        daemon.expect_findings()


@pytest.mark.concurrent
def test_a_compaction_that_outruns_the_daemon_is_no_loss(writer, serve, root):
    writer().count("c", 0)
    daemon = serve(deleted_shards="keep")
    for turn in range(1, 16):
        for number in range(150):
            shards.write(root / f"counter_w{number}.db", shards.counter("c", 1))
        daemon.scrape()
        output("compact", root)
        assert daemon.scrape() == {"c_total": 150 * turn}
    daemon.expect_findings()


def test_a_deletion_and_a_compaction_that_are_seen_together(writer, serve, root):
    writer().count("c", 1)
    deleted, _ = writer().count("c", 60).kill(), writer().count("c", 100).kill()
    daemon = serve(deleted_shards="keep")
    daemon.scrape()
    daemon.pause()
    (root / f"counter_{deleted.pid}.db").unlink()
    output("compact", root)
    daemon.signal(signal.SIGCONT)
    assert daemon.scrape() == {"c_total": 161}
    daemon.expect_findings()


@KEEP_OR_DROP
@pytest.mark.parametrize("clear", [wipe, remake])
def test_a_wipe_after_the_writers_have_gone_is_a_reset(writer, serve, root, setting, clear):
    last, hooked = writer().count("c", 5), writer().count("c", 7).kill()
    for number in range(300):
        shards.write(root / f"counter_old{number}.db", shards.counter("c", 1))
    daemon = serve(deleted_shards=setting)
    daemon.scrape()
    (root / f"counter_{hooked.pid}.db").unlink()
    daemon.expect_findings(*(["shard_deleted"] if setting == "drop" else []))
    last.kill()
    clear(root)
    writer().count("c", 1)
    assert daemon.scrape() == {"c_total": 1}
    daemon.expect_findings()


def test_a_shard_that_is_replaced_or_comes_back_is_not_counted_twice(writer, serve, root, folder):
    writer().count("c", 1)
    shard = shards.write(root / "counter_old.db", shards.counter("c", 10))
    daemon = serve(deleted_shards="keep")
    assert daemon.scrape() == {"c_total": 11}
    shutil.copy(shard, folder / "copy").rename(shard)
    assert daemon.scrape() == {"c_total": 11}
    shard.rename(folder / "away")
    daemon.expect_findings("shard_deleted")
    (folder / "away").rename(shard)
    assert daemon.scrape() == {"c_total": 11}
    wait_for(lambda: not daemon.findings())


def test_what_is_kept_follows_a_reload(writer, serve, configure, root):
    writer().count("c", 1, {"path": "a"})
    shard = shards.write(root / "counter_old.db", shards.counter("c", 10, {"path": "b"}))
    daemon = serve(deleted_shards="keep")
    daemon.scrape()
    shard.unlink()
    assert daemon.scrape() == {'c_total{path="a"}': 1, 'c_total{path="b"}': 10}
    configure(deleted_shards="keep", rules=[{"match": "c_total", "drop_labels": ["path"]}])
    assert daemon.reload()
    wait_for(lambda: daemon.scrape() == {"c_total": 11})
    configure(deleted_shards="drop")
    assert daemon.reload()
    wait_for(lambda: daemon.scrape() == {'c_total{path="a"}': 1})


def test_doctor_and_a_later_daemon_find_a_writer_that_holds_a_deleted_shard(writer, serve, root):
    old = writer().count("c", 5)
    wipe(root)
    writer().count("c")
    done = command("doctor", "--json", root)
    assert done.returncode == 0
    assert [finding["code"] for finding in json.loads(done.stdout)["findings"]] == ["shard_deleted"]
    daemon = serve(deleted_shards="keep")
    assert "kept" not in wait_for(daemon.findings)["shard_deleted"]["seen"]
    old.kill()
    wait_for(lambda: not daemon.findings())


@KEEP_OR_DROP
def test_a_ranks_directory_is_removed_under_its_writer(writer, serve, root, setting):
    writer(0).count("c", 100)
    homeless = writer(1).count("c", 5)
    daemon = serve(deleted_shards=setting)
    daemon.scrape()
    shutil.rmtree(root / "dp1")
    homeless.count("c", 7)
    kept = 12 if setting == "keep" else 0
    assert daemon.combined() == {"c_total": 100 + kept}
    daemon.expect_findings("shard_deleted")
    writer(1).count("c", 1)
    assert daemon.combined() == {"c_total": 101 + kept}
    daemon.expect_findings("shard_deleted")


def test_the_root_is_moved_aside_under_its_writer(writer, serve, root, folder):
    writer().count("c", 100)
    daemon = serve(deleted_shards="keep")
    assert daemon.scrape() == {"c_total": 100}
    root.rename(folder / "old")
    writer().count("c", 1)
    assert daemon.scrape() == {"c_total": 1}
    assert "kept" not in daemon.findings()["shard_deleted"]["seen"]


def test_only_a_foreign_archive_that_has_changed_explains_a_deletion(writer, serve, root):
    writer().count("c", 1)
    deleted, folded = (shards.write(root / f"counter_{id}.db", shards.counter("c", 10)) for id in "ab")
    archive = shards.write(root / "counter_archive.db", shards.counter("c", 100))
    daemon = serve(deleted_shards="keep")
    daemon.scrape()
    deleted.unlink()
    assert daemon.scrape() == {"c_total": 121}
    shards.overwrite(archive, 0, shards.shard(shards.counter("c", 110)))
    folded.unlink()
    assert daemon.scrape() == {"c_total": 121}
    daemon.expect_findings()


def test_a_worker_that_comes_and_goes_while_a_reply_is_being_made(writer, serve, root):
    require_root()
    writer().count("c", 1)
    daemon = serve(state_dir="")
    daemon.scrape()
    busy = writer()
    busy.run(hold_merge_thread(daemon.pid))
    worker = writer().count("c", 10)
    shard = root / f"counter_{worker.pid}.db"
    wait_for(lambda: str(shard) in daemon.descriptors().values())
    worker.count("c", 100).kill()
    shard.unlink()
    busy.kill()
    assert daemon.scrape() == {"c_total": 111}


def test_an_exit_hook_that_empties_the_directory_is_no_wipe_while_the_master_runs(writer, serve, root):
    master = writer(prefix=[])
    daemon = serve()
    for turn in 1, 2, 3:
        worker = master.fork().count("c", 10)
        assert daemon.scrape() == {"c_total": 10 * turn}
        worker.kill()
        wipe(root)
        assert daemon.scrape() == {"c_total": 10 * turn}
    master.kill()
    writer().count("c", 1)
    assert daemon.scrape() == {"c_total": 1}


def test_a_reused_id_is_held_without_a_scrape(writer, serve, root):
    writer().count("c", 1)
    writer(id="w").count("c", 10).kill()
    daemon = serve(deleted_shards="keep")
    daemon.scrape()
    heir = writer(id="w").count("c", 100)
    wait_for(lambda: str(root / "counter_w.db") in daemon.descriptors().values())
    (root / "counter_w.db").unlink()
    heir.count("c", 1000)
    assert daemon.scrape() == {"c_total": 1111}
