# FastDeploy with 8 data-parallel ranks, started with PROMETHEUS_MULTIPROC_DIR=/run/fastdeploy/metrics.
# That directory must exist. It and /run/fastdeploy must belong to FastDeploy's user, who makes the ranks' beside it.
root: /run/fastdeploy/metrics

layout:
  # Rank N is found in {root}_dpN or {root}/dpN. With a count, one that never starts is reported as missing.
  ranks: 8
  # Rank N alone, without labels, is at port 10200+N: what FastDeploy's router reads. The router dials the host's
  # address, so these ports are open on every interface. Start FastDeploy without --router, or it registers its own
  # port over ours, and register the ranks by hand. Remove this line if you have no router.
  rank_listen_base: "0.0.0.0:10200"

health:
  # A rank that has had work and made no token for this long is stalled. Allow for the longest prefill.
  stall_after: 2m
  # The routers' ports give 503 while their rank is starting or stalled. Prometheus's routes go on serving it.
  gate_rank_ports: true

# process_* is the server's CPU and memory, and not the exporter's.
process_metrics: application
# Totals do not fall when something deletes a shard.
deleted_shards: keep
# `compact` also removes the shards that the rules leave without effect.
compaction: {follow_rules: true}

web:
  listen: ["127.0.0.1:10190"]
  # /metrics shows every rank with its dp label. The merged service is always at /metrics/combined.
  view: ranks

# Tells this service from others in the same Prometheus.
labels:
  model: ernie

profile: fastdeploy

rules:
  # FastDeploy labels its HTTP metrics with the raw request path, so any client can make them grow.
  - match: "http_*"
    drop_labels: [path]
