"""Ranks that are a label in one directory."""

import json

import pytest
from harness.exporter import command, dump, output
from harness.host import free_ports
from harness.writers import NEWEST

BY_ENGINE = {"ranks_from_label": "engine"}
SUMMED = [{"match": "running", "across_ranks": "sum"}]


@pytest.fixture
def engines(writer):
    """Two writers have a value for each engine, and the later ones are 5 and 40."""
    first, second = writer(client=NEWEST), writer(client=NEWEST)
    for one, engine, running in ((first, 0, 99), (second, 1, 99), (second, 0, 5), (first, 1, 40)):
        one.set("running", running, "mostrecent", {"engine": engine}).count("tokens", engine + 1, {"engine": engine})
    first.count("http", 7)
    return first, second


def test_writers_merge_before_ranks_are_split_or_combined(engines, serve, collect, root):
    daemon = serve(layout=BY_ENGINE, rules=SUMMED)
    assert daemon.combined() == {"running": 45, "tokens_total": 6, "http_total": 7}
    assert daemon.scrape() == collect(root, client=NEWEST)
    assert [daemon.scrape(f"/metrics/{route}") for route in ("rank/0", "rank/1", "root")] == [
        {"running": 5, "tokens_total": 2}, {"running": 40, "tokens_total": 4}, {"http_total": 7}]
    assert daemon.get("/metrics/rank/2").status == 404
    daemon.expect_findings()


@pytest.mark.concurrent
def test_each_has_a_port_a_target_and_a_health(engines, serve):
    base = free_ports(3)
    daemon = serve(layout=BY_ENGINE | {"ranks": 3, "rank_listen_base": f"127.0.0.1:{base}"})
    assert daemon.scrape("/metrics", port=base + 1) == {"running": 40, "tokens_total": 4}
    assert daemon.get("/metrics", port=base + 2).status == 503
    assert [daemon.health(rank) for rank in range(3)] == ["alive", "alive", "down"]
    assert {group["labels"]["__metrics_path__"]: group["labels"].get("engine")
            for group in json.loads(daemon.text("/sd"))} == {
        "/metrics/root": None, **{f"/metrics/rank/{rank}": str(rank) for rank in range(3)}}
    daemon.expect_findings("rank_missing")
    engines[0].set("running", 1, "mostrecent", {"engine": 2})
    assert daemon.scrape("/metrics", port=base + 2) == {"running": 1}
    daemon.expect_findings()


def test_explain_and_the_page_show_them(engines, configure, serve):
    flag = configure(layout=BY_ENGINE, rules=SUMMED)
    [family] = json.loads(output("explain", "--json", 'running{engine="1"}', flag))["families"]
    [series] = [series for rank in family["ranks"] for series in rank["series"]]
    assert {one["writer"]: (one["value"], one["counted"]) for one in series["inputs"]} == {
        str(engines[0].pid): ("40.0", True), str(engines[1].pid): ("99.0", False)}
    assert dump(flag, "--rank", 1) == {"running": 40, "tokens_total": 4}
    shown = serve(layout=BY_ENGINE).status()["ranks"]
    assert [(rank["rank"], rank["route"], rank["series"]) for rank in shown] == [
        (0, "/metrics/rank/0", 2), (1, "/metrics/rank/1", 2)]


def test_a_rank_whose_writer_dies_is_down_alone(writer, serve):
    writers = [writer().set("running", 3 + rank, labels={"engine": rank}).count("c", 1, {"engine": rank})
               for rank in range(2)]
    daemon = serve(layout=BY_ENGINE)
    writers[0].kill()
    assert [daemon.get(f"/metrics/rank/{rank}").status for rank in range(2)] == [503, 200]
    assert daemon.combined() == {"running": 4, "c_total": 2}
    assert (daemon.health(0), daemon.health(1), daemon.health()) == ("down", "alive", "down")
    daemon.expect_findings("rank_down")


def test_a_server_without_the_label_is_one_rank(writer, serve):
    writer().set("running", 3)
    daemon = serve(layout=BY_ENGINE)
    assert daemon.scrape() == daemon.combined() == {"running": 3}
    assert [(rank["rank"], rank["state"]) for rank in daemon.status()["ranks"]] == [(None, "up")]
    daemon.expect_findings()


@pytest.mark.parametrize("value", ["left", "01", "-1", "99999999"])
def test_a_value_that_is_no_rank_is_served_once_with_a_finding(writer, serve, value):
    writer().count("c", 1, {"engine": 0}).count("c", 2, {"engine": value})
    daemon = serve(layout=BY_ENGINE)
    assert daemon.scrape() == {'c_total{engine="0"}': 1, f'c_total{{engine="{value}"}}': 2}
    daemon.expect_findings("unranked_shards")


def test_directories_come_before_the_label(writer, serve):
    for rank in range(2):
        writer(rank).count("c", rank + 1, {"engine": 5})
    assert serve(layout=BY_ENGINE).scrape() == {'c_total{dp="0",engine="5"}': 1, 'c_total{dp="1",engine="5"}': 2}


def test_a_reload_turns_it_on_and_off(engines, serve, configure):
    daemon = serve()
    for layout, status in ((BY_ENGINE, 200), ({}, 404)):
        configure(layout=layout)
        assert daemon.reload() and daemon.get("/metrics/rank/1").status == status


@pytest.mark.parametrize("rule", [{"drop_labels": ["engine"]}, {"replicas": ["engine"]},
                                  {"match": 'running{engine="1"}', "across_ranks": "omit"}])
def test_a_rule_that_would_lose_the_rank_is_refused(configure, rule):
    done = command("dump", configure(layout=BY_ENGINE, rules=[{"match": "*"} | rule]))
    assert done.returncode == 2 and "engine is the rank label" in done.stderr


def test_compaction_changes_no_rank(engines, writer, serve, configure):
    for _ in range(3):
        writer(client=NEWEST).count("tokens", 10, {"engine": 1}).kill()
    daemon = serve(layout=BY_ENGINE)
    assert json.loads(output("compact", "--json", configure(layout=BY_ENGINE)))["folded"] == 3
    assert daemon.scrape("/metrics/rank/1") == {"running": 40, "tokens_total": 34}
    daemon.expect_findings()
