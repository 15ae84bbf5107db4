"""The Python collector, over several directories at once.

    baseline.py PORT DIRECTORY...   serves it on loopback
    baseline.py dump DIRECTORY...   prints one scrape
"""

import glob
import importlib
import signal
import sys
from typing import Any

client = importlib.import_module("prometheus_client")
multiprocess = importlib.import_module("prometheus_client.multiprocess")


class Merge:
    def collect(self) -> Any:
        shards = [path for directory in sys.argv[2:] for path in glob.glob(f"{directory}/*.db")]
        return multiprocess.MultiProcessCollector.merge(shards)


registry = client.CollectorRegistry()
registry.register(Merge())
if sys.argv[1] == "dump":
    sys.stdout.buffer.write(client.generate_latest(registry))
else:
    client.start_http_server(int(sys.argv[1]), "127.0.0.1", registry)
    signal.pause()
