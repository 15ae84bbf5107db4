# Celery workers with the prefork pool, started with PROMETHEUS_MULTIPROC_DIR=/run/celery/metrics.
# They need no HTTP server, and no worker_process_shutdown handler. Give a web application beside them its own directory.
root: /run/celery/metrics
profile: none

web:
  listen: ["127.0.0.1:10190"]

# process_* is the pool's CPU and memory, and not the exporter's.
process_metrics: application
# Totals do not fall when something deletes a shard.
deleted_shards: keep

rules:
  # A gauge declared without a mode has a series for every child that has ever run. This leaves out the dead ones.
  - {written_as: all, within_rank: liveall}

# With max-tasks-per-child or autoscale, every child that ends leaves its shards behind, and compaction clears them up.
# Under systemd, turning it on needs drop-ins/compaction.conf.
compaction:
  enabled: false
  interval: 5m
  follow_rules: true
