"""Stands for any server in the manual's commands: two ranks that have load, and an endpoint on port 8000."""

import signal

from prometheus_client import CollectorRegistry, Gauge, multiprocess, start_http_server

Gauge("manual_up", "Always 1.", multiprocess_mode="livemax").set(1)
for name in ("vllm:num_requests_running", "fastdeploy:num_requests_running"):
    gauge = Gauge(name, "Running.", ["engine", "model_name"], multiprocess_mode="livemax")
    for engine in range(2):
        gauge.labels(engine, "tiny").set(0)
registry = CollectorRegistry()
multiprocess.MultiProcessCollector(registry)
start_http_server(8000, "127.0.0.1", registry)
signal.pause()
