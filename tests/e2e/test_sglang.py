"""The profile `sglang`, on what SGLang wrote and on writers that do as it does."""

import json

import pytest
from harness.exporter import command, dump, output
from harness.exposition import labels_of, values
from harness.host import wait_for
from harness.rank import QUICK, verdicts_for_two_windows
from harness.recordings import SGLANG, Recording
from harness.stand_ins import reach
from harness.writers import NEWEST

RUNNING = "sglang:num_running_reqs"


@pytest.fixture(params=SGLANG)
def recording(request, spawn, folder):
    return Recording(request.param).replay(spawn, folder)


def load(scheduler, running=None, **labels):
    scheduler.set("sglang:max_total_num_tokens", 1000, "mostrecent", labels)
    return scheduler if running is None else scheduler.set(RUNNING, running, "mostrecent", labels)


def check_against(truth, served):
    def total(name, **labels):
        return sum(values(served, f"sglang:{name}", **labels))

    assert total("num_running_reqs", priority="") == truth.get("running_in_reported_microbatch", truth["running"])
    assert total("num_queue_reqs", priority="") == truth["queued"]
    assert total("full_token_usage") == pytest.approx(truth["kv_cache_usage"])
    assert total("max_total_num_tokens") == truth["kv_tokens"]
    assert total("realtime_tokens_total", mode="decode") == truth["decode_tokens"]
    assert total("realtime_tokens_total", mode="prefill_compute") == truth["prefill_compute_tokens"]
    assert total("num_retracted_requests_total") == truth["retracted_requests"]
    assert total("evicted_tokens_total") == truth["evicted_tokens"]
    assert total("queue_time_seconds_count") == truth["requests_scheduled"]


def test_each_rank_and_the_service_are_as_the_schedulers_counted(recording, serve):
    truth, daemon = recording.data["truth"], serve(profile="auto")
    for rank, own in truth["ranks"].items():
        check_against(own, daemon.scrape(f"/metrics/rank/{rank}"))
        assert daemon.health(rank) == "busy"
        assert values(daemon.scrape(), "sglang:num_queue_reqs", dp_rank=rank, priority="") == [own["queued"]]
    combined = daemon.combined()
    check_against(truth["service"], combined)
    assert len(values(combined, RUNNING)) == 1
    assert sum(values(combined, "sglang:num_requests_total")) == truth["service"]["finished_requests"]


def test_the_ranks_view_has_only_the_servers_own_series(recording, root):
    """But for those that schedulers write with no rank, which are given their writers'."""
    ours, theirs = dump(root, "--profile=sglang"), dict(recording.builtin("0"))
    assert {series.partition("{")[0] for series in ours} == {series.partition("{")[0] for series in theirs}
    assert dump(root, "--profile=none") == pytest.approx(theirs, rel=1e-12, nan_ok=True)
    ours, theirs = ({series: value for series, value in one.items() if not series.startswith("sglang:evict")}
                    for one in (ours, theirs))
    # Each replica has a clock of its own, and so its own sums and buckets.
    alike = {series: theirs[series] for series in ours
             if "tp_rank" not in series or not series.partition("{")[0].endswith(("_seconds_sum", "_seconds_bucket"))}
    assert {series: ours[series] for series in alike} == pytest.approx(alike, rel=1e-12, nan_ok=True)
    assert ours.keys() < theirs.keys()
    assert all("tp_rank" in labels_of(series) for series in theirs.keys() - ours.keys())
    done = command("compare", "-", root, "--profile=sglang", input=recording.builtin_text("0"))
    assert done.returncode == 0, done.stdout


def test_what_the_shards_cannot_put_right_is_a_finding(recording, serve):
    daemon = serve(profile="sglang")
    daemon.expect_findings(*["metric_inexact"] * ("pipeline" in recording.name))
    assert [finding["metric"] for finding in daemon.status()["findings"]] == [RUNNING] * ("pipeline" in recording.name)


def test_a_count_with_no_rank_is_its_schedulers_through_a_death_and_a_compaction(recording, serve, root):
    evicted = "sglang:evicted_tokens_total"
    daemon = serve()
    assert values(daemon.combined(), evicted) == [1611] and not values(daemon.scrape("/metrics/root"), evicted)
    recording.kill()
    output("compact", root)
    assert values(daemon.combined(), evicted) == values(dump(root, "--view=combined"), evicted) == [1611]


def test_it_is_a_finding_where_no_marker_says_whose_it_is(writer, serve):
    for part in range(2):
        writer(client=NEWEST).set(RUNNING, 1, "mostrecent", {"tp_rank": part}).count("sglang:evicted_tokens", 7)
    assert serve().findings()["metric_inexact"]["metric"] == "sglang:evicted_tokens_total"


def test_a_rank_dies_with_its_schedulers(recording, serve):
    daemon = serve(profile="sglang")
    recording.kill("scheduler_DP1")
    assert (daemon.health(0), daemon.health(1)) == ("busy", "down")
    queued = recording.data["truth"]["ranks"]["0"]["queued"]
    assert values(daemon.combined(), "sglang:num_queue_reqs") == [queued]
    assert values(daemon.scrape("/metrics/view/gateway"), "vllm:num_requests_waiting") == [queued]
    gauges = {metric for metric, *_ in recording.entries("gauge")}
    assert not [name for name in gauges if values(daemon.scrape(), name, dp_rank="1")]


@pytest.mark.parametrize("layout", [{}, {"engines": 1}])
def test_a_rank_that_loses_one_scheduler_is_down_and_no_load(recording, serve, layout):
    daemon = serve(profile="auto", layout=layout)
    assert daemon.health() == "busy"
    recording.kill([writer["role"] for writer in recording.data["writers"] if "scheduler_DP1" in writer["role"]][1])
    assert (daemon.health(0), daemon.health(1)) == ("busy", "down")
    assert "engine_missing" in daemon.findings()
    view, left = daemon.scrape("/metrics/view/gateway"), recording.data["truth"]["ranks"]["0"]
    assert values(view, "vllm:num_requests_waiting") == [left["queued"]]
    assert values(view, "vllm:kv_cache_usage_perc") == [pytest.approx(left["kv_cache_usage"])]


def test_compaction_does_not_hide_a_dead_scheduler(writer, serve, root):
    schedulers = [load(writer(client=NEWEST), dp_rank=rank, tp_rank=part) for rank in range(2) for part in range(2)]
    daemon = serve(profile="sglang")
    assert daemon.health() == "idle"
    schedulers[0].count("c").kill()
    assert json.loads(output("compact", "--json", "--profile=sglang", root))["folded"] == 1
    assert (daemon.health(0), daemon.health(1)) == ("down", "idle")


def test_a_restart_with_the_same_id_is_starting_until_it_has_loaded(writer, serve):
    first = load(writer(client=NEWEST, id="same"), running=5, dp_rank=0)
    daemon = serve(profile="sglang")
    assert daemon.health() == "busy"
    first.kill()
    assert daemon.health() == "down"
    second = writer(client=NEWEST, id="same").set("sglang:early", 1, "mostrecent")
    assert daemon.health() == "starting" and daemon.get("/metrics/view/gateway").status == 503
    load(second, dp_rank=0)
    assert values(daemon.scrape("/metrics/view/gateway"), "vllm:num_requests_running") == [0]


def test_a_restart_without_data_parallelism_leaves_the_old_ranks_behind(writer, serve):
    for rank in range(2):
        load(writer(client=NEWEST), running=5, dp_rank=rank).kill()
    load(writer(client=NEWEST), running=1)
    daemon = serve(profile="sglang")
    assert daemon.health() == "busy"
    assert values(daemon.scrape("/metrics/view/gateway"), "vllm:num_requests_running") == [1]


def test_from_loading_through_a_long_prefill_to_a_hang(writer, serve):
    writer(client=NEWEST).count("sglang:process_cpu_seconds", 1, {"component": "tokenizer"})
    daemon = serve(profile="sglang", health=QUICK)
    assert daemon.health() == "starting" and daemon.get("/metrics/view/gateway").status == 503
    labels = {"dp_rank": 0, "tp_rank": 0}
    scheduler = load(writer(client=NEWEST), **labels)
    assert daemon.health() == "idle"

    def prefill_a_chunk():
        scheduler.count("sglang:realtime_tokens", 512, labels | {"mode": "prefill_compute"})

    prefill_a_chunk()
    scheduler.set(RUNNING, 1, "mostrecent", labels)
    assert verdicts_for_two_windows(daemon, prefill_a_chunk) == {"busy"}
    wait_for(lambda: daemon.health() == "stalled")


@pytest.mark.parametrize("layout, rank, route", [({}, None, "/metrics/root"), ({"ranks": 1}, 0, "/metrics/rank/0")])
def test_without_data_parallelism_it_is_one_rank(writer, serve, layout, rank, route):
    for part in range(2):
        load(writer(client=NEWEST), running=6, tp_rank=part)
    daemon = serve(profile="auto", layout=layout)
    for path in ("/metrics/ranks", "/metrics/combined", route):
        assert values(daemon.scrape(path), RUNNING) == [6]
    assert [(one["rank"], one["health"]) for one in daemon.status()["ranks"]] == [(rank, "busy")]
    assert [group["labels"]["__metrics_path__"] for group in json.loads(daemon.text("/sd"))] == [route]
    [family] = json.loads(daemon.text(f"/api/explain?metric={RUNNING}"))["families"]
    assert [(one["rank"], one["series"][0]["value"]) for one in family["ranks"]] == [(rank, "6.0")]
    daemon.expect_findings()


def test_each_share_has_one_value_for_the_host(writer, serve):
    for rank, hit_rate, accepted, throughput in (2, 0.6, 0.5, 300), (3, 0.2, 0.9, 100):
        for part in range(2):
            labels = {"dp_rank": rank, "tp_rank": 2 * rank + part}
            scheduler = load(writer(client=NEWEST), **labels)
            gauges = {"cache_hit_rate": hit_rate, "spec_accept_rate": accepted, "gen_throughput": throughput}
            for name, value in gauges.items():
                scheduler.set(f"sglang:{name}", value, "mostrecent", labels)
    combined = serve().combined()
    assert (combined["sglang:cache_hit_rate"], combined["sglang:spec_accept_rate"]) == pytest.approx((0.4, 0.6))


@pytest.mark.parametrize("flags, is_partial", [(["--dp-size", "4", "--nnodes", "2"], True), (["--dp=4"], True),
                                               (["--data-parallel-size", "2"], False)])
def test_a_host_that_has_only_some_of_the_ranks_says_so(stand_in, serve, flags, is_partial):
    stand_in("sglang", *flags, ranks=2).ready()
    daemon = serve()
    reach(daemon, "idle")
    daemon.expect_findings(*["metric_inexact"] * is_partial)
    assert not is_partial or "2 of the server's 4 ranks" in daemon.findings()["metric_inexact"]["seen"]


def test_under_auto_a_rank_that_should_have_an_engine_starts_without_one(writer, serve):
    writer().count("http_requests")
    assert serve(profile="auto", layout={"engines": 1}).health() == "starting"
