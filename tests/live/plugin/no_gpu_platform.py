"""A platform plugin for vLLM that needs no device."""

import dataclasses

import torch
from vllm.platforms.interface import Platform, PlatformEnum


class NoGpuPlatform(Platform):
    _enum = PlatformEnum.OOT
    device_name = device_type = "cpu"
    dispatch_key, dist_backend, device_control_env_var = "CPU", "gloo", "NO_GPU_DEVICES"
    supported_dtypes = [torch.float16, torch.float32]

    get_device_name = classmethod(lambda cls, device_id=0: "none")
    get_device_total_memory = classmethod(lambda cls, device_id=0: 2**30)
    is_async_output_supported = classmethod(lambda cls, enforce_eager: False)
    supports_v1 = default_v1 = classmethod(lambda cls, model_config: True)

    def is_sleep_mode_available(self):
        return True

    @classmethod
    def pre_register_and_update(cls, parser=None):
        """To learn what a model can do, vLLM would import its kernels."""
        from vllm.model_executor.models import registry

        traits = dict.fromkeys((field.name for field in dataclasses.fields(registry._ModelInfo)), False)
        traits |= {"architecture": "LlamaForCausalLM", "is_text_generation_model": True, "default_pooling_type": "LAST"}
        registry._LazyRegisteredModel.inspect_model_cls = lambda self: registry._ModelInfo(**traits)

    @classmethod
    def check_and_update_config(cls, config):
        config.parallel_config.worker_cls = "no_gpu_worker.Worker"
        config.compilation_config.level = 0
        if config.cache_config:
            config.cache_config.block_size = 16
