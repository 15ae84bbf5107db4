"""Each row of the table of odd and bad input."""

import math
import os
import struct

import pytest
from harness.exporter import Repeating, dump
from harness.shards import bucket, counter, entry, gauge, key, next_file_time, overwrite, shard, write


def test_a_shard_being_born_is_no_finding(serve, root):
    path = root / "counter_1.db"
    write(root / "counter_2.db", counter("c", 1))
    daemon = serve(liveness="none")
    with open(path, "wb", buffering=0) as file:
        for step in (lambda: None, lambda: file.truncate(1 << 16), lambda: file.write(struct.pack("i", 8))):
            step()
            assert daemon.scrape() == {"c_total": 1}
            daemon.expect_findings()
    overwrite(path, 0, shard(counter("c", 2)))
    assert daemon.scrape() == {"c_total": 3}


def test_a_missing_inf_bucket_is_supplied(serve, root):
    write(root / "histogram_1.db", (key("h", "h_sum"), 0.5), bucket("h", "1.0", 1))
    daemon = serve(liveness="none")
    assert daemon.scrape() == {'h_bucket{le="1.0"}': 1, 'h_bucket{le="+Inf"}': 1, "h_count": 1, "h_sum": 0.5}
    daemon.expect_findings()


def test_what_is_no_shard_is_ignored(writer, serve, root, folder):
    writer().count("c")
    for name in ("app.db", "gauge_bogus_1.db", "counter_1.db.bak", "sub/counter_1.db", "dp01/counter_1.db"):
        write(root / name, counter("c", 100))
    (root / "counter_2.db").mkdir()
    os.mkfifo(root / "counter_3.db")
    os.mkfifo(root / "dp7")
    (root / "counter_4.db").symlink_to(write(folder / "outside.db", counter("c", 100)))
    daemon = serve()
    assert daemon.scrape() == dump(root) == {"c_total": 1}
    assert {one["subject"] for one in daemon.status()["findings"]} == {f"{root}/sub", f"{root}/dp01"}


GOOD = [counter("a", 1), counter("b", 2), counter("z", 4)]
SECOND = 8 + len(entry(*GOOD[0]))
DAMAGE = {
    "a negative length": (lambda path: overwrite(path, SECOND, struct.pack("i", -5)), "a"),
    "a huge length": (lambda path: overwrite(path, SECOND, struct.pack("i", 1 << 30)), "a"),
    "a bad key": (lambda path: overwrite(path, SECOND + 4, b"}"), "az"),
    "a cut in an entry": (lambda path: os.truncate(path, SECOND + 10), "a"),
    "a cut between entries": (lambda path: os.truncate(path, SECOND), "a"),
    "a cut in the header": (lambda path: os.truncate(path, 2), ""),
    "a header past the end": (lambda path: overwrite(path, 0, struct.pack("i", 1 << 20)), "abz"),
    "a negative header": (lambda path: overwrite(path, 0, struct.pack("i", -8)), "abz"),
    "noise": (lambda path: path.write_bytes(bytes(range(7, 250))), ""),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_costs_only_what_it_hits_and_last_good_values_stay(writer, serve, root, damage):
    spoil, readable = DAMAGE[damage]
    other = writer().count("other")
    path = write(root / "counter_1.db", *GOOD)
    whole = {"a_total": 1, "b_total": 2, "z_total": 4}
    daemon = serve()
    assert daemon.scrape() == whole | {"other_total": 1}
    spoil(path)
    other.count("other")
    assert daemon.scrape() == whole | {"other_total": 2}
    daemon.expect_findings("shard_damaged")
    assert dump(root) == {name: whole[name] for name in whole if name[0] in readable} | {"other_total": 2}
    write(path, *GOOD)
    assert daemon.scrape() == whole | {"other_total": 2}
    daemon.expect_findings()


@pytest.mark.concurrent
@pytest.mark.parametrize("liveness", ["auto", "none"])
def test_a_mapped_shard_truncated_during_scrapes(serve, root, liveness):
    content = shard(*(counter("c", 1, {"n": str(n)}) for n in range(3000)))
    with open(root / "counter_1.db", "w+b", buffering=0) as file:
        file.write(content)
        daemon = serve(liveness=liveness, rules=[{"match": "c_total", "drop_labels": ["n"]}])
        assert daemon.scrape() == {"c_total": 3000}
        assert "counter_1.db" in daemon.proc("maps").read_text()

        def check():
            assert daemon.scrape() == {"c_total": 3000}

        with Repeating(check, threads=2) as scraping:
            for turn in range(120):
                size = [0, 4096, 10000, len(content) - 12, len(content) - 9][turn % 5]
                file.truncate(size)
                if turn % 3 == 0:
                    scraping.wait_rounds()
                os.pwrite(file.fileno(), content[size:], size)
                scraping.wait_rounds(3)


def test_ids_are_whole(root):
    for name in ("gauge_all_worker_11.db", "gauge_all_a.b.db", 'gauge_all_"\n.db'):
        write(root / name, gauge("g", 1))
    write(root / "counter.db", counter("c", 2))
    write(root / "gauge_max.db", gauge("m", 3))
    assert dump(root, "--profile=none") == {
        'g{pid="worker_11"}': 1, 'g{pid="a.b"}': 1, 'g{pid="\\"\\n"}': 1, "c_total": 2, "m": 3}


def test_of_two_types_the_newest_live_one_wins(writer, serve):
    old = writer().set("x", 5, "sum")
    next_file_time()
    new = writer().summarise("x", 2)
    daemon = serve()
    assert daemon.scrape() == {"x_count": 1, "x_sum": 2}
    daemon.expect_findings("type_conflict")
    new.kill()
    assert daemon.scrape() == {"x": 5}
    old.kill()
    assert daemon.scrape() == {"x_count": 1, "x_sum": 2}


def test_two_types_in_different_ranks(writer, serve):
    writer(0).set("x", 5)
    next_file_time()
    writer(1).summarise("x", 2)
    daemon = serve()
    assert daemon.combined() == {"x_count": 1, "x_sum": 2}
    assert daemon.scrape("/metrics/rank/0") == {"x": 5}
    daemon.expect_findings("type_conflict")


def test_of_two_modes_the_newest_wins(writer, serve):
    writer().set("g", 5, "sum")
    next_file_time()
    writer().set("g", 2, "max")
    daemon = serve()
    assert daemon.scrape() == {"g": 5}
    daemon.expect_findings("mode_conflict")


def test_different_buckets_give_their_union(writer, serve, collect, root):
    writer().observe("h", 3, [1, 5])
    writer().observe("h", 1.5, [2, 5, 9])
    daemon = serve()
    assert daemon.scrape() == collect(root)
    daemon.expect_findings("bucket_mismatch")


CASES = {
    "a series twice in a counter": ("counter", [counter("c", 1), counter("c", 2, help="New")], {"c_total": 3}),
    "a series twice in a gauge": ("gauge_sum", [gauge("g", 7), gauge("g", 2, help="New")], {"g": 2}),
    "two spellings of a bound": ("histogram", [bucket("h", "1e+010", 1), bucket("h", "1e+10", 2)],
                                 {'h_bucket{le="1e+10"}': 3, 'h_bucket{le="+Inf"}': 3, "h_count": 3, "h_sum": 0}),
    "le on a counter": ("counter", [counter("c", 1, {"le": "x"})], {'c_total{le="x"}': 1}),
    "le on a gauge": ("gauge_sum", [gauge("g", 1, {"le": "1"})], {'g{le="1"}': 1}),
    "an empty label": ("counter", [counter("c", 1, {"l": ""}), counter("c", 2)], {"c_total": 3}),
    "a lone surrogate": ("counter", [counter("c", 1, {"l": "\ud800"}), counter("c", 2, {"l": "\udc00"})],
                         {'c_total{l="\ufffd"}': 3}),
    "invalid UTF-8": ("gauge_sum", [(b'["g", "g", {"l": "a\xff"}, "\xc3"]', 1)], {'g{l="a\ufffd"}': 1}),
    "a dotted name": ("gauge_sum", [gauge("a.b", 1, {"c.d": "e.f"})], {'a_b{c_d="e.f"}': 1}),
    "labels that collide": ("gauge_sum", [gauge("g", 1, {"a.b": "1", "a_b": "2"})], {'g{a_b="2",exported_a_b="1"}': 1}),
}


@pytest.mark.parametrize("case", CASES)
def test_odd_entries(serve, root, case):
    kind, entries, expected = CASES[case]
    write(root / f"{kind}_1.db", *entries)
    daemon = serve(liveness="none")
    assert daemon.scrape() == expected
    daemon.expect_findings()


def test_labels_that_clash_with_ours_are_renamed(root, configure):
    write(root / "dp0/gauge_all_1.db", gauge("g", 1, {"pid": "p", "dp": "d", "model": "m", "exported_dp": "e"}))
    assert dump(configure(labels={"model": "ours"})) == {
        'g{dp="0",exported_dp="e",exported_exported_dp="d",exported_model="m",exported_pid="p",model="ours",pid="1"}': 1
    }


@pytest.mark.parametrize("older, newer, expected", [
    (("gauge_sum", gauge("a.b", 1)), ("gauge_sum", gauge("a_b", 2)), {"a_b": 2}),
    (("gauge_sum", gauge("a_b", 1)), ("gauge_sum", gauge("a.b", 2)), {"a_b": 2}),
    (("counter", counter("x", 1)), ("gauge_sum", gauge("x_total", 2)), {"x_total": 2}),
    (("histogram", bucket("h", "1.0", 1)), ("gauge_sum", gauge("h_count", 2)), {"h_count": 2}),
])
def test_of_colliding_names_the_newest_is_kept(serve, root, older, newer, expected):
    write(root / f"{older[0]}_9.db", older[1])
    next_file_time()
    write(root / f"{newer[0]}_1.db", newer[1])
    daemon = serve(liveness="none")
    assert daemon.scrape() == expected
    daemon.expect_findings("name_collision")


@pytest.mark.parametrize("mode, expected", [("min", 2), ("max", 3)])
def test_nan_under_min_and_max(root, mode, expected):
    for number, value in enumerate([math.nan, 2, 3, math.nan]):
        write(root / f"dp{number // 3}/gauge_{mode}_{number}.db", gauge("some", value), gauge("every", math.nan))
    series = dump(root, "--view", "combined")
    assert series["some"] == expected and math.isnan(series["every"])
