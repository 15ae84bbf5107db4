"""Measures the exporter against the Python collector and nginx. scripts/bench sets it up and runs it."""

import argparse
import gzip
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from rig import HERE, Client, Rig, Server, await_ready, meanwhile, timed

COMBINED = "/metrics/combined"


def report(work: str, figures: str, result: float, unit: str = "x", least: float = 0, most: float = 0) -> None:
    missed = result < least or (most and result > most)
    target = f"at least {least:,g}" if least else f"at most {most:g}"
    shown = f"{result:,.0f}" if result >= 100 else f"{result:.3g}"
    print(f"| {work} | {figures} | {shown}{unit} | {target}{unit}{' MISSED' if missed else ''} |", flush=True)


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.0f} ms" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"


def series(text: bytes) -> dict[bytes, float]:
    lines = (line.rpartition(b" ") for line in text.splitlines() if not line.startswith(b"#"))
    return {name: float(value) for name, _, value in lines}


def check_agreement(before: bytes, python: bytes, after: bytes) -> None:
    """The writers are busy, so each count must lie between ours just before and just after."""
    low, theirs, high = series(before), series(python), series(after)
    if low.keys() != theirs.keys():
        sys.exit(f"the series differ, as in {sorted(low.keys() ^ theirs.keys())[:5]}")
    for name, value in theirs.items():
        is_count = name.partition(b"{")[0].endswith((b"_total", b"_bucket", b"_count")) and b"spec_decode" not in name
        if is_count and not low[name] <= value <= high[name]:
            sys.exit(f"{name!r} is {value} in Python, and {low[name]} to {high[name]} for us")


def compare(rig: Rig, work: str, ours: Server, path: str, directories: list[Path], target: int,
            compressed: bool = False, memory: bool = False) -> None:
    header, flags = ("Accept-Encoding: gzip\r\n", ["-HAccept-Encoding: gzip"]) if compressed else ("", [])
    python = rig.python(*directories)
    start = time.perf_counter()
    bodies = [ours.fetch(path, header), python.fetch("/", header), ours.fetch(path, header)]
    one_scrape = time.perf_counter() - start
    check_agreement(*(gzip.decompress(body) if compressed else body for body in bodies))
    python_mib = python.private_mib()
    slow = rig.wrk(python, "/", *flags, seconds=3.5 * one_scrape)[0]
    python.process.kill()
    python.process.wait()
    fast, _, failures = rig.wrk(ours, path, *flags)
    floor = rig.wrk(rig.nginx(bodies[0]), "/body")[0]
    if failures:
        sys.exit(f"{failures} scrapes failed")
    report(work, f"{ms(fast)}; Python {ms(slow)}; nginx {ms(floor)}", slow / fast, least=target)
    if memory:
        mib = ours.private_mib()
        report(f"{work.split(',')[0]}, peak private memory", f"{mib:.1f} MiB; Python {python_mib:.0f} MiB",
               mib / python_mib, most=0.5)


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


def compare_dump(rig: Rig, shape: str) -> None:
    ours = rig.run_time(rig.exporter, "dump", rig.root)
    python = rig.run_time(sys.executable, HERE / "baseline.py", "dump", rig.root, runs=3)
    report(f"{shape}, cold `dump`", f"{ms(ours)}; Python {ms(python)}", python / ours, least=10)


def compare_after(work: str, ours: Server, change: Callable[[int], None]) -> None:
    """Single scrapes, each after a pause: one as soon as the change is complete, and one with no change."""
    client = Client(ours.port)
    steady, changed = [], []
    for turn in range(21):
        time.sleep(0.3)
        client.get(COMBINED)
        time.sleep(0.05)
        steady.append(client.time(COMBINED))
        change(turn)
        changed.append(client.time(COMBINED))
    usual, after = statistics.median(steady), statistics.median(changed)
    report(work, f"{ms(after)}; steady {ms(usual)}", after / usual, most=3)


def report_idle(shape: str, ours: Server) -> None:
    report(f"{shape}, no scrapes", "CPU over 20 s", ours.cpu_percent(lambda: time.sleep(20)), "%", most=0.1)


def serving(rig: Rig) -> None:
    rig.shape("serving")
    ours = rig.ours()
    compare(rig, "serving, one rank", ours, "/metrics/rank/0", [rig.root / "dp0"], 100)
    compare(rig, "serving, combined", ours, COMBINED, sorted(rig.root.iterdir()), 250, memory=True)

    latencies: list[float] = []

    def route(server: Server, path: str) -> None:
        latencies.clear()
        clients = [Client(server.port) for _ in range(8)]
        start = time.monotonic()
        for turn in range(8 * 20 * 20):
            time.sleep(max(0, start + turn * 0.05 / 8 - time.monotonic()))
            latencies.append(clients[turn % 8].time(path.format(turn % 8)))

    nginx = rig.nginx(ours.fetch("/metrics/rank/0"))
    floor = nginx.cpu_percent(lambda: route(nginx, "/body"))
    report("8 ranks, each every 50 ms", f"CPU over 20 s; nginx {floor:.1f}%",
           ours.cpu_percent(lambda: route(ours, "/metrics/rank/{}")), "%", most=3)
    report("the same, p99", f"median {ms(statistics.median(latencies))}",
           1000 * statistics.quantiles(latencies, n=100)[-1], " ms", most=2)
    report_idle("serving", ours)


def gateway(rig: Rig) -> None:
    rig.shape("serving")
    ours = rig.ours()
    paths = {"the service": "/metrics/view/gateway", "one rank": "/metrics/view/gateway/rank/0"}
    before = {path: rig.wrk(ours, path)[0] for path in [*paths.values(), COMBINED]}
    rig.shape("wide", below="dp0")
    ours.fetch(COMBINED)
    after = {path: rig.wrk(ours, path)[0] for path in before}
    for name, path in paths.items():
        report(f"gateway view of {name}, with 105,000 more series",
               f"{ms(after[path])}; before {ms(before[path])}; combined {ms(after[COMBINED])}, before "
               f"{ms(before[COMBINED])}", after[path] / before[path], most=1.5)


def churn(rig: Rig) -> None:
    rig.shape("churn")
    unknown = rig.ours("--liveness=none")
    compare(rig, "churn, liveness unknown", unknown, COMBINED, [rig.root], 200)
    unknown.process.kill()
    ours = rig.ours()
    compare(rig, "churn", ours, COMBINED, [rig.root], 10000, memory=True)
    report_idle("churn", ours)

    client = Client(ours.port)
    probes, passes = ours.own_metric("probes_total"), 6
    collect = (sys.executable, HERE / "baseline.py", "dump", rig.root)
    with meanwhile(lambda: client.get(COMBINED), 0.05):
        load = ours.cpu_percent(lambda: rig.run_time(*collect, runs=passes))
    opened = passes * len(list(rig.root.iterdir()))
    report("churn, scraped every 50 ms beside a looping collector", "CPU", load, "%", most=5)
    report("the same, probes for each of its opens", f"{opened:,} opens",
           (ours.own_metric("probes_total") - probes) / opened, "", most=1)
    ours.process.kill()
    compare_dump(rig, "churn")

    ours = rig.ours()
    workers = [rig.shape("worker")]

    def replace_worker(_: int) -> None:
        workers[-1].kill()
        workers.append(rig.shape("worker"))

    compare_after("churn, after a worker is replaced", ours, replace_worker)
    workers[-1].kill()
    workers[-1].wait()
    ours.process.kill()
    compare_compaction(rig, "tmpfs", Path("/dev/shm"))
    compare_compaction(rig, "disk", rig.folder)
    rig.run_time(rig.exporter, "compact", rig.root, runs=1)
    report("churn, after `compact`", "files left", len(list(rig.root.iterdir())), "", most=30)


def wide(rig: Rig) -> None:
    rig.shape("wide")
    ours = rig.ours()
    compare(rig, "wide", ours, COMBINED, [rig.root], 200, memory=True)
    compare(rig, "wide, gzip", ours, COMBINED, [rig.root], 100, compressed=True)
    compare_dump(rig, "wide")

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

    worker = rig.shape("worker")

    def add_series(turn: int) -> None:
        assert worker.stdin is not None
        worker.stdin.write(f"{turn}_new\n".encode())
        await_ready(worker)

    compare_after("wide, after new series", ours, add_series)


def scale(outer: Rig) -> None:
    for shape in ("churn", "wide"):
        costs = []
        for factor in (1, 10):
            with Rig(outer.exporter.parent, outer.seconds) as rig:
                rig.shape(shape, factor)
                dump = rig.run_time("prlimit", "--nofile=1024", rig.exporter, "--log.level=error", "dump", rig.root)
                ours = rig.ours()
                ours.fetch(COMBINED)
                cost = {"scrape": rig.wrk(ours, COMBINED)[0], "cold `dump`": dump, "memory": ours.private_mib()}
                cost["status page"] = statistics.median(timed(lambda: ours.fetch("/api/status")) for _ in range(9))
                if shape == "churn":
                    ours.process.kill()
                    unknown = rig.ours("--liveness=none")
                    unknown.fetch(COMBINED)
                    cost["scrape, liveness unknown"] = rig.wrk(unknown, COMBINED)[0]
                costs.append(cost)
        for name, large in costs[1].items():
            show: Callable[[float], str] = (lambda mib: f"{mib:.0f} MiB") if name == "memory" else ms
            report(f"{shape} x10, {name}", f"{show(large)}; x1 {show(costs[0][name])}", large / costs[0][name], most=10)


def static(rig: Rig) -> None:
    """The two programs take turns on the same data, so that both meet the same noise."""
    programs = [rig.exporter, rig.exporter.parent / "static" / rig.exporter.name]

    def alternate(work: str, measure: Callable[[Path], float]) -> None:
        rounds = [[measure(program) for program in programs] for _ in range(11)]
        shared, packaged = (statistics.median(times) for times in zip(*rounds))
        report(f"{work}, static against shared", f"{ms(packaged)}; shared {ms(shared)}",
               statistics.median(second / first for first, second in rounds), most=1.05)

    def scrape_a_new_daemon(own: Rig, program: Path) -> float:
        """Each round has its own process, so that one lucky process cannot decide them all."""
        server = own.ours(program=program)
        server.fetch(COMBINED)
        median = own.wrk(server, COMBINED)[0]
        server.process.kill()
        return median

    for shape in ("serving", "churn", "wide"):
        with Rig(rig.exporter.parent, 2) as own:
            own.shape(shape)
            alternate(f"{shape}, cold `dump`", lambda program: own.run_time(program, "dump", own.root, runs=3))
            alternate(f"{shape}, combined", lambda program: scrape_a_new_daemon(own, program))


def micro(rig: Rig) -> None:
    print(flush=True)
    subprocess.run([rig.exporter.parent / "tests/microbenchmarks"], check=True)


def main() -> None:
    sections = {section.__name__: section for section in (serving, gateway, churn, wide, scale, static, micro)}
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{', '.join(sections)} (default: all)")
    parser.add_argument("--seconds", type=int, default=5, help="the length of each wrk run")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.sections) - sections.keys():
        parser.error(f"no such section: {', '.join(unknown)}")
    print("| Work | Measured | Result | Target |\n|---|---|---|---|", flush=True)
    for name in arguments.sections or sections:
        with Rig(arguments.build, arguments.seconds) as rig:
            sections[name](rig)


if __name__ == "__main__":
    main()
