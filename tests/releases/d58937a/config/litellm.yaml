# LiteLLM's proxy with `callbacks: [prometheus]`, started with PROMETHEUS_MULTIPROC_DIR=/run/litellm/metrics.
# LiteLLM empties that directory at each start, so give every proxy its own.
root: /run/litellm/metrics
profile: none

web:
  listen: ["127.0.0.1:10190"]

# process_* is the workers' CPU and memory, and not the exporter's.
process_metrics: application
# Totals do not fall when something deletes a shard.
deleted_shards: keep

rules:
  # Any client can make these labels grow. To remove them:
  # - {match: "litellm_*", drop_labels: [client_ip, user_agent]}
  # A gauge declared without a mode has a series for every worker that has ever run. This leaves out the dead ones.
  - {written_as: all, within_rank: liveall}

# Every recycled worker leaves its shards behind, and compaction clears them up.
# Under systemd, turning it on needs drop-ins/compaction.conf.
compaction:
  enabled: false
  interval: 5m
  follow_rules: true
