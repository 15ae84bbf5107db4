"""Limits give a finding quickly, without first allocating what was asked for."""

import os
import random
import struct

import pytest
from harness.exporter import command, of_shards
from harness.exposition import parse
from harness.shards import bucket, counter, gauge, key, overwrite, shard, write

CAPPED = ["prlimit", f"--as={256 << 20}", "--cpu=10"]


def sparse(path, used, size, *entries):
    write(path, *entries)
    overwrite(path, 0, struct.pack("I", used))
    os.truncate(path, size)


def huge_key(path):
    sparse(path, 400 << 20, 400 << 20)
    overwrite(path, 8, struct.pack("i", 300 << 20))
    overwrite(path, 12 + (300 << 20), b" ")


HOSTILE = {
    "claims 2 GB": (lambda path: sparse(path, 2_000_000_000, 4096), "shard_damaged"),
    "has 2 GB": (lambda path: sparse(path, 2_000_000_000, 2_000_000_000), "limit_exceeded"),
    "a sparse giant of zeros": (lambda path: sparse(path, 500 << 20, 1 << 40), "shard_damaged"),
    "a huge key": (huge_key, "limit_exceeded"),
    "nested brackets": (lambda path: write(path, (b"[" * 60000, 1)), "shard_damaged"),
    "nested labels": (lambda path: write(path, (b'["c", "c_total", ' + b'{"a":' * 12000, 1)), "shard_damaged"),
}


@pytest.mark.plain_build
@pytest.mark.parametrize("case", HOSTILE)
def test_a_hostile_shard_under_caps(writer, serve, root, case):
    make, code = HOSTILE[case]
    writer().count("good")
    make(root / "counter_1.db")
    with open(root / "counter_1.db", "r+b"):
        daemon = serve(prefix=CAPPED)
        assert daemon.scrape() == {"good_total": 1}
        assert code in daemon.findings()
    assert daemon.memory_kib("VmHWM") < 64 << 10


@pytest.mark.plain_build
def test_a_sparse_giant_with_little_used_is_fine(serve, root):
    sparse(root / "counter_1.db", len(shard(counter("c", 1))), 1 << 40, counter("c", 1))
    daemon = serve(prefix=CAPPED, liveness="none")
    assert daemon.scrape() == {"c_total": 1}
    daemon.expect_findings()


@pytest.mark.plain_build
def test_a_label_that_explodes_under_caps(writer, root, configure):
    writer().count("good")
    write(root / "counter_1.db", *((b'["c", "c_total", {"path": "%d"}, ""]' % n, 1) for n in range(1_000_000)))
    done = command("dump", configure(limits={"series_per_family": 10000}), prefix=CAPPED)
    assert of_shards(parse(done.stdout)) == {"good_total": 1}
    assert "limit_exceeded" in done.stderr and "path" in done.stderr


@pytest.mark.plain_build
@pytest.mark.parametrize("text", [
    "labels:\n  a0: &a0 [x, x]\n" + "".join(f"  a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}x]\n" for n in range(30)),
    "rules:\n- &r {match: x, drop_labels: [&s " + "s" * 9999 + ", *s" * 9999 + "]}\n" + "- *r\n" * 9999,
    "root: &self [*self]",
    "root: " + "[" * 200000,
], ids=["bomb", "wide bomb", "cycle", "depth"])
def test_hostile_yaml_under_caps(folder, text):
    (folder / "bad.yaml").write_text(text)
    done = command("check-config", folder / "bad.yaml", prefix=CAPPED)
    assert done.returncode == 2 and "bad.yaml:" in done.stderr and done.stderr.count("\n") == 1


def test_a_family_nears_then_passes_its_limit_and_returns(writer, serve, root, configure):
    writer().count("good")
    one = writer().count_many("wide", 0, 90)
    daemon = serve(limits={"series_per_family": 100})
    assert len(daemon.scrape()) == 91
    daemon.expect_findings("limit_near")
    one.count_many("wide", 90, 101)
    assert daemon.scrape() == {"good_total": 1}
    daemon.expect_findings("limit_exceeded")
    configure(limits={"series_per_family": 200})
    assert daemon.reload() and len(daemon.scrape()) == 102
    daemon.expect_findings()


def test_over_the_total_the_largest_families_go_first(writer, serve):
    writer().count_many("a", 0, 10).count_many("b", 0, 50).count_many("c", 0, 40).count_many("d", 0, 5)
    daemon = serve(limits={"series": 30})
    assert {name[0] for name in daemon.scrape()} == {"a", "d"}
    assert {finding["metric"] for finding in daemon.status()["findings"]} == {"b_total", "c_total"}


def test_a_shard_that_outgrows_its_limit_keeps_its_last_values(writer, serve):
    one = writer().count("c", 5)
    daemon = serve(limits={"bytes_per_shard": "1KiB"})
    assert daemon.scrape() == {"c_total": 5}
    one.count_many("wide", 0, 100)
    assert daemon.scrape() == {"c_total": 5}
    daemon.expect_findings("limit_exceeded")


def test_a_key_over_its_limit_costs_only_itself(writer, serve):
    writer().count("a").count("b", 1, {"l": "x" * 200}).count("c")
    daemon = serve(limits={"bytes_per_key": 100})
    assert daemon.scrape() == {"a_total": 1, "c_total": 1}
    daemon.expect_findings("limit_exceeded")


def test_too_many_shards_give_503_until_there_are_fewer(serve, root):
    paths = [write(root / f"counter_{n}.db", counter("c", 1)) for n in range(11)]
    daemon = serve(limits={"shards": 10}, liveness="none")
    assert daemon.get("/metrics").status == 503
    daemon.expect_findings("limit_exceeded")
    paths[0].unlink()
    assert daemon.scrape() == {"c_total": 10}
    daemon.expect_findings("limit_near")


def test_empty_ranks_do_not_use_up_descriptors(writer, serve, root):
    writer(2000).count("c")
    daemon = serve(prefix=["prlimit", "--nofile=256"])
    for rank in range(1100):
        (root / f"dp{rank}").mkdir()
    assert daemon.scrape("/metrics/rank/2000") == {"c_total": 1}
    assert "allow 64" in daemon.findings()["limit_exceeded"]["seen"]
    writer(1099).count("c", 2)
    assert daemon.combined() == {"c_total": 3}


COSTLY = {
    "labels that collide": ("gauge_sum", lambda: [gauge("g", 1, {chr(0x4E00 + n): "v" for n in range(4000)})], 1),
    "buckets that descend": ("histogram", lambda: [bucket("h", str(-n), 1) for n in range(200_000)], 0),
    "buckets that are united": ("histogram", lambda: [
        (key("h", "h_bucket", {"le": str(n), f"l{n}": ""}), 1) for n in range(60_000)], 60_003),
}


@pytest.mark.plain_build
@pytest.mark.parametrize("case", COSTLY)
def test_no_shard_costs_the_square_of_its_size(writer, root, case):
    kind, entries, series = COSTLY[case]
    writer().count("good")
    write(root / f"{kind}_1.db", *entries())
    done = command("dump", root, prefix=CAPPED)
    assert len(of_shards(parse(done.stdout))) == 1 + series and ("limits.buckets" in done.stderr) == (series == 0)


@pytest.mark.plain_build
def test_no_request_costs_the_families_times_its_size(serve, root):
    write(root / "counter_1.db", *(counter(f"app_family_number_{n:05}", 1) for n in range(20000)))
    daemon = serve(prefix=["prlimit", f"--as={256 << 20}", "--cpu=5"], limits={"bytes_per_request": "1MiB"})
    names = "&".join(f"name[]=app_family_number_{n:05}" for n in range(0, 20000, 10))
    for _ in range(10):
        assert len(daemon.scrape(f"/metrics?{names}")) == 2000
        assert '"suggestions":["app_family_number_00001_total"' in daemon.text("/api/explain?metric=famly_number_00001")
        assert '"suggestions":[]' in daemon.text("/api/explain?metric=" + "a" * 15000)
        assert daemon.get("/api/explain?metric=c{" + ",".join([r"a=~\pL{400}"] * 20) + "}").status == 400


@pytest.mark.plain_build
def test_a_pattern_that_is_slow_on_these_series_is_given_up(serve, root):
    chance = random.Random(1)
    write(root / "counter_1.db", *(counter("c", 1, {"l": "".join(chance.choices("ab", k=4000))}) for _ in range(300)))
    daemon = serve(prefix=CAPPED)
    refusal = daemon.get("/api/explain?metric=c{l=~[ab]*a[ab]{900}}")
    assert refusal.status == 400 and b"take too long" in refusal.body
    assert '"found":true' in daemon.text("/api/explain?metric=c{l=~a.*}")


@pytest.mark.plain_build
def test_old_runs_are_not_looked_at_again_by_every_scrape(writer, serve, folder):
    for run in range(100):
        for rank in range(8):
            write(folder / f"run_{run}/dp{rank}/counter_1.db", counter("c", 5))
    writer(folder / "run_live/dp0").count("c")
    daemon = serve(prefix=["prlimit", "--cpu=5"], root=str(folder / "run_*"))
    (folder / "run_failed").mkdir()
    for _ in range(1000):
        assert daemon.scrape("/metrics/rank/0") == {"c_total": 1}
