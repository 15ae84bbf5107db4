"""Limits bound memory, and memory comes back. What is served beside a family that is left out is whole."""

import os
import random
import re
import socket
import struct
from pathlib import Path

import pytest
from harness import shards
from harness.exporter import OPENMETRICS, command, dump, of_shards, output
from harness.exposition import parse
from harness.host import require_root, wait_for

CAPPED = ["prlimit", f"--as={128 << 20}", "--cpu=60"]
DROP_PATH = [{"match": "http*", "drop_labels": ["path"]}]
VIEWS = ["/metrics", "/metrics/combined", "/metrics/rank/0"]


def write_many(path, count, template=b'["http", "http_total", {"path": "/%07d"}, ""]'):
    """`count` entries of 1. The template must give keys of one length."""
    path.parent.mkdir(exist_ok=True)
    key = template % ((0,) * template.count(b"%"))
    frame = shards.entry(key, 1).replace(b"%", b"%%").replace(key, template)
    body = b"".join(frame % ((n,) * template.count(b"%")) for n in range(count))
    path.with_suffix(".new").write_bytes(struct.pack("ii", 8 + len(body), 0) + body)
    return path.with_suffix(".new").rename(path)


@pytest.fixture
def small_cgroup(folder, cleanup):
    """A command prefix that runs in 128 MiB, where the kernel kills instead of refusing."""
    require_root()
    own = Path("/proc/self/cgroup").read_text()
    if first_version := re.search(r"^\d+:memory:/(.*)", own, re.M):
        group, limit = Path("/sys/fs/cgroup/memory", first_version[1], folder.name), "memory.limit_in_bytes"
    else:
        group, limit = Path("/sys/fs/cgroup", re.search(r"^0::/(.*)", own, re.M)[1], folder.name), "memory.max"
    if not os.access(group.parent, os.W_OK):
        pytest.skip("needs a writable memory cgroup")
    group.mkdir()
    cleanup.callback(group.rmdir)
    if not (group / limit).exists():
        pytest.skip("the memory controller is not delegated to this cgroup")
    (group / limit).write_text(str(128 << 20))
    return ["sh", "-c", f'echo $$ >{group}/cgroup.procs && exec "$@"', "sh"]


@pytest.mark.plain_build
@pytest.mark.parametrize("settings, served, findings", [
    ({"limits": {"series": 10000}}, {}, ["limit_exceeded"]),
    ({"limits": {"series": 10000, "series_per_family": 10000}, "rules": DROP_PATH}, {"http_total": 800_000}, []),
    ({"rules": [{"match": "http*", "drop": True}]}, {}, []),
    ({}, {}, ["limit_exceeded"]),
], ids=["series", "drop_labels", "drop", "memory"])
def test_800_000_series_fit_in_128_mib(writer, serve, root, settings, served, findings):
    writer(0).count("good")
    with open(write_many(root / "dp0/counter_web.db", 800_000), "r+b"):
        daemon = serve(prefix=CAPPED, **settings)
        assert daemon.combined() == {"good_total": 1} | served
    assert daemon.scrape("/metrics/rank/0") == {"good_total": 1} | served
    assert [code for code in daemon.findings() if code != "limit_near"] == findings


@pytest.mark.plain_build
def test_near_a_cgroups_limit_the_largest_families_go(small_cgroup, writer, serve, root):
    writer(0).count("good")
    write_many(root / "dp0/counter_a.db", 2000, b'["small", "small_total", {"n": "%07d"}, ""]')
    writer(1).count("good")
    write_many(root / "dp1/counter_a.db", 10)
    daemon = serve(prefix=small_cgroup)
    for count in (30_000, 80_000, 300_000):
        write_many(root / "dp0/counter_b.db", count)
        for view in VIEWS:
            for accept in ("text/plain", OPENMETRICS, "text/plain; version=1.0.0"):
                text = daemon.text(view, Accept=accept)
                assert "\ngood_total" in text and text.count("\nsmall_total") == 2000
                whole = count + 10 if view == "/metrics" else count
                assert text.count("\nhttp_total") == (0 if count > 80_000 else whole)
    assert "http_total" not in daemon.text() and daemon.scrape("/metrics/rank/1")
    assert "limits.memory (77.3 MiB)" in daemon.findings()["limit_exceeded"]["seen"]
    (root / "dp0/counter_b.db").unlink()
    assert len(daemon.combined()) == 2011


@pytest.mark.plain_build
def test_what_fits_is_served(writer, serve, root):
    """These take about 48 MiB."""
    writer(0).count("good")
    write_many(root / "dp0/counter_web.db", 100_000)
    daemon = serve(limits={"memory": "100MiB"})
    for view in VIEWS * 2:
        assert daemon.text(view).count("\nhttp_total") == 100_000
    daemon.expect_findings()


@pytest.mark.plain_build
@pytest.mark.parametrize("encoding", ["gzip", "identity"])
def test_slow_readers_cost_no_family_and_no_kept_count(writer, serve, root, cleanup, encoding):
    chance = random.Random(1)
    entries = [shards.counter("big", 1, {"u": f"{chance.getrandbits(1200):0300x}"}) for _ in range(19_000)]
    shards.write(root / "dp0/counter_a.db", *entries)
    deleted = shards.write(root / "dp0/counter_b.db", entries[0])
    live = writer(0).count("c")
    daemon = serve(limits={"memory": "64MiB"})
    daemon.text()
    deleted.unlink()
    readers = [cleanup.enter_context(socket.socket()) for _ in range(12)]
    for reader, view in zip(readers, VIEWS * 4):
        live.count("c")
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        reader.connect((daemon.host, daemon.port))
        reader.sendall(f"GET {view} HTTP/1.1\r\nHost: x\r\nAccept-Encoding: {encoding}\r\n\r\n".encode())
        head = reader.recv(1024)
        assert head.startswith(b"HTTP/1.1 200") or b"Retry-After" in head
    for reader in readers:
        reader.close()
    wait_for(lambda: daemon.get("/metrics/combined").status == 200)
    assert sum(value for key, value in daemon.combined().items() if key.startswith("big")) == 19_001


@pytest.mark.plain_build
def test_every_command_works_under_the_cap(writer, root):
    writer().count("good")
    write_many(root / "counter_1.db", 300_000)
    assert dump(root, prefix=CAPPED) == {"good_total": 1}
    for arguments in (["doctor"], ["explain", "http"]):
        assert "limits.memory" in command(*arguments, root, prefix=CAPPED).stdout
    assert "over a limit" in output("compact", root, prefix=CAPPED)


@pytest.mark.plain_build
def test_a_compaction_that_cannot_fit_changes_nothing(root, configure):
    write_many(root / "counter_1.db", 200_000)
    done = command("compact", configure(rules=DROP_PATH), prefix=CAPPED)
    assert done.returncode == 1 and "limits.memory" in done.stderr and os.listdir(root) == ["counter_1.db"]


@pytest.mark.plain_build
def test_a_gauge_with_a_row_for_each_dead_writer_is_bounded_too(writer, root):
    writer().count("good").set("few", 1, "all")
    for number in range(300):
        write_many(root / f"gauge_all_w{number}.db", 500, b'["g", "g", {"n": "%07d"}, ""]')
    assert len(dump(root, prefix=CAPPED)) == 502
    done = command("dump", root, "--profile=none", prefix=CAPPED)
    assert {key.split("{")[0] for key in parse(done.stdout)} == {"good_total", "few"}
    assert r'the label \"pid\" has 300 values' in done.stderr


@pytest.mark.plain_build
def test_the_rows_of_every_ranks_writers_together_push_out_no_family_that_fits(serve, root):
    for rank in range(8):
        for number in range(50):
            write_many(root / f"dp{rank}/gauge_all_w{number}.db", 200, b'["g", "g", {"n": "%07d"}, ""]')
        write_many(root / f"dp{rank}/counter_1.db", 3000)
    text = serve(profile="none", liveness="none", limits={"memory": "32MiB"}).text()
    assert (text.count("\nhttp_total{"), text.count("\ng{")) == (8 * 3000, 0)


@pytest.mark.plain_build
def test_200_000_families_cost_their_shard_and_a_few_lines_of_log(writer, root, configure):
    write_many(root / "counter_1.db", 200_000, b'["f%07d", "f%07d_total", {}, ""]')
    writer().count("a_good")
    roomy = ["prlimit", f"--as={256 << 20}", "--cpu=20"]
    done = command("dump", root, prefix=roomy)
    assert len(of_shards(parse(done.stdout))) == 25_001 and "limits.families_per_shard" in done.stderr
    done = command("dump", configure(limits={"series": 100}), prefix=roomy)
    assert len(of_shards(parse(done.stdout))) == 100 and done.stderr.count("code=limit_exceeded") == 21
    assert "count=24882" in done.stderr


@pytest.mark.plain_build
@pytest.mark.parametrize("views", [VIEWS, VIEWS[-1:]], ids=["all views", "gone before the daemon's next look"])
def test_memory_comes_back_when_the_series_go(writer, serve, root, views):
    writer(0).count("good")
    daemon = serve(deleted_shards="drop")
    start = daemon.memory_kib()
    wide = write_many(root / "dp0/counter_web.db", 100_000)
    for view in views:
        daemon.text(view)
    assert daemon.memory_kib() > start + (24 << 10)
    wide.unlink()
    wait_for(lambda: daemon.memory_kib() < start + (4 << 10))


def test_families_that_are_crowded_out_come_back(serve, root):
    first = shards.write(root / "counter_a.db", *(shards.counter(f"a{n}", 1) for n in range(10)))
    daemon = serve(limits={"families": 10}, liveness="none", deleted_shards="drop")
    daemon.expect_findings("limit_near")
    shards.write(root / "counter_b.db", shards.counter("a0", 2), shards.counter("b", 1))
    assert daemon.scrape() == {f"a{n}_total": 1 for n in range(10)} | {"a0_total": 3}
    assert daemon.findings()["limit_exceeded"]["subject"].endswith("counter_b.db")
    first.unlink()
    assert daemon.scrape() == {"a0_total": 2, "b_total": 1}
    daemon.expect_findings()


def test_rules_that_shrink_a_family_change_no_total_through_reloads_and_damage(writer, serve, root, configure):
    path = shards.write(root / "counter_a.db", *(shards.counter("http", 1 << n, {"path": str(n)}) for n in range(4)))
    writer().set("http_open", 1, labels={"path": "a"}).set("http_open", 2, labels={"path": "b"})
    shards.write(root / "gauge_livesum_b.db", *(shards.gauge("http_open", v, {"path": "a"}, str(v)) for v in (99, 4)))
    daemon = serve(liveness="none")
    whole = daemon.scrape()
    for rules in (DROP_PATH, [{"match": "http*", "drop": True}], [], DROP_PATH):
        configure(rules=rules, liveness="none")
        assert daemon.reload()
        assert daemon.scrape() == (whole if not rules else {"http_total": 15, "http_open": 7} if rules == DROP_PATH
                                   else {})
    os.truncate(path, path.stat().st_size - 8)
    assert daemon.scrape() == {"http_total": 15, "http_open": 7}
    configure(liveness="none")
    assert daemon.reload() and sum(value for key, value in daemon.scrape().items() if "total" in key) == 15


def left_out(served, expected):
    """The families that are not served whole. Each must be large, and wholly absent."""
    names = set()
    for name, family in expected.items():
        own = {key: value for key, value in served.items() if key.startswith(name)}
        if own != family:
            assert not own and len(family) > 100
            names.add(name)
    return names


@pytest.mark.plain_build
@pytest.mark.parametrize("seed", range(3))
def test_whatever_comes_and_goes_a_family_is_whole_or_has_a_finding(serve, root, seed):
    """With room for about 12,000 series. Families of under 100 must always be served."""
    chance, files = random.Random(seed), {}
    daemon = serve(limits={"memory": "8MiB"}, liveness="none", deleted_shards="drop")
    for _ in range(30):
        path = root / f"dp{chance.randrange(2)}/counter_{chance.randrange(3)}.db"
        if files.pop(path, None):
            path.unlink()
        if chance.random() < 0.75:
            files[path] = [(f"f{family}", chance.randrange(10**family)) for family in range(1, 6)
                           for _ in range(chance.choice([1, 50, 6000]))]
            files[path] = sorted(set(files[path]), key=lambda _: chance.random())
            shards.write(path, *(shards.counter(name, 1, {"n": str(n)}) for name, n in files[path]))
        expected = {}
        for name, n in (entry for entries in files.values() for entry in entries):
            family = expected.setdefault(f"{name}_total", {})
            family[f'{name}_total{{n="{n}"}}'] = family.get(f'{name}_total{{n="{n}"}}', 0) + 1
        # A family may come back between two requests, once another rank has made room.
        before = left_out(daemon.combined(), expected)
        named = {finding["metric"] for finding in daemon.status()["findings"]}
        assert before & left_out(daemon.combined(), expected) <= named
