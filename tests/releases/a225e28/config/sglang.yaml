# SGLang, started with --enable-metrics. It writes in a new temporary directory at each start, which this follows.
discover:
  process: "*sglang*"

# A service is followed only if it belongs to root, to the exporter's user or to this one.
# root_owner: sglang
