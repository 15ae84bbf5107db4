# vLLM, started with PROMETHEUS_MULTIPROC_DIR=/run/vllm/metrics. That directory must exist, and be empty at each start.
root: /run/vllm/metrics

# With a count, an engine that never appears is reported.
# layout:
#   ranks: 4

# A port whose /metrics is the whole service in a few series, for a gateway.
# views:
#   gateway: {listen: ":10191"}
