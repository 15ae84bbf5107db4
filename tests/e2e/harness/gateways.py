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
