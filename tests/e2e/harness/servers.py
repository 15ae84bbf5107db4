"""Real scrapers, and the demo service."""

import json
import subprocess
import sys
import urllib.parse
import urllib.request

import yaml

from .host import PROJECT, free_ports, tool, wait_for
from .writers import DEBIAN, client_environment

LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def job(name, target, path="/metrics", **settings):
    return {"job_name": name, "metrics_path": path, "static_configs": [{"targets": [target]}], **settings}


class Database:
    """Something that scrapes, and answers Prometheus's query API."""

    def __init__(self, spawn, folder):
        self.spawn, self.folder = spawn, folder
        self.address = f"127.0.0.1:{free_ports()}"

    def configure(self, interval, settings):
        path = self.folder / f"{self.address}.yml"
        path.write_text(yaml.safe_dump(settings | {"global": interval}))
        return path

    def api(self, route, **parameters):
        """None until it has started."""
        try:
            with LOCAL.open(f"http://{self.address}/api/v1/{route}?{urllib.parse.urlencode(parameters)}") as reply:
                return json.load(reply)["data"]
        except OSError as error:
            assert getattr(error, "code", 503) == 503, error.read()

    def query(self, expression):
        return (self.api("query", query=expression) or {}).get("result", [])

    def values(self, expression, by):
        return {row["metric"].get(by): float(row["value"][1]) for row in self.query(expression)}

    def expect(self, expression, by, values):
        seen = []
        try:
            wait_for(lambda: seen.append(self.values(expression, by)) or seen[-1] == values, seconds=90)
        except AssertionError:
            raise AssertionError(f"{expression} gives {seen[-1:]}, not {values}")


class Prometheus(Database):
    def start(self, **settings):
        config = self.configure({"scrape_interval": "250ms", "evaluation_interval": "500ms"}, settings)
        self.spawn(tool("prometheus"), f"--config.file={config}", f"--storage.tsdb.path={config}.data",
                   f"--web.listen-address={self.address}", "--log.level=warn")
        return self


class Vmagent(Database):
    def start(self, **settings):
        config = self.configure({"scrape_interval": "1s"}, settings)
        self.spawn(tool("victoria-metrics"), f"-storageDataPath={config}.data", f"-httpListenAddr={self.address}",
                   "-search.latencyOffset=1s", "-search.disableCache", "-loggerLevel=ERROR")
        self.spawn(tool("vmagent"), f"-promscrape.config={config}", f"-httpListenAddr=127.0.0.1:{free_ports()}",
                   f"-remoteWrite.url=http://{self.address}/api/v1/write", f"-remoteWrite.tmpDataPath={config}.queue",
                   "-loggerLevel=ERROR")
        return self


def start_demo(spawn, root, ranks):
    """Returns each rank's engine."""
    demo = spawn(sys.executable, PROJECT / "scripts/lib/demo_service.py", root, ranks, stdin=subprocess.PIPE,
                 stdout=subprocess.PIPE, env=client_environment(DEBIAN))
    engines = [int(demo.stdout.readline().split()[2]) for _ in range(ranks)]
    assert demo.stdout.readline() == b"ready\n"
    return engines
