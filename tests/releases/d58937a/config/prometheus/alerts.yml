groups:
  - name: multiproc
    rules:
      - alert: MultiprocExporterDown
        expr: up{job="multiproc-exporter"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The exporter at {{ $labels.instance }} does not answer."

      - alert: MultiprocRankDown
        expr: max without (health) (multiproc_exporter_rank_health{health="down"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Rank {{ $labels.dp }} at {{ $labels.instance }} is down or missing."

      # The exporter has already waited for health.stall_after.
      - alert: MultiprocRankStalled
        expr: max without (health) (multiproc_exporter_rank_health{health="stalled"}) == 1
        labels: {severity: critical}
        annotations:
          summary: "Rank {{ $labels.dp }} at {{ $labels.instance }} has work and makes no progress."

      # This also catches a server that keeps dying as it loads. Allow for your slowest model.
      - alert: MultiprocRankSlowToStart
        expr: max without (health) (multiproc_exporter_rank_health{health=~"starting|down"}) == 1
          and max without (health) (max_over_time(multiproc_exporter_rank_health{health="starting"}[10m])) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Rank {{ $labels.dp }} at {{ $labels.instance }} has been starting for half an hour."

      - alert: MultiprocRankMayBeDown
        expr: max without (health) (multiproc_exporter_rank_health{health="unknown"}) == 1 and multiproc_exporter_rank_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Rank {{ $labels.dp }} at {{ $labels.instance }} shows no live writer, and cannot be judged. Its /health says why."

      # Every finding of severity error, but for those that the alerts above report by rank.
      - alert: MultiprocFinding
        expr: >
          multiproc_exporter_findings{code=~"root_missing|permission_denied|shard_damaged|type_conflict|name_collision|metric_missing|limit_exceeded"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Numbers from {{ $labels.instance }} are missing or wrong ({{ $labels.code }}). Run multiproc-exporter doctor there."

      - alert: MultiprocEngineEnded
        expr: multiproc_exporter_findings{code="engine_ended"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "One of a rank's engines at {{ $labels.instance }} has ended. If it was replaced, set layout.engines."

      - alert: MultiprocDiskFilling
        expr: multiproc_exporter_findings{code="disk_low"} > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The file system of the shards at {{ $labels.instance }} is nearly full. Writers crash when it is."

      - alert: MultiprocCompactionFailing
        expr: multiproc_exporter_findings{code="compaction_failing"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Compaction at {{ $labels.instance }} keeps failing, so shards pile up."

      - alert: MultiprocReloadFailed
        expr: multiproc_exporter_config_last_reload_successful == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The exporter at {{ $labels.instance }} refused its new configuration, and would not start with it."

  # From the signals, so for vLLM, SGLang and any profile of your own. FastDeploy has sharper ones below.
  - name: multiproc-signals
    rules:
      # The margin of 4 keeps a nearly idle service quiet.
      - alert: MultiprocRanksOutOfBalance
        expr: >
          max by (job, instance) (sum without (signal) (avg_over_time(multiproc_exporter_rank_signal{signal=~"running|queued"}[5m])))
          > 4 + 2 * min by (job, instance) (
            sum without (signal) (avg_over_time(multiproc_exporter_rank_signal{signal=~"running|queued"}[5m]))
            and ignoring (signal) multiproc_exporter_rank_signal{signal="running"}
          ) unless on (instance) fastdeploy:max_batch_size
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The busiest rank at {{ $labels.instance }} has over twice the requests of the idlest."

      # Tokens a second for each running request. A fuller batch is slower by itself, hence the factor of 3.
      - alert: MultiprocRankSlow
        expr: >
          3 * rate(multiproc_exporter_rank_signal{signal="tokens"}[5m])
          / ignoring (signal) (avg_over_time(multiproc_exporter_rank_signal{signal="running"}[5m]) >= 1)
          < on (job, instance) group_left () max by (job, instance) (
            rate(multiproc_exporter_rank_signal{signal="tokens"}[5m])
            / ignoring (signal) (avg_over_time(multiproc_exporter_rank_signal{signal="running"}[5m]) >= 1)
          ) unless on (instance) fastdeploy:max_batch_size
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Rank {{ $labels.dp }} at {{ $labels.instance }} takes over three times as long for a token as the fastest."

      - alert: MultiprocCacheNearlyFull
        expr: >
          max without (signal) (multiproc_exporter_rank_signal{signal="cache_usage"}) > 0.95
          unless on (instance) fastdeploy:max_batch_size
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Rank {{ $labels.dp }} at {{ $labels.instance }} has under 5% of its cache left."

  - name: fastdeploy
    rules:
      # A rank's load is its running requests and its backlog, which goes on growing once its slots are full.
      # The margin of 4 keeps a nearly idle service quiet.
      - alert: FastDeployRanksOutOfBalance
        expr: >
          max by (job, instance) (
            avg_over_time(sum by (job, instance, dp) ({__name__=~"fastdeploy:num_requests_(running|waiting|queuing)"})[5m:])
            and on (job, instance, dp) fastdeploy:num_requests_running{dp!=""}
          ) > 4 + 2 * min by (job, instance) (
            avg_over_time(sum by (job, instance, dp) ({__name__=~"fastdeploy:num_requests_(running|waiting|queuing)"})[5m:])
            and on (job, instance, dp) fastdeploy:num_requests_running{dp!=""}
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The busiest rank at {{ $labels.instance }} has over twice the requests of the idlest."

      # Mean times, as the top bucket is 1 s. Ranks with next to no work take no part.
      - alert: FastDeployRankSlow
        expr: >
          sum by (job, instance, dp) (rate(fastdeploy:time_per_output_token_seconds_sum[5m]))
          / (sum by (job, instance, dp) (rate(fastdeploy:time_per_output_token_seconds_count[5m])) > 0.1)
          > on (job, instance) group_left () 2 * min by (job, instance) (
            sum by (job, instance, dp) (rate(fastdeploy:time_per_output_token_seconds_sum[5m]))
            / (sum by (job, instance, dp) (rate(fastdeploy:time_per_output_token_seconds_count[5m])) > 0.1)
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Rank {{ $labels.dp }} at {{ $labels.instance }} takes over twice as long for a token as the fastest."

      # Not gpu_cache_usage_perc, which counts evictable blocks as used.
      - alert: FastDeployFewBlocksLeft
        expr: fastdeploy:available_gpu_block_num / fastdeploy:max_gpu_block_num < 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Rank {{ $labels.dp }} at {{ $labels.instance }} has under 5% of its cache blocks left."
