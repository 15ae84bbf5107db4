"""A stand-in for FastDeploy: ranks of real prometheus_client processes that serve imaginary requests.

    demo_service.py ROOT RANKS

Prints "engine RANK PID" for each rank and then "ready", and runs until its standard input closes.
"""

import os
import random
import select
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

STEP_SECONDS = 0.1
BLOCKS = 4096
BATCH = 64
DRAFT_TOKENS = 2
LATENCY_BUCKETS = [0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20]
GAUGES = {
    "num_requests_running": "Requests being served",
    "num_requests_waiting": "Requests in the queue",
    "max_batch_size": "The most requests served at once",
    "max_gpu_block_num": "Cache blocks in all",
    "available_gpu_block_num": "Cache blocks that are free or can be evicted",
    "gpu_cache_usage_perc": "Share of the cache in use",
    "hit_token_rate": "Share of prompt tokens found in the cache",
}
SPECULATIVE_GAUGES = {
    "spec_decode_num_accepted_tokens_total": "Draft tokens accepted",
    "spec_decode_num_emitted_tokens_total": "Tokens emitted by speculative steps",
    "spec_decode_draft_acceptance_rate": "Share of draft tokens accepted",
    "spec_decode_efficiency": "Tokens emitted, as a share of the most possible",
    "spec_decode_draft_single_head_acceptance_rate_0": "Acceptance rate of the first draft head",
    "spec_decode_draft_single_head_acceptance_rate_1": "Acceptance rate of the second draft head",
}

Step = Callable[[], None]


def declare_gauges(helps: dict[str, str]) -> dict[str, Any]:
    from prometheus_client import Gauge

    return {name: Gauge(f"fastdeploy:{name}", text, multiprocess_mode="livesum") for name, text in helps.items()}


def engine(rng: random.Random) -> Step:
    from prometheus_client import Counter, Histogram

    gauges = declare_gauges(GAUGES | SPECULATIVE_GAUGES)
    generated = Counter("fastdeploy:generation_tokens", "Tokens generated")
    drafted = Counter("fastdeploy:spec_decode_num_draft_tokens", "Draft tokens proposed")
    first_token = Histogram("fastdeploy:time_to_first_token_seconds", "Time to first token", buckets=LATENCY_BUCKETS)
    acceptance = rng.uniform(0.6, 0.85)
    reached = [1] * (DRAFT_TOKENS + 1)  # Steps that emitted more than 0, 1 and 2 tokens.
    drafted.inc(DRAFT_TOKENS)
    running = BATCH // 2

    def step() -> None:
        nonlocal running
        running = min(BATCH - 16, max(16, running + rng.randint(-2, 2)))
        before = sum(reached)
        for _ in range(running):
            for depth in range(DRAFT_TOKENS + 1):
                reached[depth] += 1
                if rng.random() > acceptance:
                    break
        drafted.inc(DRAFT_TOKENS * running)
        generated.inc(sum(reached) - before)
        first_token.observe(rng.lognormvariate(-1.5, 0.7))
        accepted, emitted = sum(reached[1:]), sum(reached)
        values = {
            "num_requests_running": running,
            "num_requests_waiting": max(0, running - 40),
            "max_batch_size": BATCH,
            "max_gpu_block_num": BLOCKS,
            "available_gpu_block_num": BLOCKS - 56 * running,
            "gpu_cache_usage_perc": 56 * running / BLOCKS,
            "hit_token_rate": rng.uniform(0.3, 0.4),
            "spec_decode_num_accepted_tokens_total": accepted,
            "spec_decode_num_emitted_tokens_total": emitted,
            "spec_decode_draft_acceptance_rate": accepted / (DRAFT_TOKENS * reached[0]),
            "spec_decode_efficiency": emitted / ((DRAFT_TOKENS + 1) * reached[0]),
            "spec_decode_draft_single_head_acceptance_rate_0": reached[1] / reached[0],
            "spec_decode_draft_single_head_acceptance_rate_1": reached[2] / reached[1],
        }
        for name, value in values.items():
            gauges[name].set(value)

    return step


def api_worker(rng: random.Random) -> Step:
    from prometheus_client import Counter, Histogram

    declare_gauges(GAUGES)  # As in FastDeploy, every process has them, and only the engine sets them.
    requests = Counter("fastdeploy:requests_number", "Requests received")
    prompt_tokens = Counter("fastdeploy:prompt_tokens", "Prompt tokens received")
    latency = Histogram("fastdeploy:e2e_request_latency_seconds", "Time to a whole reply", buckets=LATENCY_BUCKETS)

    def step() -> None:
        requests.inc()
        prompt_tokens.inc(rng.randrange(20, 600))
        latency.observe(rng.lognormvariate(0.5, 0.6))

    return step


def start(directory: Path, role: Callable[[random.Random], Step]) -> int:
    """Forks a writer, and returns its pid once its shards exist."""
    directory.mkdir(parents=True, exist_ok=True)
    started, announce = os.pipe()
    pid = os.fork()
    if pid == 0:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(directory)
        step = role(random.Random())
        step()
        os.write(announce, b".")
        while not select.select([sys.stdin], [], [], STEP_SECONDS)[0]:
            step()
        os._exit(0)
    os.close(announce)
    if not os.read(started, 1):
        raise SystemExit("a writer failed to start")
    os.close(started)
    return pid


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    root, ranks = Path(sys.argv[1]), int(sys.argv[2])
    writers = []
    for rank in range(ranks):
        writers += [start(root / f"dp{rank}", role) for role in (api_worker, api_worker, engine)]
        print("engine", rank, writers[-1], flush=True)
    print("ready", flush=True)
    for pid in writers:
        os.waitpid(pid, 0)


if __name__ == "__main__":
    main()
