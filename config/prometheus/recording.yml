# Totals and ratios over every rank of every host, kept apart by job and by the `model` label if there is one.
# A ratio is always rebuilt from its counts: a mean of the ranks' ratios would let an idle rank count as much
# as a busy one.
groups:
  - name: multiproc-fleet
    rules:
      - record: fleet:requests_running:sum
        expr: sum by (job, model) (fastdeploy:num_requests_running)
      - record: fleet:requests_waiting:sum
        expr: sum by (job, model) (fastdeploy:num_requests_waiting)
      - record: fleet:requests:rate5m
        expr: sum by (job, model) (rate(fastdeploy:requests_number_total[5m]))
      - record: fleet:prompt_tokens:rate5m
        expr: sum by (job, model) (rate(fastdeploy:prompt_tokens_total[5m]))
      - record: fleet:generation_tokens:rate5m
        expr: sum by (job, model) (rate(fastdeploy:generation_tokens_total[5m]))
      - record: fleet:time_to_first_token_seconds:p95_5m
        expr: >
          histogram_quantile(0.95, sum by (job, model, le) (rate(fastdeploy:time_to_first_token_seconds_bucket[5m])))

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
          sum by (job, model) (fastdeploy:hit_token_rate * rate(fastdeploy:prompt_tokens_total[5m]))
          / sum by (job, model) (rate(fastdeploy:prompt_tokens_total[5m]) and fastdeploy:hit_token_rate)

      # The speculative ratios cover an engine's whole life. The draft counter also holds its dead predecessors'
      # counts, so they are weighed by the engine's own gauges: emitted less accepted is its number of steps.
      - record: rank:spec_decode_steps:sum
        expr: >
          sum by (job, model, instance, dp)
          (fastdeploy:spec_decode_num_emitted_tokens_total - fastdeploy:spec_decode_num_accepted_tokens_total)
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
