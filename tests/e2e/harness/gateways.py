"""How each gateway reads an exposition, as its source has it. None of them is run."""

import re

from prometheus_client.parser import text_string_to_metric_families


def gauges(text):
    """Each gauge's samples, in the order of the text."""
    return {family.name: family.samples for family in text_string_to_metric_families(text) if family.type == "gauge"}


def read_as_picker(text):
    """llm-d's endpoint picker takes the first series, and wants whole numbers in the cache's labels."""
    first = {name: samples[0] for name, samples in gauges(text).items()}
    sizes = {name: value for name, value in first["vllm:cache_config_info"].labels.items()
             if name in ("block_size", "num_gpu_blocks")}
    assert all(re.fullmatch(r"[0-9]+", value) for value in sizes.values()), sizes
    return {"running": first["vllm:num_requests_running"].value, "waiting": first["vllm:num_requests_waiting"].value,
            "usage": first["vllm:kv_cache_usage_perc"].value, **{name: int(value) for name, value in sizes.items()}}


def read_as_aibrix(text):
    """AIBrix keeps the last series for each model, and skips those that name none."""
    models, families = {}, gauges(text)
    for key, name in {"running": "num_requests_running", "waiting": "num_requests_waiting",
                      "usage": "kv_cache_usage_perc", "gpu_usage": "gpu_cache_usage_perc"}.items():
        for sample in families[f"vllm:{name}"]:
            if sample.labels.get("model_name"):
                models.setdefault(sample.labels["model_name"], {})[key] = sample.value
    return models


def aibrix_scores(text, model):
    """What each policy that reads a pod's metrics makes of them. A pod that lacks one is not scored: a KeyError."""
    own = {sample.name.removeprefix("vllm:"): (family.type, sample.value)
           for family in text_string_to_metric_families(text) for sample in family.samples
           if sample.labels.get("model_name") in (model, "undefined")}

    def mean(name):
        (kind, total), (_, count) = own[f"{name}_sum"], own[f"{name}_count"]
        assert kind == "histogram"
        return total / count if count else 0

    return {"least-gpu-cache": lambda: own["gpu_cache_usage_perc"][1],
            "least-kv-cache": lambda: own["kv_cache_usage_perc"][1] + own["cpu_cache_usage_perc"][1],
            "least-latency": lambda: [mean(f"request_{part}_time_seconds") for part in ("queue", "prefill", "decode")],
            "vtc-basic": lambda: own["num_requests_running"][1],
            "pd": lambda: [own[f"{kind}_tokens_total"][1] for kind in ("prompt", "generation")]}


def aibrix_tokens_query(kind, instance, model):
    """The mean that least-latency and throughput ask Prometheus for, but of the totals: a recording stands still."""
    selector = f'{{instance="{instance}", model_name="{model}", job="pods"}}'
    return f"vllm:request_{kind}_tokens_sum{selector} / vllm:request_{kind}_tokens_count{selector}"
