# vLLM or SGLang, started with PROMETHEUS_MULTIPROC_DIR=/run/vllm/metrics.
# Both use one flat directory and label their own ranks, so they need no layout and no rules.
root: /run/vllm/metrics
profile: none

web:
  listen: ["127.0.0.1:10190"]

# Their gauges are mostly `mostrecent`, which keeps a dead process's last word. To leave that out:
# rules:
#   - match: "vllm:num_requests_*"
#     within_rank: livemostrecent
