"""A stand-in for FastDeploy 2.6: real prometheus_client processes that serve imaginary requests.

    demo_service.py ROOT RANKS

The launcher writes to ROOT, and rank N to ROOT_dpN.
Prints "engine RANK PID" for each rank and then "ready", and runs until its standard input closes.
"""

import os
import random
import select
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from demo_metrics import DRAFT_TOKENS, declare

STEP_SECONDS = 0.1
BLOCKS = 4096
BLOCKS_PER_REQUEST = 96
SLOTS = 32

Step = Callable[[], None]


def launcher(rng: random.Random) -> Step:
    declare(engine=False)
    return lambda: None


def engine(rng: random.Random) -> Step:
    metrics = declare(engine=True)
    acceptance = rng.uniform(0.6, 0.85)
    reached = [1] * (DRAFT_TOKENS + 1)  # Steps that emitted more than 0, 1, 2 and 3 tokens.
    metrics["spec_decode_num_draft_tokens"].inc(DRAFT_TOKENS)
    load = SLOTS - 4

    def decode(running: int) -> None:
        before = sum(reached)
        for _ in range(running):
            metrics["time_per_output_token_seconds"].observe(rng.gauss(STEP_SECONDS, 0.005))
            for depth in range(DRAFT_TOKENS + 1):
                reached[depth] += 1
                if rng.random() > acceptance:
                    break
        metrics["spec_decode_num_draft_tokens"].inc(DRAFT_TOKENS * running)
        metrics["generation_tokens"].inc(sum(reached) - before)

    def finish_request() -> None:
        queued, prefill, decoding = rng.expovariate(10), rng.lognormvariate(-1.5, 0.7), rng.lognormvariate(0.9, 0.5)
        tokens = round(decoding * 25)
        metrics["requests_number"].inc()
        metrics["request_success"].inc()
        metrics["prefix_cache_token_num"].inc(rng.randrange(200))
        for name, value in {
            "time_to_first_token_seconds": queued + prefill,
            "request_queue_time_seconds": queued,
            "request_prefill_time_seconds": prefill,
            "request_decode_time_seconds": decoding,
            "request_inference_time_seconds": prefill + decoding,
            "request_generation_tokens": tokens,
            "request_token_ratio": tokens / (prefill + decoding),
        }.items():
            metrics[name].observe(value)

    def step() -> None:
        nonlocal load
        load = min(SLOTS + 6, max(SLOTS - 12, load + rng.randint(-2, 2)))
        running = min(load, SLOTS)
        decode(running)
        finish_request()
        accepted, emitted = sum(reached[1:]), sum(reached)
        free, hit_rate = BLOCKS - BLOCKS_PER_REQUEST * running, rng.uniform(0.3, 0.4)
        values = {
            "num_requests_running": running,
            "num_requests_queuing": load - running,
            "batch_size": running,
            "available_batch_size": SLOTS - running,
            "max_batch_size": SLOTS,
            "max_gpu_block_num": BLOCKS,
            "available_gpu_block_num": free,
            "free_gpu_block_num": free,
            "available_gpu_resource": free / BLOCKS,
            "gpu_cache_usage_perc": 1 - free / BLOCKS,
            "hit_req_rate": 2 * hit_rate,
            "hit_token_rate": hit_rate,
            "gpu_hit_token_rate": hit_rate,
            "spec_decode_num_accepted_tokens_total": accepted,
            "spec_decode_num_emitted_tokens_total": emitted,
            "spec_decode_draft_acceptance_rate": accepted / (DRAFT_TOKENS * reached[0]),
            "spec_decode_efficiency": emitted / ((DRAFT_TOKENS + 1) * reached[0]),
        } | {f"spec_decode_draft_single_head_acceptance_rate_{head}": reached[head + 1] / reached[head]
             for head in range(DRAFT_TOKENS)}
        for name, value in values.items():
            metrics[name].set(value)

    return step


def api_worker(rng: random.Random) -> Step:
    metrics = declare(engine=False)

    def step() -> None:
        if rng.random() < 0.5:  # Two workers share the engine's requests.
            return
        tokens = rng.randrange(20, 600)
        metrics["prompt_tokens"].inc(tokens)
        metrics["request_prompt_tokens"].observe(tokens)
        metrics["request_params_max_tokens"].observe(512)
        metrics["e2e_request_latency_seconds"].observe(rng.lognormvariate(1, 0.5))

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
    writers = [start(root, launcher)]
    for rank in range(ranks):
        writers += [start(Path(f"{root}_dp{rank}"), role) for role in (api_worker, api_worker, engine)]
        print("engine", rank, writers[-1], flush=True)
    print("ready", flush=True)
    for pid in writers:
        os.waitpid(pid, 0)


if __name__ == "__main__":
    main()
