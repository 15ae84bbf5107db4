# vLLM's API servers write the metrics of all its engines. Each step's gauges go to one of them, so the others hold
# stale values. This file is compiled into the program. To change it, copy it and name the copy in `profile`.

ranks_from_label: engine

server:
  command: ["*vllm serve *", "*vllm serve", "*vllm.entrypoints.openai.api_server*", "*vllm.entrypoints.cli.main serve*"]
  engines: ["*::EngineCore_DP{rank}", "*::EngineCore*", "*::Worker_DP{rank}_*", "*::Worker_DP{rank}", "*::Worker*"]
  statistics_off: [--disable-log-stats, --headless]
  hint: >-
    Start vLLM without --disable-log-stats and without its Rust front end. A headless node has no metrics: ask the
    exporter beside the API servers.
  port:
    flag: --port
    default: 8000
    default_unless: [--config]
    unknown_with: [--uds, --ssl-certfile, --headless, --grpc, --data-parallel-multi-port-external-lb]
  api_key: {flag: --api-key, variable: VLLM_API_KEY}
  ready: /health
  failing: {status: [500, 503]}
  # A request hangs while an engine sleeps, or runs without its weights. The two routes exist only where sleep does.
  paused:
    - {status: 503, has: currently scaling}
    - {get: /is_sleeping, has: '"is_sleeping": true'}
    - {get: /is_paused, has: '"is_paused": true'}
  test: {post: /v1/completions, body: '{"prompt": "Hi", "max_tokens": 1}', rank_header: X-data-parallel-rank}

signals:
  running: &running sum(vllm:num_requests_running)
  queued: &queued sum(vllm:num_requests_waiting)
  deferred: sum(vllm:num_requests_waiting_by_reason{reason="deferred"})
  paused: 1 - sum(vllm:engine_sleep_state{sleep_state="awake"})
  # A client that gives up is counted as 2xx, and a rejected one as 4xx.
  departures: >-
    (sum(http_requests_total{status="2xx",method="POST",handler=~"/v1/(chat/)?completions|/v1/responses|/v1/messages|/v1/embeddings"}) or 0)
    - (sum(vllm:request_success_total{finished_reason!="abort"}) or 0)
  cache_usage: &cache_usage avg(vllm:kv_cache_usage_perc) or avg(vllm:gpu_cache_usage_perc)
  progress: (sum(vllm:generation_tokens_total) or 0) + (sum(vllm:prompt_tokens_total) or 0)
  # No counter moves during a long prefill, but every step sets this gauge. A step with nothing to run is none.
  other_progress: sum(timestamp(vllm:num_requests_running)) * sum(vllm:num_requests_running)
  tokens: sum(vllm:generation_tokens_total)

latency:
  first_token: vllm:time_to_first_token_seconds_bucket
  requests: vllm:request_success_total{finished_reason!="abort"}
  # The time is observed once a step, however many tokens that gave, and not for a request's first.
  token_time:
    of: sum(vllm:inter_token_latency_seconds_sum) or sum(vllm:time_per_output_token_seconds_sum)
    per: sum(vllm:generation_tokens_total) - (sum(vllm:time_to_first_token_seconds_count) or 0)
  acceptance: {of: "vllm:spec_decode_num_accepted_tokens_total", per: "vllm:spec_decode_num_draft_tokens_total"}
  prefix_hits: {of: "vllm:prefix_cache_hits_total", per: "vllm:prefix_cache_queries_total"}

views:
  gateway:
    labels:
      model_name: {label_of: "vllm:num_requests_running", default: undefined}
    metrics:
      vllm:num_requests_running:
        help: Requests that are being worked on.
        expr: *running
        default: 0
      vllm:num_requests_waiting:
        help: Requests that wait to be worked on.
        expr: *queued
        default: 0
      vllm:kv_cache_usage_perc: &usage
        help: The share of the KV cache that is in use, from 0 to 1.
        expr: *cache_usage
        default: 0
      vllm:gpu_cache_usage_perc: *usage
      vllm:cache_config_info:
        help: Always 1, with the size of the KV cache as labels.
        expr: 1
        labels:
          block_size: {label_of: "vllm:cache_config_info"}
          # It is the sum over all engines, or "None".
          num_gpu_blocks: {label_of: 'vllm:cache_config_info{num_gpu_blocks=~"[0-9]+"}', service_only: true}
      vllm:lora_requests_info:
        help: When the LoRA adapters in the labels were last seen running or waiting.
        expr: topk(1, vllm:lora_requests_info)

rules:
  # An engine that has had no request yet has set none of these.
  - {match: "vllm:num_requests_*", across_ranks: sum, unset_is_zero: true}
  # The shards do not have the size of each engine's cache, so the mean is a plain one.
  - {match: "vllm:*_usage_perc", across_ranks: mean, unset_is_zero: true}
  # The offload cache's usage is written as `all`, with no times, and in 0.10.2 so is the GPU's. They are set in the same
  # step as the gauge that lends them.
  - {match: "vllm:kv_*_usage_perc", within_rank: livemostrecent, times_from: "vllm:num_requests_running"}
  # It holds a time, which vLLM adds up over its API servers.
  - {match: "vllm:lora_requests_info", within_rank: livemax, across_ranks: max}
  - {match: "vllm:cache_config_info", across_ranks: max}
  - {match: "vllm:websocket_connections_active", across_ranks: sum}
  # A state has no total.
  - {match: "vllm:engine_sleep_state", across_ranks: per_rank}

  - {match: "*", within_rank: live}
