"""Ranks are answered on threads of their own, and each scrape is still whole and fresh."""

import itertools

import pytest
from harness import shards
from harness.exporter import Repeating

pytestmark = pytest.mark.concurrent


def test_each_rank_is_fresh_beside_everything_else(writer, serve, root):
    """More ranks than threads. A shard that wanders between two further ranks is in the total exactly once."""
    ranks = range(6)
    idle = [(rank, writer(rank).count("c", 0), itertools.count(1)) for rank in ranks]
    homes = [root / "dp8", root / "dp9"]
    for home in homes:
        home.mkdir()
    shards.write(homes[0] / "counter_w.db", (shards.key("w", "w_total"), 7))
    daemon = serve()

    def write_and_scrape():
        rank, one, counts = turn = idle.pop(0)
        count = next(counts)
        one.count("c").count("wide", labels={"n": count % 50})
        series = daemon.scrape(f"/metrics/rank/{rank}")
        assert (series["c_total"], len(series)) == (count, 1 + min(count, 50))
        idle.append(turn)

    def wander():
        (homes[0] / "counter_w.db").rename(homes[1] / "counter_w.db")
        homes.reverse()
        assert daemon.get("/metrics/rank/7").status == 404

    def look_at_everything():
        assert daemon.combined()["w_total"] == 7
        assert daemon.get("/api/explain?metric=c").status == daemon.get("/api/status").status == 200

    with Repeating(write_and_scrape, threads=len(ranks)) as scrapers, Repeating(wander), Repeating(look_at_everything):
        for _ in range(5):
            assert daemon.reload()
            scrapers.wait_rounds(100)
