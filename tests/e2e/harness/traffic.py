"""Counts requests in a writer, under the names and in the ways of each server's source."""

FIRST_TOKEN_BUCKETS = [0.01, 0.1, 0.25, 0.5, 1]
DRAFTS = 3
SOURCE = """
def count(name, amount, **labels):
    metric("Counter", name, labels).inc(amount)

def gauge(name, mode, **labels):
    return metric("Gauge", name, labels, multiprocess_mode=mode)

def histogram(name, **labels):
    return metric("Histogram", name, labels, buckets=BUCKETS)

def fastdeploy(rank, first, steps, step_time, each, cached):
    gauge("fastdeploy:max_batch_size", "livesum").set(8)
    count("fastdeploy:prompt_tokens", 100)
    count("fastdeploy:prefix_cache_token_num", cached)
    histogram("fastdeploy:time_to_first_token_seconds").observe(first)
    for _ in range(steps):
        histogram("fastdeploy:time_per_output_token_seconds").observe(step_time)
    count("fastdeploy:generation_tokens", 1 + steps * each)
    count("fastdeploy:spec_decode_num_draft_tokens", steps * DRAFTS)
    gauge("fastdeploy:spec_decode_num_accepted_tokens_total", "livesum").inc(steps * (each - 1))
    gauge("fastdeploy:spec_decode_num_emitted_tokens_total", "livesum").inc(steps * each)
    count("fastdeploy:request_success", 1)

def vllm(rank, first, steps, step_time, each, cached):
    own = {"engine": rank, "model_name": "m"}
    gauge("vllm:num_requests_running", "mostrecent", **own).set(0)
    gauge("vllm:num_requests_waiting", "mostrecent", **own).set(0)
    count("vllm:prompt_tokens", 100, **own)
    count("vllm:prefix_cache_queries", 100, **own)
    count("vllm:prefix_cache_hits", cached, **own)
    histogram("vllm:time_to_first_token_seconds", **own).observe(first)
    for _ in range(steps):
        histogram("vllm:inter_token_latency_seconds", **own).observe(step_time)
    count("vllm:generation_tokens", 1 + steps * each, **own)
    count("vllm:spec_decode_num_draft_tokens", steps * DRAFTS, **own)
    count("vllm:spec_decode_num_accepted_tokens", steps * (each - 1), **own)
    count("vllm:request_success", 1, finished_reason="length", **own)

def sglang_scheduler(rank, first, steps, step_time, each, cached):
    own = {"dp_rank": rank, "tp_rank": 0, "model_name": "m"}
    gauge("sglang:max_total_num_tokens", "mostrecent", **own).set(100)
    gauge("sglang:num_running_reqs", "mostrecent", **own).set(1)
    gauge("sglang:spec_accept_length", "mostrecent", **own).set(each)
    gauge("sglang:spec_accept_rate", "mostrecent", **own).set((each - 1) / DRAFTS)
    for mode, tokens in {"prefill_cache": cached, "prefill_compute": 100 - cached, "decode": steps * each}.items():
        count("sglang:realtime_tokens", tokens, mode=mode, **own)

def sglang_tokenizer(rank, first, steps, step_time, each, cached):
    histogram("sglang:time_to_first_token_seconds", is_streaming=rank == 0).observe(first)
    for _ in range(steps * each):
        histogram("sglang:inter_token_latency_seconds").observe(step_time / each)
    count("sglang:prompt_tokens", 100)
    count("sglang:num_requests", 1, is_streaming=rank == 0)

declared["parts"] = locals()
"""


class Traffic:
    """A server of two ranks, which has served nothing."""

    def __init__(self, writer, server):
        if server == "fastdeploy":
            self.parts = [[(writer(rank), server)] for rank in range(2)]
        else:
            front = (writer(client="0.26.0"), "sglang_tokenizer" if server == "sglang" else server)
            self.parts = [[front] + ([(writer(client="0.26.0"), "sglang_scheduler")] if server == "sglang" else [])
                          for _ in range(2)]
        for one, _ in sum(self.parts, []):
            one.run(f"BUCKETS, DRAFTS = {FIRST_TOKEN_BUCKETS}, {DRAFTS}\n{SOURCE}")

    def serve(self, rank, firsts, step_time, each, cached):
        """A request for each time to a first token. It has 100 in its prompt, and takes 4 steps of `each` tokens."""
        for one, part in self.parts[rank]:
            one.run(f"for first in {firsts}: "
                    f"declared['parts'][{part!r}]({rank}, first, 4, {step_time}, {each}, {cached})")
        return self


def queries(server, by):
    """The PromQL for each figure of the last minute."""

    def rate(name, matchers=""):
        return f"sum by ({by}) (rate({server}:{name}{matchers}[1m]))"

    first = f"sum by (le, {by}) (rate({server}:time_to_first_token_seconds_bucket[1m]))"
    later_tokens = f"({rate('generation_tokens_total')} - {rate('time_to_first_token_seconds_count')})"
    acceptance = f"{rate('spec_decode_num_accepted_tokens_total')} / {rate('spec_decode_num_draft_tokens_total')}"
    own = {
        "fastdeploy": (f"{rate('time_per_output_token_seconds_sum')} / {later_tokens}", acceptance,
                       f"{rate('prefix_cache_token_num_total')} / {rate('prompt_tokens_total')}"),
        "vllm": (f"{rate('inter_token_latency_seconds_sum')} / {later_tokens}", acceptance,
                 f"{rate('prefix_cache_hits_total')} / {rate('prefix_cache_queries_total')}"),
        "sglang": (f"{rate('inter_token_latency_seconds_sum')} / {rate('inter_token_latency_seconds_count')}",
                   f"sum by ({by}) (sglang:spec_accept_rate * ignoring (mode) "
                   "rate(sglang:realtime_tokens_total{mode='decode'}[1m])) / "
                   + rate("realtime_tokens_total", "{mode='decode'}"),
                   rate("realtime_tokens_total", "{mode='prefill_cache'}") + " / "
                   + rate("realtime_tokens_total", "{mode!='decode'}")),
    }[server]
    return {"first_token_p50_seconds": f"histogram_quantile(0.5, {first})",
            "first_token_p95_seconds": f"histogram_quantile(0.95, {first})",
            **dict(zip(["token_seconds", "acceptance", "prefix_hit_rate"], own))}
