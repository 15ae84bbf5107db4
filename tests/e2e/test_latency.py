"""The latency of the last minute."""

import json
import signal
import time

import pytest
from harness.host import wait_for
from harness.recordings import SGLANG, VLLM, Recording
from harness.servers import Prometheus, job
from harness.stand_ins import SERVERS
from harness.traffic import Traffic, queries

LONG_AGO = [0.005, 0.05, 0.2, 0.4, 0.7, 3] * 40
QUICK = [0.02, 0.03, 0.05, 0.08, 0.15, 0.2, 0.3]
SLOW = [0.3, 0.4, 0.6, 0.9, 4]
LABELS = {"fastdeploy": "dp", "vllm": "engine", "sglang": "dp_rank"}


@pytest.mark.plain_build
@pytest.mark.parametrize("server", SERVERS)
def test_it_agrees_with_prometheus_and_leaves_out_what_came_before(writer, serve, spawn, folder, server):
    traffic = Traffic(writer, server)
    for rank in range(2):
        traffic.serve(rank, LONG_AGO, step_time=0.5, each=4, cached=90)
    daemon = serve()
    daemon.status()
    prometheus = Prometheus(spawn, folder).start(scrape_configs=[job("it", f"127.0.0.1:{daemon.port}")])

    def await_scrapes():
        after = time.time()
        wait_for(lambda: prometheus.values("max(timestamp(up))", None).get(None, 0) > after + 0.5, seconds=90)

    await_scrapes()
    traffic.serve(0, QUICK, step_time=0.09, each=3, cached=50).serve(1, SLOW, step_time=0.1, each=1, cached=10)
    await_scrapes()
    status = daemon.status()
    for key, query in queries(server, "").items():
        assert status["recent"][key] == pytest.approx(prometheus.values(query, None)[None], rel=1e-3), key
    for key, query in queries(server, LABELS[server]).items():
        theirs = prometheus.values(query, LABELS[server])
        assert [rank["recent"][key] for rank in status["ranks"]] == pytest.approx(
            [theirs.get(rank) for rank in "01"], rel=1e-3), key


@pytest.mark.parametrize("server", SERVERS)
def test_it_is_right_where_the_servers_own_figures_mislead(writer, serve, server):
    traffic = Traffic(writer, server)
    for rank in range(2):
        traffic.serve(rank, LONG_AGO, step_time=0.5, each=4, cached=90)
    started = time.time()
    daemon = serve()
    watched = daemon.status()["time"]
    traffic.serve(0, QUICK, step_time=0.09, each=3, cached=50).serve(1, SLOW, step_time=0.1, each=1, cached=10)
    wait_for(lambda: time.time() > watched + 1.5)
    asked = time.time()
    status = daemon.status()
    fast, slow, service = *(rank["recent"] for rank in status["ranks"]), status["recent"]
    assert [fast["acceptance"], slow["acceptance"]] == pytest.approx([2 / 3, 0], abs=1e-5)
    assert [fast["prefix_hit_rate"], slow["prefix_hit_rate"]] == [0.5, 0.1]
    assert 12 / (time.time() - started) < service["requests_per_second"] < 12 / (asked - watched) + 0.001
    assert service["token_seconds"] == pytest.approx((7 * 4 * 0.09 + 5 * 4 * 0.1) / (7 * 12 + 5 * 4), rel=1e-4)
    assert (service["first_token_p95_seconds"], service["first_token_p95_is_over"]) == (1, True)
    assert (service["first_token_p50_seconds"], service["first_token_p50_is_over"]) == (0.25, False)
    if server == "sglang":
        assert fast["token_seconds"] is fast["first_token_p50_seconds"] is fast["requests_per_second"] is None
    else:
        assert [fast["token_seconds"], slow["token_seconds"]] == [0.03, 0.1]
        assert [fast["first_token_p95_is_over"], slow["first_token_p95_is_over"]] == [False, True]
    history = json.loads(daemon.text("/api/history"))
    assert history["ranks"][0]["acceptance"][-1] == fast["acceptance"]
    assert history["service"]["token_seconds"][-1] == service["token_seconds"]


@pytest.mark.parametrize("name", ["fastdeploy-2.6-siblings", VLLM[0], VLLM[-1], SGLANG[-1]])
def test_the_profiles_name_what_the_real_servers_write(spawn, folder, serve, name):
    """A recording's counts all rise from nothing, so its figures are those of the server's own scrape."""
    server = name.split("-")[0]
    Recording(name).at_zero(folder).replay(spawn, folder)
    daemon = serve(profile=server)
    daemon.status()
    daemon.pause()
    Recording(name).replay(spawn, folder)
    daemon.signal(signal.SIGCONT)
    totals = {}
    for series, value in daemon.combined().items():
        sample = series.partition("{")[0].removeprefix(f"{server}:")
        totals[sample] = totals.get(sample, 0) + value
    recent = daemon.status()["recent"]
    assert recent["first_token_p50_seconds"] > 0 and recent["token_seconds"] > 0
    assert 0 < recent["prefix_hit_rate"] < 1
    drafts = totals.get("spec_decode_num_draft_tokens_total")
    accepted = totals.get("spec_decode_num_accepted_tokens_total")
    assert recent["acceptance"] == (drafts and pytest.approx(accepted / drafts, rel=1e-4))
