"""The profile `vllm`, on what vLLM wrote and on writers that do as it does."""

import json
import time

import pytest
from harness.exporter import command, dump
from harness.exposition import named, values
from harness.host import OWN_PIDS, require_root, wait_for
from harness.rank import QUICK, verdicts_for_two_windows
from harness.recordings import VLLM, Recording
from harness.writers import NEWEST

RUNNING, WAITING, USAGE = "vllm:num_requests_running", "vllm:num_requests_waiting", "vllm:kv_cache_usage_perc"
TRUTHS = {RUNNING: "running", WAITING: "queued", "vllm:generation_tokens_total": "generated_tokens"}


def step(api_server, engine, running):
    labels = {"engine": engine, "model_name": "m"}
    return api_server.set(RUNNING, running, "mostrecent", labels).set(WAITING, 0, "mostrecent", labels)


@pytest.mark.parametrize("name", [name for name in VLLM if "restarted" not in name])
def test_each_rank_and_the_service_are_as_the_engines_counted(name, spawn, folder, serve):
    truth = Recording(name).replay(spawn, folder).data["truth"]
    daemon = serve(profile="vllm")
    for rank, own in truth["ranks"].items():
        served = daemon.scrape(f"/metrics/rank/{rank}")
        for metric, key in (TRUTHS | {USAGE: "kv_cache_usage"}).items():
            assert values(served, metric) == values(daemon.scrape(), metric, engine=rank) == [own[key]], metric
        assert daemon.health(rank) == "busy"
    combined, service = daemon.combined(), truth["service"]
    for metric, key in (TRUTHS | {USAGE: "kv_cache_usage_unweighted_mean"}).items():
        assert values(combined, metric) == [pytest.approx(service[key])], metric
    assert sum(values(combined, "vllm:request_success_total")) == service["finished_requests"]
    daemon.expect_findings()


@pytest.mark.parametrize("name", VLLM)
def test_the_ranks_view_is_the_servers_own_but_for_its_faults(name, spawn, folder, root):
    recording = Recording(name).replay(spawn, folder)
    ours, theirs = dump(root, "--profile=vllm"), dict(recording.builtin("0"))
    differing = {series.partition("{")[0] for series in ours.keys() | theirs.keys()
                 if ours.get(series) != pytest.approx(theirs.get(series), rel=1e-12)}
    assert differing == {"vllm-0.10.2-dp2": {USAGE}, "vllm-2026-06-dp4": {"vllm:lora_requests_info"},
                         "vllm-0.10.2-restarted": {USAGE, "vllm:cache_config_info"}}[name]
    assert dump(root, "--profile=none") == pytest.approx(theirs, rel=1e-12)
    done = command("compare", "-", root, "--profile=vllm", input=recording.builtin_text("0"))
    assert done.returncode == 0, done.stdout


def test_after_a_crash_only_the_live_run_has_gauges(spawn, folder, serve):
    """The newest step left 8 running and 12 waiting, in 6.5% of the cache."""
    Recording("vllm-0.10.2-restarted").replay(spawn, folder)
    daemon = serve(profile="vllm")
    served = daemon.scrape()
    assert [values(served, name) for name in (RUNNING, WAITING, USAGE)] == [[8], [12], [0.06549364613880748]]
    assert not values(served, "vllm:cache_config_info", num_gpu_blocks="1024")
    daemon.expect_findings()


@pytest.mark.parametrize("name", VLLM)
def test_a_dead_servers_gauges_go_whatever_their_mode(name, spawn, folder, serve):
    recording = Recording(name).replay(spawn, folder)
    daemon = serve(profile="vllm")
    before = daemon.scrape()
    recording.kill()
    gauges = {metric for metric, *_ in recording.entries("gauge")}
    assert daemon.scrape() == {key: value for key, value in before.items() if key.partition("{")[0] not in gauges}
    assert daemon.health() == "down" and daemon.get("/metrics/view/gateway").status == 503


@pytest.mark.parametrize("seen_by", ["the daemon", "proc"])
def test_a_restart_with_the_same_pid_does_not_take_over_the_old_load(writer, serve, seen_by):
    """It comes back with one engine of two, and another model. Usage is written as 0.10.2 does."""
    def start(engines, model):
        if seen_by == "proc":
            require_root()
        api_server = writer(client=NEWEST, **{"prefix": OWN_PIDS} if seen_by == "proc" else {"id": "same"})
        for engine in range(engines):
            labels = {"engine": engine, "model_name": model}
            api_server.set(USAGE, 0, "all", labels)
            api_server.run(f"metric('Gauge', {RUNNING!r}, {labels}, multiprocess_mode='mostrecent')")
        return api_server

    first = start(2, "m")
    for engine in range(2):
        step(first, engine, 5).set(USAGE, 0.8, "all", {"engine": engine, "model_name": "m"})
    daemon = serve(profile="vllm", health=QUICK) if seen_by == "the daemon" else None
    assert not daemon or daemon.health() == "busy"
    born = time.monotonic()
    first.kill()
    assert not daemon or daemon.health() == "down"
    wait_for(lambda: time.monotonic() > born + 0.1)  # A process's start is known only to a clock tick.
    second = start(1, "new")
    daemon = daemon or serve(profile="vllm", health=QUICK)
    view = daemon.scrape("/metrics/view/gateway")
    assert (named(view, RUNNING), values(view, USAGE)) == ({f'{RUNNING}{{model_name="new"}}': 0}, [0])
    assert verdicts_for_two_windows(daemon) == {"idle"}
    second.set(RUNNING, 5, "mostrecent", {"engine": 0, "model_name": "new"})
    assert values(daemon.combined(), RUNNING) == [5]


def test_a_long_prefill_is_no_stall_and_a_hang_is(writer, serve):
    api_server = step(writer(client=NEWEST), 0, 1).count("vllm:generation_tokens", 0, {"engine": 0})
    daemon = serve(profile="vllm", health=QUICK)
    assert verdicts_for_two_windows(daemon, lambda: step(api_server, 0, 1)) == {"busy"}
    wait_for(lambda: daemon.health(0) == "stalled")
    step(api_server, 0, 0)
    assert verdicts_for_two_windows(daemon) == {"idle"}


def test_an_engine_that_has_had_no_request_counts_as_empty(writer, serve):
    api_server = step(writer(client=NEWEST), 0, 4).set(USAGE, 0.5, "mostrecent", {"engine": 0, "model_name": "m"})
    api_server.run(f"""for name in {[RUNNING, WAITING, USAGE]}:
        metric("Gauge", name, {{"engine": 1, "model_name": "m"}}, multiprocess_mode="mostrecent")""")
    daemon = serve(profile="vllm")
    assert named(daemon.combined(), USAGE) == {f'{USAGE}{{model_name="m"}}': 0.25}
    assert daemon.health(1) == "idle"


@pytest.mark.parametrize("name", ["cpu_cache", "cpu_cache_read", "cpu_cache_write"])
def test_the_offload_caches_usage_is_that_of_each_engines_last_step(writer, serve, name):
    usage, api_servers = f"vllm:kv_offload_{name}_usage_perc", [writer(client=NEWEST) for _ in range(4)]
    for api_server, shares in zip(api_servers, [(0, 0.9), (0.04, 0), (0, 0), (0.8, 0.6)]):
        for engine, share in enumerate(shares):
            step(api_server, engine, 1).set(usage, share, "all", {"engine": engine, "model_name": "m"})
    daemon = serve()
    assert values(daemon.scrape(), usage) == [0.8, 0.6] and values(daemon.combined(), usage) == [0.7]
    daemon.expect_findings()


def test_while_the_model_loads_nothing_passes_for_an_idle_server(writer, serve):
    api_server = writer(client=NEWEST, prefix=[])
    plain, counted = serve(profile="vllm"), serve(profile="vllm", layout={"ranks": 2})
    assert plain.get("/metrics/view/gateway").status == counted.get("/health").status == 503
    step(step(api_server, 0, 0), 1, 0)
    assert plain.get("/metrics/view/gateway").status == 200 and counted.health() == "idle"


def test_another_profile_suggests_this_one(spawn, folder, root):
    Recording("vllm-0.10.2-dp2").replay(spawn, folder)
    done = command("doctor", "--json", root, "--profile=fastdeploy")
    [finding] = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["code"]) == (0, "profile_mismatch") and "--profile vllm" in finding["remedy"]


@pytest.mark.concurrent
def test_auto_follows_the_server_that_is_there(writer, serve):
    daemon = serve(profile="auto")
    assert daemon.get("/metrics/view/gateway").status == 503
    api_server = step(step(writer(client=NEWEST), 0, 5), 1, 40)
    assert values(daemon.combined(), RUNNING) == [45]
    api_server.kill()
    writer().engine(num_requests_running=3)
    assert values(daemon.scrape("/metrics/view/gateway"), RUNNING) == [3]
    assert daemon.status()["layout"]["profile"] == "fastdeploy"
