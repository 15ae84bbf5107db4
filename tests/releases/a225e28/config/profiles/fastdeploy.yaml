# FastDeploy's gauges are all set by one process in each rank, its engine. Every other process that
# imports them holds zeros, and a dead engine leaves its last values behind.
# This file is compiled into the program. To change it, copy it and name the copy in `profile`.

engine_marker: "fastdeploy:max_batch_size"

server:
  command: ["*fastdeploy.entrypoints.openai.*api_server*", "*fastdeploy serve *"]
  engines: ["*/worker_process.py *"]
  hint: Start FastDeploy with PROMETHEUS_MULTIPROC_DIR in its environment. Versions before November 2025 cannot be judged.
  # multi_api_server has --ports, and gives each rank's own command a --port.
  port: {flag: --port, default: 8000, default_unless: [--ports, --config]}
  api_key: {flag: --api-key, variable: FD_API_KEY, separator: ","}
  ready: /health
  # A GPU worker has been silent for 30 s.
  failing: {status: 404, has: Not Healthy}
  paused:
    # Its weights are cleared. That silences the workers too, so after 30 s only the second says so.
    - {status: 304}
    - {get: /v1/models, status: 304}
    # A paused engine drops a request, and answers 200 with no text.
    - {get: /v1/is_paused, has: '"is_paused": true'}
  test: {post: /v1/completions, body: '{"prompt": "Hi", "max_tokens": 1}'}

# A metric appears only when it is first used, so "0 * the marker" stands in until then.
signals:
  running: &running sum(fastdeploy:num_requests_running) or 0 * sum(fastdeploy:max_batch_size)
  # Version 2.6 splits the backlog in two.
  queued: &queued >-
    (sum(fastdeploy:num_requests_waiting) or 0 * sum(fastdeploy:max_batch_size))
    + (sum(fastdeploy:num_requests_queuing) or vector(0))
  # ENABLE_V1_KVCACHE_MANAGER=1 leaves it at 0.
  cache_size: &blocks sum(fastdeploy:max_gpu_block_num) > 0
  # The second counts evictable blocks as used.
  cache_usage: &cache_usage >-
    1 - sum(fastdeploy:available_gpu_block_num) / (sum(fastdeploy:max_gpu_block_num) > 0)
    or avg(fastdeploy:gpu_cache_usage_perc)
  progress: &tokens sum(fastdeploy:generation_tokens_total) or 0 * sum(fastdeploy:max_batch_size)
  tokens: *tokens
  # An embedding model makes no tokens, but its answers count as first tokens.
  other_progress: sum(fastdeploy:time_to_first_token_seconds_count)
  # A prompt that is rejected as too long is left room for one token at most.
  arrivals: >-
    sum(fastdeploy:request_params_max_tokens_count) - sum(fastdeploy:request_params_max_tokens_bucket{le="1.0"})
    or sum(fastdeploy:prompt_tokens_total) or 0 * sum(fastdeploy:max_batch_size)
  # An aborted request keeps its slot until the GPU worker confirms.
  held: sum(fastdeploy:batch_size)
  # Under the old scheduler num_requests_running never falls. These gauges do.
  occupied: sum(fastdeploy:batch_size) + sum(fastdeploy:max_batch_size) - sum(fastdeploy:available_batch_size)

latency:
  first_token: fastdeploy:time_to_first_token_seconds_bucket
  requests: fastdeploy:request_success_total
  # The time is observed once a step, however many tokens that gave, and not for a request's first.
  token_time:
    of: fastdeploy:time_per_output_token_seconds_sum
    per: sum(fastdeploy:generation_tokens_total) - (sum(fastdeploy:time_to_first_token_seconds_count) or 0)
  # Its own rates are means since the start. Only MTP counts draft tokens; n-gram's rate is over emitted ones.
  acceptance:
    of: fastdeploy:spec_decode_num_accepted_tokens_total
    per: sum(fastdeploy:spec_decode_num_draft_tokens_total) or sum(fastdeploy:spec_decode_num_emitted_tokens_total)
  prefix_hits: {of: "fastdeploy:prefix_cache_token_num_total", per: "fastdeploy:prompt_tokens_total"}

views:
  gateway:
    labels:
      # FastDeploy's metrics name no model. For "undefined", AIBrix takes the one in the pod's labels.
      model_name: {label_of: "fastdeploy:max_batch_size", default: undefined}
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
          block_size: {label_of: "fastdeploy:cache_config_info"}
          num_gpu_blocks: {value_of: *blocks}

rules:
  - match: "fastdeploy:cache_config_info"
    within_rank: livemostrecent
    across_ranks: max

  # Amounts add up.
  - {match: "fastdeploy:num_requests_running", across_ranks: sum}
  - {match: "fastdeploy:num_requests_waiting", across_ranks: sum}
  - {match: "fastdeploy:num_requests_queuing", across_ranks: sum}
  - {match: "fastdeploy:decode_preallocated_req_num", across_ranks: sum}
  - {match: "fastdeploy:batch_size", across_ranks: sum}
  - {match: "fastdeploy:max_batch_size", across_ranks: sum}
  - {match: "fastdeploy:available_batch_size", across_ranks: sum}
  - {match: "fastdeploy:available_gpu_block_num", across_ranks: sum}
  - {match: "fastdeploy:free_gpu_block_num", across_ranks: sum}
  - {match: "fastdeploy:max_gpu_block_num", across_ranks: sum}
  - {match: "fastdeploy:max_cpu_block_num", across_ranks: sum}
  - {match: "fastdeploy:spec_decode_num_accepted_tokens_total", across_ranks: sum}
  - {match: "fastdeploy:spec_decode_num_emitted_tokens_total", across_ranks: sum}

  # Shares of the cache: exact.
  - match: "fastdeploy:gpu_cache_usage_perc"
    across_ranks: &by_blocks {weighted_by: ["fastdeploy:max_gpu_block_num"]}
  - {match: "fastdeploy:available_gpu_resource", across_ranks: *by_blocks}

  # Hit rates: approximate, as they restart every 10,000 requests and their denominators are not exported.
  - match: "fastdeploy:hit_req_rate"
    across_ranks: {weighted_by: ["fastdeploy:requests_number_total"]}
  # API workers count the prompt tokens. Where they serve several engines, only requests tell each engine's share.
  - match: "fastdeploy:hit_token_rate"
    across_ranks: &by_prompt_tokens
      weighted_by: ["fastdeploy:prompt_tokens_total", "fastdeploy:requests_number_total"]
      prefer_complete: true
  - {match: "fastdeploy:gpu_hit_token_rate", across_ranks: *by_prompt_tokens}
  - {match: "fastdeploy:cpu_hit_token_rate", across_ranks: *by_prompt_tokens}

  # The slowest rank.
  - {match: "fastdeploy:first_token_latency", across_ranks: max}
  - {match: "fastdeploy:infer_latency", across_ranks: max}

  # Speculative decoding: exact. Only MTP counts draft tokens; n-gram's rate is over emitted ones.
  - match: "fastdeploy:spec_decode_draft_acceptance_rate"
    across_ranks:
      weighted_by:
        - "fastdeploy:spec_decode_num_draft_tokens_total"
        - "fastdeploy:spec_decode_num_emitted_tokens_total"
  - match: "fastdeploy:spec_decode_efficiency"
    across_ranks: {weighted_by: ["fastdeploy:spec_decode_num_draft_tokens_total"]}
  # A head's rate is over the steps that the heads before it accepted.
  - match: "fastdeploy:spec_decode_draft_single_head_acceptance_rate_*"
    across_ranks: {weighted_by: ["fastdeploy:spec_decode_num_draft_tokens_total"], chained: true}

  - match: "fastdeploy:*"
    within_rank: engine
    across_ranks: per_rank

expect:
  - metric: "fastdeploy:prompt_tokens_total"
    when: "fastdeploy:generation_tokens_total"
    hint: >-
      The API workers built their metrics before PROMETHEUS_MULTIPROC_DIR was set, so they write no
      shards. Set it in the environment that starts FastDeploy.
