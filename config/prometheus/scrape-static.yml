# Without discovery: one target for each exporter, whose series carry the rank label themselves.
rule_files:
  - recording.yml
  - alerts.yml

scrape_configs:
  - job_name: multiproc
    metrics_path: /metrics/ranks
    static_configs:
      - targets: ["127.0.0.1:10190"]

  - job_name: multiproc-exporter
    metrics_path: /-/metrics
    static_configs:
      - targets: ["127.0.0.1:10190"]
