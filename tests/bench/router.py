"""What a router sees and costs, against nginx serving the same reply from a file."""

import contextlib
import itertools
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from results import ms, report
from rig import COMBINED, HERE, Client, Rig, Server, await_ready, tell

SMALL_RANK = "/metrics/rank/1"
GATEWAY_VIEWS = {"the service": "/metrics/view/gateway", "one rank": "/metrics/view/gateway/rank/0"}
# /-/healthy reads no shard, so it shows what HTTP alone costs us.
POLLED = [("8 ranks", "/metrics/rank/{}", 2), ("gateway", "/metrics/view/gateway/rank/{}", 1.5),
          ("`/-/healthy`", "/-/healthy", 0)]
HOLD_DESCRIPTORS = "import os, sys; [os.dup(1) for _ in range(15000)]; print('ready', flush=True); sys.stdin.read()"


def poll_ranks(server: Server, path: str, waits: list[float]) -> float:
    """Asks for each of 8 ranks every 50 ms, for 2 s. Returns the server's CPU."""
    clients = [Client(server.port) for _ in range(8)]
    for rank, client in enumerate(clients):
        client.get(path.format(rank))

    def poll() -> None:
        start = time.monotonic()
        for turn in range(8 * 20 * 2):
            time.sleep(max(0, start + turn * 0.05 / 8 - time.monotonic()))
            waits.append(clients[turn % 8].time(path.format(turn % 8)))

    return server.cpu_percent(poll)


def polling(rig: Rig) -> None:
    rig.shape("serving")
    ours = rig.ours()
    fast, floor = rig.beside_nginx(ours, "/metrics/rank/0")
    report("one rank in a tight loop, against nginx", f"{ms(fast)}; nginx {ms(floor)}", fast / floor, most=1.5)
    for name, path, target in POLLED:
        ours.stop()
        ours = rig.ours()
        nginx = rig.nginx(ours.fetch(path.format(0)))
        waits: list[float] = []
        floors: list[float] = []
        turns = [(poll_ranks(ours, path, waits), poll_ranks(nginx, "/body", floors)) for _ in range(5)]
        cpu, floor = (statistics.mean(side) for side in zip(*turns))
        report(f"{name}, each every 50 ms: CPU against nginx", f"{cpu:.2f}% of a core; nginx {floor:.2f}%", cpu / floor,
               most=target)
        p99, floor = (statistics.quantiles(side, n=100)[-1] for side in (waits, floors))
        report("the same, p99", f"median {ms(statistics.median(waits))}; nginx p99 {ms(floor)}", 1000 * p99, " ms",
               most=2)


def gateway(outer: Rig) -> None:
    """Two services take turns, and only one has the other series."""
    with Rig(outer.build, outer.seconds) as rig:
        outer.shape("serving")
        rig.shape("serving")
        rig.shape("exploded", below="dp0")
        plain, large = outer.ours(), rig.ours()
        large.fetch(COMBINED)
        for name, path in GATEWAY_VIEWS.items():
            without, beside = rig.take_turns((plain, path), (large, path))
            report(f"gateway view of {name}, beside 500,000 series", f"{ms(beside)}; without {ms(without)}",
                   beside / without, most=1.5)


def report_slowest(rig: Rig, work: str, ours: Server, act: Callable[[], object]) -> None:
    nginx = rig.nginx(ours.fetch(SMALL_RANK))
    routers = [rig.spawn(sys.executable, HERE / "poller.py", server.port, path, stdin=subprocess.PIPE,
                         stdout=subprocess.PIPE) for server, path in ((ours, SMALL_RANK), (nginx, "/body"))]
    for router in routers:
        await_ready(router)
    end = time.monotonic() + rig.seconds
    while time.monotonic() < end:
        act()
        time.sleep(0.13)
    waits, floors = ([float(word) for word in router.communicate()[0].split()] for router in routers)
    nginx.stop()
    report(f"slowest scrape of a small rank, while {work}",
           f"median {ms(statistics.median(waits))}; slowest of nginx {ms(max(floors))}", 1000 * max(waits), " ms",
           most=max(10, 2000 * max(floors)))


def interference(rig: Rig) -> None:
    large = rig.shape("exploded", below="dp0")
    rig.shape("rank", below="dp1")
    ours = rig.ours("--web.enable-lifecycle")
    client, pages = Client(ours.port), itertools.count()
    client.get("/metrics")

    def grow() -> None:
        tell(large, f"new/{next(pages)}")
        client.get("/metrics")

    acts: dict[str, Callable[[], object]] = {
        "scraped": lambda: client.get("/metrics"),
        "gzipped": lambda: client.get("/metrics", "Accept-Encoding: gzip\r\n"),
        "growing": grow,
        "explained": lambda: client.get("/api/explain?metric=scan_seconds"),
        "reloaded": lambda: (client.get("/-/reload", method="POST"), client.get("/metrics")),
    }
    for name, act in acts.items():
        report_slowest(rig, f"500,000 series are {name}", ours, act)


def census(rig: Rig) -> None:
    """The writers have a PID namespace of their own, as in a container, so each new one has to be searched for."""
    init = rig.spawn("unshare", "--pid", "--fork", "--kill-child", "sh", "-c", "echo ready; read -r _",
                     stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    await_ready(init)
    inside = Path(f"/proc/{init.pid}/task/{init.pid}/children").read_text().split()[0]
    enter = ("nsenter", "--pid", "--target", inside)
    rig.shape("rank", below="dp1", prefix=enter)
    for _ in range(10):
        await_ready(rig.spawn("prlimit", "--nofile=16000", sys.executable, "-c", HOLD_DESCRIPTORS,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    ours = rig.ours()

    def recycle() -> None:
        with contextlib.ExitStack() as workers:
            for rank in ("dp0", "dp1"):
                workers.enter_context(rig.shape("worker", below=rank, prefix=enter))
            time.sleep(0.4)

    report_slowest(rig, "workers are recycled beside 150,000 descriptors", ours, recycle)
