# Totals and ratios over every rank of every host, kept apart by job and by the `model` label if there is one.
# A ratio is always rebuilt from its counts: a mean of the ranks' ratios would let an idle rank count as much
# as a busy one. Running and waiting requests, generated tokens and the mean time to first token cover vLLM and
# SGLang too, under their profiles. The rest is FastDeploy's alone.
groups:
  - name: multiproc-fleet
    rules:
      # With prefill and decode apart, both sides count every request and prompt token. A rank that only decodes
      # times later tokens and never a first one, and one that only prefills does the opposite.
      - record: rank:decode_only:info
        expr: >
          group by (job, instance, dp) (
            fastdeploy:time_per_output_token_seconds_count > 0 or fastdeploy:request_decode_time_seconds_count > 0
          ) unless on (job, instance, dp) fastdeploy:time_to_first_token_seconds_count > 0
      - record: rank:prefill_only:info
        expr: >
          group by (job, instance, dp) (fastdeploy:time_to_first_token_seconds_count > 0)
          unless on (job, instance, dp) fastdeploy:time_per_output_token_seconds_count > 0

      - record: fleet:requests_running:sum
        expr: >
          sum by (job, model) ({__name__=~"(fastdeploy|vllm):num_requests_running"} or sglang:num_running_reqs{priority=""})
      # The whole backlog. From 2.6, what the engine has not taken in yet is num_requests_queuing.
      - record: fleet:requests_waiting:sum
        expr: >
          sum by (job, model) (
            {__name__=~"fastdeploy:num_requests_(waiting|queuing)"}
            or vllm:num_requests_waiting or sglang:num_queue_reqs{priority=""}
          )
      - record: fleet:requests:rate5m
        expr: >
          sum by (job, model) (
            rate(fastdeploy:requests_number_total[5m]) unless on (job, instance, dp) rank:decode_only:info
          )
      - record: fleet:prompt_tokens:rate5m
        expr: >
          sum by (job, model) (
            rate(fastdeploy:prompt_tokens_total[5m]) unless on (job, instance, dp) rank:decode_only:info
          )
      - record: fleet:generation_tokens:rate5m
        expr: >
          sum by (job, model) (
            rate({__name__=~"(fastdeploy|vllm):generation_tokens_total"}[5m])
            or rate(sglang:realtime_tokens_total{mode="decode"}[5m])
          )

      # FastDeploy's top bucket of time to first token is 1 s. The mean, and the share that is over it, hold for any time.
      - record: fleet:time_to_first_token_seconds:mean5m
        expr: >
          sum by (job, model) (rate({__name__=~"(fastdeploy|vllm|sglang):time_to_first_token_seconds_sum"}[5m]))
          / sum by (job, model) (rate({__name__=~"(fastdeploy|vllm|sglang):time_to_first_token_seconds_count"}[5m]))
      - record: fleet:time_to_first_token_over_1s:ratio5m
        expr: >
          1 - sum by (job, model) (rate(fastdeploy:time_to_first_token_seconds_bucket{le=~"1|1.0"}[5m]))
          / sum by (job, model) (rate(fastdeploy:time_to_first_token_seconds_count[5m]))
      # Past that bucket a quantile would read 1 s however slow it is. The division by 0 makes it +Inf instead.
      - record: fleet:time_to_first_token_seconds:p95_5m
        expr: >
          histogram_quantile(0.95, sum by (job, model, le) (rate(fastdeploy:time_to_first_token_seconds_bucket[5m])))
          / (fleet:time_to_first_token_over_1s:ratio5m <= bool 0.05)

      - record: fleet:gpu_blocks_available:ratio
        expr: >
          sum by (job, model) (fastdeploy:available_gpu_block_num) / sum by (job, model) (fastdeploy:max_gpu_block_num)
      - record: fleet:gpu_cache_usage:ratio
        expr: >
          sum by (job, model) (fastdeploy:gpu_cache_usage_perc * fastdeploy:max_gpu_block_num)
          / sum by (job, model) (fastdeploy:max_gpu_block_num)
      # Approximate, as FastDeploy does not export this rate's denominator. `and` leaves out a dead rank's tokens.
      - record: fleet:hit_token_rate:ratio
        expr: >
          sum by (job, model) (
            fastdeploy:hit_token_rate * rate(fastdeploy:prompt_tokens_total[5m])
            unless on (job, instance, dp) rank:decode_only:info
          ) / sum by (job, model) (
            rate(fastdeploy:prompt_tokens_total[5m]) and fastdeploy:hit_token_rate
            unless on (job, instance, dp) rank:decode_only:info
          )

      # The speculative ratios cover an engine's whole life. The draft counter also holds its dead predecessors'
      # counts, so they are weighed by the engine's own gauges: emitted less accepted is its number of steps.
      - record: rank:spec_decode_steps:sum
        expr: >
          sum by (job, model, instance, dp)
          (fastdeploy:spec_decode_num_emitted_tokens_total - fastdeploy:spec_decode_num_accepted_tokens_total)
          unless on (job, instance, dp) rank:prefill_only:info
      # Exact for MTP. For n-gram, use accepted over emitted tokens.
      - record: fleet:spec_decode_acceptance:ratio
        expr: >
          sum by (job, model) (
            fastdeploy:spec_decode_draft_acceptance_rate * on (job, model, instance, dp) rank:spec_decode_steps:sum
          ) / sum by (job, model) (rank:spec_decode_steps:sum)
      - record: fleet:spec_decode_efficiency:ratio
        expr: >
          sum by (job, model) (
            fastdeploy:spec_decode_efficiency * on (job, model, instance, dp) rank:spec_decode_steps:sum
          ) / sum by (job, model) (rank:spec_decode_steps:sum)
