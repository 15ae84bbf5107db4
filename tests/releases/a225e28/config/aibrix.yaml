# All that AIBrix's policies read, for FastDeploy, vLLM and SGLang. docs/gateways.md has the pod's label.
views:
  gateway:
    listen: ":10191"
    # FastDeploy's metrics name no model, and AIBrix's queries to Prometheus go by that name.
    # labels: {model_name: your-model}
    metrics:
      # least-kv-cache adds it to the GPU's.
      vllm:cpu_cache_usage_perc: 0

      # least-latency
      vllm:request_queue_time_seconds:
        expr: sum(vllm:request_queue_time_seconds_sum or fastdeploy:request_queue_time_seconds_sum or sglang:queue_time_seconds_sum)
        count: sum(vllm:request_queue_time_seconds_count or fastdeploy:request_queue_time_seconds_count or sglang:queue_time_seconds_count)
        default: 0
      # SGLang's includes the time in the queue.
      vllm:request_prefill_time_seconds:
        expr: sum(vllm:request_prefill_time_seconds_sum or fastdeploy:request_prefill_time_seconds_sum or sglang:time_to_first_token_seconds_sum)
        count: sum(vllm:request_prefill_time_seconds_count or fastdeploy:request_prefill_time_seconds_count or sglang:time_to_first_token_seconds_count)
        default: 0
      vllm:request_decode_time_seconds:
        expr: sum(vllm:request_decode_time_seconds_sum or fastdeploy:request_decode_time_seconds_sum or sglang:inter_token_latency_seconds_sum)
        count: sum(vllm:request_decode_time_seconds_count or fastdeploy:request_decode_time_seconds_count or sglang:num_requests_total)
        default: 0

      # least-latency and throughput, through Prometheus
      vllm:request_prompt_tokens:
        expr: sum(vllm:request_prompt_tokens_sum or fastdeploy:request_prompt_tokens_sum or sglang:prompt_tokens_total)
        count: sum(vllm:request_prompt_tokens_count or fastdeploy:request_prompt_tokens_count or sglang:num_requests_total)
      vllm:request_generation_tokens:
        expr: sum(vllm:request_generation_tokens_sum or fastdeploy:request_generation_tokens_sum or sglang:generation_tokens_total)
        count: sum(vllm:request_generation_tokens_count or fastdeploy:request_generation_tokens_count or sglang:num_requests_total)

      # pd
      vllm:prompt_tokens_total:
        type: counter
        expr: sum(vllm:prompt_tokens_total or fastdeploy:prompt_tokens_total or sglang:prompt_tokens_total)
        default: 0
      vllm:generation_tokens_total:
        type: counter
        expr: sum(vllm:generation_tokens_total or fastdeploy:generation_tokens_total or sglang:realtime_tokens_total{mode="decode"})
        default: 0

    # AIBrix retries a 503 on workers that all pods share. So a pod that cannot serve says that it is full instead.
    when_down:
      vllm:num_requests_running: 1000000
      vllm:num_requests_waiting: 1000000
      vllm:kv_cache_usage_perc: 1
      vllm:gpu_cache_usage_perc: 1
      vllm:cpu_cache_usage_perc: 1
      vllm:request_prefill_time_seconds: 1000000
