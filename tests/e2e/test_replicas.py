"""Values that repeat: replicas along a label, and a total beside its parts."""

import json
import random

import pytest
from harness.exporter import dump, output
from harness.exposition import named
from harness.host import wait_for
from harness.rank import QUICK

ALONG_PART = {"match": "*", "replicas": ["part"]}


@pytest.fixture
def parts(writer):
    """Each of four parts reports its group's requests, tokens and wait."""
    return {(group, part): writer().set("running", 5 + 2 * group, "max", labels).count("tokens", 50, labels)
            .observe("wait", 2, labels=labels)
            for group in range(2) for part in range(4) for labels in [{"group": group, "part": part}]}


def test_replicas_count_once(parts, configure):
    flag = configure(rules=[ALONG_PART | {"drop_labels": ["part"]}])
    served = dump(flag)
    assert named(served, "running") == {'running{group="0"}': 5, 'running{group="1"}': 7}
    assert named(served, "tokens_total") == {'tokens_total{group="0"}': 50, 'tokens_total{group="1"}': 50}
    assert [served[f'wait_{part}{{group="0"}}'] for part in ("count", "sum")] == [1, 2]
    [family] = json.loads(output("explain", "--json", 'tokens_total{group="0"}', flag))["families"]
    [series] = family["ranks"][0]["series"]
    assert sorted(one["counted"] for one in series["inputs"]) == [False, False, False, True]


def test_then_ranks_combine(parts, serve):
    daemon = serve(layout={"ranks_from_label": "group"}, rules=[ALONG_PART, {"match": "*", "across_ranks": "sum"}])
    assert daemon.combined().items() >= {"running": 12, "tokens_total": 100, "wait_count": 2}.items()
    assert named(daemon.scrape(), "running") == {'running{group="0",part="0"}': 5, 'running{group="1",part="0"}': 7}


def test_a_gauge_goes_by_a_live_replica(parts, serve):
    daemon = serve(rules=[ALONG_PART | {"drop_labels": ["part"]}])
    parts[0, 0].set("running", 99, "max", {"group": 0, "part": 0}).kill()
    assert daemon.scrape()['running{group="0"}'] == 5


def test_no_total_falls_as_replicas_run_ahead_die_and_restart(writer, serve):
    chance, crew = random.Random(1), [writer() for _ in range(3)]
    counted, before = [0] * 3, {}
    daemon = serve(rules=[ALONG_PART])
    for _ in range(80):
        part = chance.randrange(3)
        if chance.random() < 0.15:
            crew[part].kill()
            crew[part] = writer()
        crew[part].count("c", 1, {"part": part}).observe("h", chance.choice([0.5, 5, 50]), labels={"part": part})
        counted[part] += 1
        now = daemon.combined()
        assert now["c_total"] == now["h_count"] == now['h_bucket{le="+Inf"}'] == max(counted)
        assert now['h_bucket{le="1.0"}'] <= now['h_bucket{le="10.0"}'] <= now["h_count"]
        assert all(now[series] >= value for series, value in before.items())
        before = now


def test_a_dead_replica_that_hides_the_live_ones_is_a_finding(writer, serve):
    writer().count("c", 10, {"part": 0}).kill()
    live = writer().count("c", 1, {"part": 1})
    daemon = serve(rules=[ALONG_PART])
    assert daemon.combined() == {"c_total": 10}
    assert daemon.findings()["metric_inexact"]["metric"] == "c_total"
    live.count("c", 11, {"part": 1})
    assert daemon.combined() == {"c_total": 12}
    daemon.expect_findings()


def test_what_the_dead_left_in_one_rank_does_not_hide_another_ranks_stall(writer, serve):
    writer().count("c", 10, {"e": 0, "part": 0}).set("running", 5, "sum", {"e": 0}).kill()
    for rank in range(2):
        writer().count("c", 1, {"e": rank, "part": 1}).set("running", 1, "sum", {"e": rank})
    daemon = serve(rules=[ALONG_PART], layout={"ranks_from_label": "e"}, health=QUICK,
                   signals={"running": "sum(running)", "progress": "sum(c_total)"})
    wait_for(lambda: daemon.health(1) == "stalled" and daemon.health(0) == "unknown")


@pytest.mark.parametrize("match, running", [
    ('running{priority!=""}', 9), ('run*{priority=~"[0-9]+"}', 9), ('{priority=""}', 9), ("running{priority='1'}", 13)])
def test_matchers_keep_a_total_from_its_parts(writer, configure, match, running):
    one = writer()
    for priority, value in (("", 9), ("0", 4), ("1", 5)):
        one.set("running", value, labels={"priority": priority})
    assert dump(configure(rules=[{"match": match, "drop": True}, {"match": "*", "drop_labels": ["priority"]}])) == {
        "running": running}
