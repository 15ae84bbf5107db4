# After a change: multiproc-exporter check-config THIS_FILE && systemctl reload multiproc-exporter
# There are fuller examples in /usr/share/multiproc-exporter.

# The application's PROMETHEUS_MULTIPROC_DIR. This glob follows FastDeploy's default from run to run.
root: /tmp/fd_prom_*

# A glob's match is trusted only if it belongs to root, to the exporter's user or to this one.
# root_owner: fastdeploy

# With a count, a rank that never starts is reported.
# layout:
#   ranks: 8

web:
  # ":10190" lets other hosts scrape.
  listen: ["127.0.0.1:10190"]
