# Totals and ratios over every rank of every host, for FastDeploy, vLLM and SGLang alike. They are kept apart by job, and
# by the label `model` if there is one. A ratio is rebuilt from its counts: a mean of the ranks' ratios would let an idle
# rank count as much as a busy one.
groups:
  - name: multiproc-fleet
    rules:
      # Each rank's load, and how fast its counts rise, with the job and model of the server's series. A rank that spans
      # several hosts is taken from the first.
      - record: rank:signal:value
        expr: >
          label_replace(
            (
              (
                multiproc_exporter_rank_signal{job=~".+-exporter",signal=~"running|queued|cache_usage|cache_size"}
                or rate(multiproc_exporter_rank_signal{job=~".+-exporter",signal=~"tokens|.+_sum|.+_count"}[5m])
              ) unless ignoring (signal) multiproc_exporter_rank_signal{signal="copy"}
            ) * on (job, instance) group_left (model) multiproc_exporter_labels_info,
            "job", "$1", "job", "(.+)-exporter"
          )

      # With prefill and decode apart, both of FastDeploy's sides count every prompt. The second times no first token.
      - record: rank:decode_only:info
        expr: >
          group by (job, instance, dp) (
            fastdeploy:time_per_output_token_seconds_count > 0 or fastdeploy:request_decode_time_seconds_count > 0
          ) unless on (job, instance, dp) fastdeploy:time_to_first_token_seconds_count > 0

      - record: fleet:requests_running:sum
        expr: sum by (job, model) (rank:signal:value{signal="running"})
      - record: fleet:requests_waiting:sum
        expr: sum by (job, model) (rank:signal:value{signal="queued"})
      - record: fleet:generation_tokens:rate5m
        expr: sum by (job, model) (rank:signal:value{signal="tokens"})
      - record: fleet:hit_token_rate:ratio
        expr: >
          sum by (job, model) (rank:signal:value{signal="prefix_hits_sum"} unless on (instance, dp) rank:decode_only:info)
          / sum by (job, model) (rank:signal:value{signal="prefix_hits_count"} unless on (instance, dp) rank:decode_only:info)
      # A rank that only prefills emits a token for each request, and has none to accept.
      - record: fleet:spec_decode_acceptance:ratio
        expr: >
          sum by (job, model) (rank:signal:value{signal="acceptance_sum"})
          / sum by (job, model) (
            rank:signal:value{signal="acceptance_count"}
            unless ignoring (signal) rank:signal:value{signal="token_time_sum"} == 0
          )
      # Unless every rank gives the size of its cache, it is a plain mean.
      - record: fleet:gpu_cache_usage:ratio
        expr: >
          sum by (job, model) (rank:signal:value{signal="cache_usage"} * ignoring (signal) rank:signal:value{signal="cache_size"})
          / sum by (job, model) (rank:signal:value{signal="cache_size"})
          unless on (job, model) (rank:signal:value{signal="cache_usage"} unless ignoring (signal) rank:signal:value{signal="cache_size"})
          or avg by (job, model) (rank:signal:value{signal="cache_usage"})

      # The three servers have one name for each of the rest.
      - record: fleet:requests:rate5m
        expr: sum by (job, model) (rate({__name__=~"(fastdeploy|vllm|sglang):time_to_first_token_seconds_count"}[5m]))
      - record: fleet:prompt_tokens:rate5m
        expr: >
          sum by (job, model) (
            rate({__name__=~"(fastdeploy|vllm|sglang):prompt_tokens_total"}[5m]) unless on (instance, dp) rank:decode_only:info
          )
      - record: fleet:time_to_first_token_seconds:mean5m
        expr: sum by (job, model) (rate({__name__=~"(fastdeploy|vllm|sglang):time_to_first_token_seconds_sum"}[5m])) / fleet:requests:rate5m
      - record: fleet:time_to_first_token_seconds_bucket:rate5m
        expr: sum by (job, model, le) (rate({__name__=~"(fastdeploy|vllm|sglang):time_to_first_token_seconds_bucket"}[5m]))
      - record: fleet:time_to_first_token_over_1s:ratio5m
        expr: 1 - sum by (job, model) (fleet:time_to_first_token_seconds_bucket:rate5m{le=~"1|1.0"}) / fleet:requests:rate5m
      # Past the top bucket, which is 1 s in FastDeploy, a quantile would stay at its bound. The division by 0 makes it +Inf.
      - record: fleet:time_to_first_token_seconds:p95_5m
        expr: >
          histogram_quantile(0.95, fleet:time_to_first_token_seconds_bucket:rate5m) / (
            histogram_quantile(0.95, fleet:time_to_first_token_seconds_bucket:rate5m)
            < bool histogram_quantile(1, fleet:time_to_first_token_seconds_bucket:rate5m)
          )
