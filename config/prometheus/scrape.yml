# For Prometheus; vmagent takes the scrape_configs. The rules and the dashboard expect these job names.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - recording.yml
  - alerts.yml

scrape_configs:
  # One target for each rank, with its own `up`. List one URL for each exporter.
  - job_name: multiproc
    http_sd_configs:
      - url: http://127.0.0.1:10190/sd
        refresh_interval: 15s

  # The exporter's own metrics, which answer even when the root is missing.
  - job_name: multiproc-exporter
    metrics_path: /-/metrics
    static_configs:
      - targets: ["127.0.0.1:10190"]
