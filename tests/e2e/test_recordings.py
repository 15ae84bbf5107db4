"""What FastDeploy's own code wrote, against its own endpoint at the same instant. Only the root is configured."""

import json
import os
import re
from collections import Counter

import pytest
from harness.exporter import output
from harness.recordings import FASTDEPLOY, SGLANG, VLLM, Recording, spell
from harness.servers import start_demo

HIT_RATE = "fastdeploy:hit_token_rate"


def gauges_of(recording, writer):
    return {spell(sample, labels): value for _, sample, labels, value, _ in recording.entries("gauge", [writer])}


def restarted(recording, endpoint):
    """It keeps the dead run's cache_config_info, which only rank 0 has."""
    dead = {spell(sample, labels) for writer in recording.data["writers"] if not writer["alive"]
            for _, sample, labels, _, _ in recording.entries("gauge_mostrecent", [writer])}
    assert len(dead) == 1
    return {series: (1, None) for series in dead if endpoint == "0"}


def november(recording, endpoint):
    """It has _created samples from memory, and the speculative gauges a second time with a pid."""
    extra = {series: (value, None) for series, value in recording.builtin(endpoint)
             if series.endswith("_created") or "{pid=" in series}
    assert sum("spec_decode" in series and "{pid=" in series for series in extra) == 5
    return extra


def no_metrics_port(recording, endpoint):
    """It gives an API worker's zeros for the engine's gauges."""
    [engine] = recording.engines()
    wrong = {series: (0, value) for series, value in gauges_of(recording, engine).items()
             if value and "spec_decode" not in series and "cache_config_info" not in series}
    assert wrong["fastdeploy:num_requests_running"] == (0, 3)
    return wrong


def shared_directory(recording, endpoint):
    """It has the first engine's gauges alone. The second has 8 slots and 400 blocks, all free."""
    return {f"fastdeploy:{name}": pair for name, pair in {
        "max_batch_size": (8, 16), "max_gpu_block_num": (400, 800), "available_gpu_block_num": (386, 786),
        "free_gpu_block_num": (386, 786), "available_gpu_resource": (0.965, 786 / 800),
        "gpu_cache_usage_perc": (0.035, 14 / 800)}.items()}


# From each series that is meant to differ to (the server's value, ours).
MEANT = {"fastdeploy-2.6-restarted": restarted, "fastdeploy-2025-11": november,
         "fastdeploy-no-metrics-port": no_metrics_port, "fastdeploy-shared-directory": shared_directory}


@pytest.fixture(params=FASTDEPLOY)
def recording(request, spawn, folder):
    one = Recording(request.param).replay(spawn, folder)
    assert ("builtin_differs" in one.data) == (request.param in MEANT)
    return one


def routes(recording):
    return [f"/metrics/rank/{rank}" for rank in recording.endpoints] if recording.endpoints[1:] else ["/metrics/ranks"]


def test_each_rank_is_as_the_server_has_it(recording, serve):
    daemon = serve()
    for endpoint, route in zip(recording.endpoints, routes(recording)):
        ours, theirs = daemon.scrape(route), recording.builtin(endpoint)
        theirs += [(series, None) for series in ours.keys() - dict(theirs).keys()]
        differences = {series: (value, ours.get(series)) for series, value in theirs
                       if ours.get(series) != pytest.approx(value, rel=1e-12)}
        meant = MEANT.get(recording.name, lambda *_: {})(recording, endpoint)
        assert differences == {series: pytest.approx(pair) for series, pair in meant.items()}
        assert len(ours) > 200
    daemon.expect_findings(*["several_engines"] * (recording.name == "fastdeploy-shared-directory"))


def test_the_ranks_view_has_the_ranks_and_nothing_else(recording, serve):
    daemon = serve()
    ranks = [int(rank) for rank in recording.endpoints] if recording.endpoints[1:] else [None]
    assert [(rank["rank"], rank["state"]) for rank in daemon.status()["ranks"]] == [(rank, "up") for rank in ranks]
    by_rank = {rank: {} for rank in ranks}
    for series, value in daemon.scrape().items():
        label = re.search(r',dp="(\d+)"|(?<={)dp="(\d+)",|{dp="(\d+)"}', series)
        by_rank[label and int(label[label.lastindex])][series.replace(label[0], "") if label else series] = value
    assert list(by_rank.values()) == [daemon.scrape(route) for route in routes(recording)]


def test_totals_and_amounts_add_up_over_the_ranks(recording, serve):
    totals = {sample for kind in ("counter", "histogram") for _, sample, _, _, _ in recording.entries(kind)}
    expected = Counter()
    for endpoint in recording.endpoints:
        expected.update({series: value for series, value in recording.builtin(endpoint)
                         if series.partition("{")[0] in totals})
    for engine in recording.engines():
        expected.update({series: value for series, value in gauges_of(recording, engine).items()
                         if "num_requests" in series or "_num" in series.partition("{")[0] or "batch_size" in series})
    combined = serve().combined()
    assert {series: combined[series] for series in expected} == pytest.approx(expected, rel=1e-12)
    assert not [series for series in combined if 'dp="' in series]


@pytest.mark.plain_build
def test_no_recorded_gauge_is_left_to_the_catch_all_rule(recording, root):
    names = {metric for metric, *_ in recording.entries("gauge")}
    assert len(names) >= 20
    for name in names:
        [family] = json.loads(output("explain", "--json", name, root))["families"]
        [rule] = [rule for rule in family["rules"] if rule["key"] == "across_ranks"]
        assert rule["match"] != "fastdeploy:*", name


def test_the_demo_writes_the_series_that_the_server_writes(spawn, folder, serve):
    def series_of(root):
        daemon = serve(root=str(root))
        daemon.expect_findings()
        return {series for series in daemon.scrape() if "cache_config_info" not in series}

    Recording("fastdeploy-2.6-siblings").replay(spawn, folder / "real")
    start_demo(spawn, folder / "demo/metrics", 2)
    assert series_of(folder / "demo/metrics") == series_of(folder / "real/metrics")
    assert sorted(os.listdir(folder / "demo")) == sorted(os.listdir(folder / "real"))


def test_the_backlog_of_two_ranks(spawn, folder, serve):
    """Rank 0 has 3 requests, and rank 1 has 11 on its 8 slots."""
    Recording("fastdeploy-2.6-siblings").replay(spawn, folder)
    combined = serve().combined()
    assert [combined[f"fastdeploy:num_requests_{name}"] for name in ("running", "waiting", "queuing")] == [11, 0, 3]


def test_an_idle_engine_in_the_same_directory_does_not_halve_the_hit_rate(spawn, folder, serve):
    """896 of the 1,207 prompt tokens were found in the cache."""
    Recording("fastdeploy-shared-directory").replay(spawn, folder)
    combined = serve().combined()
    assert (combined[HIT_RATE], combined["fastdeploy:gpu_hit_token_rate"]) == pytest.approx((896 / 1207,) * 2)


@pytest.mark.parametrize("name", FASTDEPLOY + VLLM + SGLANG)
def test_every_gauge_has_a_rule_of_its_own_for_combining_it(name, spawn, folder, serve):
    recording = Recording(name).replay(spawn, folder)
    daemon, server = serve(), name.partition("-")[0]
    gauges = {metric for metric, *_ in recording.entries("gauge") if metric.startswith(server)}
    assert len(gauges) > 3
    for gauge in gauges:
        [family] = json.loads(daemon.text(f"/api/explain?metric={gauge}"))["families"]
        assert [rule for rule in family["rules"] if rule["key"] == "across_ranks"
                and "{" not in rule["match"] and not rule["match"].endswith(":*")], gauge
