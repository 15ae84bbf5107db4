# A uWSGI application, with `env = PROMETHEUS_MULTIPROC_DIR=/run/myapp/metrics` in its ini file.
# Writers may be named by pid, which is the default, or by uwsgi.worker_id.
root: /run/myapp/metrics
profile: none

web:
  listen: ["127.0.0.1:10190"]

# process_* is the workers' CPU and memory, and not the exporter's.
process_metrics: application
# Totals do not fall when something deletes a shard.
deleted_shards: keep

rules:
  # A gauge declared without a mode has a series for every worker that has ever run. This leaves out the dead ones.
  - {written_as: all, within_rank: liveall}

# With max-requests or cheaper, every worker that ends leaves its shards behind, and compaction clears them up.
# Under systemd, turning it on needs drop-ins/compaction.conf.
compaction:
  enabled: false
  interval: 5m
  follow_rules: true
