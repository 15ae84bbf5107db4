"""Takes a rank through every health at random, and keeps a ledger to check verdicts against."""

import math
import os
import signal
import time
from collections import Counter

from .host import wait_for
from .stand_ins import STALL_AFTER, StandIn

# What a daemon may say of each state, `stalled` aside. One that starts after a death cannot tell it from a restart, nor
# know of a worker that it never saw.
IN_DOUBT = {"idle", "busy", "unknown"}
ALLOWED = {"idle": {"idle"}, "rejecting": {"idle"}, "busy": {"busy"}, "paused": {"paused"}, "stale": IN_DOUBT,
           "hung": IN_DOUBT, "frozen": IN_DOUBT, "without a worker": IN_DOUBT | {"down"},
           "dead": {"down", "starting"}, "loading": {"starting", "down"}}
MAY_STALL = ("hung", "frozen", "without a worker")
# The server's word takes a while to arrive. That never excuses an alarm.
LAG = 15


class Stalls:
    def __init__(self, number, start_writer, rng, daemon):
        self.number, self.start_writer, self.rng, self.daemon = number, start_writer, rng, daemon
        self.ledger = []  # [state, when it may have begun, when it had surely ended]
        self.verdicts, self.delays = Counter(), []
        self.server = None

    def enter(self, state, change):
        self.ledger.append([state, time.monotonic(), math.inf])
        change()
        if len(self.ledger) > 1:
            self.ledger[-2][2] = time.monotonic()

    def check(self, daemon):
        asked = time.monotonic()
        health = daemon.health(self.number)
        answered, allowed = time.monotonic(), set()
        for state, begun, ended in self.ledger[-40:]:
            if begun <= answered and asked <= ended + LAG:
                allowed |= ALLOWED[state] - (set() if asked <= ended else {"down"})
            if begun + STALL_AFTER <= answered and asked <= ended and state in MAY_STALL:
                allowed.add("stalled")
        assert health in allowed, (health, asked, answered, self.ledger[-4:], daemon.log_path.read_text()[-1500:])
        self.verdicts[health] += 1
        return health

    def expect(self, health):
        try:
            wait_for(lambda: self.check(self.daemon) == health, seconds=90)
        except AssertionError as failure:
            said = self.daemon.get(f"/health/rank/{self.number}").body
            raise AssertionError(f"not {health}: {said}, after {self.ledger[-4:]}") from failure

    def hold(self, meanwhile=lambda: None):
        """For long enough, at times, that a false stall could come."""
        until = time.monotonic() + self.rng.uniform(0, 1.5 * STALL_AFTER)
        wait_for(lambda: (meanwhile(), self.check(self.daemon)) and time.monotonic() > until)

    def detect(self):
        self.expect("stalled")
        self.delays.append(time.monotonic() - self.ledger[-1][1])
        self.rest()

    def rest(self):
        def recover():
            self.server.signal_engine(signal.SIGCONT)
            self.server.pause(None).work().give_up().complete()

        self.enter("idle", recover)

    def start(self):
        def launch():
            self.server = StandIn(self.start_writer, "fastdeploy", self.number, []).load()

        self.enter("loading", launch)
        self.expect("starting")
        self.enter("idle", lambda: self.server.open().complete())
        self.expect("idle")

    def end(self):
        self.enter("dead", self.server.kill)
        self.expect("down")

    def work(self):
        self.enter("busy", lambda: [self.server.send() for _ in range(self.rng.randrange(1, 12))])
        self.hold()
        self.rest()

    def hang(self):
        self.enter("busy", self.server.send)
        self.expect("busy")
        self.enter("hung", lambda: self.server.hang().give_up() if self.rng.random() < 0.5 else self.server.hang())
        self.detect()

    def hang_while_idle(self):
        self.enter("hung", self.rng.choice([self.server.hang, self.server.spin]))
        # A request that is seen together with a late test's token passes for answered.
        self.check(self.daemon)
        self.server.send()
        self.detect()

    def freeze(self):
        self.enter("frozen", lambda: self.server.signal_engine(signal.SIGSTOP))
        self.detect()

    def reject(self):
        self.enter("rejecting", lambda: None)
        self.hold(lambda: self.server.complete(prompt="too long"))
        self.rest()

    def leave_stale(self):
        self.enter("stale", lambda: self.server.leave_stale(3))
        self.hold()
        self.rest()

    def pause(self):
        self.enter("paused", lambda: self.server.pause(self.rng.choice(["pause", "sleep"])))
        self.expect("paused")
        self.hold(self.server.complete)
        self.rest()

    def sees_the_worker(self):
        return any(self.server.workers[0] in rank["processes"] for rank in self.daemon.status()["ranks"])

    def restart(self):
        if self.rng.random() < 0.5:
            wait_for(self.sees_the_worker)
            self.check(self.daemon)
            self.enter("without a worker", lambda: os.kill(self.server.workers[0], signal.SIGKILL))
            self.expect("down")
        self.end()
        self.start()

    def step(self, must_stall):
        """Starts and ends idle, so that no stall runs into the work that follows it."""
        steps = [self.work, self.hang, self.hang_while_idle, self.freeze, self.reject, self.leave_stale, self.pause,
                 self.restart]
        (self.hang if must_stall else self.rng.choice(steps))()
        self.expect("idle")
