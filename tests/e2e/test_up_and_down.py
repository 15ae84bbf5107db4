"""Whether a rank is there, where the shards alone would mislead."""

import json
import os
import signal
import socket
import sys
import time

import pytest
from harness.exporter import command, dump
from harness.host import OWN_PIDS, require_root, wait_for
from harness.rank import TOKENS, Rank
from harness.servers import LOCAL
from harness.writers import NEWEST, client_environment

RUNNING = "fastdeploy:num_requests_running"


def standing(daemon):
    [rank] = daemon.status()["ranks"]
    return rank["state"], rank["health"]


def doctor(*arguments):
    return [finding["code"] for finding in json.loads(command("doctor", "--json", *arguments).stdout)["findings"]]


def test_a_fresh_start_sees_a_dead_engine_behind_its_idle_child(writer, serve, root):
    engine = writer(0).engine(num_requests_running=7)
    engine.fork()
    engine.kill()
    assert standing(serve()) == ("down", "down") and doctor(root) == ["rank_down"]


def test_an_engine_whose_id_is_a_number_but_no_pid_is_alive_beside_its_child(writer, serve):
    writer(0, id=1).engine().fork()
    assert standing(serve()) == ("up", "idle")


@pytest.mark.parametrize("settings", [{}, {"liveness": "none"}], ids=["auto", "none"])
def test_a_death_outlasts_mark_process_dead_and_a_reload(writer, serve, settings):
    rank = Rank(writer(0), writer(0)).load()
    daemon = serve(**settings)
    assert standing(daemon)[0] == "up"
    rank.api.run(f"multiprocess.mark_process_dead({rank.engine.kill().pid})")
    assert daemon.reload() and standing(daemon) == ("down", "down") and daemon.get("/metrics/rank/0").status == 503
    writer(0).engine()
    assert standing(daemon)[0] == "up"


@pytest.mark.parametrize("cleared", [False, True])
def test_a_restart_is_starting(writer, serve, root, cleared):
    rank = Rank(writer(0), writer(0)).load()
    daemon = serve()
    assert standing(daemon) == ("up", "idle")
    rank.engine.kill(), rank.api.kill()
    for shard in root.glob("dp0/*") if cleared else []:
        shard.unlink()
    assert standing(daemon) == ("down", "down")
    rank = Rank(writer(0), writer(0))
    assert daemon.health(0) == "starting"
    rank.load()
    assert standing(daemon) == ("up", "idle")
    daemon.expect_findings()


def test_a_restart_is_starting_to_a_daemon_that_missed_the_death(writer, serve):
    rank = Rank(writer(0), writer(0)).load()
    rank.engine.kill(), rank.api.kill()
    died = time.time()
    wait_for(lambda: time.time() > died + 0.05)  # The times of files and processes are coarse.
    Rank(writer(0), writer(0))
    assert serve().health(0) == "starting"


def test_a_death_that_left_only_counts_is_a_finding(writer, serve):
    rank = Rank(writer(0), writer(0)).load().hang()
    rank.api.count("fastdeploy:prompt_tokens").run(f"multiprocess.mark_process_dead({rank.engine.kill().pid})")
    daemon = serve()
    assert daemon.health(0) == "starting"
    daemon.expect_findings("engine_unseen")
    rank.api.set("fastdeploy:infer_latency", 1)
    assert (daemon.health(0), serve(layout={"engines": 1}).health(0)) == ("unknown", "starting")


def test_the_work_that_an_engine_with_the_same_id_died_with_is_no_stall(writer, serve):
    writer(0, id="a").engine(num_requests_running=3, max_gpu_block_num=390).kill()
    daemon = serve(health={"stall_after": "200ms"})
    assert daemon.health(0) == "down"
    engine = writer(0, id="a").engine()
    assert daemon.health(0) == "unknown"
    engine.engine(max_gpu_block_num=400)
    wait_for(lambda: "may have left that work" in daemon.text("/health"))
    engine.engine(num_requests_running=0)
    assert daemon.health(0) == "idle"
    engine.engine(num_requests_running=1)
    wait_for(lambda: daemon.health(0) == "stalled")


def test_a_worker_with_an_old_engines_id_does_not_stand_in_for_the_new_engine(writer, serve):
    writer(0, id="a").engine(num_requests_running=7).kill()
    daemon = serve()
    assert standing(daemon) == ("down", "down")
    writer(0, id="a").set("fastdeploy:batch_size", 0)
    engine = writer(0, id="b").engine(num_requests_running=1)
    assert daemon.combined()[RUNNING] == 1
    engine.kill()
    assert standing(daemon) == ("down", "down") and RUNNING not in daemon.combined()


def test_one_of_two_engines_dies(writer, serve, root):
    first, second = writer(prefix=[]), writer(prefix=[])
    first.engine(), second.engine()
    daemon = serve()
    daemon.expect_findings("several_engines")
    first.run(f"multiprocess.mark_process_dead({second.kill().pid})")
    daemon.expect_findings("engine_missing")
    assert standing(daemon) == ("up", "down") and f"1 of 2 engines; dead: {second.pid}" in daemon.text("/api/status")
    writer().engine()
    daemon.expect_findings("several_engines")
    assert standing(daemon) == ("up", "idle")


def test_doctor_sees_from_the_shards_that_an_engine_has_gone(writer, configure, root):
    writer().engine()
    writer(prefix=[]).engine().kill()
    assert doctor(root) == ["engine_ended"]
    assert doctor(configure(layout={"engines": 2})) == ["engine_missing"]
    assert doctor(configure(layout={"engines": 1})) == []


def test_an_engine_that_was_relieved_fails_no_probe(writer, serve):
    old = writer().engine().count(TOKENS, 5).count("fastdeploy:prompt_tokens")
    daemon = serve()
    assert standing(daemon) == ("up", "idle")
    writer().engine()
    daemon.expect_findings("several_engines")
    old.kill()
    daemon.expect_findings("engine_ended")
    assert standing(daemon) == ("up", "idle")


def test_the_number_of_engines_that_is_expected(writer, serve):
    daemon = serve(layout={"engines": 2})
    assert daemon.health() == "starting"
    first = writer().engine()
    assert daemon.health() == "starting"
    writer().engine()
    assert daemon.health() == "idle"
    daemon.expect_findings()
    first.kill()
    assert daemon.health() == serve(layout={"engines": 2}).health() == "down"
    daemon.expect_findings("engine_missing")


def test_a_web_service_that_is_reloaded_and_then_wiped(writer, serve, spawn, root, own_user):
    spawn("sh", "-c", "read line", stdin=-1, env=os.environ | {"PROMETHEUS_MULTIPROC_DIR": str(root)})
    old = writer(prefix=own_user).count("hits")
    daemon = serve()
    assert standing(daemon) == ("up", "alive")
    new = writer(prefix=own_user)
    old.kill()
    wait_for(lambda: standing(daemon) == ("up", "alive"))
    assert daemon.scrape("/metrics/root") == {"hits_total": 1} and daemon.own("rank_up") == 1
    assert doctor(root) == [] and not daemon.log("finding")

    new.kill()
    for shard in root.iterdir():
        shard.unlink()
    wait_for(lambda: standing(daemon) == ("down", "down"))
    assert daemon.own("rank_up") == 0 and daemon.get("/metrics/root").status == 503
    fresh = serve()
    assert standing(fresh) == ("down", "down") and fresh.scrape("/metrics/root") == {}
    writer(prefix=own_user)
    wait_for(lambda: standing(daemon) == standing(fresh) == ("up", "alive"))


def test_a_dead_applications_idle_child_is_not_the_application(writer, serve, own_user):
    application = writer(prefix=own_user).set("g", 1)
    application.fork()
    daemon = serve()
    assert standing(daemon) == ("up", "alive")
    application.kill()
    wait_for(lambda: standing(daemon) == ("down", "down"))


def test_a_supervisor_in_python_is_not_taken_for_the_application(writer, serve, spawn, root):
    supervisor = spawn(sys.executable, "-c", "print(flush=True); input()", stdin=-1, stdout=-1,
                       env=os.environ | {"PROMETHEUS_MULTIPROC_DIR": str(root)})
    supervisor.stdout.readline()
    writer(prefix=[]).count("hits").kill()
    assert standing(serve()) == ("down", "unknown")
    for shard in root.iterdir():
        shard.unlink()
    assert serve().health() == "unknown"


@pytest.mark.plain_build
def test_an_application_that_cannot_be_seen_is_not_failed(writer, serve, folder, root):
    require_root()
    writer().count("hits").kill()
    daemon = serve(prefix=OWN_PIDS)
    writer(folder / "other", prefix=["nsenter", f"--target={daemon.pid}", "--pid"])
    assert standing(daemon) == ("down", "unknown")
    inside = command("doctor", "--json", root, prefix=["nsenter", f"--target={daemon.pid}", "--pid", "--mount"])
    assert json.loads(inside.stdout)["ranks"][0]["health"] == "unknown"


@pytest.mark.parametrize("how", ["environment", "flag", "settings"])
def test_gunicorn_is_up_across_a_reload_with_no_request(serve, spawn, folder, root, cleanup, how):
    (folder / "myapp.py").write_text("""
import os, prometheus_client
hits = prometheus_client.Counter("hits", "Hits", ["route"])
open(f"ready-{os.getpid()}", "w").close()
def application(request, start_response):
    hits.labels("/").inc()
    start_response("200 OK", [])
    return []""")
    variable = f"PROMETHEUS_MULTIPROC_DIR={root}"
    (folder / "gunicorn.conf.py").write_text(f"raw_env = [{variable!r}]" * (how == "settings"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arbiter = spawn("env", *[variable] * (how == "environment"), sys.executable, "-m", "gunicorn", "myapp",
                        *[f"--env={variable}"] * (how == "flag"), f"--bind=fd://{listener.fileno()}",
                        pass_fds=[listener.fileno()], cwd=folder, env=client_environment(NEWEST))
        cleanup.callback(arbiter.send_signal, signal.SIGQUIT)
        LOCAL.open(f"http://127.0.0.1:{listener.getsockname()[1]}").close()
    daemon = serve()
    assert standing(daemon) == ("up", "alive")
    arbiter.send_signal(signal.SIGHUP)
    wait_for(lambda: len(list(folder.glob("ready-*"))) == 2 and daemon.status()["writers"]["alive"] == 0)
    wait_for(lambda: standing(daemon) == ("up", "alive"))
    assert serve().health() == ("unknown" if how == "settings" else "alive")
    arbiter.send_signal(signal.SIGQUIT)
    arbiter.wait()
    wait_for(lambda: standing(daemon)[0] == "down")


@pytest.mark.parametrize("worker_has_written", [True, False])
def test_a_gauge_that_was_set_before_the_server_became_a_daemon(writer, serve, root, worker_has_written):
    starter = writer(prefix=[]).set("pool", 10, "livemax")
    daemon = serve()
    assert daemon.scrape() == {"pool": 10}
    master = starter.fork()
    worker = master.fork()
    if worker_has_written:
        worker.count("hits")
    starter.kill()
    wait_for(lambda: daemon.status()["shards"]["dead"] == 0)
    wait_for(lambda: "became a daemon" in daemon.text("/api/explain?metric=pool"))
    assert daemon.scrape()["pool"] == dump(root)["pool"] == 10
    master.kill(), worker.kill()
    wait_for(lambda: "pool" not in daemon.scrape())
