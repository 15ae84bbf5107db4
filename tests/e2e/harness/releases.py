"""What a release promised its users, as lines of text. tests/README.md describes the pinned files."""

import json
import re

from . import shards
from .exporter import OPENMETRICS, command, dump, output
from .exposition import parse
from .host import PROJECT, free_ports, wait_for
from .writers import NEWEST

FOLDER = PROJECT / "tests/releases"
RELEASES = sorted(path.name for path in FOLDER.glob("*/"))
VIEWS = ["/metrics", "/metrics/ranks", "/metrics/combined", "/metrics/rank/0", "/metrics/root",
         "/metrics/ranks?name[]=jobs_total"]
OTHER_ROUTES = ["/metrics/rank/2", "/metrics/rank/9", "/-/metrics", "/-/healthy", "/-/ready", "/sd", "/",
                "/?metric=jobs_total", "/api/status", "/api/explain?metric=jobs_total"]
EXPLAINED = ["jobs_total", 'fastdeploy:gpu_cache_usage_perc{dp="0"}', "fastdeploy:gpu_cache_usage_perc", "recent",
             "debug_total", "clash", "jbos"]
COMMON_FLAGS = ["--profile", "fastdeploy", "--liveness", "auto", "--log.level", "info"]


def every_key(folder):
    base = free_ports(3)
    return {
        "root": str(folder / "metric?"), "root_owner": "root", "profile": "fastdeploy", "liveness": "auto",
        "layout": {"rank_dir": "{root}/dp{rank}", "label": "rank", "rank_listen_base": f"127.0.0.1:{base}",
                   "ranks": [0, {"rank": 1, "dir": str(folder / "apart"), "listen": "127.0.0.1:0"}, 2],
                   "rank_listen_insecure": True},
        "web": {"listen": ["127.0.0.1:0"], "view": "combined"},
        "labels": {"model": "ernie"},
        "rules": [{"match": "recent", "within_rank": "mostrecent", "across_ranks": "mean", "max_age": "1h30m"},
                  {"match": "share", "across_ranks": {"weighted_by": ["jobs_total"], "chained": False}},
                  {"match": "jobs_total", "drop_labels": ["path"]}, {"match": "debug_*", "drop": True}],
        "limits": {"bytes_per_shard": "1GiB", "bytes_per_key": "64KiB", "shards": 1000, "series_per_family": 1000,
                   "series": 10000, "connections": 64, "bytes_per_request": 8192, "request_timeout": "30s"},
        "compaction": {"enabled": False, "interval": "5m"},
    }


def write_scene(writer, folder):
    """Two ranks with every kind of metric and writer, and two faults."""
    writer(folder / "metrics", NEWEST, id="top").count("jobs", 100)
    for size, place in enumerate([folder / "metrics/dp0", folder / "apart"], 1):
        engine = writer(place, NEWEST, id=f"engine{size}")
        engine.engine(num_requests_running=size, gpu_cache_usage_perc=size / 4, max_gpu_block_num=8 * (2 * size - 1))
        engine.set("recent", size, "mostrecent").set("share", size).set("each", size, "all").count("debug")
        engine.observe("latency", size).summarise("bytes", size)
        for number in range(12):
            writer(place, NEWEST, id=f"gone{number}").count("jobs", 2 * size - 1, {"path": f"/{number}"}).kill()
    writer(folder / "apart", NEWEST, id="old").set("clash", 1).kill()
    writer(folder / "apart", NEWEST, id="new").summarise("clash", 1)
    shards.overwrite(shards.write(folder / "apart/counter_bad.db", shards.counter("c", 1)), 8, b"\xff" * 4)


def fields(name, value):
    if isinstance(value, dict):
        for key, member in value.items():
            yield from fields(f"{name}.{key}", member)
    elif isinstance(value, list):
        for member in value:
            yield from fields(f"{name}[]", member)
    kind = "number" if type(value) in (int, float) else type(value).__name__
    yield f"field {name} {kind}"


def flags():
    for name in re.findall(r"^  ([a-z-]+) ", output("--help").partition("Subcommands:")[2].split("\n\n")[0], re.M):
        for flag in re.findall(r"^  (?:-\w,)?(--[\w.-]+)", output(name, "--help"), re.M):
            yield f"flag {name} {flag}"


def routes(daemon):
    for route in VIEWS + OTHER_ROUTES:
        reply = daemon.get(route)
        yield f"route {route} {reply.status} {reply.getheader('Content-Type')}"
    yield f"route /metrics as OpenMetrics {daemon.get('/metrics', Accept=OPENMETRICS).getheader('Content-Type')}"
    yield f"route POST /-/reload {daemon.get('/-/reload', 'POST').status}"
    scrapes = {route: daemon.scrape(route) for route in VIEWS}
    scrapes["the port of rank 1"] = daemon.scrape("/metrics", port=daemon.rank_port(1))
    for source, scrape in scrapes.items():
        yield from (f"series {source} {series} {value}" for series, value in scrape.items())
    own = daemon.text("/-/metrics")
    yield from (f"metric {line.removeprefix('# TYPE ')}" for line in own.split("\n") if line.startswith("# TYPE "))
    yield from ("metric " + re.sub(r'version="[^"]*"', "version", series) for series in parse(own))
    # These fields have a value only after the daemon's own look.
    wait_for(lambda: all(any(pick(rank) for rank in daemon.status()["ranks"])
                         for pick in (lambda rank: rank["recent"]["memory_bytes"], lambda rank: rank["stopped"])))
    yield from fields("/api/status", daemon.status())
    yield from fields("/api/explain", json.loads(daemon.text("/api/explain?metric=recent")))
    yield from fields("/sd", json.loads(daemon.text("/sd")))


def commands(configured, folder):
    settings = [configured, *COMMON_FLAGS, "--log.format", "logfmt"]
    for choice in (["--view", "ranks"], ["--view", "combined"], ["--rank", "1"]):
        yield from (f"series dump {' '.join(choice)} {key} {value}" for key, value in dump(*settings, *choice).items())
    reports = [["doctor"], ["compact", "--dry-run"], ["compact"]]
    for words in [["explain", query, "--limit", "3"] for query in EXPLAINED] + reports:
        done = command(*words, "--json", *settings)
        yield f"status {' '.join(words)} {done.returncode}"
        yield from fields(words[0], json.loads(done.stdout))
    yield f"status check-config {command('check-config', folder / 'config.yaml', *COMMON_FLAGS).returncode}"
    yield f"status a bad flag {command('dump', '--no-such-flag').returncode}"
    yield f"status a missing root {command('dump', folder / 'absent').returncode}"


def observe_ranks_from_a_label(writer, serve, configure, folder):
    """The keys, routes and commands for a server whose ranks share a directory."""
    root = folder / "labelled"
    server = writer(root, NEWEST, prefix=["sh", "-c", '"$@"; exit', str(root)])
    for engine, running in enumerate((5, 40)):
        labels = {"engine": engine, "model_name": "m"}
        server.set("vllm:num_requests_running", running, "mostrecent", labels)
        server.count("vllm:generation_tokens", 7, labels)
        server.set("copied", 3, "livesum", labels | {"tp": 0}).set("copied", 3, "livesum", labels | {"tp": 1})
    settings = {
        "root": None, "discover": {"process": f"*{root}*"}, "profile": "auto", "deleted_shards": "drop",
        "process_metrics": "exporter", "layout": {"ranks_from_label": "engine", "ranks": 2},
        "health": {"stall_after": "1h", "gate_rank_ports": False}, "signals": {"mine": "sum(copied)"},
        "compaction": {"follow_rules": True},
        "limits": {"ranks": 8, "families_per_shard": 99, "families": 99, "buckets": 99, "memory": "64MiB"},
        "rules": [{"match": "copied", "replicas": ["tp"]}, {"written_as": "all", "within_rank": "liveall"}],
        "views": {"load": {"listen": "127.0.0.1:0", "listen_insecure": True, "labels": {"pool": "east"},
                           "metrics": {"busy": {"expr": "sum(vllm:num_requests_running)", "default": 0}}}},
    }
    daemon = serve("--web.disable-exporter-metrics", **settings)
    for route in ["/health", "/health/rank/1", "/health/rank/9", "/api/history", "/api/families", "/metrics/view/no"]:
        reply = daemon.get(route)
        yield f"route labelled {route} {reply.status} {reply.getheader('Content-Type')}"
    for route in VIEWS[:4] + ["/metrics/view/gateway", "/metrics/view/gateway/rank/1", "/metrics/view/load"]:
        yield from (f"series labelled {route} {series} {value}" for series, value in daemon.scrape(route).items())
    for route in "/api/status", "/api/history", "/api/families":
        yield from fields(f"labelled {route}", json.loads(daemon.text(route)))
    yield from fields("discover", json.loads(output("discover", "--json", configure(**settings))))
    saved = daemon.text("/metrics/ranks")
    yield from fields("compare", json.loads(output("compare", "--json", "-", configure(**settings), input=saved)))
    yield f"status reload {command('reload', daemon.pid).returncode}"


def observe_interface(writer, serve, configure, folder):
    """Uses every key and nearly every flag. A later release may add lines, and must keep these."""
    write_scene(writer, folder)
    settings = every_key(folder)
    (folder / "web.yaml").write_text("http_server_config: {headers: {X-Frame-Options: deny}}\n")
    daemon = serve("--web.enable-lifecycle", "--web.disable-exporter-metrics", "--web.config.file", folder / "web.yaml",
                   *COMMON_FLAGS, **settings)
    return {*flags(), *routes(daemon), *commands(configure(**settings), folder),
            *observe_ranks_from_a_label(writer, serve, configure, folder)}
