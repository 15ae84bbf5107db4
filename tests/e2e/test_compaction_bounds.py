"""Compaction that follows the rules, and that starts on a full file system."""

import itertools
import os
import random

import pytest
from harness import shards
from harness.exporter import Repeating, command, dump, output
from harness.host import shell, strace
from harness.writers import NEWEST

FOLLOW = {"profile": "none", "compaction": {"follow_rules": True}}


def gauge_files(root):
    return len(list(root.glob("gauge_*")))


@pytest.mark.parametrize("rule, value, files", [
    ({"within_rank": "livemax"}, 3, 1), ({"drop": True}, None, 1), ({"within_rank": "max"}, 8, 2),
    ({"within_rank": "min"}, 0, 2), ({"within_rank": "sum"}, 16, 3),
    ({"within_rank": "live", "drop_labels": ["pid"]}, 3, 1)])
def test_shards_that_no_longer_matter_go(writer, configure, root, rule, value, files):
    for held in 0, 5, 0, 8, 0:
        writer().set("g", held, "all").kill()
    writer().set("g", 3, "all")
    rules = [{"match": "g"} | rule]
    output("compact", configure(rules=rules))
    assert gauge_files(root) == 6
    flag = configure(rules=rules, **FOLLOW)
    output("compact", flag)
    assert gauge_files(root) == files and dump(flag).get("g") == value


def test_a_shard_stays_for_any_one_series_that_matters(writer, configure, root):
    writer().set("g", 1, "all").set("other", 2, "all").kill()
    writer().set("g", 3, "all", {"keep": "yes"}).kill()
    writer().set("g", 4, "all").kill()
    writer().set("g", 5, "all")
    flag = configure(rules=[{"match": 'g{keep=""}', "within_rank": "livemax"}], **FOLLOW)
    before = dump(flag)
    output("compact", flag)
    assert gauge_files(root) == 3 and dump(flag) == before and len(before) == 3


def test_a_gauge_under_a_live_rule_does_not_keep_its_neighbours_from_being_folded(writer, configure, root):
    for value in 1, 2, 3:
        writer().set("busy", value, "sum").set("done", value, "sum").kill()
    writer().set("busy", 7, "sum")
    flag = configure(rules=[{"match": "busy", "within_rank": "livesum"}], **FOLLOW)
    output("compact", flag)
    assert gauge_files(root) == 2 and dump(flag) == {"busy": 7, "done": 6}


@pytest.mark.parametrize("seed", range(8))
def test_no_later_value_of_a_live_writer_shows_what_went(writer, configure, root, seed):
    chance = random.Random(seed)
    folds = {name: chance.choice([min, max, sum]) for name in "ab"}
    held = {(name, n): [] for name in folds for n in "12"}
    for dead in range(12):
        values = {series: chance.choice([0, 0, 1, 4, 9]) for series in chance.sample(sorted(held), 2)}
        entries = [shards.gauge(name, value, {"n": n}) for (name, n), value in values.items()]
        shards.write(root / f"gauge_all_w{dead}.db", *entries)
        for series, value in values.items():
            held[series].append(value)
    live = writer()
    for name, n in held:
        live.set(name, 20, "all", {"n": n})
    flag = configure(rules=[{"match": name, "within_rank": fold.__name__} for name, fold in folds.items()], **FOLLOW)
    output("compact", flag)
    for later in 0.5, 30:
        for name, n in held:
            live.set(name, later, "all", {"n": n})
        assert dump(flag) == {f'{name}{{n="{n}"}}': folds[name]([later, *dead]) for (name, n), dead in held.items()}


def fill(root, what):
    """Uses up the bytes or the inodes that are left."""
    with pytest.raises(OSError, match="No space"):
        for number in itertools.count():
            (root / f"ballast{number}").write_bytes(b"x" * (2 << 20) if what == "bytes" else b"")


@pytest.fixture
def tiny_disk(small_disk, root):
    shell("mount", "-o", "remount,nr_inodes=64", root)


def shard_names(root):
    return sorted(shard.name for shard in root.glob("*.db"))


@pytest.mark.concurrent
@pytest.mark.parametrize("has_archive", [False, True])
@pytest.mark.parametrize("what", ["bytes", "inodes"])
def test_a_full_file_system_is_rescued(tiny_disk, writer, serve, collect, root, what, has_archive):
    for number in range(8):
        writer(client=NEWEST).count("c").count(f"c{number}").observe("h", number).set("g", number, "max").kill()
        if has_archive and number == 1:
            output("compact", root)
    before = collect(root, client=NEWEST)
    fill(root, what)
    daemon = serve(deleted_shards="keep")

    def check():
        assert daemon.scrape() == before

    with Repeating(check):
        output("compact", root)
    assert shard_names(root) == ["counter_archive.db", "gauge_max_archive.db", "histogram_archive.db"]
    assert collect(root, client=NEWEST) == before and "shard_deleted" not in daemon.findings()


@pytest.mark.plain_build
@pytest.mark.parametrize("step", ["renameat2", "pwrite64", "fdatasync", "unlinkat"])
def test_a_rescue_that_is_killed_at_any_step_loses_nothing(tiny_disk, root, folder, step):
    for nth in itertools.count(1):
        for file in root.iterdir():
            file.unlink()
        for number in range(4):
            shards.write(root / f"counter_{number}.db", shards.counter("c", 2 ** number))
        fill(root, "bytes")
        command("compact", root, prefix=strace(folder, step, "signal=KILL", nth))
        assert dump(root) == {"c_total": 15}
        output("compact", root)
        assert dump(root) == {"c_total": 15} and all("archive" in name for name in shard_names(root))
        if "SIGKILL" not in (folder / "trace").read_text():
            break
    assert nth > 1


def test_room_past_the_used_bytes_is_given_back(tiny_disk, root):
    entries = [shards.counter("c", 1, {"n": str(n)}) for n in range(300)]
    for number in range(3):
        (root / f"counter_{number}.db").write_bytes(shards.shard(*entries).ljust(1 << 16, b"\0"))
    fill(root, "bytes")
    output("compact", root)
    assert shard_names(root) == ["counter_archive.db"] and set(dump(root).values()) == {3}


def test_with_no_safe_way_nothing_is_lost_and_the_error_says_what_to_free(tiny_disk, root):
    for number in range(3):
        shards.write(root / f"counter_{number}.db", *(shards.counter("c", 1, {"n": str(n)}) for n in range(300)))
    fill(root, "bytes")
    done = command("compact", root)
    assert done.returncode == 1 and "No space left" in done.stderr and "KiB and one inode" in done.stderr
    assert set(dump(root).values()) == {3} and len(shard_names(root)) == 3
    os.unlink(root / "ballast0")
    output("compact", root)
    assert shard_names(root) == ["counter_archive.db"] and set(dump(root).values()) == {3}
