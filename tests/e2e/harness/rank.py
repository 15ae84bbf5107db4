"""One FastDeploy rank: an engine and an API worker, which write what the real ones do in each state."""

import signal
import time
from pathlib import Path

from .host import wait_for

STALL_AFTER = 0.8
QUICK = {"stall_after": f"{STALL_AFTER}s"}
TOKENS, ARRIVALS = "fastdeploy:generation_tokens", "fastdeploy:prompt_tokens"
# A thread that adds to a counter until `stop` is set.
TICKER = """
import threading
def tick(counter, stop):
    while not stop.wait(0.02):
        counter.inc()
stop = threading.Event()
declared["ticker"] = stop, threading.Thread(target=tick, args=(metric("Counter", {name!r}), stop))
declared["ticker"][1].start()
"""
STOP_TICKER = """
if "ticker" in declared:
    stop, thread = declared.pop("ticker")
    stop.set()
    thread.join()
"""


def verdicts_for_two_windows(daemon, meanwhile=lambda: None):
    """Each health that rank 0 has in that time."""
    seen, until = set(), time.monotonic() + 2 * STALL_AFTER
    wait_for(lambda: (meanwhile(), seen.add(daemon.health(0))) and time.monotonic() > until)
    return seen


class Rank:
    def __init__(self, engine, api):
        self.engine, self.api = engine, api
        for one in (engine, api):
            one.engine(batch=0, num_requests_running=0, num_requests_waiting=0).count(TOKENS, 0).count(ARRIVALS, 0)

    def load(self):
        self.engine.engine(max_gpu_block_num=400, available_gpu_block_num=300)
        return self

    def work(self, running, waiting=0):
        self.engine.set("fastdeploy:num_requests_running", running).set("fastdeploy:num_requests_waiting", waiting)
        return self

    def generate(self):
        self.engine.run(STOP_TICKER + TICKER.format(name=TOKENS))
        return self

    def hang(self):
        """Its last token is made during this call."""
        self.engine.run(STOP_TICKER)
        self.engine.count(TOKENS)
        return self

    def receive(self, requests=True):
        self.api.run(STOP_TICKER + (TICKER.format(name=ARRIVALS) if requests else ""))
        return self

    def stop_engine(self):
        self.engine.signal(signal.SIGSTOP)
        wait_for(lambda: ") T " in Path(f"/proc/{self.engine.pid}/stat").read_text())
        return self
