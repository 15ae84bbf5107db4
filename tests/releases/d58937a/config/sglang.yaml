# SGLang, started with --enable-metrics. It writes in a new temporary directory at each start, which this follows.
# If you set PROMETHEUS_MULTIPROC_DIR, create and empty that directory before each start, and name it as `root` instead.
discover:
  process: "*sglang*"
profile: sglang

# A service is followed only if it belongs to root, to the exporter's user or to this one.
# root_owner: sglang

# process_* is the server's CPU and memory, and not the exporter's.
process_metrics: application
# Totals do not fall when something deletes a shard.
deleted_shards: keep
# `compact` also removes the shards that the rules leave without effect.
compaction: {follow_rules: true}

web:
  listen: ["127.0.0.1:10190"]
