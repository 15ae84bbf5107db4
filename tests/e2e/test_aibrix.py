"""config/aibrix.yaml, read as AIBrix's source does."""

import shutil

import pytest
import yaml
from harness.exporter import OPENMETRICS
from harness.exposition import parse
from harness.gateways import aibrix_scores, aibrix_tokens_query
from harness.host import PROJECT, wait_for
from harness.rank import QUICK
from harness.recordings import Recording
from harness.servers import Prometheus, job


@pytest.fixture
def serve_recipe(serve):
    def start(labels={}, **settings):
        [view] = yaml.safe_load((PROJECT / "config/aibrix.yaml").read_text())["views"].values()
        daemon = serve(views={"gateway": view | {"listen": "127.0.0.1:0", "labels": labels}}, **settings)
        return daemon, daemon.view_port("gateway")

    return start


def counted(recording, sample):
    return sum(value for endpoint in recording.endpoints for name, _, value in recording.data["builtin"][endpoint]
               if name.partition(":")[2] == sample)


@pytest.mark.plain_build
@pytest.mark.parametrize("name", ["fastdeploy-2.6-siblings", "vllm-0.10.2-dp2", "vllm-2026-06-dp4",
                                  "sglang-dp-attention"])
def test_every_policy_has_what_it_reads(name, spawn, folder, serve_recipe):
    recording = Recording(name).replay(spawn, folder)
    daemon, port = serve_recipe({"model_name": "m"})

    def mean(histogram):
        return counted(recording, f"{histogram}_sum") / counted(recording, f"{histogram}_count")

    if name.startswith("sglang"):
        requests = counted(recording, "num_requests_total")
        times = [mean("time_to_first_token_seconds"), counted(recording, "inter_token_latency_seconds_sum") / requests]
        tokens = {kind: counted(recording, f"{kind}_tokens_total") / requests for kind in ("prompt", "generation")}
    else:
        times = [mean(f"request_{part}_time_seconds") for part in ("prefill", "decode")]
        tokens = {kind: mean(f"request_{kind}_tokens") for kind in ("prompt", "generation")}
    scores = {policy: score() for policy, score in aibrix_scores(daemon.text("/metrics", port=port), "m").items()}
    assert scores["least-latency"][1:] == pytest.approx(times) and min(times) > 0
    assert scores["least-kv-cache"] == scores["least-gpu-cache"] > 0
    assert scores["pd"][0] == counted(recording, "prompt_tokens_total")
    assert daemon.text("/metrics", port=port, Accept=OPENMETRICS).endswith("# EOF\n")

    stored = Prometheus(spawn, folder).start(scrape_configs=[job("pods", f"127.0.0.1:{port}")])
    for kind, expected in tokens.items():
        stored.expect(aibrix_tokens_query(kind, f"127.0.0.1:{port}", "m"), "job", {"pods": pytest.approx(expected)})


def test_a_pod_that_cannot_serve_is_full_and_never_a_503(writer, serve_recipe, root):
    daemon, port = serve_recipe(health=QUICK)

    def read():
        served = parse(daemon.text("/metrics", port=port))
        return {series.partition("{")[0][5:]: value for series, value in served.items()}

    def is_full():
        scores = aibrix_scores(daemon.text("/metrics", port=port), "m")
        return [scores[policy]() for policy in ("vtc-basic", "least-kv-cache", "least-gpu-cache")] == [1e6, 2, 1]

    assert read()["num_requests_waiting"] == 1e6
    engine = writer().engine()
    assert read()["num_requests_running"] == read()["request_prefill_time_seconds_count"] == 0
    engine.engine(num_requests_running=2)
    wait_for(lambda: daemon.health() == "stalled")
    assert is_full()
    assert read()["request_prefill_time_seconds_sum"] / read()["request_prefill_time_seconds_count"] == 1e6
    engine.kill()
    assert is_full()
    shutil.rmtree(root)
    assert daemon.get("/metrics/ranks").status == 503 and is_full()
