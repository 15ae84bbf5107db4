# A gunicorn application, started with PROMETHEUS_MULTIPROC_DIR=/run/myapp/metrics.
# No child_exit hook is needed: dead workers' live gauges are left out without mark_process_dead.
root: /run/myapp/metrics
profile: none

web:
  listen: ["127.0.0.1:10190"]

# process_* is the workers' CPU and memory, and not the exporter's.
process_metrics: application
# Totals do not fall when something deletes a shard.
deleted_shards: keep

rules:
  # One series for the whole application, in place of one for each worker:
  # - {match: myapp_requests_in_progress, within_rank: livesum}
  # A gauge declared without a mode has a series for every worker that has ever run. This leaves out the dead ones.
  - {written_as: all, within_rank: liveall}

# With max_requests, every recycled worker leaves its shards behind, and compaction clears them up.
# Under systemd, turning it on needs drop-ins/compaction.conf.
compaction:
  enabled: false
  interval: 5m
  follow_rules: true
