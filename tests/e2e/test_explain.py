"""Whatever is served can be pasted, and is explained with the value that is served."""

import json
import re
from collections import defaultdict
from urllib.parse import quote

import pytest
from harness import shards
from harness.exporter import USAGE, output
from harness.exposition import values
from harness.host import wait_for
from harness.recordings import FASTDEPLOY, SGLANG, VLLM, Recording
from selenium.webdriver import Keys

RUNNING = "sglang:num_running_reqs"
# The daemon's own work moves these from one request to the next.
MOVING = re.compile("process_|multiproc_exporter_(scrape_duration|probes|findings)")
# A rank's own route lacks it.
RANK_LABEL = re.compile(r'{(engine|dp_rank)="\d+"}|(?<=[{,])(engine|dp_rank)="\d+",|,(engine|dp_rank)="\d+"(?=})')


def explain(daemon, text):
    return json.loads(daemon.text(f"/api/explain?metric={quote(text)}"))


def lines_shown(explanation, route):
    """As (series, value), from the part of the explanation that is about a route."""
    shown = [one for family in explanation["computed"] for one in family["series"] if one["route"] == route]
    for family in explanation["families"]:
        place = route.removeprefix("/metrics/")
        shown += (family["views"].get(place) or {}).get("series", [])
        for rank in family["ranks"]:
            if place == ("root" if rank["rank"] is None else f"rank/{rank['rank']}"):
                shown += [one | {"series": RANK_LABEL.sub("", one["series"])} for one in rank["series"]]
    return {(one["series"], one["value"]) for one in shown}


def routes_of(daemon):
    status = daemon.status()
    ranks = [f"/rank/{rank['rank']}" for rank in status["ranks"] if rank["rank"] is not None]
    routes = ["/metrics/ranks", "/metrics/combined", "/metrics/root", "/-/metrics"]
    routes += [f"/metrics{rank}" for rank in ranks]
    routes += [f"/metrics/view/{view}{rank}" for view in status["layout"]["named_views"] for rank in ["", *ranks]]
    return [route for route in routes if daemon.get(route).status == 200]


@pytest.mark.plain_build
@pytest.mark.parametrize("name", FASTDEPLOY + VLLM + SGLANG)
def test_every_line_of_every_view_is_explained_with_its_value(name, spawn, folder, serve):
    Recording(name).replay(spawn, folder)
    daemon = serve(labels={"site": "east  wing"}, server={"ask": False}, health={"stall_after": "1h"})
    wait_for(lambda: "process_open_fds" in daemon.text())
    checked = 0
    for route in routes_of(daemon):
        for line in daemon.text(route).splitlines():
            explanation = explain(daemon, line)
            assert explanation["found"], (route, line)
            if line.startswith("#"):
                continue
            series, value = line.rsplit(" ", 1)
            if MOVING.match(line):
                assert any(family["series"] for family in explanation["computed"]), (route, line)
                continue
            assert (series, value) in lines_shown(explanation, route), (route, line)
            if route == "/metrics/ranks":
                [family] = explanation["families"]
                [own] = [one for one in family["views"]["ranks"]["series"] if one["series"] == series]
                assert bool(lines_shown(explanation, "/metrics/combined")) == own["in_combined"], line
            checked += 1
    assert checked > 100


@pytest.mark.parametrize("name", ["fastdeploy-2.6-restarted", *VLLM, *SGLANG])
def test_counts_of_series_are_those_served(name, spawn, folder, serve):
    Recording(name).replay(spawn, folder)
    daemon = serve()
    served = defaultdict(int)
    for line in daemon.text().splitlines():
        if line.startswith("# TYPE"):
            family = line.split()[2]
        elif not line.startswith("#") and family not in USAGE:
            served[family] += 1
    listed = {family["name"]: family["series"] for family in json.loads(daemon.text("/api/families"))["families"]}
    assert {name: listed[name] for name in served} == served
    assert daemon.status()["series"] == daemon.own("series") == sum(served.values())


def test_what_counts_towards_the_combined_value_adds_up_to_it(spawn, folder, serve, page):
    [name] = [name for name in SGLANG if "pipeline" in name]
    truth = Recording(name).replay(spawn, folder).data["truth"]["service"]["queued"]
    daemon = serve()
    [family] = explain(daemon, "sglang:num_queue_reqs")["families"]
    for shown in (family["views"]["ranks"]["series"], [one for rank in family["ranks"] for one in rank["series"]]):
        assert sum(float(one["value"]) for one in shown if one["in_combined"]) == truth
        assert sum(float(one["value"]) for one in shown) == sum(values(daemon.scrape(), family["name"])) > truth
    page.open(daemon, "?metric=sglang:num_queue_reqs")
    page.wait_for_text("not in the combined value", ".view")
    [total] = explain(daemon, 'sglang:num_queue_reqs{priority=""}')["families"]
    assert [rule["value"] for rule in total["rules"] if rule["key"] == "across_ranks"] == ["sum"]


@pytest.mark.parametrize("modes", [("max", "sum"), ("sum", "max")])
def test_the_marks_follow_the_combined_view_where_only_one_rank_has_the_omitted_mode(modes, serve, root):
    for rank, (mode, value) in enumerate(zip(modes, (3, 4))):
        shards.write(root / f"dp{rank}" / f"gauge_{mode}_{rank + 1}.db", shards.gauge("level", value))
    daemon = serve(rules=[{"match": "level", "written_as": ["max"], "across_ranks": "omit"}])
    served = values(daemon.scrape("/metrics/combined"), "level")
    [family] = explain(daemon, "level")["families"]
    for shown in (family["views"]["ranks"]["series"], [one for rank in family["ranks"] for one in rank["series"]]):
        assert [float(one["value"]) for one in shown] == [3, 4]
        assert [float(one["value"]) for one in shown if one["in_combined"]] == served


def test_a_command_explains_process_metrics_and_named_views(spawn, folder, root):
    running = Recording("sglang-dp-attention").replay(spawn, folder).data["truth"]["service"]["running"]
    assert "measured in /proc" in output("explain", "process_open_fds", root)
    text = output("explain", "vllm:num_requests_running", root)
    assert f"as: sum({RUNNING}" in text and f" {running}.0  at /metrics/view/gateway\n" in text


@pytest.fixture
def small(serve, root):
    shards.write(root / "gauge_max_1.db", shards.gauge("queue.depth", 7, {"pool": "a  b"}),
                 shards.gauge("queue.depth", 9, {"pool": "x y" * 100}), shards.gauge("workers", 3, help="Queue hands"))
    return serve()


@pytest.mark.plain_build
def test_enter_explains_what_was_meant(small, page):
    for text in ["queue_depth", "queue.depth", "sum(queue_depth)", "rate(queue_depth[5m]) > 0",
                 '{__name__="queue_depth"}', 'max by (pool) ({"queue.depth"})']:
        page.open(small, "?find=")
        page.wait_for_text("workers", ".families")
        page.paste(text)
        assert page.texts(".families a") == ["queue.depth"], text
        page.press(Keys.ENTER)
        page.wait_for_text("7.0 queue_depth", ".view")
    for name in ("multiproc_exporter_shards", "process_open_fds"):
        page.paste(name)
        page.wait_for_text(name, ".families")
        page.press(Keys.ENTER)
        page.wait_for_text("at /-/metrics", ".computed")


@pytest.mark.plain_build
def test_enter_needs_no_list_and_a_mistake_keeps_its_matchers(small, page):
    page.driver.execute_cdp_cmd("Network.enable", {})
    page.driver.execute_cdp_cmd("Network.setBlockedURLs", {"urls": ["*/api/families"]})
    try:
        page.open(small)
        page.press("/", "workers", Keys.ENTER)
        page.wait_for_text("3.0 workers", ".view")
    finally:
        page.driver.execute_cdp_cmd("Network.setBlockedURLs", {"urls": []})
    page.paste('qeue_depth{pool="a  b"}')
    page.press(Keys.ENTER)
    page.wait_for_text("Did you mean queue.depth{", ".unknown")
    page.driver.find_element("css selector", ".unknown a").click()
    page.wait_for_text("7.0", ".view")
    assert page.texts(".view strong") == ["7.0"]
    page.paste("queue hands")
    page.press(Keys.ENTER)
    page.wait_for_text("No metric is named queue hands")
    assert page.texts(".families a") == ["workers"]


@pytest.mark.plain_build
def test_long_values_fold_and_a_copy_is_the_served_series(small, page, screenshot):
    page.open(small, "?metric=queue_depth")
    page.wait_for_text("9.0", ".view")
    copied = page.each(".view code", "(getSelection().selectAllChildren(node), getSelection().toString())")
    assert copied == [line.rsplit(" ", 1)[0] for line in small.text().splitlines() if line.startswith("queue")]
    heights = page.each(".view .result", "node.offsetHeight")
    assert heights[1] < 1.5 * heights[0]
    screenshot("folded")
    page.driver.find_element("css selector", ".view .folded").click()
    assert page.each(".view .result", "node.offsetHeight")[1] > 1.5 * heights[0]


@pytest.mark.plain_build
def test_a_service_without_ranks_is_told_of_none(writer, serve, root, page, screenshot):
    writer().count("jobs").set("level", 2, "all")
    daemon = serve()
    for query, text in [("", "Layout"), ("?rank=root", "Details"), ("?metric=jobs", "Shards"),
                        ("?metric=level", "Shards")]:
        page.open(daemon, query)
        page.wait_for_text(text)
        assert not re.search("rank|engine", page.texts("body")[0], re.I)
    assert len(page.texts(".view")) == 1
    screenshot("no-ranks")
    for text in output("explain", "level", root), output("doctor", root), output("top", "--once", daemon.port):
        assert not re.search("rank|engine", text, re.I)
