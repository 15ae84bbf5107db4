"""Real scrapers, with the configurations, rules and dashboard that we ship."""

import json
import os
import re
import signal
import time

import pytest
import yaml
from harness import shards
from harness.exporter import Repeating
from harness.host import PROJECT, shell, tool, wait_for
from harness.recordings import Recording
from harness.servers import Prometheus, Vmagent, job, start_demo
from harness.traffic import Traffic
from harness.writers import NEWEST

SHIPPED = PROJECT / "config/prometheus"
RULES = [str(SHIPPED / "recording.yml"), str(SHIPPED / "alerts.yml")]
OLD_RULES = [str(path) for path in (PROJECT / "tests/releases/d58937a/config/prometheus").iterdir()]
KEDAS = re.search(r"query: (.*)", (PROJECT / "docs/gateways.md").read_text())[1]
RUNNING = "fastdeploy:num_requests_running"


def shipped_jobs(*addresses):
    discovered, own = yaml.safe_load((SHIPPED / "scrape.yml").read_text())["scrape_configs"]
    discovered["http_sd_configs"] = [{"url": f"http://{address}/sd", "refresh_interval": "1s"} for address in addresses]
    own["static_configs"] = [{"targets": list(addresses)}]
    return [discovered, own]


def dashboard_queries():
    panels = json.loads((PROJECT / "config/grafana/dashboard.json").read_text())["panels"]
    return [target["expr"].replace("$instance", ".*").replace("$__rate_interval", "1m")
            for panel in panels for target in panel["targets"]]


@pytest.mark.parametrize("database", [Prometheus, Vmagent])
def test_each_view_is_stored_with_the_right_values(writer, serve, spawn, folder, root, database):
    awkward = 'a"b\\c\né'
    for rank in range(2):
        writer(rank).engine(num_requests_running=rank + 3).count("c", 0.5, {"l": awkward}, help=awkward)
        writer(rank).observe("h", 2e6, [1, 1e7])
    shards.write(root / "dp0/gauge_sum_odd.db", shards.gauge("odd.name", 1, {"l": "\0\ud800", "": "x"}, "\0\r\ud800"),
                 (b'["raw", "raw", {"l": "\xff"}, "\xff"]', 1))
    target = f"127.0.0.1:{serve().port}"
    paths = ["/metrics", "/metrics/ranks", "/metrics/combined", "/metrics/rank/1"]
    stored = database(spawn, folder).start(scrape_configs=[job(path, target, path) for path in paths])
    stored.expect("up", "job", dict.fromkeys(paths, 1))
    for path, running in zip(paths, [{"0": 3, "1": 4}, {"0": 3, "1": 4}, {None: 7}, {None: 4}]):
        stored.expect(f'{RUNNING}{{job="{path}"}}', "dp", running)
    stored.expect('c_total{job="/metrics/combined"}', "l", {awkward: 1})
    stored.expect('h_bucket{job="/metrics/combined"}', "le", {"1.0": 0, "1e+07": 2, "+Inf": 2})
    stored.expect('{__name__=~"odd_name|raw",job="/metrics"}', "__name__", {"odd_name": 1, "raw": 1})
    stored.expect("multiproc_exporter_rank_up", "dp", {"0": 1, "1": 1})


@pytest.mark.plain_build
def test_prometheus_on_another_host_discovers_ranks_as_they_appear(writer, serve, spawn, folder, two_hosts):
    first = writer(0).engine(num_requests_running=3)
    with two_hosts(0):
        daemon = serve(listen=":0", labels={"model": "ernie"})
    with two_hosts(1):
        stored = Prometheus(spawn, folder).start(scrape_configs=shipped_jobs(f"192.0.2.1:{daemon.port}"))
        stored.expect(RUNNING, "dp", {"0": 3})
        writer(1).engine(num_requests_running=4)
        stored.expect(RUNNING, "dp", {"0": 3, "1": 4})
        assert stored.query(f'{RUNNING}{{dp="1"}}')[0]["metric"] == {
            "__name__": RUNNING, "dp": "1", "model": "ernie", "job": "multiproc",
            "instance": f"192.0.2.1:{daemon.port}"}
        first.kill()
        stored.expect('up{job="multiproc"}', "dp", {"0": 0, "1": 1})
        stored.expect(RUNNING, "dp", {"1": 4})


def test_a_root_without_ranks_is_one_target(writer, serve):
    writer().count("c")
    daemon = serve()
    [group] = json.loads(daemon.text("/sd"))
    assert group["targets"] == [f"127.0.0.1:{daemon.port}"] and "dp" not in group["labels"]
    assert daemon.scrape(group["labels"]["__metrics_path__"]) == {"c_total": 1}


@pytest.mark.plain_build
def test_two_daemons_feed_every_rule_and_dashboard_query(serve, spawn, folder):
    engines = [start_demo(spawn, folder / name, 2) for name in "ab"]
    addresses = [f"127.0.0.1:{serve(root=name, labels={'model': 'demo'}).port}" for name in "ab"]
    stored = Prometheus(spawn, folder).start(scrape_configs=shipped_jobs(*addresses), rule_files=RULES)
    stored.expect("count by (instance) (fastdeploy:max_batch_size)", "instance", dict.fromkeys(addresses, 2))

    queries = dashboard_queries()
    [group] = yaml.safe_load((SHIPPED / "recording.yml").read_text())["groups"]
    # The demo's ranks both prefill and decode.
    recorded = [rule["record"] for rule in group["rules"] if not rule["record"].endswith("_only:info")]
    assert len(queries) > 10
    for query in queries + recorded:
        try:
            wait_for(lambda: [row for row in stored.query(query) if row["value"][1] != "NaN"])
        except AssertionError:
            pytest.fail(f"no data from {query}")

    # The machine's own disk may be full.
    assert not stored.query('ALERTS{alertname=~"Multiproc.*",code!="disk_low",alertname!="MultiprocRankSlow"}')
    assert not stored.query('{__name__=~".*_only:info"}')
    os.kill(engines[1][0], signal.SIGKILL)
    stored.expect('ALERTS{alertname="MultiprocRankDown",dp="0"}', "instance", {addresses[1]: 1})


@pytest.mark.plain_build
def test_the_rules_tell_a_recorded_prefill_server_from_its_decode_server(serve, spawn, folder):
    addresses = {}
    for side in ("prefill", "decode", "siblings"):
        Recording(f"fastdeploy-2.6-{side}").replay(spawn, folder / side)
        addresses[side] = f"127.0.0.1:{serve(root=f'{side}/metrics').port}"
    stored = Prometheus(spawn, folder).start(scrape_configs=shipped_jobs(*addresses.values()), rule_files=RULES)
    stored.expect("count(fleet:requests:rate5m) * count(fastdeploy:max_batch_size)", "job", {None: 4})
    stored.expect("fleet:requests_waiting:sum", "job", {"multiproc": 3})
    stored.expect("rank:decode_only:info", "instance", {addresses["decode"]: 1})


@pytest.mark.plain_build
@pytest.mark.parametrize("rules", [RULES, OLD_RULES], ids=["shipped", "copied from 0.2"])
@pytest.mark.parametrize("name, label, running", [("vllm-2026-06-dp4", "engine", "vllm:num_requests_running"),
                                                  ("sglang-dp-attention", "dp_rank", "sglang:num_running_reqs")])
def test_a_recorded_server_keeps_its_labels_and_feeds_the_rules(serve, spawn, folder, name, label, running, rules):
    recording = Recording(name).replay(spawn, folder)
    truth, daemon = recording.data["truth"], serve(labels={"model": "ernie"})
    stored = Prometheus(spawn, folder).start(scrape_configs=shipped_jobs(f"127.0.0.1:{daemon.port}"), rule_files=rules)
    by_rank = {rank: own["running"] for rank, own in truth["ranks"].items()}
    stored.expect(f"{running} * on (instance, {label}) multiproc_exporter_rank_up", label, by_rank)
    stored.expect('multiproc_exporter_rank_signal{signal="running"}', "dp", by_rank)
    stored.expect("fleet:requests_running:sum", "job", {"multiproc": truth["service"]["running"]})
    stored.expect(KEDAS, "job", {None: truth["service"]["queued"]})
    recording.kill()
    stored.expect('ALERTS{alertname="MultiprocRankDown"}', "dp", dict.fromkeys(by_rank, 1))
    assert {rule["health"] for group in stored.api("rules")["groups"] for rule in group["rules"]} == {"ok"}


@pytest.mark.plain_build
def test_sglangs_backlog_has_all_its_queues_and_a_pipeline_over_two_hosts_counts_once(writer, serve, spawn, folder):
    addresses = []
    for stage in range(2):
        scheduler = writer(folder / f"host{stage}", NEWEST)
        for name, value in {"max_total_num_tokens": 1000, "num_running_reqs": 8, "num_queue_reqs": 0,
                            "num_decode_prealloc_queue_reqs": 200, "num_decode_transfer_queue_reqs": 5}.items():
            scheduler.set(f"sglang:{name}", value, "mostrecent", {"tp_rank": 0, "pp_rank": stage})
        addresses.append(f"127.0.0.1:{serve(root=f'host{stage}', labels={'model': 'ernie'}).port}")
    stored = Prometheus(spawn, folder).start(scrape_configs=shipped_jobs(*addresses), rule_files=RULES)
    stored.expect('multiproc_exporter_rank_signal{signal="queued"}', "instance", dict.fromkeys(addresses, 205))
    both_seen = 'max(timestamp(multiproc_exporter_rank_signal))'
    [since] = stored.values(both_seen, "job").values()
    stored.expect(f"{KEDAS} and on () timestamp(fleet:requests_waiting:sum) > {since}", "job", {None: 205})
    stored.expect("fleet:requests_running:sum", "model", {"ernie": 8})


@pytest.mark.plain_build
@pytest.mark.parametrize("server", ["fastdeploy", "vllm", "sglang"])
def test_a_rank_that_has_few_drafts_accepted_is_slow_and_the_dashboard_shows_why(writer, serve, spawn, folder, server):
    """Both step every 0.09 s. One gives 3 tokens a step, and the other 1."""
    traffic = Traffic(writer, server)

    def serve_both():
        traffic.serve(0, [0.2], step_time=0.09, each=3, cached=50).serve(1, [0.2], step_time=0.09, each=1, cached=20)
        time.sleep(0.1)

    serve_both()
    daemon = serve(health={"stall_after": "8s"})
    stored = Prometheus(spawn, folder).start(scrape_configs=shipped_jobs(f"127.0.0.1:{daemon.port}"), rule_files=RULES)
    with Repeating(serve_both):
        stored.expect('ALERTS{alertname="MultiprocRankSlow"}', "dp", {"1": 1})
        [accepted] = [query for query in dashboard_queries() if "acceptance_sum" in query]
        stored.expect(f"round(3 * {accepted})", "dp", {"0": 2, "1": 0})
        stored.expect("round(20 * fleet:hit_token_rate:ratio)", "job", {"multiproc": 7})
        for query in dashboard_queries():
            wait_for(lambda: "request_inference" in query or "cache_usage" in query or stored.query(query))


@pytest.mark.plain_build
def test_promtool_accepts_what_we_ship():
    assert "SUCCESS" in shell(tool("promtool"), "test", "rules", PROJECT / "tests/prometheus/rules_test.yml")
    for name in ("scrape.yml", "scrape-static.yml"):
        assert "SUCCESS" in shell("promtool", "check", "config", SHIPPED / name)
