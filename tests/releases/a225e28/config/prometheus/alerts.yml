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
          description: The evidence is on its status page, and in `multiproc-exporter incidents`.

      # The exporter has already waited for health.stall_after.
      - alert: MultiprocRankStalled
        expr: max without (health) (multiproc_exporter_rank_health{health="stalled"}) == 1
        labels: {severity: critical}
        annotations:
          summary: "Rank {{ $labels.dp }} at {{ $labels.instance }} has work and makes no progress."
          description: The evidence is on its status page, and in `multiproc-exporter incidents`.

      # Three restarts in half an hour. Under `run` the exporter goes with the server, so no health lasts for long.
      - alert: MultiprocServerKeepsRestarting
        expr: changes(multiproc_exporter_server_start_timestamp_seconds[30m]) >= 3
        labels: {severity: critical}
        annotations:
          summary: "The server at {{ $labels.instance }} keeps restarting."
          description: The evidence is on its status page, and in `multiproc-exporter incidents`.

      # This also catches a server that keeps dying as it loads, where its processes are hidden. Allow for your slowest model.
      - alert: MultiprocRankSlowToStart
        expr: max without (health) (multiproc_exporter_rank_health{health=~"starting|down"}) == 1
          and max without (health) (max_over_time(multiproc_exporter_rank_health{health="starting"}[10m])) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Rank {{ $labels.dp }} at {{ $labels.instance }} has been starting for half an hour."

      - alert: MultiprocRankMayBeStalled
        expr: multiproc_exporter_findings{code="rank_unsettled"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A rank at {{ $labels.instance }} makes no progress, and nothing can tell if it has stalled. Its /health says why."

      - alert: MultiprocRankMayBeDown
        expr: max without (health) (multiproc_exporter_rank_health{health="unknown"}) == 1 and multiproc_exporter_rank_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Rank {{ $labels.dp }} at {{ $labels.instance }} shows no live writer, and cannot be judged. Its /health says why."

      # Every finding of severity error, but for those that the alerts above report by rank. A server that is loading may
      # have no directory yet.
      - alert: MultiprocFinding
        expr: >
          multiproc_exporter_findings{code=~"root_missing|permission_denied|shard_damaged|type_conflict|name_collision|metric_missing|limit_exceeded"} > 0
          unless on (job, instance, code) label_replace(multiproc_exporter_rank_health{health="starting"} == 1, "code", "root_missing", "", "")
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

  # From the signals, so for every server.
  - name: multiproc-signals
    rules:
      # A rank's load is its running requests and its backlog, which goes on growing once its slots are full.
      # The margin of 4 keeps a nearly idle service quiet.
      - alert: MultiprocRanksOutOfBalance
        expr: >
          max by (job, instance) (sum without (signal) (avg_over_time(multiproc_exporter_rank_signal{signal=~"running|queued"}[5m])))
          > 4 + 2 * min by (job, instance) (
            sum without (signal) (avg_over_time(multiproc_exporter_rank_signal{signal=~"running|queued"}[5m]))
            and ignoring (signal) multiproc_exporter_rank_signal{signal="running"}
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The busiest rank at {{ $labels.instance }} has over twice the requests of the idlest."

      # For a token, and not for a step, which may give several. Where the server does not time each rank's tokens, it is
      # the running requests over the tokens a second. Ranks with next to no work have none.
      - record: rank:token_time_seconds:mean5m
        expr: >
          (
            rate(multiproc_exporter_rank_signal{signal="token_time_sum"}[5m])
            / ignoring (signal) (rate(multiproc_exporter_rank_signal{signal="token_time_count"}[5m]) > 0.1)
            or (avg_over_time(multiproc_exporter_rank_signal{signal="running"}[5m]) >= 1)
            / ignoring (signal) (rate(multiproc_exporter_rank_signal{signal="tokens"}[5m]) > 0.1)
            unless ignoring (signal) multiproc_exporter_rank_signal{signal="token_time_count"}
          ) and ignoring (signal) multiproc_exporter_rank_signal{signal="running"}

      - alert: MultiprocRankSlow
        expr: rank:token_time_seconds:mean5m > on (job, instance) group_left () 2 * min by (job, instance) (rank:token_time_seconds:mean5m)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Rank {{ $labels.dp }} at {{ $labels.instance }} takes over twice as long for a token as the fastest."

      - alert: MultiprocCacheNearlyFull
        expr: max without (signal) (multiproc_exporter_rank_signal{signal="cache_usage"}) > 0.95
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Rank {{ $labels.dp }} at {{ $labels.instance }} has under 5% of its cache left."
