"""Takes the place of vLLM's GPU worker. A step takes 50 ms, and gives each request that is past its prompt one token.

A step hangs for as long as the file `hang` is in the folder that NO_GPU_CONTROL names. SIGUSR1 blocks the engine's main
thread for as long, wherever it is."""

import os
import signal
import time
from pathlib import Path

import torch
from vllm.v1.kv_cache_interface import FullAttentionSpec
from vllm.v1.outputs import EMPTY_MODEL_RUNNER_OUTPUT, ModelRunnerOutput

LAYER = FullAttentionSpec(block_size=16, num_kv_heads=1, head_size=8, dtype=torch.float16, use_mla=False)


def hang_if_told(*_):
    while Path(os.environ["NO_GPU_CONTROL"], "hang").exists():
        time.sleep(0.1)


class Worker:
    def __init__(self, **_):
        self.prompt_lengths = {}
        signal.signal(signal.SIGUSR1, hang_if_told)

    def do_nothing(self, *_, **__):
        return None

    init_device = initialize_from_config = initialize_cache = compile_or_warm_up_model = do_nothing
    take_draft_token_ids = check_health = reset_mm_cache = shutdown = sleep = wake_up = do_nothing

    def load_model(self):
        time.sleep(5)

    def get_kv_cache_spec(self):
        return {"layer": LAYER}

    def determine_available_memory(self):
        return 4096 * LAYER.page_size_bytes

    def get_supported_tasks(self):
        return ("generate",)

    def execute_dummy_batch(self):
        hang_if_told()
        time.sleep(0.05)

    def execute_model(self, step):
        for request in step.finished_req_ids:
            self.prompt_lengths.pop(request, None)
        if not step.total_num_scheduled_tokens:
            return EMPTY_MODEL_RUNNER_OUTPUT
        self.execute_dummy_batch()
        computed = dict(zip(step.scheduled_cached_reqs.req_ids, step.scheduled_cached_reqs.num_computed_tokens))
        for new in step.scheduled_new_reqs:
            self.prompt_lengths[new.req_id], computed[new.req_id] = len(new.prompt_token_ids), new.num_computed_tokens
        requests = list(step.num_scheduled_tokens)
        tokens = [[3] if computed[one] + step.num_scheduled_tokens[one] >= self.prompt_lengths[one] else []
                  for one in requests]
        return ModelRunnerOutput(req_ids=requests, req_id_to_index={one: index for index, one in enumerate(requests)},
                                 sampled_token_ids=tokens, logprobs=None, prompt_logprobs_dict={}, pooler_output=[])
