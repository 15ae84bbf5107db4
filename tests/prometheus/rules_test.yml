rule_files:
  - ../../config/prometheus/recording.yml
  - ../../config/prometheus/alerts.yml
evaluation_interval: 1m

tests:
  - name: fleet ratios are weighted, and a later pipeline stage counts for nothing
    interval: 1m
    input_series:
      - {series: 'multiproc_exporter_labels_info{job="m-exporter",instance="a"}', values: 1x10}
      - {series: 'multiproc_exporter_labels_info{job="m-exporter",instance="b"}', values: 1x10}
      - {series: 'multiproc_exporter_labels_info{job="m-exporter",instance="stage"}', values: 1x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="a",dp="0",signal="running"}', values: 3x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="a",dp="0",signal="cache_size"}', values: 100x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="a",dp="0",signal="cache_usage"}', values: 1x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="a",dp="0",signal="tokens"}', values: 0+60x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="a",dp="0",signal="prefix_hits_sum"}', values: 0+60x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="a",dp="0",signal="prefix_hits_count"}', values: 0+60x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="a",dp="0",signal="acceptance_sum"}', values: 0+60x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="a",dp="0",signal="acceptance_count"}', values: 0+60x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="b",dp="0",signal="running"}', values: 4x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="b",dp="0",signal="cache_size"}', values: 300x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="b",dp="0",signal="cache_usage"}', values: 0.5x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="b",dp="0",signal="tokens"}', values: 0+120x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="b",dp="0",signal="prefix_hits_sum"}', values: 0+0x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="b",dp="0",signal="prefix_hits_count"}', values: 0+180x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="b",dp="0",signal="acceptance_sum"}', values: 0+90x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="b",dp="0",signal="acceptance_count"}', values: 0+180x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="stage",dp="0",signal="copy"}', values: 1x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="stage",dp="0",signal="running"}', values: 4x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="stage",dp="0",signal="tokens"}', values: 0+120x10}
      # Another model, of which one rank does not give the size of its cache.
      - {series: 'multiproc_exporter_labels_info{job="m-exporter",instance="c",model="other"}', values: 1x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="c",dp="0",signal="cache_usage"}', values: 1x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="c",dp="0",signal="cache_size"}', values: 100x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="c",dp="1",signal="cache_usage"}', values: 0.5x10}
    promql_expr_test:
      - expr: '{__name__=~"fleet:.*"}'
        eval_time: 10m
        exp_samples:
          - {labels: 'fleet:requests_running:sum{job="m"}', value: 7}
          - {labels: 'fleet:generation_tokens:rate5m{job="m"}', value: 3}
          - {labels: 'fleet:gpu_cache_usage:ratio{job="m"}', value: 0.625}
          - {labels: 'fleet:gpu_cache_usage:ratio{job="m",model="other"}', value: 0.75}
          - {labels: 'fleet:hit_token_rate:ratio{job="m"}', value: 0.25}
          - {labels: 'fleet:spec_decode_acceptance:ratio{job="m"}', value: 0.625}

  - name: a crash loop raises an alert, and a slow but healthy start none
    interval: 1m
    input_series:
      # It dies after 3 minutes of loading, with its exporter, and is back 2 minutes later.
      - series: 'multiproc_exporter_server_start_timestamp_seconds{job="m",instance="loop"}'
        values: 0 0 0 stale _ 300 300 300 stale _ 600 600 600 stale _ 900 900 900 stale _ 1200 1200 1200
      - {series: 'multiproc_exporter_server_start_timestamp_seconds{job="m",instance="well"}', values: 0 0 120x20}
      - {series: 'multiproc_exporter_rank_health{job="m",instance="well",health="starting"}', values: 0 0 1x15 0x5}
      - {series: 'multiproc_exporter_rank_health{job="m",instance="well",health="down"}', values: 0x22}
      - {series: 'multiproc_exporter_findings{job="m",instance="well",code="root_missing"}', values: 0 0 1x15 0x5}
      - {series: 'multiproc_exporter_findings{job="m",instance="doubt",code="rank_unsettled"}', values: 0x4 1x17}
    promql_expr_test:
      - expr: count by (alertname, instance) (max_over_time(ALERTS{alertstate="firing"}[22m]))
        eval_time: 22m
        exp_samples:
          - {labels: '{alertname="MultiprocServerKeepsRestarting",instance="loop"}', value: 1}
          - {labels: '{alertname="MultiprocRankMayBeStalled",instance="doubt"}', value: 1}

  - name: the exporter, its ranks and its findings
    interval: 1m
    input_series:
      - {series: 'up{job="multiproc-exporter",instance="a"}', values: 1x20}
      - {series: 'up{job="multiproc-exporter",instance="b"}', values: 0x20}
      - {series: 'multiproc_exporter_rank_health{instance="a",dp="0",health="down"}', values: 0x20}
      - {series: 'multiproc_exporter_rank_health{instance="a",dp="1",health="down"}', values: 0x4 1x15}
      - {series: 'multiproc_exporter_findings{instance="a",code="disk_low"}', values: 1x20}
      - {series: 'multiproc_exporter_findings{instance="b",code="disk_low"}', values: 0x20}
      - {series: 'multiproc_exporter_findings{instance="a",code="compaction_failing"}', values: 1x20}
      - {series: 'multiproc_exporter_findings{instance="b",code="compaction_failing"}', values: 1x5 0x14}
      - {series: 'multiproc_exporter_findings{instance="a",code="shard_damaged"}', values: 1x20}
      - {series: 'multiproc_exporter_findings{instance="a",code="type_conflict"}', values: 0x20}
      - {series: 'multiproc_exporter_findings{instance="a",code="stale_runs"}', values: 1x20}
      - {series: 'multiproc_exporter_config_last_reload_successful{instance="a"}', values: 0x20}
    alert_rule_test:
      - {alertname: MultiprocRankDown, eval_time: 4m, exp_alerts: []}
      - alertname: MultiprocRankDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, dp: "1"}
            exp_annotations:
              summary: Rank 1 at a is down or missing.
              description: The evidence is on its status page, and in `multiproc-exporter incidents`.
      - alertname: MultiprocExporterDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: multiproc-exporter, instance: b}
            exp_annotations: {summary: The exporter at b does not answer.}
      - alertname: MultiprocFinding
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, code: shard_damaged}
            exp_annotations:
              summary: Numbers from a are missing or wrong (shard_damaged). Run multiproc-exporter doctor there.
      - alertname: MultiprocDiskFilling
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, code: disk_low}
            exp_annotations: {summary: The file system of the shards at a is nearly full. Writers crash when it is.}
      - alertname: MultiprocCompactionFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, code: compaction_failing}
            exp_annotations: {summary: "Compaction at a keeps failing, so shards pile up."}
      - alertname: MultiprocReloadFailed
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "The exporter at a refused its new configuration, and would not start with it."}

  - name: health
    interval: 1m
    input_series:
      - {series: 'multiproc_exporter_rank_health{instance="a",dp="0",health="stalled"}', values: 0x9 1x30}
      - {series: 'multiproc_exporter_rank_health{instance="a",dp="1",health="stalled"}', values: 0x40}
      # One loads in 20 minutes, and one dies every few minutes as it loads.
      - {series: 'multiproc_exporter_rank_health{instance="loads",dp="0",health="starting"}', values: 1x19 0x20}
      - {series: 'multiproc_exporter_rank_health{instance="loops",dp="0",health="starting"}', values: 1x15 0 1x15 0 1x8}
      - {series: 'multiproc_exporter_rank_health{instance="loops",dp="0",health="down"}', values: 0x15 1 0x15 1 0x8}
      - {series: 'multiproc_exporter_rank_health{instance="hidden",dp="0",health="unknown"}', values: 1x40}
      - {series: 'multiproc_exporter_rank_up{instance="hidden",dp="0"}', values: 0x40}
      - {series: 'multiproc_exporter_rank_health{instance="no_leases",dp="0",health="unknown"}', values: 1x40}
      - {series: 'multiproc_exporter_rank_up{instance="no_leases",dp="0"}', values: 1x40}
    alert_rule_test:
      - {alertname: MultiprocRankStalled, eval_time: 9m, exp_alerts: []}
      - alertname: MultiprocRankStalled
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, dp: "0"}
            exp_annotations:
              summary: Rank 0 at a has work and makes no progress.
              description: The evidence is on its status page, and in `multiproc-exporter incidents`.
      - alertname: MultiprocRankSlowToStart
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: loops, dp: "0"}
            exp_annotations: {summary: Rank 0 at loops has been starting for half an hour.}
      - alertname: MultiprocRankMayBeDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: hidden, dp: "0"}
            exp_annotations: {summary: "Rank 0 at hidden shows no live writer, and cannot be judged. Its /health says why."}

  - name: prefill and decode apart, with slow first tokens
    interval: 1m
    input_series:
      # Both sides count the same 100 prompt tokens a second, and only the first has hits.
      - {series: 'multiproc_exporter_labels_info{job="m-exporter",instance="p"}', values: 1x10}
      - {series: 'multiproc_exporter_labels_info{job="m-exporter",instance="d"}', values: 1x10}
      - {series: 'fastdeploy:prompt_tokens_total{job="m",instance="p"}', values: 0+6000x10}
      - {series: 'fastdeploy:prompt_tokens_total{job="m",instance="d"}', values: 0+6000x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="p",signal="prefix_hits_sum"}', values: 0+3000x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="p",signal="prefix_hits_count"}', values: 0+6000x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="d",signal="prefix_hits_sum"}', values: 0x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="d",signal="prefix_hits_count"}', values: 0+6000x10}
      - {series: 'fastdeploy:time_per_output_token_seconds_count{job="m",instance="p"}', values: 0x10}
      - {series: 'fastdeploy:time_per_output_token_seconds_count{job="m",instance="d"}', values: 0+960x10}
      - {series: 'fastdeploy:time_to_first_token_seconds_count{job="m",instance="d"}', values: 0x10}
      # The first emits one token a request, and the second accepts 3 of 4.
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="p",signal="acceptance_sum"}', values: 0x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="p",signal="acceptance_count"}', values: 0+120x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="p",signal="token_time_sum"}', values: 0x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="d",signal="acceptance_sum"}', values: 0+720x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="d",signal="acceptance_count"}', values: 0+960x10}
      - {series: 'multiproc_exporter_rank_signal{job="m-exporter",instance="d",signal="token_time_sum"}', values: 0+60x10}
      # Three first tokens in four take over 1 s, and they take 4 s on average.
      - {series: 'fastdeploy:time_to_first_token_seconds_count{job="m",instance="p"}', values: 0+120x10}
      - {series: 'fastdeploy:time_to_first_token_seconds_sum{job="m",instance="p"}', values: 0+480x10}
      - {series: 'fastdeploy:time_to_first_token_seconds_bucket{job="m",instance="p",le="1.0"}', values: 0+30x10}
      - {series: 'fastdeploy:time_to_first_token_seconds_bucket{job="m",instance="p",le="+Inf"}', values: 0+120x10}
    promql_expr_test:
      - expr: '{__name__=~"fleet:.*",le=""}'
        eval_time: 10m
        exp_samples:
          - {labels: 'fleet:requests:rate5m{job="m"}', value: 2}
          - {labels: 'fleet:prompt_tokens:rate5m{job="m"}', value: 100}
          - {labels: 'fleet:hit_token_rate:ratio{job="m"}', value: 0.5}
          - {labels: 'fleet:spec_decode_acceptance:ratio{job="m"}', value: 0.75}
          - {labels: 'fleet:time_to_first_token_seconds:mean5m{job="m"}', value: 4}
          - {labels: 'fleet:time_to_first_token_over_1s:ratio5m{job="m"}', value: 0.75}
          - {labels: 'fleet:time_to_first_token_seconds:p95_5m{job="m"}', value: .inf}

  - name: a quantile within the buckets is a number, over 1 s too
    interval: 1m
    input_series:
      - {series: 'vllm:time_to_first_token_seconds_bucket{job="m",le="1.0"}', values: 0x10}
      - {series: 'vllm:time_to_first_token_seconds_bucket{job="m",le="21.0"}', values: 0+60x10}
      - {series: 'vllm:time_to_first_token_seconds_bucket{job="m",le="+Inf"}', values: 0+60x10}
    promql_expr_test:
      - expr: 'fleet:time_to_first_token_seconds:p95_5m'
        eval_time: 10m
        exp_samples:
          - {labels: 'fleet:time_to_first_token_seconds:p95_5m{job="m"}', value: 20}

  - name: a fleet of three servers
    interval: 1m
    input_series:
      - {series: 'fastdeploy:time_to_first_token_seconds_count{job="m",instance="fastdeploy"}', values: 0+60x10}
      - {series: 'fastdeploy:time_to_first_token_seconds_sum{job="m",instance="fastdeploy"}', values: 0+120x10}
      - {series: 'vllm:time_to_first_token_seconds_count{job="m",instance="vllm"}', values: 0+60x10}
      - {series: 'vllm:time_to_first_token_seconds_sum{job="m",instance="vllm"}', values: 0+300x10}
      - {series: 'sglang:time_to_first_token_seconds_count{job="m",instance="sglang"}', values: 0+180x10}
      - {series: 'sglang:time_to_first_token_seconds_sum{job="m",instance="sglang"}', values: 0+180x10}
    promql_expr_test:
      - expr: '{__name__=~"fleet:.*"}'
        eval_time: 10m
        exp_samples:
          - {labels: 'fleet:requests:rate5m{job="m"}', value: 5}
          - {labels: 'fleet:time_to_first_token_seconds:mean5m{job="m"}', value: 2}

  - name: balance and cache, for ranks of 8 slots
    interval: 1m
    input_series:
      # One is full and the other idle.
      - {series: 'multiproc_exporter_rank_signal{instance="idle",dp="0",signal="running"}', values: 8x20}
      - {series: 'multiproc_exporter_rank_signal{instance="idle",dp="0",signal="cache_usage"}', values: 0.96x20}
      - {series: 'multiproc_exporter_rank_signal{instance="idle",dp="1",signal="running"}', values: 0x20}
      - {series: 'multiproc_exporter_rank_signal{instance="idle",dp="1",signal="cache_usage"}', values: 0.94x20}
      # Both are full, and one has all the backlog.
      - {series: 'multiproc_exporter_rank_signal{instance="backlog",dp="0",signal="running"}', values: 8x20}
      - {series: 'multiproc_exporter_rank_signal{instance="backlog",dp="0",signal="queued"}', values: 20x20}
      - {series: 'multiproc_exporter_rank_signal{instance="backlog",dp="1",signal="running"}', values: 8x20}
      # Even, beside a rank that has died.
      - {series: 'multiproc_exporter_rank_signal{instance="even",dp="0",signal="running"}', values: 8x20}
      - {series: 'multiproc_exporter_rank_signal{instance="even",dp="1",signal="running"}', values: 6x20}
      - {series: 'multiproc_exporter_rank_signal{instance="even",dp="2",signal="running"}', values: 0 stale}
      - {series: 'multiproc_exporter_rank_signal{instance="quiet",dp="0",signal="running"}', values: 2x20}
      - {series: 'multiproc_exporter_rank_signal{instance="quiet",dp="1",signal="running"}', values: 0x20}
    alert_rule_test:
      - alertname: MultiprocRanksOutOfBalance
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: idle}
            exp_annotations: {summary: The busiest rank at idle has over twice the requests of the idlest.}
          - exp_labels: {severity: warning, instance: backlog}
            exp_annotations: {summary: The busiest rank at backlog has over twice the requests of the idlest.}
      - alertname: MultiprocCacheNearlyFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: idle, dp: "0"}
            exp_annotations: {summary: Rank 0 at idle has under 5% of its cache left.}

  - name: slow ranks
    interval: 1m
    input_series:
      # Each steps every 0.104 s. They give 2.88, 1.03 and 2 tokens a step, and one is nearly idle.
      - {series: 'multiproc_exporter_rank_signal{instance="a",dp="0",signal="running"}', values: 2x20}
      - {series: 'multiproc_exporter_rank_signal{instance="a",dp="0",signal="token_time_sum"}', values: 0+120x20}
      - {series: 'multiproc_exporter_rank_signal{instance="a",dp="0",signal="token_time_count"}', values: 0+3324x20}
      - {series: 'multiproc_exporter_rank_signal{instance="a",dp="1",signal="running"}', values: 2x20}
      - {series: 'multiproc_exporter_rank_signal{instance="a",dp="1",signal="token_time_sum"}', values: 0+120x20}
      - {series: 'multiproc_exporter_rank_signal{instance="a",dp="1",signal="token_time_count"}', values: 0+1189x20}
      - {series: 'multiproc_exporter_rank_signal{instance="a",dp="2",signal="running"}', values: 2x20}
      - {series: 'multiproc_exporter_rank_signal{instance="a",dp="2",signal="token_time_sum"}', values: 0+120x20}
      - {series: 'multiproc_exporter_rank_signal{instance="a",dp="2",signal="token_time_count"}', values: 0+2308x20}
      - {series: 'multiproc_exporter_rank_signal{instance="a",dp="3",signal="running"}', values: 2x20}
      - {series: 'multiproc_exporter_rank_signal{instance="a",dp="3",signal="token_time_sum"}', values: 0+0.001x20}
      - {series: 'multiproc_exporter_rank_signal{instance="a",dp="3",signal="token_time_count"}', values: 0+1x20}
      # A rank that only prefills times no token, and is not compared.
      - {series: 'multiproc_exporter_rank_signal{instance="a",dp="4",signal="running"}', values: 2x20}
      - {series: 'multiproc_exporter_rank_signal{instance="a",dp="4",signal="token_time_sum"}', values: 0+0x20}
      - {series: 'multiproc_exporter_rank_signal{instance="a",dp="4",signal="token_time_count"}', values: 0+0x20}
      - {series: 'multiproc_exporter_rank_signal{instance="a",dp="4",signal="tokens"}', values: 0+60x20}
      # Only the service's tokens are timed. The ranks make 10, 2 and 6 a second for each request.
      - {series: 'multiproc_exporter_rank_signal{instance="b",signal="token_time_sum"}', values: 0+1x20}
      - {series: 'multiproc_exporter_rank_signal{instance="b",signal="token_time_count"}', values: 0+600x20}
      - {series: 'multiproc_exporter_rank_signal{instance="b",dp="0",signal="running"}', values: 8x20}
      - {series: 'multiproc_exporter_rank_signal{instance="b",dp="0",signal="tokens"}', values: 0+4800x20}
      - {series: 'multiproc_exporter_rank_signal{instance="b",dp="1",signal="running"}', values: 8x20}
      - {series: 'multiproc_exporter_rank_signal{instance="b",dp="1",signal="tokens"}', values: 0+960x20}
      - {series: 'multiproc_exporter_rank_signal{instance="b",dp="2",signal="running"}', values: 8x20}
      - {series: 'multiproc_exporter_rank_signal{instance="b",dp="2",signal="tokens"}', values: 0+2880x20}
      - {series: 'multiproc_exporter_rank_signal{instance="alone",signal="running"}', values: 2x20}
      - {series: 'multiproc_exporter_rank_signal{instance="alone",signal="token_time_sum"}', values: 0+60x20}
      - {series: 'multiproc_exporter_rank_signal{instance="alone",signal="token_time_count"}', values: 0+60x20}
    alert_rule_test:
      - alertname: MultiprocRankSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, dp: "1"}
            exp_annotations: {summary: Rank 1 at a takes over twice as long for a token as the fastest.}
          - exp_labels: {severity: warning, instance: b, dp: "1"}
            exp_annotations: {summary: Rank 1 at b takes over twice as long for a token as the fastest.}
