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

# Tells this service from others in the same Prometheus.
labels:
  model: ernie

rules:
  # FastDeploy labels its HTTP metrics with the raw request path, so any client can make them grow.
  - match: "http_*"
    drop_labels: [path]
