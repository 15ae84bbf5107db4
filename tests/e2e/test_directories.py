"""Directories and shards that come late, go, move or are replaced."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import shards
from harness.exporter import Repeating, command
from harness.host import NOBODY, ON_OVERLAY_TOO, as_user, require_root, wait_for

pytestmark = ON_OVERLAY_TOO


def test_a_root_that_comes_late_goes_and_comes_again(writer, serve, folder):
    late = folder / "a/b/late"
    daemon = serve(root=str(late))
    for value in (1, 2):
        for path in ("/metrics", "/metrics/combined", "/metrics/rank/0", "/sd"):
            response = daemon.get(path)
            assert (response.status, response.body.decode()) == (503, f"there is no directory {late}\n")
        assert [daemon.get(f"/-/{name}").status for name in ("healthy", "ready", "metrics")] == [200, 503, 200]
        daemon.expect_findings("root_missing")
        late.mkdir(parents=True)
        assert daemon.scrape() == {} and daemon.get("/-/ready").status == 200
        daemon.expect_findings("no_shards")
        one = writer(late / "dp3").count("c", value)
        assert daemon.scrape() == {'c_total{dp="3"}': value}
        one.kill()
        shutil.rmtree(folder / "a")


def test_ranks_renamed_replaced_and_removed(writer, serve, root):
    one = writer(0).count("c", 1)
    daemon = serve(deleted_shards="drop")
    assert daemon.scrape() == {'c_total{dp="0"}': 1}
    (root / "dp0").rename(root / "dp5")
    one.count("c", 1)
    writer(0).count("c", 10)
    assert daemon.scrape() == {'c_total{dp="0"}': 10, 'c_total{dp="5"}': 2}
    (root / "dp5").rename(root / "parked")
    shutil.rmtree(root / "dp0")
    writer(0).count("c", 100)
    assert daemon.scrape() == {'c_total{dp="0"}': 100}
    one.count("c", 1).kill()
    (root / "parked").rename(root / "dp1")
    assert daemon.scrape() == {'c_total{dp="0"}': 100, 'c_total{dp="1"}': 3}


def test_the_root_or_its_parent_replaced_under_the_same_name(writer, serve, folder):
    place = folder / "parent/root"
    writer(place).count("c", 1)
    daemon = serve(root=str(place))
    for value, moved in [(1, place), (2, place.parent)]:
        assert daemon.scrape() == {"c_total": value}
        moved.rename(folder / f"old{value}")
        writer(place).count("c", value + 1)
    assert daemon.scrape() == {"c_total": 3}


@pytest.mark.parametrize("name, series", [("link", "c_total"), ("link/dp0", 'c_total{dp="0"}')])
def test_a_symlink_pointed_elsewhere(writer, serve, folder, name, series):
    (folder / name).parent.mkdir(exist_ok=True)
    daemon = serve(root=str(folder / "link"))
    for value in (1, 2):
        writer(folder / f"run{value}").count("c", value)
        (folder / "next").symlink_to(folder / f"run{value}")
        (folder / "next").rename(folder / name)
        assert daemon.scrape() == {series: value}


def test_shards_deleted_replaced_and_linked(serve, root, folder):
    first = shards.write(root / "counter_1.db", shards.counter("c", 1), shards.counter("d", 5))
    second = shards.write(root / "counter_2.db", shards.counter("c", 2))
    daemon = serve(deleted_shards="drop")
    assert daemon.scrape() == {"c_total": 3, "d_total": 5}
    shards.write(folder / "new", shards.counter("c", 10)).rename(first)
    assert daemon.scrape() == {"c_total": 12}
    os.link(second, root / "counter_3.db")
    assert daemon.scrape() == {"c_total": 12}
    second.unlink()
    first.unlink()
    shards.write(first, shards.counter("e", 7))
    assert daemon.scrape() == {"c_total": 2, "e_total": 7}
    assert "shard_damaged" not in daemon.findings()


@pytest.mark.concurrent
@pytest.mark.parametrize("by_link", [False, True])
def test_live_files_move_into_dp0_and_no_scrape_is_off(writer, serve, root, by_link):
    living = [writer().count("c").set("g", 1).observe("h", 1) for _ in range(12)]
    living.pop().kill()
    daemon = serve()

    def check():
        combined = daemon.combined()
        assert (combined["c_total"], combined["g"], combined["h_count"]) == (12, 11, 12)

    with Repeating(check, threads=2) as scraping:
        (root / "dp0").mkdir()
        for turn in range(21):
            source, target = (root / "dp0", root) if turn % 2 else (root, root / "dp0")
            for path in list(source.glob("*.db")):
                if by_link:
                    os.link(path, target / path.name)
                    path.unlink()
                else:
                    path.rename(target / path.name)
            scraping.wait_rounds(2)
    living[0].count("c")
    assert daemon.scrape()['c_total{dp="0"}'] == 13


def test_an_overflow_loses_nothing(writer, serve, root):
    writer(id="a").count("c", 1).kill()
    doomed, gone = writer().set("g", 8), shards.write(root / "counter_x.db", shards.counter("c", 1000))
    daemon = serve()
    assert daemon.scrape() == {"c_total": 1001, "g": 8}
    daemon.pause()
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())):
        (root / f"noise{number % 2}").touch()
    writer(id="a").count("c", 2).kill()
    writer(1).count("c", 4)
    doomed.kill()
    gone.unlink()
    daemon.signal(signal.SIGCONT)
    assert daemon.combined() == {"c_total": 1007}
    assert daemon.own("inotify_overflows_total") >= 1


@pytest.mark.concurrent
def test_an_endless_flood_of_events_holds_up_no_scrape(writer, serve, root):
    one = writer(id="a").count("c").set("g", 1)
    daemon = serve()
    writer().begin(f"while True: [os.close(os.open(path, 0)) for path in {list(map(str, root.iterdir()))}]")
    for turn in range(2, 20):
        one.count("c")
        assert daemon.scrape() == {"c_total": turn, "g": 1}


def with_no(limit):
    """The limit is that of a user namespace of our own."""
    require_root()
    return ["unshare", "-r", "sh", "-c", f'echo 0 >/proc/sys/user/{limit} && exec "$@"', "sh"]


@pytest.mark.parametrize("inotify", [True, False])
def test_a_rank_renamed_during_a_scrape_is_not_missed(writer, serve, root, inotify):
    # The other ranks lengthen the time from listing the last one to opening it.
    for rank in range(60):
        (root / f"dp{rank}").mkdir()
    writer(60).count("c")
    daemon = serve(prefix=[] if inotify else with_no("max_inotify_watches"))

    def check():
        assert daemon.combined() == {"c_total": 1}

    with Repeating(check) as scraping:
        for rank in range(60, 120):
            (root / f"dp{rank}").rename(root / f"dp{rank + 1}")
            scraping.wait_rounds(2)


@pytest.mark.parametrize("limit", ["max_inotify_watches", "max_inotify_instances"])
def test_without_inotify_the_numbers_are_still_right(writer, serve, limit):
    daemon = serve(prefix=with_no(limit))
    for turn in range(1, 4):
        one = writer(0, id="a").count("c").set("g", turn)
        assert daemon.combined() == {"c_total": turn, "g": turn}
        one.kill()
        assert daemon.combined() == {"c_total": turn}
    daemon.expect_findings("watch_degraded", "rank_down")


def test_a_passing_lack_of_permission_lowers_no_counter(writer, serve, root, public_program):
    one = writer(0).count("c", 1)
    writer(1).count("c", 2)
    daemon = serve(prefix=as_user(NOBODY, "lease"), program=public_program)
    assert daemon.combined() == {"c_total": 3}
    for path in (root / f"dp0/counter_{one.pid}.db", root / "dp1"):
        path.chmod(0)
        assert daemon.combined() == {"c_total": 3}
        daemon.expect_findings("permission_denied")
        path.chmod(0o755)
    root.chmod(0o700)
    response = daemon.get("/metrics")
    assert response.status == 503 and b"Permission denied" in response.body
    assert command("dump", root, prefix=as_user(NOBODY), program=public_program).returncode == 1
    root.chmod(0o755)
    one.count("c", 1)
    assert daemon.combined() == {"c_total": 4}
    wait_for(lambda: not daemon.findings())


def test_rounding_never_lowers_a_total(writer, serve):
    crowd = [writer(number % 2).count("c", 0.1 * 1.7**number) for number in range(24)]
    daemon = serve()
    before = daemon.combined()
    for one in crowd:
        one.kill()
        assert daemon.combined() == before
    assert serve().combined() == before


def test_nothing_under_the_root_is_written(writer, serve, root):
    writer(0).engine().count("c").kill()
    writer(0).engine()

    def state():
        return {path: (path.stat().st_ctime_ns, path.is_file() and path.read_bytes()) for path in root.rglob("*")}

    before = state()
    shards.next_file_time()
    serve().scrape()
    for arguments in (["dump"], ["doctor"], ["explain", "c"], ["compact", "--dry-run"]):
        assert command(*arguments, root).returncode == 0
    assert state() == before
