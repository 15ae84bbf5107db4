# Django with django-prometheus, under any server that is started with PROMETHEUS_MULTIPROC_DIR=/run/myapp/metrics.
# Leave django_prometheus.urls out of urlpatterns, and PROMETHEUS_METRICS_EXPORT_PORT unset.
root: /run/myapp/metrics
profile: none

web:
  listen: ["127.0.0.1:10190"]

# process_* is the workers' CPU and memory, and not the exporter's.
process_metrics: application
# Totals do not fall when something deletes a shard.
deleted_shards: keep

rules:
  # With PROMETHEUS_EXPORT_MIGRATIONS, add this. The process that loads Django sets these, and its forks hold 0.
  # - {match: "django_migrations_*", within_rank: livemax}
  # A gauge declared without a mode has a series for every worker that has ever run. This leaves out the dead ones.
  - {written_as: all, within_rank: liveall}

# Every recycled worker leaves its shards behind, and compaction clears them up.
# Under systemd, turning it on needs drop-ins/compaction.conf.
compaction:
  enabled: false
  interval: 5m
  follow_rules: true
