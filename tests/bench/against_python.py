"""Each shape, against the Python collector."""

import gzip
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from results import ms, report
from rig import COMBINED, HERE, Client, Rig, Server, meanwhile


def series(text: bytes) -> dict[bytes, float]:
    lines = (line.rpartition(b" ") for line in text.splitlines() if not line.startswith((b"#", b"process_")))
    return {name: float(value) for name, _, value in lines}


def is_count(name: bytes) -> bool:
    return name.partition(b"{")[0].endswith((b"_total", b"_bucket", b"_count")) and b"spec_decode" not in name


def check_agreement(before: bytes, python: bytes, after: bytes, gauges: bool) -> None:
    """The writers are busy, so each count must lie between ours just before and just after."""
    low, theirs, high = series(before), series(python), series(after)
    if differing := [name for name in low.keys() ^ theirs.keys() if gauges or is_count(name)]:
        sys.exit(f"the series differ, as in {sorted(differing)[:5]}")
    for name, value in theirs.items():
        if is_count(name) and not low[name] <= value <= high[name]:
            sys.exit(f"{name!r} is {value} in Python, and {low[name]} to {high[name]} for us")


def compare(rig: Rig, work: str, ours: Server, path: str, directories: list[Path], target: int = 0,
            compressed: bool = False, memory: float = 0, over_nginx: float = 0,
            without_profile: Server | None = None) -> None:
    """Where a profile sets Python's answer right, the counts are checked against an exporter `without_profile`."""
    header, flags = ("Accept-Encoding: gzip\r\n", ["-HAccept-Encoding: gzip"]) if compressed else ("", [])
    python, checked = rig.python(*directories), without_profile or ours
    start = time.perf_counter()
    bodies = [checked.fetch(path, header), python.fetch("/", header), checked.fetch(path, header)]
    one_scrape = time.perf_counter() - start
    before, theirs, after = (gzip.decompress(body) if compressed else body for body in bodies)
    check_agreement(before, theirs, after, gauges=checked is ours)
    python_mib = python.private_mib()
    slow = rig.wrk(python, "/", *flags, seconds=max(rig.seconds, 3.5 * one_scrape))[0]
    python.stop()
    fast, floor = rig.beside_nginx(ours, path, header, *flags)
    report(work, f"{ms(fast)}; Python {ms(slow)}", slow / fast, least=target)
    report("the same, against nginx", f"nginx {ms(floor)}", fast / floor, most=over_nginx)
    if memory:
        mib = ours.private_mib()
        report(f"{work.split(',')[0]}, peak private memory", f"{mib:.1f} MiB; Python {python_mib:.0f} MiB",
               mib / python_mib, most=memory)


def compare_compaction(rig: Rig, medium: str, parent: Path) -> None:
    """On copies, whose writers are all dead."""
    with tempfile.TemporaryDirectory(prefix="multiproc-bench-", dir=parent) as folder:
        for copy in ("compacted", "removed"):
            subprocess.run(["cp", "-r", "--sparse=always", rig.root, f"{folder}/{copy}"], check=True)
        subprocess.run(["sync", "--file-system", folder], check=True)
        dump = rig.run_time(rig.exporter, "dump", f"{folder}/compacted")
        seconds = rig.run_time(rig.exporter, "compact", f"{folder}/compacted", runs=1)
        floor = rig.run_time("rm", "-r", f"{folder}/removed", runs=1)
    report(f"churn on {medium}, `compact` against `dump`", f"{ms(seconds)}; `rm` alone {ms(floor)}", seconds / dump,
           most=5)


def compare_dump(rig: Rig, shape: str, target: int) -> None:
    before = os.times().children_system
    ours = rig.run_time(rig.exporter, "dump", *rig.source(), runs=5)
    kernel = (os.times().children_system - before) / 5
    python = rig.run_time(sys.executable, HERE / "baseline.py", "dump", rig.root, runs=3)
    report(f"{shape}, cold `dump`", f"{ms(ours)}, of which {ms(kernel)} in the kernel; Python {ms(python)}",
           python / ours, least=target)


def report_idle(rig: Rig, shape: str) -> None:
    ours = rig.ours()
    ours.fetch("/api/status")
    time.sleep(6)  # The first looks at the host's processes are part of its start.
    report(f"{shape}, no scrapes", "CPU over 20 s", ours.cpu_percent(lambda: time.sleep(20)), "%", most=0.1)
    ours.stop()


def serving(rig: Rig) -> None:
    rig.shape("serving")
    ours = rig.ours()
    compare(rig, "serving, one rank", ours, "/metrics/rank/0", [rig.root / "dp0"], 100, over_nginx=1.5)
    compare(rig, "serving, combined", ours, COMBINED, sorted(rig.root.iterdir()), 250, memory=0.5, over_nginx=3)
    report_idle(rig, "serving")


def recordings(outer: Rig) -> None:
    for name in ("vllm-2026-06-dp4", "sglang-dp-attention"):
        with Rig(outer.build, outer.seconds) as rig:
            rig.shape(name)
            compare(rig, name, rig.ours(), "/metrics/ranks", [rig.root], memory=0.5,
                    without_profile=rig.ours("--profile=none"))


def churn(rig: Rig) -> None:
    rig.shape("churn")
    unknown = rig.ours("--liveness=none")
    compare(rig, "churn, liveness unknown", unknown, COMBINED, [rig.root], 200)
    unknown.stop()
    ours = rig.ours()
    compare(rig, "churn", ours, COMBINED, [rig.root], 10000, memory=0.5)

    client = Client(ours.port)
    probes, passes = ours.own_metric("probes_total"), 6
    collect = (sys.executable, HERE / "baseline.py", "dump", rig.root)
    with meanwhile(lambda: client.get(COMBINED), 0.05):
        load = ours.cpu_percent(lambda: rig.run_time(*collect, runs=passes))
    opened = passes * len(list(rig.root.iterdir()))
    report("churn, scraped every 50 ms beside a looping collector", "CPU", load, "%", most=5)
    report("the same, probes for each of its opens", f"{opened:,} opens",
           (ours.own_metric("probes_total") - probes) / opened, "", most=1)
    ours.stop()
    report_idle(rig, "churn")
    compare_dump(rig, "churn", 15)
    compare_compaction(rig, "tmpfs", Path("/dev/shm"))
    compare_compaction(rig, "disk", rig.folder)
    rig.run_time(rig.exporter, "compact", rig.root, runs=1)
    report("churn, after `compact`", "files left", len(list(rig.root.iterdir())), "", most=30)


def wide(rig: Rig) -> None:
    rig.shape("wide")
    ours = rig.ours()
    compare(rig, "wide", ours, COMBINED, [rig.root], 200, memory=0.25, over_nginx=2.5)
    compare(rig, "wide, gzip", ours, COMBINED, [rig.root], 100, compressed=True)
    compare_dump(rig, "wide", 10)

    alone, health = ours.private_mib(), Client(ours.port)
    bystander = Client(rig.nginx(b"").port)
    waits: list[float] = []
    floors: list[float] = []

    def check_health() -> None:
        waits.append(health.time("/-/healthy"))
        floors.append(bystander.time("/body"))

    with meanwhile(check_health, 0.01):
        median, replies, failures = rig.wrk(ours, COMBINED, "-c40")
    report("wide, 40 scrapers: memory against 1", f"{replies:,} scrapes, {failures} failed, median {ms(median)}",
           ours.private_mib() / alone, most=4)
    report("the same, slowest `/-/healthy`", f"median {ms(statistics.median(waits))}; an idle nginx {ms(max(floors))}",
           1000 * max(waits), " ms", most=10)
