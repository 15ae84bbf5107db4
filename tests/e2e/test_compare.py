"""compare, against recorded scrapes, the client's own endpoint, and sources that misbehave."""

import gzip
import json
import os
import socket
import threading

import pytest
from harness.exporter import Repeating, command
from harness.recordings import FASTDEPLOY, Recording
from harness.writers import NEWEST

ENDPOINT = """
import threading, time, wsgiref.simple_server as wsgi
registry = prometheus_client.CollectorRegistry()
multiprocess.MultiProcessCollector(registry)
prometheus_client.PlatformCollector(registry)
app = prometheus_client.make_wsgi_app(registry)
if {counted}:
    # A slow endpoint, which counts itself among the requests in progress.
    slow = lambda *request, app=app: time.sleep(0.1) or app(*request)
    app = metric("Gauge", "in_progress", multiprocess_mode="livesum").track_inprogress()(slow)
wsgi.WSGIRequestHandler.log_message = lambda *_: None
server = wsgi.make_server("127.0.0.1", 0, app)
threading.Thread(target=server.serve_forever, daemon=True).start()
result = server.server_port"""


def compare(*arguments, **options):
    """The differences by cause, once the text and the exit status are seen to agree with them."""
    done, text = command("compare", "--json", *arguments, **options), command("compare", *arguments, **options)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    differences = {cause: {row["series"]: (row["server"], row["exporter"]) for row in rows}
                   for cause, rows in report["differences"].items() if rows}
    assert done.returncode == text.returncode == ("unexplained" in differences)
    assert report["series"] == report["agreed"] + report["moved"] + sum(map(len, differences.values()))
    assert all(min(rows) in text.stdout for rows in differences.values())
    return differences


def refusal(*arguments, **options):
    done = command("compare", *arguments, timeout=60, **options)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done
    return done.stderr


@pytest.fixture
def endpoint(writer, root):
    """Serves a directory with the client's own collector, and returns the URL."""

    def start(directory=root, counted=False):
        return f"http://127.0.0.1:{writer(directory, NEWEST).run(ENDPOINT.format(counted=counted))}/metrics"

    return start


@pytest.fixture
def saved(folder):
    def save(content):
        (folder / "scrape").write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder / "scrape"

    return save


@pytest.fixture
def raw_server(cleanup):
    """Answers each request with the chunks of bytes that `reply(request)` gives, and then holds the connection."""

    def start(reply):
        listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))

        def answer():
            try:
                while True:
                    with listener.accept()[0] as connection:
                        for chunk in reply(connection.recv(1 << 16)):
                            connection.sendall(chunk)
                        connection.recv(1)
            except OSError:
                pass

        threading.Thread(target=answer, daemon=True).start()
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    return start


def ok(body, length=None):
    return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (length or len(body), body)


@pytest.mark.parametrize("name", FASTDEPLOY)
def test_every_recorded_difference_has_its_cause(spawn, folder, root, saved, name):
    recording = Recording(name).replay(spawn, folder)
    causes = {"fastdeploy-2.6-restarted": {"dead_writer"}, "fastdeploy-2025-11": {"only_in_memory", "rule"},
              "fastdeploy-no-metrics-port": {"rule"}, "fastdeploy-shared-directory": {"rule"}}
    for rank in recording.endpoints:
        flags = ["--rank", rank] * (len(recording.endpoints) > 1)
        expected = causes.get(name, set()) if rank == "0" else set()
        assert compare(saved(recording.builtin_text(rank)), root, *flags).keys() == expected


def test_another_ranks_scrape_is_unexplained_and_a_choice_of_rank_is_asked_for(spawn, folder, root, saved):
    scrape = saved(Recording("fastdeploy-2.6-siblings").replay(spawn, folder).builtin_text("1"))
    assert compare(scrape, root, "--rank", 0)["unexplained"]["fastdeploy:generation_tokens_total"] == ("719.0", "462.0")
    assert "has the ranks 0, 1" in refusal(scrape, root)
    assert "there is no rank 2" in refusal(scrape, root, "--rank", 2)


def test_each_cause_against_the_clients_own_endpoint(writer, endpoint, configure):
    writer(client=NEWEST).set("busy", 7).count("jobs", 1).kill()
    one = writer(client=NEWEST).set("busy", 1).count("jobs", 2).count("debug").observe("h", 0.1, [1, 1.5e10])
    one.count("http", 1, {"path": "/a"}).count("http", 2, {"path": 'a"\\\né'}).set("depth", 4, "all")
    rules = [{"match": "debug*", "drop": True}, {"match": "http*", "drop_labels": ["path"]},
             {"match": "depth", "within_rank": "max"}]
    differences = compare(endpoint(), configure(rules=rules, labels={"model": "ernie"}))
    assert [series.partition("{")[0] for series in differences.pop("only_in_memory")] == ["python_info"]
    assert differences == {
        "dead_writer": {"busy": ("8.0", "1.0")},
        "rule": {"debug_total": ("1.0", None), "http_total": (None, "3.0"), 'http_total{path="/a"}': ("1.0", None),
                 r'http_total{path="a\"\\\né"}': ("2.0", None), "depth": (None, "4.0"),
                 f'depth{{pid="{one.pid}"}}': ("4.0", None)}}


@pytest.mark.concurrent
def test_values_that_move_are_allowed_for(writer, endpoint, root):
    writer(client=NEWEST).begin("""
import random, time
for step in range(10**6):
    metric("Counter", "c", {"l": step // 500}).inc(0.1)
    metric("Histogram", "h").observe(random.random())
    metric("Gauge", "g", multiprocess_mode="livesum").set(random.random())
    time.sleep(0.001)""")
    url = endpoint(counted=True)
    for _ in range(3):
        assert compare(url, root).keys() == {"only_in_memory"}


def test_moving_hides_no_real_difference(writer, endpoint, root, folder):
    ours = writer().count("c", 1e6).set("still", 1)
    theirs = writer(folder / "other", NEWEST).count("c", 2e6).count("c", 1, {"l": "lost"}).set("still", 2)
    with Repeating(lambda: [one.count("c") for one in (ours, theirs)]):
        differences = compare(endpoint(folder / "other"), root)
    assert differences["unexplained"].keys() == {"c_total", 'c_total{l="lost"}', "still"}


def test_a_saved_scrape_may_lag_only_behind_a_server_that_is_seen_to_work(writer, root, saved):
    one = writer().count("rare", 5).count("busy", 5).count("new")
    scrape = saved("rare_total 4\nbusy_total 4\n")
    assert compare(scrape, root)["unexplained"].keys() == {"rare_total", "busy_total", "new_total"}
    with Repeating(lambda: one.count("busy")):
        assert compare(scrape, root) == {}
        assert compare(saved("rare_total 6\nbusy_total 4\n"), root) == {"unexplained": {"rare_total": ("6.0", "5.0")}}


@pytest.mark.parametrize("text", [
    "a:b_total 2\n", "\ufeff# TYPE a:b_total counter\r\na:b_total 2.0 1700000000\r\n", "a:b_total 2\na:b_total 2",
    "# TYPE a_b counter\na_b_total 2.0\n# EOF\n"])
def test_however_the_scrape_was_saved(writer, root, saved, text):
    writer(3).count("a:b", 2)
    assert compare(saved(text), root) == compare("-", root, input=text) == {}


def test_a_series_sent_twice_must_agree_twice(writer, root, saved):
    writer().count("c", 2)
    assert compare(saved("c_total 2\nc_total 3\nc_total 2\n"), root) == {"unexplained": {"c_total": ("3.0", "2.0")}}


def test_views(writer, root, saved):
    for rank in range(2):
        writer(rank).count("c", rank + 1)
    assert compare(saved('c_total{dp="0"} 1\nc_total{dp="1"} 2\n'), root) == {}
    assert compare(saved("c_total 3\n"), root, "--view", "combined") == {}
    assert compare(saved("c_total 3\n"), root, "--view", "ranks").keys() == {"unexplained"}


def test_what_we_cannot_read_is_not_put_down_to_memory(writer, root, saved):
    scrape = saved("c_total 1\nd_total 1\n")
    assert "hold none of the metrics" in refusal(scrape, root)
    writer().count("c")
    assert compare(scrape, root) == {"only_in_memory": {"d_total": ("1.0", None)}}
    (root / "counter_2.db").write_bytes(b"not a shard")
    assert compare(scrape, root) == {"unexplained": {"d_total": ("1.0", None)}}


def test_a_redirect_a_password_and_no_path(writer, root, raw_server):
    def reply(request):
        if b"Authorization: Basic dXNlcjpzM2NyOnQ=\r\n" not in request:
            return [b"HTTP/1.1 401 Unauthorized\r\n\r\n"]
        if request.startswith(b"GET /metrics "):
            return [b"HTTP/1.1 307 Temporary Redirect\r\nLocation: %s/metrics/\r\n\r\n" % url.encode()]
        return [b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", b"4\r\nc_to\r\n6\r\ntal 1\n\r\n0\r\n\r\n"]

    writer().count("c")
    url = raw_server(reply)
    done = command("compare", url.replace("//", "//user:s3cr%3At@"), root)
    assert done.returncode == 0 and url in done.stdout and "s3cr" not in done.stdout
    assert f"cannot read {url}: it answers 401 Unauthorized" in refusal(url.replace("//", "//user:wrong@"), root)


@pytest.mark.parametrize("chunks, cause", [
    ([], "had not finished after 1 s"),
    ([ok(b"c_total 1\n", length=99)], "had not finished after 1 s"),
    ([ok(b"", length=1 << 40)], "larger than 128.0 MiB"),
    ([ok(b"<!DOCTYPE html>\x1b[2J")], r"""line 1: expected a metric's name, in "<!DOCTYPE html>\u001b[2J"""),
    ([ok(b"# nothing\n")], "it has no series"),
    ([b"SSH-2.0-OpenSSH\r\n\r\n"], "not whole HTTP"),
    ([b"HTTP/1.1 503 Service Unavailable\r\n\r\n"], "it answers 503"),
    ([b"HTTP/1.1 302 Found\r\nLocation: /metrics\r\n\r\n"], "keeps redirecting"),
    ([b"HTTP/1.1 302 Found\r\nLocation: http://127.0.0.2/\r\n\r\n"], "redirects away from its host"),
])
def test_a_server_that_hangs_or_is_not_metrics(root, raw_server, chunks, cause):
    assert cause in refusal(raw_server(lambda _: chunks), root, "--timeout", 1)


@pytest.mark.plain_build
def test_a_source_without_end(root, raw_server, saved):
    endless = [b"HTTP/1.0 200 OK\r\n\r\n"] + [b"#" * (1 << 20)] * 200
    for source in (raw_server(lambda _: endless), "/dev/zero"):
        assert "larger than 128.0 MiB" in refusal(source, root, "--timeout", 50)
    assert "more than 1000000 series" in refusal(saved("a 1\n" * 1_000_001), root)


def test_other_sources_that_cannot_be_read(root, folder, saved):
    os.mkfifo(folder / "pipe")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for source, cause in [
            (folder / "pipe", "had not finished after 1 s"), (folder, "Is a directory"),
            ("localhost:8000/metrics", "a URL starts with http://"), ("http://127.0.0.1:99999/", "not a valid URL"),
            (f"http://127.0.0.1:{closed.getsockname()[1]}", "Connection refused"),
        ]:
            assert cause in refusal(source, root, "--timeout", 1)
    for content in (gzip.compress(b"c_total 1\n", mtime=0), "c_total 1\n".encode("utf-16")):
        assert "line 1 is not UTF-8 text" in refusal(saved(content), root)
