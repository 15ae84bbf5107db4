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
HOLD_DESCRIPTORS = "import os, sys; [os.dup(1) for _ in range(15000)]; print('ready', flush=True); sys.stdin.read()"


class Poller:
    """Makes 160 requests a second on 8 connections, as for 8 ranks every 50 ms. Fewer ranks are asked more often."""

    def __init__(self, server: Server, path: str, ranks: int) -> None:
        self.server = server
        self.requests = [(Client(server.port), path.format(place % ranks)) for place in range(8)]
        self.waits: list[float] = []
        for client, target in self.requests:
            client.get(target)

    def poll(self) -> None:
        """For half a second."""
        start = time.monotonic()
        for turn, (client, target) in enumerate(self.requests * 10):
            self.waits.append(client.time(target))
            time.sleep(max(0, start + (turn + 1) / 160 - time.monotonic()))


def compare_polling(rig: Rig, work: str, path: str, ranks: int, target: float) -> None:
    """The two take short turns, so that both meet the same noise."""
    ours = rig.ours()
    ours.fetch("/api/status")
    nginx = rig.nginx(ours.fetch(path.format(0)))
    pollers = Poller(ours, path, ranks), Poller(nginx, "/body", ranks)
    turns = [[poller.server.cpu_percent(poller.poll) for poller in pollers] for _ in range(6 * rig.seconds)]
    cpu, floor = (statistics.mean(side) for side in zip(*turns))
    report(f"{work}, polled: CPU against nginx", f"{cpu:.2f}% of a core; nginx {floor:.2f}%", cpu / floor, most=target)
    p99, floor = (statistics.quantiles(poller.waits, n=100)[-1] for poller in pollers)
    report("the same, p99", f"median {ms(statistics.median(pollers[0].waits))}; nginx p99 {ms(floor)}", 1000 * p99,
           " ms", most=2)
    ours.stop()
    nginx.stop()


def polling(outer: Rig) -> None:
    for shape, ranks in (("serving", 8), ("vllm-2026-06-dp4", 4), ("sglang-dp-attention", 2)):
        with Rig(outer.build, outer.seconds) as rig:
            rig.shape(shape)
            compare_polling(rig, f"{shape}, ranks", "/metrics/rank/{}", ranks, 2)
            compare_polling(rig, f"{shape}, gateway", "/metrics/view/gateway/rank/{}", ranks, 1.5)
            if shape == "serving":
                # It reads no shard, so it shows what HTTP alone costs us.
                compare_polling(rig, "`/-/healthy`", "/-/healthy", ranks, 0)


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
