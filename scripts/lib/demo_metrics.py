"""The names, types and buckets of FastDeploy 2.6's metrics, for the demo. The help texts are ours."""

from typing import Any

DRAFT_TOKENS = 3
SECONDS = [0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680]
TOKENS: list[float] = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10000, 20000]

GAUGES = {
    "num_requests_running": "Requests being served",
    "num_requests_waiting": "Requests that the engine has taken in and not started",
    "num_requests_queuing": "Requests that the engine has not taken in yet",
    "decode_preallocated_req_num": "Requests with cache set aside for a decode",
    "batch_size": "Slots in use",
    "available_batch_size": "Free slots",
    "max_batch_size": "The most requests served at once",
    "max_gpu_block_num": "Cache blocks on the GPU",
    "max_cpu_block_num": "Cache blocks in main memory",
    "available_gpu_block_num": "Cache blocks that are free or can be evicted",
    "free_gpu_block_num": "Cache blocks that are free",
    "available_gpu_resource": "Share of the cache that is free",
    "gpu_cache_usage_perc": "Share of the cache in use",
    "hit_req_rate": "Share of requests that found a prefix in the cache",
    "hit_token_rate": "Share of prompt tokens found in the cache",
    "gpu_hit_token_rate": "Share of prompt tokens found on the GPU",
    "cpu_hit_token_rate": "Share of prompt tokens found in main memory",
    "first_token_latency": "The latest request's time to its first token",
    "infer_latency": "The latest request's time to its last token",
}
SPECULATIVE_GAUGES = {
    "spec_decode_num_accepted_tokens_total": "Draft tokens accepted",
    "spec_decode_num_emitted_tokens_total": "Tokens emitted by speculative steps",
    "spec_decode_draft_acceptance_rate": "Share of draft tokens accepted",
    "spec_decode_efficiency": "Tokens emitted, as a share of the most possible",
} | {f"spec_decode_draft_single_head_acceptance_rate_{head}": f"Acceptance rate of draft head {head}"
     for head in range(DRAFT_TOKENS)}
COUNTERS = {
    "requests_number": "Requests that the engine took in",
    "request_success": "Requests finished",
    "prompt_tokens": "Prompt tokens received",
    "generation_tokens": "Tokens generated",
    "prefix_cache_token_num": "Prompt tokens found in the cache",
    "prefix_gpu_cache_token_num": "Prompt tokens found on the GPU",
    "prefix_cpu_cache_token_num": "Prompt tokens found in main memory",
    "prefix_ssd_cache_token_num": "Prompt tokens found on disk",
    "reschedule_req_num": "Requests that were scheduled again",
    "send_cache_failed_num": "Failed transfers of cache",
    "failed_recv_first_token_req_num": "Requests whose first token never reached the decode side",
}
HISTOGRAMS: dict[str, tuple[str, list[float]]] = {
    "time_to_first_token_seconds": (
        "Time to first token", [0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1]),
    "time_per_output_token_seconds": (
        "Time between steps", [0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1]),
    "request_queue_time_seconds": ("Time in the queue", SECONDS),
    "request_prefill_time_seconds": ("Time in prefill", SECONDS),
    "request_decode_time_seconds": ("Time in decode", SECONDS),
    "request_inference_time_seconds": ("Time in prefill and decode", SECONDS),
    "e2e_request_latency_seconds": ("Time to a whole reply", SECONDS),
    "request_prompt_tokens": ("Tokens in a prompt", TOKENS),
    "request_generation_tokens": ("Tokens in a reply", TOKENS),
    "request_params_max_tokens": ("The most tokens asked for", TOKENS),
    "request_token_ratio": ("A reply's tokens a second", [*range(0, 201, 5)]),
}


def declare(engine: bool) -> dict[str, Any]:
    """As in FastDeploy, every process has nearly all of them, whichever it sets."""
    from prometheus_client import Counter, Gauge, Histogram

    gauges = GAUGES | (SPECULATIVE_GAUGES if engine else {})
    counters = COUNTERS | ({"spec_decode_num_draft_tokens": "Draft tokens proposed"} if engine else {})
    return {
        **{name: Gauge(f"fastdeploy:{name}", text, multiprocess_mode="livesum") for name, text in gauges.items()},
        **{name: Counter(f"fastdeploy:{name}", text) for name, text in counters.items()},
        **{name: Histogram(f"fastdeploy:{name}", text, buckets=bounds) for name, (text, bounds) in HISTOGRAMS.items()},
    }
