"""With no file and no flag: every recording, real web servers, and what people's directories hold."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest
from harness import recordings, shards
from harness.exporter import USAGE, Daemon, Server, command, dump, of_shards, output
from harness.exposition import named, parse, values
from harness.host import EXPORTER, NOBODY, OWN_PIDS, PROJECT, as_user, require_root, tool, wait_for
from harness.servers import LOCAL
from harness.writers import NEWEST, client_environment

APPLICATION = """
import os
from prometheus_client import Counter, Gauge

hits, size = Counter("hits", "Requests"), Gauge("size", "Declared without a mode")
ballast = b"x" * 50_000_000

def hit():
    hits.inc()
    size.set(1)
    return b"%d" % os.getpid()

def application(request, start_response):
    start_response("200 OK", [])
    return [hit()]

async def asynchronous(scope, receive, send):
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": hit()})
"""
EXIT_HOOK = """
import glob, os
def child_exit(server, worker):
    for path in glob.glob(f"{os.environ['PROMETHEUS_MULTIPROC_DIR']}/*_{worker.pid}.db"):
        os.remove(path)
"""
GUNICORN = [sys.executable, "-m", "gunicorn", "site_under_test", "--bind=fd://{fd}", "--max-requests=4"]
SERVERS = {
    "gunicorn": [*GUNICORN, "--workers=2"],
    "gunicorn with an exit hook": [*GUNICORN, "--workers=1", "--config=hook.py"],
    "gunicorn as another user": [*GUNICORN, "--workers=2", "--preload", "--user=nobody", "--worker-tmp-dir=/dev/shm"],
    "uwsgi": ["uwsgi", "--plugin=python3", "--module=site_under_test", "--master", "--processes=2", "--die-on-term",
              "--http-socket=fd://{fd}"],
    "uvicorn": [sys.executable, "-m", "uvicorn", "site_under_test:asynchronous", "--fd={fd}", "--workers=2",
                "--lifespan=off"],
}


@pytest.mark.parametrize("name", recordings.FASTDEPLOY + recordings.VLLM + recordings.SGLANG)
def test_a_recording_is_served_as_under_its_profile(spawn, folder, root, cleanup, name):
    """The tests of each server hold that profile to the server's own figures."""
    recordings.Recording(name).replay(spawn, folder)
    profile = name.split("-")[0]
    daemon = Daemon(folder / "log", [root])
    cleanup.callback(daemon.stop)
    for view, route in {"ranks": "ranks", "combined": "combined", "gateway": "view/gateway"}.items():
        expected = dump(root, "--profile", profile, "--view", view)
        for served in daemon.scrape(f"/metrics/{route}"), dump(root, "--view", view):
            assert served and repr(served) == repr(expected)  # Some values are NaN.
    assert daemon.status()["layout"]["profile"] == profile and daemon.health() in ("idle", "busy")
    assert set(daemon.findings()) <= {"metric_inexact", "several_engines", "metric_missing"}


@pytest.mark.parametrize("name", SERVERS)
def test_a_web_server_under_run(spawn, folder, cleanup, name):
    if "user" in name:
        require_root()
    tool(SERVERS[name][0])
    (folder / "site_under_test.py").write_text(APPLICATION)
    (folder / "hook.py").write_text(EXIT_HOOK)
    with socket.create_server(("127.0.0.1", 0)) as listener, open(folder / "log", "w") as log:
        words = [word.format(fd=listener.fileno()) for word in SERVERS[name]]
        server = spawn(EXPORTER, "run", "--log.format=json", "--web.listen-address=127.0.0.1:0", "--", *words,
                       pass_fds=[listener.fileno()], cwd=folder, stderr=log, env=client_environment(NEWEST))
        cleanup.callback(server.wait)
        cleanup.callback(server.terminate)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    exporter = Server(folder / "log")
    for total in range(1, 21):
        LOCAL.open(url).read()
        assert exporter.scrape()["hits_total"] == total
    wait_for(lambda: 1 <= len(named(exporter.scrape(), "size")) <= 4)
    wait_for(lambda: exporter.everything("/metrics").get("process_resident_memory_bytes", 0) > 50_000_000)
    assert exporter.health() == "alive"
    exporter.expect_findings()
    server.terminate()
    wait_for(lambda: exporter.log("stopping"))
    assert [line for line in exporter.log("finding") if line["level"] != "info"] == []


def test_the_profile_none_is_pythons_collector(writer, serve, collect, root):
    writer().set("g", 1, "all").count("c", 1)
    gone = [writer().set("g", 2, "all").count("c", 10).kill() for _ in range(3)]
    daemon = serve(profile="none")
    assert daemon.everything() == parse(output("dump", root, "--profile=none")) == collect(root)
    (root / f"counter_{gone[0].pid}.db").unlink()
    assert daemon.everything() == collect(root) and not USAGE & set(daemon.everything("/metrics"))


def test_a_file_that_names_no_profile_need_not_suit_every_server(writer, serve, configure):
    server = writer().count("c")
    daemon = serve(labels={"engine": "v8"})
    assert daemon.scrape() == {'c_total{engine="v8"}': 1}
    server.set("vllm:num_requests_running", 1)
    daemon.expect_findings("profile_mismatch")
    assert command("dump", configure(labels={"engine": "v8"}, profile="auto")).returncode == 2


@pytest.mark.parametrize("live, dead, served", [
    ([3, 4], [5, 6], {"live0": 3, "live1": 4}),
    ([0], [0, 0], {"live0": 0}),
    ([0], [5, 6, 0], {"live0": 0, "dead1": 6}),
    ([], [5, 6], {"dead1": 6}),
    ([], [0, 0], {"dead1": 0}),
], ids=["recycled", "never set", "set by a job", "all have ended", "all have ended at 0"])
def test_a_gauge_without_a_mode(writer, serve, root, configure, live, dead, served):
    for number, value in enumerate(dead):
        writer(id=f"dead{number}").set("g", value, "all").kill()
        shards.next_file_time()
    for number, value in enumerate(live):
        writer(id=f"live{number}").set("g", value, "all")
    expected = {f'g{{pid="{id}"}}': value for id, value in served.items()}
    assert serve().scrape() == dump(root) == expected
    [explained] = json.loads(output("explain", "g", "--json", root))["families"][0]["ranks"]
    assert {one["series"]: float(one["value"]) for one in explained["series"] if one["value"]} == expected
    assert len(dump(configure(rules=[{"match": "g", "within_rank": "all"}]))) == len(live + dead)
    output("compact", configure(compaction={"follow_rules": True}))
    assert dump(root) == expected and len(os.listdir(root)) <= len(live) + 1


def test_a_live_writer_overrules_a_dead_one_as_soon_as_it_sets_the_series(writer, serve):
    writer(id="old").set("done", 5, "all", {"job": "a"}).set("done", 6, "all", {"job": "b"}).kill()
    new = writer(id="new").set("done", 0, "all", {"job": "a"})
    daemon = serve()
    assert values(daemon.scrape(), "done", pid="old") == [5, 6]
    new.set("done", 7, "all", {"job": "a"})
    assert daemon.scrape() == {'done{job="a",pid="new"}': 7, 'done{job="b",pid="old"}': 6}


def test_a_stalled_ranks_own_port_is_not_offered_to_the_router(writer, serve):
    writer(0).engine(num_requests_running=1, batch_size=1)
    daemon = serve(layout={"ranks": 1, "rank_listen_base": "127.0.0.1:0"}, health={"stall_after": "200ms"})
    wait_for(lambda: daemon.get("/metrics", port=daemon.rank_port(0)).status == 503)
    assert daemon.health() == "stalled" and daemon.scrape("/metrics/rank/0")


def test_with_no_root_the_service_is_discovered(writer, root):
    """In a pid namespace of its own, where it is the only one."""
    require_root()
    server = writer(prefix=OWN_PIDS).count("c", 2)
    inside = ["nsenter", "--pid", "--mount", f"--target={server.pid}"]
    assert of_shards(parse(output("dump", prefix=inside))) == {"c_total": 2}
    assert str(root) in output("doctor", "--config.file", PROJECT / "config/config.yaml", prefix=inside)
    refused = command("compact", prefix=inside)
    assert refused.returncode == 2 and "no root" in refused.stderr


def test_a_file_that_names_no_root_is_read_once():
    """A pipe has nothing to give a second time."""
    assert "root by discover, 0 ranks expected, profile vllm" in output("check-config", "/dev/stdin",
                                                                        input="profile: vllm\n")


def test_folders_of_shards_that_are_not_served(writer, serve, root):
    writer().count("c", 3)
    writer(root / "worker").count("c", 4)
    writer(root / "jobs/beat").count("c", 5)
    (root / "empty").mkdir()
    daemon = serve()
    daemon.expect_findings("directory_ignored")
    assert {one["subject"] for one in daemon.status()["findings"]} == {f"{root}/worker", f"{root}/jobs/beat"}
    listed = serve(layout={"ranks": [{"rank": 0, "dir": f"{root}/worker"}, {"rank": 1, "dir": f"{root}/jobs/beat"}]})
    assert listed.combined() == {"c_total": 12} and "directory_ignored" not in listed.findings()


@pytest.mark.parametrize("second, findings", [("a fork", []), ("another engine", []),
                                              ("another server", ["several_servers"])])
def test_two_servers_in_one_directory(writer, serve, second, findings):
    first = writer(client=NEWEST, prefix=[])
    other = first.fork() if second == "a fork" else writer(client=NEWEST, prefix=[])
    for server, engine in (first, 0), (other, int(second == "another engine")):
        server.set("vllm:num_requests_running", 1, "mostrecent", {"engine": engine})
    serve().expect_findings(*findings)


def test_dead_shards_that_pile_up_and_the_remedy(writer, serve, root, configure):
    writer().count("c", 0)
    for number in range(300):
        shards.write(root / f"counter_job{number}.db", shards.counter("c", 1))
        shards.write(root / f"gauge_all_job{number}.db", shards.gauge("g", 1))
    daemon = serve()
    daemon.expect_findings("shards_piling_up")
    before = daemon.scrape()
    configure(compaction={"enabled": True, "follow_rules": True, "interval": "100ms"})
    assert daemon.reload()
    wait_for(lambda: len(os.listdir(root)) == 3)
    assert daemon.scrape() == before and len(before) == 2
    daemon.expect_findings()


def test_a_log_that_nobody_reads_holds_nothing_up(writer, root, spawn):
    ours, theirs = os.pipe()
    daemon = spawn(EXPORTER, root, "--log.format=json", "--web.listen-address=127.0.0.1:0", stderr=theirs)
    with open(ours) as log:
        lines = map(json.loads, log)
        address = next(line["address"] for line in lines if line["msg"] == "listening")
        next(line for line in lines if line.get("code") == "no_shards")
        with open(f"/proc/self/fd/{theirs}", "wb", 0) as filler:
            os.set_blocking(filler.fileno(), False)
            while filler.write(b"\n" * 4096):
                pass
        writer().count("c")
        assert b"\nc_total 1.0" in LOCAL.open(f"http://{address}/metrics", timeout=10).read()
        daemon.send_signal(signal.SIGTERM)
        assert daemon.wait(4) == 0
    os.close(theirs)


def test_a_slow_lookup_of_root_owner_holds_up_no_scrape(writer, serve, configure, folder):
    require_root()
    writer().count("c")
    (folder / "getent").write_text(f"#!/bin/sh\ntouch {folder}/asked\nexec sleep 600\n")
    (folder / "getent").chmod(0o755)
    daemon = serve(prefix=["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /usr/bin/getent; exec "$@"',
                           folder / "getent"])
    configure(root_owner="in-ldap")
    daemon.signal(signal.SIGHUP)
    wait_for((folder / "asked").exists)
    refused = "reload failed; keeping the old configuration"
    assert daemon.scrape() == {"c_total": 1} and not daemon.log(refused)
    assert "timed out" in wait_for(lambda: daemon.log(refused))[0]["error"]


def test_compaction_keeps_to_the_run_that_is_served(writer, serve, folder):
    served, other = folder / "run_a", folder / "run_b"
    writer(served).engine()
    daemon = serve(root=f"{folder}/run_*", compaction={"enabled": True, "interval": "100ms"})
    daemon.scrape()
    writer(other).engine()
    for directory in other, served:
        shards.write(directory / "counter_gone.db", shards.counter("c", 1))
    wait_for(lambda: not list(served.glob("*gone*")))
    assert [path.name for path in other.glob("counter_*")] == ["counter_gone.db"]


def test_a_directory_that_is_served_is_spared_by_the_tmp_cleaner(writer, serve, folder, root):
    writer(0).count("c")
    shards.write(folder / "unserved/counter_1.db")
    serve().scrape()
    for path in folder.rglob("*.db"):
        os.utime(path, (0, 0))
    subprocess.run([tool("systemd-tmpfiles"), "--clean", "-"], input=f"d {folder} - - - am:1d\n", text=True, check=True)
    assert [path.parent for path in folder.rglob("*.db")] == [root / "dp0"]


def test_another_users_processes_give_no_usage_and_no_finding(writer, serve, root):
    require_root()
    root.chmod(0o777)
    writer(prefix=as_user(NOBODY)).count("c")
    daemon = serve(prefix=OWN_PIDS)
    assert not USAGE & set(daemon.everything("/metrics"))
    daemon.expect_findings()
