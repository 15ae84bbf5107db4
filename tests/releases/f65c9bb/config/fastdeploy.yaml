# FastDeploy with 8 data-parallel ranks, started with PROMETHEUS_MULTIPROC_DIR=/run/fastdeploy/metrics.
root: /run/fastdeploy/metrics

layout:
  # Rank N writes to {root}/dpN. With a count, one that never starts is reported as missing.
  ranks: 8
  # Rank N alone, without labels, is at port 10200+N: what FastDeploy's router reads.
  rank_listen_base: "127.0.0.1:10200"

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
