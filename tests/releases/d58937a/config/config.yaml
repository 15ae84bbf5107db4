# After a change: systemctl reload multiproc-exporter
# There are fuller examples in /usr/share/multiproc-exporter.

# The application's PROMETHEUS_MULTIPROC_DIR. Where that is unset, FastDeploy makes a new directory at each start;
# these globs follow it from run to run. The second is the name that it used until March 2026.
root:
  - /tmp/prom_main_*
  - /tmp/fd_prom_*

# For vLLM or SGLang, put this in place of root. It finds the running server, wherever that writes.
# discover: true

# A glob's match is trusted only if it belongs to root, to the exporter's user or to this one.
# root_owner: fastdeploy

# With a count, a rank that never starts is reported.
# layout:
#   ranks: 8

# A rank that has had work and no progress for this long is stalled.
# health:
#   stall_after: 2m

# With these, process_* is the application's CPU and memory, and totals do not fall when something deletes a shard.
# process_metrics: application
# deleted_shards: keep

web:
  # ":10190" lets other hosts scrape.
  listen: ["127.0.0.1:10190"]
