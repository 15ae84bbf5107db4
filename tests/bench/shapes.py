"""The benchmark's workloads, written by real prometheus_client processes.

    shapes.py SHAPE DIRECTORY SCALE

    rank       an engine, 4 API workers and 5 idle processes, with FastDeploy's metrics
    serving    8 such ranks
    churn      8 live web workers, and the shards of 2,300 that have exited
    wide       8 live web workers that share 105,000 series
    gauges     8 live workers and 10,000 that have exited, each with 20 gauges in four modes
    paths      one live process, with a counter of 800,000 label sets
    worker     one web worker, which gains a new page for each line on its standard input
    levels     the same for a series of one of those gauges
    exploded   the same for one histogram of 500,000 series
    or the name of a recording in tests/recordings, whose live writers go on counting

Prints "ready" once the shards exist. Live writers change values 20 times a second until standard input closes.
"""

import gzip
import importlib
import json
import os
import random
import select
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

Tick = Callable[[], object]

SECONDS = [0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680]
LENGTHS = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10000, 20000]
BUCKETS: dict[str, Any] = {
    "time_to_first_token_seconds": [0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1],
    "time_per_output_token_seconds": [0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1],
    "e2e_request_latency_seconds": SECONDS,
    "request_token_ratio": range(0, 205, 5),
    **{f"request_{phase}_time_seconds": SECONDS for phase in ("queue", "prefill", "decode", "inference")},
    **{f"request_{kind}_tokens": LENGTHS for kind in ("prompt", "generation", "params_max")},
}
COUNTS = ["prompt_tokens", "generation_tokens", "requests_number", "request_success", "send_cache_failed_num",
          *(f"prefix_{tier}cache_token_num" for tier in ("", "gpu_", "cpu_", "ssd_"))]
AMOUNTS = ["num_requests_running", "num_requests_waiting", "max_cpu_block_num",
           *(f"{kind}batch_size" for kind in ("", "max_", "available_")),
           *(f"{kind}_gpu_block_num" for kind in ("max", "free", "available"))]
SHARES = ["gpu_cache_usage_perc", "available_gpu_resource", "infer_latency", "first_token_latency", "hit_req_rate",
          *(f"{tier}hit_token_rate" for tier in ("", "gpu_", "cpu_"))]
ENGINE_AMOUNTS = [f"spec_decode_num_{kind}_tokens_total" for kind in ("accepted", "emitted")]
ENGINE_SHARES = ["spec_decode_efficiency", "spec_decode_draft_acceptance_rate",
                 *(f"spec_decode_draft_single_head_acceptance_rate_{head}" for head in (0, 1))]
PATHS = ["/health", "/v1/models", "/v1/completions", "/v1/chat/completions"]


def declare(kind: str, name: str, *labels: str, **options: Any) -> Any:
    help_text = f"Tells {name.removeprefix('fastdeploy:')} for this server"
    return getattr(importlib.import_module("prometheus_client"), kind)(name, help_text, labels, **options)


def inference_process(role: str) -> Tick:
    is_engine = role == "engine"
    histograms = [declare("Histogram", f"fastdeploy:{name}", buckets=bounds) for name, bounds in BUCKETS.items()]
    counters = [declare("Counter", f"fastdeploy:{name}") for name in COUNTS]
    amounts, shares = ([declare("Gauge", f"fastdeploy:{name}", multiprocess_mode="livesum") for name in names]
                       for names in (AMOUNTS + ENGINE_AMOUNTS * is_engine, SHARES + ENGINE_SHARES * is_engine))
    replies = declare("Counter", "http_requests", "method", "path", "status_code")
    waits = declare("Histogram", "http_request_duration_seconds", "method", "path", buckets=SECONDS)

    def tick() -> None:
        for counter in counters:
            counter.inc(random.randint(0, 199))
        for histogram in histograms:
            histogram.observe(random.lognormvariate(0, 2))
        if is_engine:
            for gauge in amounts + shares:
                gauge.set(random.randint(1, 255) if gauge in amounts else random.random())
            return
        path = random.choice(PATHS)
        replies.labels("POST", path, 400 if random.random() < 1 / 3 else 200).inc()
        waits.labels("POST", path).observe(random.expovariate(1))

    for _ in range(0 if role == "idle" else 200):
        tick()
    return tick if role != "idle" else lambda: None


class WebWorker:
    """Each page has 20 entries."""

    def __init__(self, pages: int) -> None:
        self.replies = declare("Counter", "web_responses", "view", "status")
        self.sizes = declare("Summary", "web_response_bytes", "view")
        self.waits = declare("Histogram", "web_latency_seconds", "view")
        self.pages = pages
        for page in range(pages):
            self.visit(page)

    def visit(self, page: object) -> None:
        view = f"shop.views.page_{page}"
        for status, most in ((200, 49), (500, 1)):
            self.replies.labels(view, status).inc(random.randint(0, most))
        self.sizes.labels(view).observe(random.getrandbits(16))
        self.waits.labels(view).observe(random.expovariate(5))

    def __call__(self) -> None:
        self.visit(random.randrange(self.pages))


def fork(directory: Path, set_up: Callable[[], Tick], lasting: bool) -> None:
    """Returns once the child's shards exist."""
    directory.mkdir(parents=True, exist_ok=True)
    seed = random.random()
    done, say_done = os.pipe()
    if (child := os.fork()) == 0:
        random.seed(seed)
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(directory)
        tick = set_up()
        os.write(say_done, b"!")
        while lasting and not select.select([sys.stdin], [], [], 1 / 20)[0]:
            tick()
        os._exit(0)
    os.close(say_done)
    with open(done, "rb", buffering=0) as signal:
        if not signal.read(1):
            sys.exit("a writer failed")
    if not lasting:
        os.waitpid(child, 0)


def gauge_worker() -> Tick:
    modes = ("all", "livesum", "max", "mostrecent")
    gauges = [declare("Gauge", f"web_level_{number}", multiprocess_mode=modes[number % 4]) for number in range(20)]
    for gauge in gauges:
        gauge.set(random.randint(1, 99))
    return lambda: random.choice(gauges).set(random.randint(1, 99))


def path_counter() -> Tick:
    requests = declare("Counter", "scan_requests", "path")
    for number in range(800_000):
        requests.labels(f"/{number}").inc()
    return lambda: requests.labels(f"/{random.randrange(800_000)}").inc()


def recorded_writer(writer: dict[str, Any], root: Path) -> Tick:
    mmap_dict = importlib.import_module("prometheus_client.mmap_dict")
    counts = []
    for name, entries in writer["shards"].items():
        shard = mmap_dict.MmapedDict(f"{root / Path(name).name}_{os.getpid()}.db")
        for metric, sample, labels, value, timestamp in entries:
            key = mmap_dict.mmap_key(metric, sample, list(labels), list(labels.values()), "Recorded")
            shard.write_value(key, value, timestamp)
            counts.append((shard, key, value > 0 and "gauge" not in name))

    def tick() -> None:
        for shard, key, moves in random.sample(counts, min(len(counts), 50)):
            if moves:
                shard.write_value(key, shard.read_value(key)[0] + 1, 0)

    return tick


def growing_writer(shape: str) -> Callable[[object], object]:
    if shape == "worker":
        return WebWorker(15).visit
    if shape == "levels":
        gauge = declare("Gauge", "web_level_2", "page", multiprocess_mode="max")
        return lambda page: gauge.labels(page).set(1)
    histogram = declare("Histogram", "scan_seconds", "path")
    for page in range(500_000 // 17 + 1):
        histogram.labels(f"/scan/{page}").observe(0.1)
    return lambda page: histogram.labels(f"/scan/{page}").observe(0.1)


def grow_on_demand(shape: str) -> None:
    visit = growing_writer(shape)
    print("ready", flush=True)
    for line in sys.stdin:
        visit(line.strip())
        print("ready", flush=True)


def start_writers(shape: str, root: Path, scale: int) -> None:
    if shape in ("rank", "serving"):
        for directory in [root] if shape == "rank" else [root / f"dp{rank}" for rank in range(8 * scale)]:
            for role in ["engine", *["api"] * 4, *["idle"] * 5]:
                fork(directory, lambda: inference_process(role), lasting=True)
    elif shape in ("churn", "wide"):
        exited, pages = (2300 * scale, 15) if shape == "churn" else (0, 5000 * scale)
        for number in range(exited + 8):
            fork(root, lambda: WebWorker(pages), lasting=number >= exited)
    elif shape == "gauges":
        for number in range(10_000 + 8):
            fork(root, gauge_worker, lasting=number >= 10_000)
    elif shape == "paths":
        fork(root, path_counter, lasting=True)
    else:
        with gzip.open(Path(__file__).parent.parent / f"recordings/{shape}.json.gz") as file:
            for writer in json.load(file)["writers"]:
                fork(root, lambda: recorded_writer(writer, root), lasting=writer["alive"])


def main(shape: str, root: Path, scale: int) -> None:
    root.mkdir(parents=True, exist_ok=True)
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(root)
    importlib.import_module("prometheus_client")
    random.seed(1)
    if shape in ("worker", "levels", "exploded"):
        grow_on_demand(shape)
        return
    start_writers(shape, root, scale)
    print("ready", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
