# vLLM, started with PROMETHEUS_MULTIPROC_DIR=/run/vllm/metrics. That directory must exist, and be empty at each start.
# To follow a running server in its temporary directory instead, replace `root` with `discover: true` and `root_owner`.
root: /run/vllm/metrics
profile: vllm

# With a count, an engine that never appears is reported.
# layout:
#   ranks: 4

# process_* is the server's CPU and memory, and not the exporter's.
process_metrics: application
# Totals do not fall when something deletes a shard.
deleted_shards: keep
# `compact` also removes the shards that the rules leave without effect.
compaction: {follow_rules: true}

web:
  listen: ["127.0.0.1:10190"]

# A port whose /metrics is the whole service in a few series, for a gateway.
# views:
#   gateway: {listen: ":10191"}
