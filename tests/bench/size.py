"""How the cost follows the amount of data."""

import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from results import ms, report
from rig import COMBINED, SETTINGS, Client, Rig, Server, tell, timed

TMPFS = Path("/dev/shm")


def compare_after(work: str, ours: Server, change: Callable[[int], None], target: float) -> None:
    """Single scrapes, each after a pause: one as soon as the change is complete, and one with no change."""
    client = Client(ours.port)
    steady: list[float] = []
    changed: list[float] = []
    for turn in range(21):
        for times in (steady, changed):
            time.sleep(0.3)
            client.get(COMBINED)
            time.sleep(0.05)
            if times is changed:
                change(turn)
            times.append(client.time(COMBINED))
    usual, after = statistics.median(steady), statistics.median(changed)
    report(work, f"{ms(after)}; steady {ms(usual)}", after / usual, most=target)


def growth(outer: Rig) -> None:
    for shape, growers in (("wide", ["worker"]), ("gauges", ["worker", "levels"])):
        with Rig(outer.build, outer.seconds) as rig:
            rig.shape(shape)
            ours = rig.ours()
            for name in growers:
                grower = rig.shape(name)
                compare_after(f"{shape}, after a new {'page' if name == 'worker' else 'series of a gauge'}", ours,
                              lambda turn: tell(grower, f"{turn}_new"), 1.5)
    outer.shape("churn")
    workers = [outer.shape("worker")]

    def replace_worker(_: int) -> None:
        workers[-1].kill()
        workers.append(outer.shape("worker"))

    compare_after("churn, after a worker is replaced", outer.ours(), replace_worker, 3)


def memory(rig: Rig) -> None:
    rig.shape("paths")
    ours = rig.ours()
    series = min(ours.fetch("/metrics").count(b"\nscan_requests_total{") for _ in range(3))
    mib = ours.private_mib()
    report("private memory for each series, in one shard", f"peak {mib:.0f} MiB for {series:,}", mib * 2**20 / series,
           " bytes", most=300)


def ended(rig: Rig) -> None:
    """A scrape as Prometheus makes it, of series that have all been written once."""
    rig.shape("paths")
    rig.shape("worker")
    servers = [rig.ours()]
    for age in ("1h", "1s"):
        (rig.folder / "config.yaml").write_text(f"{SETTINGS}rules: [{{match: 'scan_*', max_age: {age}}}]\n")
        servers.append(rig.ours())
    for server in servers:
        server.fetch(COMBINED)
    while servers[-1].fetch(COMBINED).count(b"\nscan_") > 100:
        time.sleep(0.1)
    plain, fresh, old = rig.take_turns(*((server, COMBINED) for server in servers), flags=("-HAccept-Encoding: gzip",))
    report("paths, with gzip, under max_age", f"{ms(fresh)}; with no rule {ms(plain)}", fresh / plain, most=1.1)
    report("the same, once they have ended", ms(old), old / plain, most=0.1)


def compaction_time(rig: Rig) -> float:
    """On a copy, whose writers are all dead."""
    copy = rig.folder / "copy"
    subprocess.run(["cp", "-r", "--sparse=always", rig.root, copy], check=True)
    return rig.run_time(rig.exporter, "compact", copy, runs=1)


def measure_costs(rig: Rig, with_unknown_liveness: bool) -> dict[str, float]:
    dump = rig.run_time("prlimit", "--nofile=1024", rig.exporter, "--log.level=error", "dump", *rig.source())
    ours = rig.ours()
    ours.fetch(COMBINED)
    costs = {"scrape": rig.wrk(ours, COMBINED)[0], "cold `dump`": dump, "memory": ours.private_mib()}
    costs["status page"] = statistics.median(timed(lambda: ours.fetch("/api/status")) for _ in range(9))
    ours.stop()
    if with_unknown_liveness:
        unknown = rig.ours("--liveness=none")
        unknown.fetch(COMBINED)
        costs["scrape, liveness unknown"] = rig.wrk(unknown, COMBINED)[0]
        unknown.stop()
    return costs | {"`compact`": compaction_time(rig)}


def scale(outer: Rig) -> None:
    """On tmpfs, so that no file drops out of the page cache while the larger shape is being written."""
    for shape in ("churn", "wide"):
        costs = []
        for factor in (1, 10):
            with Rig(outer.build, outer.seconds, TMPFS) as rig:
                rig.shape(shape, factor)
                costs.append(measure_costs(rig, shape == "churn"))
        for name, large in costs[1].items():
            show: Callable[[float], str] = (lambda mib: f"{mib:.0f} MiB") if name == "memory" else ms
            report(f"{shape} x10, {name}", f"{show(large)}; x1 {show(costs[0][name])}", large / costs[0][name],
                   most=10 if name in ("memory", "status page") else 12)
