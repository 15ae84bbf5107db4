rule_files:
  - ../../config/prometheus/recording.yml
  - ../../config/prometheus/alerts.yml
evaluation_interval: 1m

tests:
  - name: fleet ratios are weighted, and leave out a dead rank
    interval: 1m
    input_series:
      - {series: 'fastdeploy:num_requests_running{job="m",instance="a",dp="0"}', values: 3x10}
      - {series: 'fastdeploy:num_requests_running{job="m",instance="b",dp="0"}', values: 4x10}
      - {series: 'fastdeploy:max_gpu_block_num{job="m",instance="a",dp="0"}', values: 100x10}
      - {series: 'fastdeploy:max_gpu_block_num{job="m",instance="b",dp="0"}', values: 300x10}
      - {series: 'fastdeploy:available_gpu_block_num{job="m",instance="a",dp="0"}', values: 50x10}
      - {series: 'fastdeploy:available_gpu_block_num{job="m",instance="b",dp="0"}', values: 50x10}
      - {series: 'fastdeploy:gpu_cache_usage_perc{job="m",instance="a",dp="0"}', values: 1x10}
      - {series: 'fastdeploy:gpu_cache_usage_perc{job="m",instance="b",dp="0"}', values: 0.5x10}
      - {series: 'fastdeploy:hit_token_rate{job="m",instance="a",dp="0"}', values: 1x10}
      - {series: 'fastdeploy:hit_token_rate{job="m",instance="b",dp="0"}', values: 0x10}
      - {series: 'fastdeploy:prompt_tokens_total{job="m",instance="a",dp="0"}', values: 0+60x10}
      - {series: 'fastdeploy:prompt_tokens_total{job="m",instance="b",dp="0"}', values: 0+180x10}
      - {series: 'fastdeploy:prompt_tokens_total{job="m",instance="dead",dp="0"}', values: 0+600x10}
      # One draft token a step: a took 100 steps and accepted 100; b took 300 and accepted 150.
      - {series: 'fastdeploy:spec_decode_num_accepted_tokens_total{job="m",instance="a",dp="0"}', values: 100x10}
      - {series: 'fastdeploy:spec_decode_num_emitted_tokens_total{job="m",instance="a",dp="0"}', values: 200x10}
      - {series: 'fastdeploy:spec_decode_draft_acceptance_rate{job="m",instance="a",dp="0"}', values: 1x10}
      - {series: 'fastdeploy:spec_decode_efficiency{job="m",instance="a",dp="0"}', values: 1x10}
      - {series: 'fastdeploy:spec_decode_num_accepted_tokens_total{job="m",instance="b",dp="0"}', values: 150x10}
      - {series: 'fastdeploy:spec_decode_num_emitted_tokens_total{job="m",instance="b",dp="0"}', values: 450x10}
      - {series: 'fastdeploy:spec_decode_draft_acceptance_rate{job="m",instance="b",dp="0"}', values: 0.5x10}
      - {series: 'fastdeploy:spec_decode_efficiency{job="m",instance="b",dp="0"}', values: 0.75x10}
    promql_expr_test:
      - expr: '{__name__=~"fleet:.*"}'
        eval_time: 10m
        exp_samples:
          - {labels: 'fleet:requests_running:sum{job="m"}', value: 7}
          - {labels: 'fleet:prompt_tokens:rate5m{job="m"}', value: 14}
          - {labels: 'fleet:gpu_blocks_available:ratio{job="m"}', value: 0.25}
          - {labels: 'fleet:gpu_cache_usage:ratio{job="m"}', value: 0.625}
          - {labels: 'fleet:hit_token_rate:ratio{job="m"}', value: 0.25}
          - {labels: 'fleet:spec_decode_acceptance:ratio{job="m"}', value: 0.625}  # 250 / 400
          - {labels: 'fleet:spec_decode_efficiency:ratio{job="m"}', value: 0.8125}  # 650 / 800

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

  - name: an overloaded rank beside an idle one, and a healthy host
    interval: 1m
    input_series:
      - {series: 'fastdeploy:num_requests_running{instance="a",dp="0"}', values: 40x20}
      - {series: 'fastdeploy:num_requests_running{instance="a",dp="1"}', values: 0x20}
      - {series: 'fastdeploy:num_requests_running{instance="b",dp="0"}', values: 30x20}
      - {series: 'fastdeploy:num_requests_running{instance="b",dp="1"}', values: 20x20}
      - {series: 'fastdeploy:available_gpu_block_num{instance="a",dp="0"}', values: 4x20}
      - {series: 'fastdeploy:available_gpu_block_num{instance="a",dp="1"}', values: 6x20}
      - {series: 'fastdeploy:max_gpu_block_num{instance="a",dp="0"}', values: 100x20}
      - {series: 'fastdeploy:max_gpu_block_num{instance="a",dp="1"}', values: 100x20}
    alert_rule_test:
      - alertname: FastDeployRanksOutOfBalance
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: The busiest rank at a has over twice the requests of the idlest.}
      - alertname: FastDeployFewBlocksLeft
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, dp: "0"}
            exp_annotations: {summary: Rank 0 at a has under 5% of its cache blocks left.}

  - name: prefill and decode apart, with a backlog and slow first tokens
    interval: 1m
    input_series:
      # Both sides count the same 2 requests and 100 prompt tokens a second. An older, mixed server has 1 request.
      - {series: 'fastdeploy:requests_number_total{job="m",instance="p"}', values: 0+120x10}
      - {series: 'fastdeploy:requests_number_total{job="m",instance="d"}', values: 0+120x10}
      - {series: 'fastdeploy:requests_number_total{job="m",instance="old"}', values: 0+60x10}
      - {series: 'fastdeploy:prompt_tokens_total{job="m",instance="p"}', values: 0+6000x10}
      - {series: 'fastdeploy:prompt_tokens_total{job="m",instance="d"}', values: 0+6000x10}
      - {series: 'fastdeploy:generation_tokens_total{job="m",instance="p"}', values: 0+120x10}
      - {series: 'fastdeploy:generation_tokens_total{job="m",instance="d"}', values: 0+1080x10}
      - {series: 'fastdeploy:hit_token_rate{job="m",instance="p"}', values: 0.5x10}
      - {series: 'fastdeploy:hit_token_rate{job="m",instance="d"}', values: 0x10}
      - {series: 'fastdeploy:time_per_output_token_seconds_count{job="m",instance="p"}', values: 0x10}
      - {series: 'fastdeploy:time_per_output_token_seconds_count{job="m",instance="d"}', values: 0+960x10}
      - {series: 'fastdeploy:time_to_first_token_seconds_count{job="m",instance="d"}', values: 0x10}
      # Three first tokens in four take over 1 s, and they take 4 s on average.
      - {series: 'fastdeploy:time_to_first_token_seconds_count{job="m",instance="p"}', values: 0+120x10}
      - {series: 'fastdeploy:time_to_first_token_seconds_sum{job="m",instance="p"}', values: 0+480x10}
      - {series: 'fastdeploy:time_to_first_token_seconds_bucket{job="m",instance="p",le="1.0"}', values: 0+30x10}
      - {series: 'fastdeploy:time_to_first_token_seconds_bucket{job="m",instance="p",le="+Inf"}', values: 0+120x10}
      - {series: 'fastdeploy:num_requests_waiting{job="m",instance="p"}', values: 1x10}
      - {series: 'fastdeploy:num_requests_queuing{job="m",instance="p"}', values: 3x10}
      - {series: 'fastdeploy:num_requests_waiting{job="m",instance="old"}', values: 5x10}
      # The prefill side emits one token a request and accepts none.
      - {series: 'fastdeploy:spec_decode_num_emitted_tokens_total{job="m",instance="p"}', values: 100x10}
      - {series: 'fastdeploy:spec_decode_num_accepted_tokens_total{job="m",instance="p"}', values: 0x10}
      - {series: 'fastdeploy:spec_decode_draft_acceptance_rate{job="m",instance="p"}', values: 0x10}
      - {series: 'fastdeploy:spec_decode_num_emitted_tokens_total{job="m",instance="d"}', values: 175x10}
      - {series: 'fastdeploy:spec_decode_num_accepted_tokens_total{job="m",instance="d"}', values: 75x10}
      - {series: 'fastdeploy:spec_decode_draft_acceptance_rate{job="m",instance="d"}', values: 0.75x10}
    promql_expr_test:
      - expr: '{__name__=~"fleet:.*"}'
        eval_time: 10m
        exp_samples:
          - {labels: 'fleet:requests:rate5m{job="m"}', value: 3}
          - {labels: 'fleet:prompt_tokens:rate5m{job="m"}', value: 100}
          - {labels: 'fleet:generation_tokens:rate5m{job="m"}', value: 20}
          - {labels: 'fleet:hit_token_rate:ratio{job="m"}', value: 0.5}
          - {labels: 'fleet:requests_waiting:sum{job="m"}', value: 9}
          - {labels: 'fleet:time_to_first_token_seconds:mean5m{job="m"}', value: 4}
          - {labels: 'fleet:time_to_first_token_over_1s:ratio5m{job="m"}', value: 0.75}
          - {labels: 'fleet:time_to_first_token_seconds:p95_5m{job="m"}', value: .inf}
          - {labels: 'fleet:spec_decode_acceptance:ratio{job="m"}', value: 0.75}

  - name: a quantile within the buckets is a number
    interval: 1m
    input_series:
      - {series: 'fastdeploy:time_to_first_token_seconds_count{job="m"}', values: 0+60x10}
      - {series: 'fastdeploy:time_to_first_token_seconds_bucket{job="m",le="1.0"}', values: 0+60x10}
      - {series: 'fastdeploy:time_to_first_token_seconds_bucket{job="m",le="+Inf"}', values: 0+60x10}
    promql_expr_test:
      - expr: fleet:time_to_first_token_seconds:p95_5m
        eval_time: 10m
        exp_samples:
          - {labels: 'fleet:time_to_first_token_seconds:p95_5m{job="m"}', value: 0.95}

  - name: ranks of 8 slots
    interval: 1m
    input_series:
      # One is full and the other idle.
      - {series: 'fastdeploy:num_requests_running{instance="idle",dp="0"}', values: 8x20}
      - {series: 'fastdeploy:num_requests_running{instance="idle",dp="1"}', values: 0x20}
      # Both are full, and one has all the backlog.
      - {series: 'fastdeploy:num_requests_running{instance="backlog",dp="0"}', values: 8x20}
      - {series: 'fastdeploy:num_requests_queuing{instance="backlog",dp="0"}', values: 20x20}
      - {series: 'fastdeploy:num_requests_running{instance="backlog",dp="1"}', values: 8x20}
      # Even, beside a launcher that counts something of its own and a rank that has died.
      - {series: 'fastdeploy:num_requests_running{instance="even"}', values: 0x20}
      - {series: 'fastdeploy:num_requests_running{instance="even",dp="0"}', values: 8x20}
      - {series: 'fastdeploy:num_requests_running{instance="even",dp="1"}', values: 6x20}
      - {series: 'fastdeploy:num_requests_running{instance="even",dp="2"}', values: 0 stale}
      - {series: 'fastdeploy:num_requests_running{instance="quiet",dp="0"}', values: 2x20}
      - {series: 'fastdeploy:num_requests_running{instance="quiet",dp="1"}', values: 0x20}
    alert_rule_test:
      - alertname: FastDeployRanksOutOfBalance
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: idle}
            exp_annotations: {summary: The busiest rank at idle has over twice the requests of the idlest.}
          - exp_labels: {severity: warning, instance: backlog}
            exp_annotations: {summary: The busiest rank at backlog has over twice the requests of the idlest.}

  - name: one slow rank, beside two that differ a little and one that is nearly idle
    interval: 1m
    input_series:
      - {series: 'fastdeploy:time_per_output_token_seconds_count{instance="a",dp="0"}', values: 0+600x20}
      - {series: 'fastdeploy:time_per_output_token_seconds_sum{instance="a",dp="0"}', values: 0+18x20}  # 30 ms
      - {series: 'fastdeploy:time_per_output_token_seconds_count{instance="a",dp="1"}', values: 0+600x20}
      - {series: 'fastdeploy:time_per_output_token_seconds_sum{instance="a",dp="1"}', values: 0+27x20}  # 45 ms
      - {series: 'fastdeploy:time_per_output_token_seconds_count{instance="a",dp="2"}', values: 0+200x20}
      - {series: 'fastdeploy:time_per_output_token_seconds_sum{instance="a",dp="2"}', values: 0+18x20}  # 90 ms
      - {series: 'fastdeploy:time_per_output_token_seconds_count{instance="a",dp="3"}', values: 0+1x20}
      - {series: 'fastdeploy:time_per_output_token_seconds_sum{instance="a",dp="3"}', values: 0+0.001x20}
      - {series: 'fastdeploy:time_per_output_token_seconds_count{instance="alone"}', values: 0+60x20}
      - {series: 'fastdeploy:time_per_output_token_seconds_sum{instance="alone"}', values: 0+60x20}
    alert_rule_test:
      - alertname: FastDeployRankSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, dp: "2"}
            exp_annotations: {summary: Rank 2 at a takes over twice as long for a token as the fastest.}

  - name: a fleet of three servers
    interval: 1m
    input_series:
      - {series: 'fastdeploy:num_requests_running{job="m",instance="f"}', values: 1x10}
      - {series: 'vllm:num_requests_running{job="m",instance="v",engine="0"}', values: 5x10}
      - {series: 'vllm:num_requests_running{job="m",instance="v",engine="1"}', values: 40x10}
      - {series: 'sglang:num_running_reqs{job="m",instance="s"}', values: 100x10}
      - {series: 'sglang:num_running_reqs{job="m",instance="s",priority="1"}', values: 60x10}
      - {series: 'fastdeploy:num_requests_waiting{job="m",instance="f"}', values: 1x10}
      - {series: 'fastdeploy:num_requests_queuing{job="m",instance="f"}', values: 2x10}
      - {series: 'vllm:num_requests_waiting{job="m",instance="v"}', values: 10x10}
      - {series: 'sglang:num_queue_reqs{job="m",instance="s"}', values: 20x10}
      - {series: 'sglang:num_queue_reqs{job="m",instance="s",priority="1"}', values: 20x10}
      - {series: 'vllm:generation_tokens_total{job="m",instance="v"}', values: 0+60x10}
      - {series: 'sglang:realtime_tokens_total{job="m",instance="s",mode="decode"}', values: 0+120x10}
      - {series: 'sglang:realtime_tokens_total{job="m",instance="s",mode="prefill_compute"}', values: 0+6000x10}
      - {series: 'vllm:time_to_first_token_seconds_count{job="m",instance="v"}', values: 0+60x10}
      - {series: 'vllm:time_to_first_token_seconds_sum{job="m",instance="v"}', values: 0+300x10}
      - {series: 'sglang:time_to_first_token_seconds_count{job="m",instance="s"}', values: 0+180x10}
      - {series: 'sglang:time_to_first_token_seconds_sum{job="m",instance="s"}', values: 0+180x10}
    promql_expr_test:
      - expr: '{__name__=~"fleet:.*"}'
        eval_time: 10m
        exp_samples:
          - {labels: 'fleet:requests_running:sum{job="m"}', value: 146}
          - {labels: 'fleet:requests_waiting:sum{job="m"}', value: 33}
          - {labels: 'fleet:generation_tokens:rate5m{job="m"}', value: 3}
          - {labels: 'fleet:time_to_first_token_seconds:mean5m{job="m"}', value: 2}

  - name: signals of a troubled service, of a sound one, and of a FastDeploy, which has its own alerts
    interval: 1m
    input_series:
      # Rank 0 makes 10 tokens a second for each request, and rank 1 makes 2.
      - {series: 'multiproc_exporter_rank_signal{instance="bad",dp="0",signal="running"}', values: 8x20}
      - {series: 'multiproc_exporter_rank_signal{instance="bad",dp="0",signal="tokens"}', values: 0+4800x20}
      - {series: 'multiproc_exporter_rank_signal{instance="bad",dp="0",signal="cache_usage"}', values: 0.9x20}
      - {series: 'multiproc_exporter_rank_signal{instance="bad",dp="1",signal="running"}', values: 8x20}
      - {series: 'multiproc_exporter_rank_signal{instance="bad",dp="1",signal="queued"}', values: 20x20}
      - {series: 'multiproc_exporter_rank_signal{instance="bad",dp="1",signal="tokens"}', values: 0+960x20}
      - {series: 'multiproc_exporter_rank_signal{instance="bad",dp="1",signal="cache_usage"}', values: 0.99x20}
      # 10 and 5 tokens a second, beside a rank that has died.
      - {series: 'multiproc_exporter_rank_signal{instance="good",dp="0",signal="running"}', values: 8x20}
      - {series: 'multiproc_exporter_rank_signal{instance="good",dp="0",signal="tokens"}', values: 0+4800x20}
      - {series: 'multiproc_exporter_rank_signal{instance="good",dp="1",signal="running"}', values: 12x20}
      - {series: 'multiproc_exporter_rank_signal{instance="good",dp="1",signal="tokens"}', values: 0+3600x20}
      - {series: 'multiproc_exporter_rank_signal{instance="good",dp="2",signal="running"}', values: 0 stale}
      - {series: 'multiproc_exporter_rank_signal{instance="quiet",dp="0",signal="running"}', values: 2x20}
      - {series: 'multiproc_exporter_rank_signal{instance="quiet",dp="0",signal="tokens"}', values: 0+1200x20}
      - {series: 'multiproc_exporter_rank_signal{instance="quiet",dp="1",signal="running"}', values: 0.1x20}
      - {series: 'multiproc_exporter_rank_signal{instance="quiet",dp="1",signal="tokens"}', values: 0x20}
      - {series: 'fastdeploy:max_batch_size{instance="fd",dp="0"}', values: 8x20}
      - {series: 'multiproc_exporter_rank_signal{instance="fd",dp="0",signal="running"}', values: 1x20}
      - {series: 'multiproc_exporter_rank_signal{instance="fd",dp="0",signal="tokens"}', values: 0+600x20}
      - {series: 'multiproc_exporter_rank_signal{instance="fd",dp="1",signal="running"}', values: 8x20}
      - {series: 'multiproc_exporter_rank_signal{instance="fd",dp="1",signal="tokens"}', values: 0+60x20}
      - {series: 'multiproc_exporter_rank_signal{instance="fd",dp="1",signal="cache_usage"}', values: 1x20}
    alert_rule_test:
      - alertname: MultiprocRanksOutOfBalance
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: The busiest rank at bad has over twice the requests of the idlest.}
      - alertname: MultiprocRankSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, dp: "1"}
            exp_annotations: {summary: Rank 1 at bad takes over three times as long for a token as the fastest.}
      - alertname: MultiprocCacheNearlyFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, dp: "1"}
            exp_annotations: {summary: Rank 1 at bad has under 5% of its cache left.}
