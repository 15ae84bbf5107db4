"""Takes a rank through every health at random, and keeps a ledger to check verdicts against."""

import math
import signal
import time
from collections import Counter

from .host import wait_for
from .rank import Rank

STALL_AFTER = 2
# What a daemon may say of each state. One that starts after a death cannot tell it from a restart.
ALLOWED = {"idle": {"idle"}, "rejecting": {"idle"}, "busy": {"busy"}, "hung": {"busy"}, "frozen": {"idle", "busy"},
           "dead": {"down", "starting"}, "loading": {"starting", "down"}}


class Stalls:
    def __init__(self, number, start_writer, rng, daemon):
        self.number, self.start_writer, self.rng, self.daemon = number, start_writer, rng, daemon
        self.ledger = []  # [state, when it may have begun, when it had surely ended]
        self.verdicts, self.delays = Counter(), []
        self.rank = None

    def enter(self, state, change):
        self.ledger.append([state, time.monotonic(), math.inf])
        change()
        if len(self.ledger) > 1:
            self.ledger[-2][2] = time.monotonic()

    def check(self, daemon):
        asked = time.monotonic()
        health = daemon.health(self.number)
        answered, allowed = time.monotonic(), set()
        for state, begun, ended in self.ledger[-8:]:
            if begun <= answered and asked <= ended:
                allowed |= ALLOWED[state]
                if state in ("hung", "frozen") and answered - begun >= STALL_AFTER:
                    allowed.add("stalled")
        assert health in allowed, (health, asked, answered, self.ledger[-4:])
        self.verdicts[health] += 1
        return health

    def expect(self, health):
        wait_for(lambda: self.check(self.daemon) == health, seconds=90)

    def hold(self):
        """For long enough, at times, that a false stall could come."""
        until = time.monotonic() + self.rng.uniform(0, 1.5 * STALL_AFTER)
        wait_for(lambda: self.check(self.daemon) and time.monotonic() > until)

    def detect(self):
        self.expect("stalled")
        self.delays.append(time.monotonic() - self.ledger[-1][1])

    def start(self):
        def launch():
            self.rank = Rank(self.start_writer(self.number, prefix=[]), self.start_writer(self.number, prefix=[]))

        self.enter("loading", launch)
        self.expect("starting")
        self.enter("idle", self.rank.load)
        self.expect("idle")

    def end(self):
        self.enter("dead", self.rank.engine.kill)
        self.expect("down")

    def work(self):
        self.enter("busy", lambda: self.rank.generate().work(self.rng.randrange(1, 9)))
        self.hold()
        self.enter("idle", lambda: self.rank.hang().work(0))

    def hang(self):
        self.enter("busy", lambda: self.rank.generate().work(3, 1))
        self.enter("hung", self.rank.hang)
        self.detect()
        self.enter("idle", lambda: self.rank.work(0))

    def freeze(self):
        self.enter("frozen", lambda: self.rank.stop_engine().receive())
        self.detect()
        self.enter("idle", lambda: self.rank.receive(False).engine.signal(signal.SIGCONT))

    def reject(self):
        self.enter("rejecting", self.rank.receive)
        self.hold()
        self.enter("idle", lambda: self.rank.receive(False))

    def restart(self):
        self.end()
        self.rank.api.kill()
        self.start()

    def step(self, must_stall):
        """Starts and ends idle, so that no stall runs into the work that follows it."""
        steps = [self.work, self.work, self.hang, self.hang, self.freeze, self.reject, self.restart]
        (self.hang if must_stall else self.rng.choice(steps))()
        self.expect("idle")
