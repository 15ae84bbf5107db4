# A gunicorn application, started with PROMETHEUS_MULTIPROC_DIR=/run/myapp/metrics.
# No child_exit hook is needed: dead workers' live gauges are left out without mark_process_dead.
root: /run/myapp/metrics
profile: none

web:
  listen: ["127.0.0.1:10190"]

rules:
  # A gauge declared without a mode gets one series for every worker that has ever run.
  - match: "myapp_requests_in_progress"
    within_rank: livesum

# With max_requests, every recycled worker leaves its shards behind. Turning this on folds them into
# archives; under systemd it needs drop-ins/compaction.conf.
compaction:
  enabled: false
  interval: 5m
