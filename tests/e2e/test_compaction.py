"""What compaction folds, what it leaves, and that no number changes."""

import json
import os
import struct

import pytest
from harness import shards
from harness.exporter import Repeating, dump, lines_of_shards, output
from harness.host import NOBODY, as_user, require_root, wait_for
from harness.writers import NARROW, NEWEST


def compact(*arguments):
    return json.loads(output("compact", "--json", *arguments))


def names(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.mark.parametrize("client", ["0.5.0", "0.15.0", NARROW, NEWEST])
def test_no_number_changes_for_us_or_for_the_python_collector(writer, serve, collect, root, client):
    modes = ["min", "max"] + ["sum"] * (client in (NARROW, NEWEST)) + ["mostrecent"] * (client == NEWEST)

    def work(one, value):
        one.count("c", value / 8, {"l": str(value % 3)}).observe("h", value).summarise("s", value)
        for mode in modes:
            one.set(f"g_{mode}", (value * 7) % 11, mode)
        return one

    living = [work(writer(rank, client), 5) for rank in range(2)]
    daemon = serve()

    def views():
        served = [lines_of_shards(daemon.text(path)) for path in ("/metrics/ranks", "/metrics/combined")]
        return served, dump(root), collect(root / "dp1", client=client)

    for _ in range(2):
        for value in range(12):
            work(writer(value % 2, client), value).kill()
        before = views()
        foreseen = compact(root, "--dry-run")
        summary = compact(root)
        assert views() == before
        assert summary["folded"] == foreseen["folded"] == 12 * (3 + len(modes))
        assert summary["files_freed"] == foreseen["files_freed"] and summary["bytes_freed"] > 0
        kinds = ["counter", "histogram", "summary"] + [f"gauge_{mode}" for mode in modes]
        assert names(root / "dp1") == sorted(f"{kind}_{id}.db" for kind in kinds for id in ("archive", living[1].pid))
    assert output("compact", root) == "Nothing to compact.\n"
    # Dead writers decide the min and the max.
    daemon.expect_findings("gauge_mode_suspect")


def test_mostrecent_timestamps_are_kept(writer, root):
    alive = writer(client=NEWEST).set("old", 1, "mostrecent")
    writer(client=NEWEST).set("old", 2, "mostrecent").set("new", 2, "mostrecent").kill()
    alive.set("new", 3, "mostrecent")
    assert compact(root)["folded"] == 1
    assert dump(root) == {"old": 2, "new": 3}


def test_each_generation_gets_its_own_archive(writer, root):
    for client in ("0.15.0", NARROW, NEWEST) * 2:
        writer(client=client).count("c").kill()
    compact(root)
    assert names(root) == ["counter_archive-2.db", "counter_archive-3.db", "counter_archive.db"]
    assert dump(root) == {"c_total": 6}


def test_a_dead_rank_still_reads_as_down(writer, serve, root):
    for _ in range(3):
        shards.next_file_time()
        newest = writer(0).engine(num_requests_running=9).count("c").kill()
        writer(0).set("other", 1).kill()
        writer(1).set("other", 1).kill()
        writer(2).count("c").kill()
    launcher = writer(0).set("fastdeploy:num_requests_running", 0)
    daemon = serve()
    before = daemon.text()
    compact(root)
    assert names(root / "dp0") == sorted(
        ["counter_archive.db", f"gauge_livesum_{newest.pid}.db", f"gauge_livesum_{launcher.pid}.db"])
    assert daemon.text() == before
    assert [rank["state"] for rank in daemon.status()["ranks"]] == ["down"] * 3


def test_what_cannot_be_folded_is_left_and_named(writer, root):
    writer().set("each", 1, "all").kill()
    writer().set("t", 1, "sum").kill()
    writer().summarise("t", 1).kill()
    writer().set("m", 1, "min").kill()
    writer().set("m", 2, "max").kill()
    parent = writer().count("held")
    parent.fork()
    parent.kill()
    writer().count("alive")
    shards.write(root / "counter_bad.db", shards.counter("c", 1), (b"junk", 1))
    before = names(root), dump(root)
    text = output("compact", root)
    assert (names(root), dump(root)) == before
    for reason in ("mode all", "conflict of types", "not provably closed", "damaged"):
        assert reason in text


def test_unknown_is_never_enough(writer, root, public_program):
    writer().count("c").kill()
    root.chmod(0o777)
    before = names(root)
    assert "liveness is unknown" in output("compact", root, "--liveness", "none")
    assert "liveness is unknown" in output("compact", root, prefix=as_user(NOBODY), program=public_program)
    assert names(root) == before


def test_another_tools_archive_is_not_touched(writer, root):
    foreign = shards.write(root / "counter_archive.db", shards.counter("c", 10))
    content = foreign.read_bytes()
    for _ in range(2):
        writer(client=NEWEST).count("c").kill()
        compact(root)
    assert names(root) == ["counter_archive-2.db", "counter_archive.db"]
    assert foreign.read_bytes() == content and dump(root) == {"c_total": 12}


def test_owner_and_permissions_carry_over(root):
    require_root()
    for number in range(2):
        path = shards.write(root / f"counter_{number}.db", shards.counter("c", 1))
        os.chown(path, NOBODY, 123)
        path.chmod(0o640)
    compact(root)
    status = (root / "counter_archive.db").stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o7777) == (NOBODY, 123, 0o640)


def test_no_link_is_followed_out_of_the_root(root, folder):
    outside = shards.write(folder / "outside/counter_1.db", shards.counter("c", 1))
    content = outside.read_bytes()
    shards.write(root / "counter_1.db", shards.counter("c", 2))
    (root / "dp0").symlink_to(outside.parent)
    for name in ("counter_2.db", "counter_archive.db", ".archive.draft"):
        (root / name).symlink_to(outside)
    assert compact(root)["folded"] == 1
    assert names(outside.parent) == ["counter_1.db"] and outside.read_bytes() == content
    assert dump(root, "--view", "combined") == {"c_total": 3}


def test_stored_format_1(root, collect):
    """What a crash just after the commit leaves, byte for byte. Every later release must read it so."""
    archive = struct.pack("ii", 56, 0) + b'\x18\0\0\0["c", "c_total", {}, ""]    ' + struct.pack("dd", 7, 0)
    (root / "counter_archive.db").write_bytes(archive + b"multiproc-exporter archive 1 0123456789abcdef\n")
    shards.write(root / "counter_retired-0123456789abcdef-17.db", shards.counter("c", 7, help=""))
    shards.write(root / "counter_retired-fedcba9876543210-18.db", shards.counter("c", 1, help=""))
    (root / ".archive.draft").write_bytes(b"half written")
    assert dump(root) == {"c_total": 8}
    compact(root)
    assert names(root) == ["counter_archive.db"]
    assert dump(root) == collect(root, client=NEWEST) == {"c_total": 8}


@pytest.mark.concurrent
def test_the_daemon_compacts_only_when_told_to(writer, serve, configure, root):
    for _ in range(20):
        writer().count("c", 0.1).kill()
    daemon = serve(compaction={"interval": "10ms"})
    total = daemon.scrape()["c_total"]

    def check():
        assert total <= daemon.scrape()["c_total"] == pytest.approx(2, rel=1e-12)

    with Repeating(check) as scraping:
        scraping.wait_rounds(200)
        assert len(names(root)) == 20
        configure(compaction={"enabled": True, "interval": "10ms"})
        assert daemon.reload()
        wait_for(lambda: daemon.own("compacted_shards_total") == 20)
    assert names(root) == ["counter_archive.db"] and daemon.own("compaction_failures_total") == 0


@pytest.mark.parametrize("lengths", [(4, 2), (2, 4)])
def test_a_writer_killed_while_making_its_buckets_is_no_mismatch(writer, serve, root, lengths):
    entries = [(shards.key("h", "h_sum"), 0), *(shards.bucket("h", le, 0) for le in ("1.0", "10.0", "+Inf"))]
    for number, length in enumerate(lengths):
        shards.write(root / f"histogram_99999999{number}.db", *entries[:length])
        shards.next_file_time()
    assert compact(root)["folded"] == 2
    writer().observe("h", 5)
    daemon = serve()
    daemon.expect_findings()
    writer().observe("h", 5, buckets=(2, 10))
    daemon.expect_findings("bucket_mismatch")
