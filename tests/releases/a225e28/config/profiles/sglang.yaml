# Each of SGLang's schedulers writes its own shards, and those of one data-parallel rank repeat each other. The
# tokenizer's metrics have no rank. This file is compiled into the program. To change it, copy it and name the copy in
# `profile`.

ranks_from_label: dp_rank
# Every scheduler sets it once its model is loaded.
engine_marker: "sglang:max_total_num_tokens"
startup_metric: "sglang:process_cpu_seconds_total"

server:
  command: ["*sglang.launch_server*", "*sglang serve *"]
  engines: ["sglang::scheduler*", "sglang::detokenizer"]
  ranks_flag: [--dp-size, --data-parallel-size, --dp]
  hint: Start SGLang with --enable-metrics. The oldest release that can be judged is 0.4.4.
  port: {flag: --port, default: 30000, default_unless: [--config], unknown_with: [--ssl-certfile, --grpc-mode]}
  api_key: {flag: --api-key}
  # Not /health, which makes a token.
  ready: /v1/models
  test:
    post: /generate
    # The host is no address: it tells a prefill or decode server to do without its peer.
    body: >-
      {"input_ids": [0], "sampling_params": {"max_new_tokens": 1}, "bootstrap_host": "2.2.2.2", "bootstrap_room": 0,
      "routed_dp_rank": {rank}, "data_parallel_rank": {rank}}

# A scheduler's metrics appear only when they are first set, so "0 * the marker" stands in until then.
signals:
  running: &running sum(sglang:num_running_reqs{priority=""}) or 0 * sum(sglang:max_total_num_tokens)
  queued: &queued >-
    (sum(sglang:num_queue_reqs{priority=""}) or 0 * sum(sglang:max_total_num_tokens))
    + (sum(sglang:num_grammar_queue_reqs{priority=""}) or 0)
    + (sum(sglang:num_prefill_bootstrap_queue_reqs{priority=""}) or sum(sglang:num_prefill_prealloc_queue_reqs{priority=""}) or 0)
    + (sum(sglang:num_decode_prealloc_queue_reqs{priority=""}) or 0)
    + (sum(sglang:num_decode_transfer_queue_reqs{priority=""}) or 0)
  # With prefill and decode apart, each side waits for the other for up to 300 s.
  deferred: >-
    (sum(sglang:num_prefill_bootstrap_queue_reqs{priority=""}) or sum(sglang:num_prefill_prealloc_queue_reqs{priority=""}) or 0)
    + (sum(sglang:num_prefill_inflight_queue_reqs{priority=""}) or 0)
    + (sum(sglang:num_decode_prealloc_queue_reqs{priority=""}) or 0)
    + (sum(sglang:num_decode_transfer_queue_reqs{priority=""}) or 0)
  held: sum(sglang:http_requests_active{endpoint=~"/generate|/v1/(chat/)?completions"})
  # A streamed request is held only until its headers are sent. These are the ones that have had no first token.
  arrivals: >-
    sum(sglang:http_requests_total{endpoint=~"/generate|/v1/(chat/)?completions"})
    - (sum(sglang:http_responses_total{endpoint=~"/generate|/v1/(chat/)?completions",status_code=~"4.."}) or 0)
    - (sum(sglang:time_to_first_token_seconds_count) or 0)
  # It cannot be asked, but it counts the calls. Requests also wait while new weights load.
  paused: >-
    (sum(sglang:http_requests_active{endpoint=~"/update_weights_from_.*"}) or 0)
    + (sum(sglang:http_requests_total{endpoint=~"/pause_generation|/release_memory_occupation"}) or 0)
    - (sum(sglang:http_responses_total{endpoint=~"/pause_generation|/release_memory_occupation",status_code!="200"}) or 0)
    - (sum(sglang:http_requests_total{endpoint=~"/continue_generation|/resume_memory_occupation"}) or 0)
  # token_usage is rounded to two places.
  cache_usage: &cache_usage >-
    sum(sglang:kv_used_tokens) / sum(sglang:max_total_num_tokens)
    or avg(sglang:full_token_usage) or avg(sglang:token_usage) or 0 * sum(sglang:max_total_num_tokens)
  cache_size: sum(sglang:max_total_num_tokens)
  # This host has only later pipeline stages of the rank, which repeat the load of the first.
  copy: 1 + 0 * sum(sglang:max_total_num_tokens{pp_rank=~"[1-9].*"})
  # It moves on every decode step and every chunk of a prefill. generation_tokens_total counts only finished requests.
  # Before 0.5.7 there is only the time of the last report.
  progress: >-
    sum(sglang:realtime_tokens_total) or sum(timestamp(sglang:gen_throughput)) or 0 * sum(sglang:max_total_num_tokens)
  tokens: sum(sglang:realtime_tokens_total{mode="decode"}) or 0 * sum(sglang:max_total_num_tokens)

# The first three are the tokenizer's, so they have no rank.
latency:
  first_token: sglang:time_to_first_token_seconds_bucket
  requests: sglang:num_requests_total
  token_time: {of: "sglang:inter_token_latency_seconds_sum", per: "sglang:inter_token_latency_seconds_count"}
  # The rate is of the last few steps. Without speculation the length is 0, and so this has no value.
  acceptance:
    mean_of: avg(sglang:spec_accept_rate) * avg(sglang:spec_accept_length) / avg(sglang:spec_accept_length)
    per: sglang:realtime_tokens_total{mode="decode"}
  prefix_hits:
    of: sum(sglang:realtime_tokens_total{mode="prefill_cache"}) or 0
    per: sglang:realtime_tokens_total{mode=~"prefill_.*"}

views:
  gateway:
    labels:
      model_name: {label_of: "sglang:max_total_num_tokens or sglang:num_running_reqs", default: undefined}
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
          block_size: {value_of: "avg(sglang:page_size)"}
          num_gpu_blocks: {value_of: "sum(sglang:num_pages)"}

rules:
  # These are each GPU's own, and no replica of another's.
  - {match: "sglang:*forward_execution_seconds_total", replicas: []}
  - {match: "sglang:estimated_*_per_gpu_total", replicas: []}
  - {match: "sglang:kv_transfer_*", replicas: [], across_ranks: per_rank}
  - {match: "sglang:*_gb", replicas: [], across_ranks: per_rank}
  - {match: "sglang:fwd_occupancy", replicas: [], across_ranks: per_rank}
  - {match: "sglang:weight_load_duration_seconds", replicas: [], across_ranks: per_rank}

  # These two have the mode `all`.
  - {match: "sglang:num_retracted_reqs", replicas: &with_pid [tp_rank, pp_rank, moe_ep_rank, pid]}
  - {match: "sglang:num_paused_reqs", replicas: *with_pid}

  # On a scheduler's gauges, priority="" is the total and the other values are its parts.
  - {match: 'sglang:num_*_reqs{priority!=""}', across_ranks: omit}

  # One routing key may be in several ranks.
  - {match: "sglang:num_unique_running_routing_keys", across_ranks: per_rank}
  - {match: "sglang:routing_key_*_count", across_ranks: per_rank}

  # Settings, and the slowest start.
  - {match: "sglang:spec_num_*", across_ranks: max}
  - {match: "sglang:page_size", across_ranks: max}
  - {match: "sglang:context_len", across_ranks: max}
  - {match: "sglang:cache_config_info", across_ranks: max}
  - {match: "sglang:startup_*", across_ranks: max}
  - {match: "sglang:engine_*_time", across_ranks: max}

  # Amounts add up.
  - {match: "sglang:num_*", across_ranks: sum}
  - {match: "sglang:*_tokens", across_ranks: sum}
  - {match: "sglang:max_*", across_ranks: sum}
  - {match: "sglang:*_active", across_ranks: sum}
  - {match: "sglang:encoder_*", across_ranks: sum}
  - {match: "sglang:lora_pool_slots_*", across_ranks: sum}
  - {match: "sglang:gen_throughput", across_ranks: sum}
  - {match: "sglang:decode_sum_seq_lens", across_ranks: sum}
  - {match: "sglang:total_retracted_reqs", across_ranks: sum}

  # Shares of a pool: exact.
  - {match: "sglang:swa_token_usage", across_ranks: {weighted_by: ["sglang:max_total_num_tokens_swa"]}}
  - {match: "sglang:*token_usage", across_ranks: {weighted_by: ["sglang:max_total_num_tokens"]}}
  - {match: "sglang:lora_pool_utilization", across_ranks: {weighted_by: ["sglang:lora_pool_slots_total"]}}

  # These are of each rank's last few steps, whose counts are not exported, so the means are approximate.
  - {match: "sglang:spec_*", across_ranks: {weighted_by: ["sglang:gen_throughput"]}}
  - {match: "sglang:cache_hit_rate", across_ranks: mean}
  - {match: "sglang:mamba_usage", across_ranks: mean}
  - {match: "sglang:utilization", across_ranks: mean}
  - {match: "sglang:new_token_ratio", across_ranks: mean}
  - {match: "sglang:is_cuda_graph", across_ranks: mean}
  - {match: "sglang:avg_request_queue_latency", across_ranks: mean}

  - {match: "sglang:*", replicas: [tp_rank, pp_rank, moe_ep_rank]}
  - {match: "*", within_rank: live}

inexact:
  - metric: "sglang:num_running_reqs"
    with_replicas: [pp_rank]
    why: with pipeline stages it is one micro-batch, and so less than the requests that are running
    hint: Route and scale by the queue or by cache usage. The signal running and the gateway view are as low.
  # These two are right wherever a writer's marker gives them their labels.
  - metric: "sglang:evicted_tokens_total"
    with_replicas: &every_scheduler [tp_rank, pp_rank]
    why: &unlabelled every scheduler of a rank counts it with no label, and no marker says which scheduler each writer is
    hint: &divide Divide it by the number of schedulers in a rank, or leave it out with a drop rule.
  - {metric: "sglang:load_back_tokens_total", with_replicas: *every_scheduler, why: *unlabelled, hint: *divide}
