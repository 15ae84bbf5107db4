"""Everything at once, against a ledger of what the writers did. See --chaos-seconds and --chaos-seed."""

import http.client
import itertools
import random
import signal
import statistics
import subprocess
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
from harness import shards
from harness.exporter import Repeating, output
from harness.exposition import named, parse
from harness.host import EXPORTER, ON_OVERLAY_TOO, SANITIZED, wait_for
from harness.stalls import Stalls
from harness.stand_ins import BRISK
from harness.writers import NEWEST

BURST = """
for step in range({steps}):
    metric("Counter", "whole").inc()
    metric("Counter", "fraction").inc({amount})
    metric("Histogram", "h", buckets=[0.2, 0.5]).observe({amount})
    metric("Counter", "wide", {{"n": ({first} + step) % 300, "pad": "x" * 200}}).inc()
metric("Gauge", "passing", {{"who": {serial}}}, multiprocess_mode="livesum").set(1)
"""
ROUNDING = 1e-9


def totals(series):
    """By the ledger's names. Also checks the histogram."""
    buckets = list(named(series, "h_bucket").values())
    assert buckets == sorted(buckets) and buckets[-1] == series["h_count"] and len(buckets) == 3
    return {name: sum(named(series, name).values())
            for name in ("whole_total", "fraction_total", "wide_total", "h_count", "h_sum")}


class Chaos:
    def __init__(self, seed, writer, serve, root):
        self.rng, self.start_writer, self.serve, self.root = random.Random(seed), writer, serve, root
        self.begun, self.acknowledged, self.faults = Counter(), Counter(), Counter()
        self.serials = itertools.count()
        self.directories = [root / f"dp{rank}" for rank in range(3)]
        self.writers = {}  # Each with the index of its directory, and its id if that is not its pid.
        self.busy = {}
        self.idle_children = []
        self.start()
        self.settle()
        self.steady = serve(health=BRISK)
        self.restarting = self.serve_and_compact()
        # Renames never reach this rank's number.
        self.stalls = Stalls(8, writer, random.Random(seed), self.steady)

    def serve_and_compact(self):
        return self.serve(compaction={"enabled": True, "interval": "500ms"}, health=BRISK)

    def write(self, one=None):
        one = one or self.pick()
        steps, amount = self.rng.randrange(1, 300), self.rng.random()
        self.busy[one] = Counter(whole_total=steps, wide_total=steps, h_count=steps, fraction_total=steps * amount,
                                 h_sum=steps * amount)
        self.begun = self.begun + self.busy[one]
        one.begin(BURST.format(steps=steps, amount=amount, first=self.rng.randrange(300),
                               serial=next(self.serials) // 20))

    def settle(self, *writers):
        for one in writers or list(self.busy):
            if one in self.busy:
                one.finish()
                self.acknowledged = self.acknowledged + self.busy.pop(one)

    def pick(self):
        one = self.rng.choice(list(self.writers))
        self.settle(one)
        return one

    def admit(self, one, place):
        """Its files must be open before its directory can be renamed."""
        self.writers[one] = place
        self.write(one)
        self.settle(one)
        if len(self.writers) > 8:
            self.kill()

    def start(self):
        place = (self.rng.randrange(3), self.rng.choice([None, "w0", "w1", "w2"]))
        if place[1] is None or place not in self.writers.values():
            self.admit(self.start_writer(self.directories[place[0]], NEWEST, place[1]), place)
            self.faults["writers started"] += 1

    def fork(self):
        parent = self.pick()
        index, writer_id = self.writers[parent]
        child = parent.fork(self.directories[index])
        self.faults["forks"] += 1
        if writer_id is None and self.rng.random() < 0.5:
            self.admit(child, (index, None))
        else:
            self.idle_children.append(child)
            if len(self.idle_children) > 3:
                self.idle_children.pop(0).kill()

    def kill(self):
        if len(self.writers) > 1:
            del self.writers[self.pick().kill()]
            self.faults["writers killed"] += 1

    def rename(self):
        index = self.rng.randrange(3)
        target = self.root / f"dp{self.rng.randrange(8)}"
        if self.directories[index].exists() and target not in self.directories:
            self.directories[index] = self.directories[index].rename(target)
            self.faults["renames"] += 1

    def replace_label_sets(self):
        for old in self.root.glob("summary_*.db"):
            old.unlink(missing_ok=True)
        serial = next(self.serials)
        entries = [(shards.key(f"s{serial}", f"s{serial}_sum", {"l": f"{serial}-{n}"}), 1) for n in range(100)]
        shards.write(self.root / "draft", *entries).rename(self.root / f"summary_{serial}.db")
        self.faults["label sets replaced"] += 1

    def overflow(self):
        self.steady.pause()
        for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) // 2):
            (self.root / f"noise{number % 2}").write_bytes(b"")
        for action in (self.start, self.kill, self.rename):
            action()
        self.steady.signal(signal.SIGCONT)

    def restart(self):
        old, self.restarting = self.restarting, None
        old.crash() if self.rng.random() < 0.5 else old.stop()
        self.restarting = self.serve_and_compact()
        self.faults["restarts"] += 1

    def compact_and_crash(self):
        with subprocess.Popen([EXPORTER, "compact", self.root], stdout=subprocess.DEVNULL,
                              stderr=subprocess.DEVNULL) as compactor:
            try:
                compactor.wait(self.rng.random() * 0.1)
            except subprocess.TimeoutExpired:
                compactor.kill()
                self.faults["compactors killed"] += 1

    def step(self):
        weights = {self.write: 60, self.start: 10, self.fork: 6, self.kill: 6, self.rename: 6,
                   self.replace_label_sets: 6, self.compact_and_crash: 2, self.restart: 1, self.overflow: 0.5}
        [action] = self.rng.choices(list(weights), weights.values())
        action()

    def scraper(self, role):
        last = {}

        def check():
            daemon, least = getattr(self, role), self.acknowledged
            try:
                series = daemon.combined() if daemon else None
            except (OSError, http.client.HTTPException):
                assert daemon is not getattr(self, role)
                return
            if series is None:
                wait_for(lambda: getattr(self, role))
                return
            most = self.begun
            for name, value in totals(series).items():
                assert least[name] * (1 - ROUNDING) <= value <= most[name] * (1 + ROUNDING), name
            for name in last:
                assert series[name] >= last[name], name
            last.update({name: value for name, value in series.items()
                         if not name.startswith(("s", "passing", "fastdeploy")) or name.endswith("tokens_total")})

        return check

    def scrape_a_rank(self):
        """Ranks come and go under renames, so all that is known is that none has more than the whole."""
        response = self.steady.get(f"/metrics/rank/{random.randrange(8)}")
        assert response.status in (200, 404, 503)
        if response.status == 200:
            assert parse(response.body.decode()).get("whole_total", 0) <= self.begun["whole_total"]

    def probe_the_restarting_daemon(self):
        daemon = wait_for(lambda: self.restarting)
        try:
            self.stalls.check(daemon)
        except (OSError, http.client.HTTPException):
            assert daemon is not self.restarting

    def run(self, seconds, scrapers):
        """With a rank that goes through every health meanwhile, and stalls at least once."""
        def stall():
            if not over.is_set():
                self.stalls.step(must_stall=len(self.stalls.delays) == earlier)
            over.wait(0.01)

        deadline, over, earlier = time.monotonic() + seconds, threading.Event(), len(self.stalls.delays)
        self.stalls.start()
        with Repeating(self.probe_the_restarting_daemon) as probe, Repeating(stall, wait=False) as staller:
            while time.monotonic() < deadline and not any(one.failures for one in [*scrapers, probe, staller]):
                self.step()
            over.set()
        self.stalls.end()

    def footprint(self):
        """Of the daemon that never restarts, with every writer gone and every dead shard folded."""
        self.settle()
        while self.writers or self.idle_children:
            (self.writers.popitem()[0] if self.writers else self.idle_children.pop()).kill()
        wait_for(lambda: not list(self.root.glob("*/counter_[w0-9r]*")), seconds=60)
        for daemon in (self.steady, self.restarting):
            series = daemon.combined()
            assert totals(series) == pytest.approx(dict(self.acknowledged), rel=ROUNDING)
            assert series["whole_total"] == self.acknowledged["whole_total"] and not named(series, "passing")
        measured = {"descriptors": len(list(self.steady.proc("fd").iterdir())),
                    "mappings": self.steady.proc("maps").read_text().count(".db"), "KiB": self.steady.memory_kib()}
        self.start()
        return measured


@ON_OVERLAY_TOO
@pytest.mark.concurrent
@pytest.mark.timeout(0)
def test_chaos(writer, serve, collect, root, pytestconfig):
    seconds = pytestconfig.getoption("chaos_seconds")
    chaos = Chaos(pytestconfig.getoption("chaos_seed"), writer, serve, root)
    footprints = []
    with (Repeating(chaos.scraper("steady")) as first, Repeating(chaos.scraper("steady")) as second,
          Repeating(chaos.scraper("restarting")) as third, Repeating(chaos.scrape_a_rank) as fourth):
        scrapers = [first, second, third, fourth]
        for _ in range(3):
            chaos.overflow()
            chaos.restart()
            chaos.run(seconds / 3, scrapers)
            footprints.append(chaos.footprint())
    overflows = chaos.steady.own("inotify_overflows_total")
    print(f"\n{sum(scraper.rounds for scraper in scrapers)} scrapes, {overflows} overflows, {dict(chaos.faults)}",
          *footprints, sep="\n")
    delays = chaos.stalls.delays
    print(f"Verdicts, all allowed by the ledger: {dict(chaos.stalls.verdicts)}. {len(delays)} stalls were seen after "
          f"{min(delays):.2f} to {max(delays):.2f} s, median {statistics.median(delays):.2f} s.")
    assert overflows >= 3
    assert footprints[-1]["descriptors"] <= footprints[0]["descriptors"] + 6
    assert footprints[-1]["mappings"] <= 1
    assert SANITIZED or footprints[-1]["KiB"] <= 1.5 * footprints[0]["KiB"] + 2048

    chaos.settle()
    chaos.restarting.stop()
    output("compact", root)
    directories = [directory for directory in chaos.directories if directory.exists()]
    assert totals(collect(*directories, client=NEWEST)) == pytest.approx(dict(chaos.acknowledged), rel=ROUNDING)
