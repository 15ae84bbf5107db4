"""FastDeploy's gauges: filtered, registered again from the engine, and combined across ranks."""

import re

import pytest
from harness.exporter import output
from harness.exposition import named
from harness.host import free_ports, wait_for
from harness.shards import next_file_time
from harness.writers import NEWEST

RUNNING = "fastdeploy:num_requests_running"
HEAD = "spec_decode_draft_single_head_acceptance_rate_"


@pytest.mark.parametrize("mode", ["livesum", "all", "sum"])
@pytest.mark.parametrize("gauge", ["num_requests_running", "spec_decode_num_accepted_tokens_total", f"{HEAD}0"])
def test_a_gauge_is_the_live_engines_alone(writer, serve, gauge, mode):
    name = f"fastdeploy:{gauge}"
    writer(0).engine(mode, **{gauge: 1008}).kill()
    writer(0).set(name, 0, mode)
    writer(0).engine(mode, **{gauge: 8})
    daemon = serve()
    for path, labels in [("/metrics/rank/0", ""), ("/metrics", '{dp="0"}'), ("/metrics/combined", "")]:
        assert [line for line in daemon.text(path).splitlines() if line.startswith(name)] == [f"{name}{labels} 8.0"]
    daemon.expect_findings()


def test_an_api_worker_that_starts_later_appears_beside_the_engine(writer, serve):
    writer(0).engine(num_requests_running=3)
    daemon = serve()
    assert "prompt_tokens" not in daemon.text()
    writer(0).count("fastdeploy:prompt_tokens", 2)
    lines = daemon.text("/metrics/rank/0").splitlines()
    assert "fastdeploy:prompt_tokens_total 2.0" in lines and f"{RUNNING} 3.0" in lines


def test_ranks_with_the_same_pid_never_mix(writer, serve):
    for rank, value in enumerate([3, 40]):
        writer(rank, id=77).engine(num_requests_running=value).count("jobs", value).set("depth", value, "all")
    daemon = serve()
    for name, more in [(RUNNING, ""), ("jobs_total", ""), ("depth", ',pid="77"')]:
        assert named(daemon.scrape(), name) == {f'{name}{{dp="0"{more}}}': 3, f'{name}{{dp="1"{more}}}': 40}
    assert daemon.scrape("/metrics/rank/1")["jobs_total"] == 40
    assert daemon.combined()["jobs_total"] == daemon.combined()[RUNNING] == 43


def speculative_gauges(steps, mtp):
    """`steps[j]` is the number of steps that emitted more than j tokens."""
    drafts, accepted, emitted = len(steps) - 1, sum(steps[1:]), sum(steps)
    gauges = {"spec_decode_num_accepted_tokens_total": accepted, "spec_decode_num_emitted_tokens_total": emitted,
              "spec_decode_draft_acceptance_rate": accepted / (drafts * steps[0] if mtp else emitted)}
    if mtp:
        gauges["spec_decode_efficiency"] = emitted / ((drafts + 1) * steps[0])
        gauges |= {f"{HEAD}{head}": steps[head + 1] / (steps[head] or 1) for head in range(drafts)}
    return gauges


@pytest.mark.parametrize("mtp", [True, False])
@pytest.mark.parametrize("places", [[0, 1, 2], [0, 0, 0], [0, 0, 1]])
def test_combined_ratios_equal_those_of_the_summed_counts(writer, serve, mtp, places):
    ranks = [[1000, 900, 500, 100], [10, 2, 0, 0], [300, 100, 90, 80]]
    predecessor = writer(0).engine(**speculative_gauges([7, 7, 7, 7], mtp))
    predecessor.count("fastdeploy:spec_decode_num_draft_tokens", 99999).kill()
    for place, steps in zip(places, ranks):
        engine = writer(place).engine(**speculative_gauges(steps, mtp))
        if mtp:
            engine.count("fastdeploy:spec_decode_num_draft_tokens", 3 * steps[0])
    combined = serve().combined()
    for name, value in speculative_gauges([sum(column) for column in zip(*ranks)], mtp).items():
        assert combined[f"fastdeploy:{name}"] == pytest.approx(value, rel=1e-12), name


def test_the_profiles_other_rules(writer, serve):
    for rank, (blocks, usage, latency) in enumerate([(100, 0.5, 2), (300, 0.25, 7)]):
        engine = writer(rank, NEWEST).engine(max_gpu_block_num=blocks, gpu_cache_usage_perc=usage, hit_req_rate=usage,
                                             hit_token_rate=usage, infer_latency=latency, novel=latency)
        engine.set("fastdeploy:cache_config_info", 1, "mostrecent", {"block_size": "64"})
        writer(rank).count("fastdeploy:prompt_tokens", 30 if rank == 0 else 10)
    assert serve().combined() == {
        "fastdeploy:max_batch_size": 128, "fastdeploy:max_gpu_block_num": 400, "fastdeploy:prompt_tokens_total": 40,
        "fastdeploy:gpu_cache_usage_perc": (50 + 75) / 400,
        "fastdeploy:hit_token_rate": (15 + 2.5) / 40,
        "fastdeploy:hit_req_rate": (0.5 + 0.25) / 2,
        "fastdeploy:infer_latency": 7,
        'fastdeploy:novel{dp="0"}': 2, 'fastdeploy:novel{dp="1"}': 7,
        'fastdeploy:cache_config_info{block_size="64"}': 1,
    }


def test_a_dead_rank_does_not_look_idle_though_its_launcher_lives(writer, serve):
    engine = writer(0).engine(num_requests_running=5).count("jobs", 2)
    writer(0).set(RUNNING, 0)
    writer(1).engine(num_requests_running=1)
    daemon = serve(layout={"ranks": 3})
    assert daemon.own('rank_up{dp="0"}') == 1
    engine.kill()
    assert named(daemon.scrape(), RUNNING) == {f'{RUNNING}{{dp="1"}}': 1}
    assert daemon.combined()["jobs_total"] == 2
    assert [daemon.get(f"/metrics/rank/{rank}").status for rank in range(4)] == [503, 200, 503, 404]
    assert [daemon.own(f'rank_up{{dp="{rank}"}}') for rank in range(3)] == [0, 1, 0]
    daemon.expect_findings("rank_down", "rank_missing")
    writer(0).engine(num_requests_running=6)
    assert daemon.scrape("/metrics/rank/0")[RUNNING] == 6
    daemon.expect_findings("rank_missing")


def test_without_a_marker_the_writer_that_sets_gauges_is_the_engine(writer, serve):
    writer().set(RUNNING, 1008, "all").kill()
    idle = writer().set(RUNNING, 0, "all")
    daemon = serve()
    assert daemon.scrape() == {RUNNING: 0}
    busy = writer().set(RUNNING, 8, "all")
    assert daemon.scrape() == {RUNNING: 8}
    busy.kill()
    idle.kill()
    assert daemon.scrape() == {}


def test_a_series_that_the_engine_lacks_comes_from_the_living(writer, serve):
    writer().engine()
    for value in (2, 5):
        writer().set("fastdeploy:summed", value).set("fastdeploy:apart", value, "all")
    writer().set("fastdeploy:summed", 100).set("fastdeploy:apart", 100, "all").kill()
    assert serve().scrape() == {"fastdeploy:max_batch_size": 64, "fastdeploy:summed": 7, "fastdeploy:apart": 5}


def test_an_inherited_marker_counts_only_once_its_gauges_change(writer, serve):
    writer(id="reused").engine(num_requests_running=1008).kill()
    writer().engine(num_requests_running=8)
    daemon = serve()
    assert daemon.scrape()[RUNNING] == 8
    heir = writer(id="reused")
    heir.run(f"metric('Gauge', {RUNNING!r}, multiprocess_mode='livesum')")
    assert daemon.scrape()[RUNNING] == 8
    heir.set(RUNNING, 3)
    assert daemon.scrape()[RUNNING] == 11
    daemon.expect_findings("several_engines")


def test_with_liveness_unknown_the_newest_engine_speaks(writer, serve):
    writer().engine(num_requests_running=1008).kill()
    next_file_time()
    writer().engine(num_requests_running=8)
    assert serve(liveness="none").scrape()[RUNNING] == 8


def test_a_launcher_in_the_root_does_not_dilute_a_mean(writer, serve):
    writer().set("fastdeploy:hit_req_rate", 0).count("jobs", 1)
    writer(0).engine(hit_req_rate=0.5).count("jobs", 2)
    daemon = serve()
    assert daemon.combined() == {"fastdeploy:hit_req_rate": 0.5, "fastdeploy:max_batch_size": 64, "jobs_total": 3}
    assert named(daemon.scrape(), "jobs_total") == {"jobs_total": 1, 'jobs_total{dp="0"}': 2}
    daemon.expect_findings("unranked_shards")


def test_a_launchers_zeros_are_no_series_and_no_finding(writer, serve, root):
    launcher = writer().set(RUNNING, 0).count("jobs", 0).set("least", 0, "min").count("own", 0)
    writer(0).engine(num_requests_running=3).count("jobs", 2).set("least", 5, "min")
    daemon = serve()
    ranks = {f'{RUNNING}{{dp="0"}}': 3, 'fastdeploy:max_batch_size{dp="0"}': 64, 'jobs_total{dp="0"}': 2,
             'least{dp="0"}': 5}
    assert daemon.scrape() == ranks
    assert (daemon.combined()["least"], daemon.combined()["own_total"]) == (5, 0)
    assert daemon.scrape("/metrics/root")["jobs_total"] == 0
    assert "only zeros, as a launcher does" in output("explain", "jobs", root)
    daemon.expect_findings()
    launcher.count("jobs", 1)
    daemon.expect_findings("unranked_shards")
    assert daemon.scrape() == ranks | {RUNNING: 0, "jobs_total": 1, "least": 0, "own_total": 0}


@pytest.mark.parametrize("places", [[0, 0], [0, 1]], ids=["one directory", "api workers in dp0"])
def test_hit_rates_where_one_api_server_counts_every_engines_tokens(writer, serve, places):
    for place, (requests, rate) in zip(places, [(10, 0.25), (30, 0.75)]):
        writer(place).engine(hit_token_rate=rate).count("fastdeploy:requests_number", requests)
    writer(0).count("fastdeploy:prompt_tokens", 4000)
    assert serve().combined()["fastdeploy:hit_token_rate"] == (2.5 + 22.5) / 40


def test_rules_leave_counters_alone_whatever_their_name(writer, serve):
    name = "fastdeploy:spec_decode_num_accepted_tokens"
    writer().count(name, 5).kill()
    writer().engine().count(name, 2)
    assert serve().scrape()[f"{name}_total"] == 7


def test_the_routers_patterns_find_each_rank_on_its_own_port(writer, serve):
    for rank in range(2):
        writer(rank).engine(num_requests_running=rank + 3, num_requests_waiting=rank, available_gpu_block_num=12345678)
    base = free_ports(2)
    daemon = serve(layout={"ranks": 2, "rank_listen_base": f"127.0.0.1:{base}"}, labels={"model": "ernie"})
    for rank in range(2):
        text = daemon.text("/metrics", port=base + rank)
        names = ["fastdeploy:num_requests_running", "fastdeploy:num_requests_waiting", "available_gpu_block_num"]
        assert [float(re.search(rf"{name}\s+([0-9.]+)", text)[1]) for name in names] == [rank + 3, rank, 12345678]
        assert text == daemon.text(f"/metrics/rank/{rank}") and "multiproc_exporter" not in text
    assert daemon.get("/metrics/rank/1", port=base).status == daemon.get("/api/status", port=base).status == 404


def test_a_death_is_logged_without_a_scrape(writer, serve):
    engine = writer(0).engine()
    daemon = serve()
    daemon.expect_findings()
    engine.kill()
    assert wait_for(lambda: daemon.log("finding", code="rank_down"))[0]["subject"] == "rank 0"
