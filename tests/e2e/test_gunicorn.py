"""A real gunicorn with no hooks, under the configuration that we ship for it."""

import os
import signal
import socket
import sys

import pytest
from harness.exporter import Repeating
from harness.host import example, wait_for
from harness.servers import LOCAL
from harness.writers import NEWEST, client_environment

APPLICATION = """
import os, signal
from prometheus_client import Counter, Gauge

served = Counter("myapp_requests", "Requests served")
busy = Gauge("myapp_requests_in_progress", "Requests being served")

def application(request, start_response):
    with busy.track_inprogress():
        served.inc()
        start_response("200 OK", [])
        yield b"%d\\n" % os.getpid()
        if request["PATH_INFO"] == "/hang":
            signal.pause()
"""
SETTINGS = example("web") | {"rules": [{"match": "myapp_requests_in_progress", "within_rank": "livesum"}]}


def served(daemon):
    return {series: value for series, value in daemon.scrape().items() if series.startswith("myapp")}


@pytest.fixture(params=[[], ["--preload"]], ids=["plain", "preload"])
def site(request, root, folder, spawn, cleanup):
    """The URL of three workers, each of which is replaced after five requests."""
    (folder / "myapp.py").write_text(APPLICATION)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arbiter = spawn(sys.executable, "-m", "gunicorn", "myapp", "--workers=3", "--max-requests=5", *request.param,
                        f"--bind=fd://{listener.fileno()}", pass_fds=[listener.fileno()], cwd=folder,
                        env=client_environment(NEWEST) | {"PROMETHEUS_MULTIPROC_DIR": str(root)})
        cleanup.callback(arbiter.wait)
        cleanup.callback(arbiter.send_signal, signal.SIGQUIT)
        return f"http://127.0.0.1:{listener.getsockname()[1]}"


def test_a_worker_killed_in_a_request_leaves_its_count_but_not_its_gauge(serve, site):
    daemon = serve(**SETTINGS)
    with LOCAL.open(f"{site}/hang") as reply:
        worker = int(reply.readline())
        assert served(daemon) == {"myapp_requests_total": 1, "myapp_requests_in_progress": 1}
        os.kill(worker, signal.SIGKILL)
    wait_for(lambda: served(daemon) == {"myapp_requests_total": 1, "myapp_requests_in_progress": 0})
    daemon.expect_findings()


def test_recycled_workers_are_compacted_without_losing_a_request(serve, site, root):
    daemon = serve(**SETTINGS | {"compaction": {"enabled": True, "interval": "100ms"}})
    totals = [0]
    with Repeating(lambda: totals.append(daemon.scrape().get("myapp_requests_total", 0))):
        for _ in range(60):
            with LOCAL.open(site) as reply:
                reply.read()
        # One for each worker, one for the arbiter, and the archive.
        wait_for(lambda: (root / "counter_archive.db").exists() and len(list(root.glob("counter_*"))) <= 5)
    assert totals == sorted(totals) and totals[-1] == 60
