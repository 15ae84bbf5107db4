"""Django and django-prometheus under a real uWSGI, with the configuration that we ship and with none."""

import os
import signal
import socket

import pytest
from harness.exporter import Repeating
from harness.host import children, example, tool, wait_for
from harness.servers import LOCAL
from harness.writers import NEWEST, client_environment

BY_WORKER_ID = """
import uwsgi
from prometheus_client import values
values.ValueClass = values.MultiProcessValue(uwsgi.worker_id)
"""
APPLICATION = """
from django.conf import settings
settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="test", PROMETHEUS_EXPORT_MIGRATIONS=False,
                   INSTALLED_APPS=["django_prometheus"],
                   MIDDLEWARE=["django_prometheus.middleware.PrometheusBeforeMiddleware",
                               "django_prometheus.middleware.PrometheusAfterMiddleware"])
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path
from prometheus_client import Gauge

last_size = Gauge("site_last_size", "Declared without a mode")
ballast = []

def page(request, size):
    ballast.append(b"x" * size)
    last_size.set(size)
    return HttpResponse("ok")

urlpatterns = [path("<int:size>", page, name="page")]
application = get_wsgi_application()
"""
RESPONSES = 'django_http_responses_total_by_status_total{status="200"}'


class Site:
    def __init__(self, master, port):
        self.master, self.port = master, port

    def get(self, size=1):
        with LOCAL.open(f"http://127.0.0.1:{self.port}/{size}") as reply:
            assert reply.read() == b"ok"


@pytest.fixture
def start_site(root, folder, spawn, cleanup):
    def start(*options, preamble=""):
        (folder / "mysite.py").write_text(preamble + APPLICATION)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            master = spawn(tool("uwsgi"), "--plugin=python3", "--module=mysite", "--master", "--processes=2",
                           "--need-app", "--disable-logging", f"--http-socket=fd://{listener.fileno()}", *options,
                           pass_fds=[listener.fileno()], cwd=folder, start_new_session=True,
                           env=client_environment(NEWEST) | {"PROMETHEUS_MULTIPROC_DIR": str(root)})
            cleanup.callback(master.wait)
            # On SIGINT, a master that is about to replace a worker waits for that one for ever.
            cleanup.callback(os.killpg, master.pid, signal.SIGKILL)
            return Site(master, listener.getsockname()[1])

    return start


@pytest.mark.parametrize("options, preamble", [([], ""), (["--lazy-apps"], ""), ([], BY_WORKER_ID)],
                         ids=["prefork", "lazy", "worker_id"])
def test_recycled_workers_lose_no_request_and_leave_no_pile(serve, start_site, root, options, preamble):
    site = start_site(*options, preamble=preamble)
    site.get()
    settings = example("web")
    daemon = serve(**settings | {"compaction": settings["compaction"] | {"enabled": True, "interval": "200ms"}})
    seen = []

    def look():
        scrape = daemon.everything()
        seen.append((scrape[RESPONSES], scrape["process_cpu_seconds_total"]))

    with Repeating(look):
        for _ in range(2):
            for worker in wait_for(lambda: len(workers := children(site.master.pid)) == 2 and workers):
                os.kill(worker, signal.SIGKILL)
                wait_for(lambda: worker not in children(site.master.pid))
            for _ in range(10):
                site.get()
        # For each type: the master, two workers and an archive.
        wait_for(lambda: all(len(list(root.glob(f"{kind}_*"))) <= 4 for kind in ("counter", "histogram", "gauge")))
    for column in zip(*seen):
        assert list(column) == sorted(column)
    assert seen[-1][0] == 21
    assert 1 <= sum(series.startswith("site_last_size") for series in daemon.scrape()) <= 3
    daemon.expect_findings()


@pytest.mark.parametrize("preamble", ["", BY_WORKER_ID], ids=["pid", "worker_id"])
def test_process_metrics_are_those_of_the_workers(serve, start_site, preamble):
    site = start_site(preamble=preamble)
    site.get(200_000_000)
    daemon = serve()
    assert daemon.everything("/metrics")["process_resident_memory_bytes"] > 200_000_000
