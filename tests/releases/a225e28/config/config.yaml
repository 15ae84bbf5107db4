# After a change: systemctl reload multiproc-exporter
# There are more examples in /usr/share/multiproc-exporter.

# With no root, the exporter finds the running service, and follows it from run to run. It trusts only a service that
# belongs to root, to the exporter's user or to this one.
# root_owner: inference

# Where several services run, name the PROMETHEUS_MULTIPROC_DIR of one, or its command.
# root: /run/app/metrics
# discover: {process: "*vllm serve*"}

# With a count, a rank that never starts is reported.
# layout:
#   ranks: 8

web:
  # ":10190" lets other hosts scrape.
  listen: ["127.0.0.1:10190"]
