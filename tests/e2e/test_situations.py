"""What each server can be doing, and the health that it must then have."""

import json
import os
import shutil
import signal
import time

import pytest
from harness.exporter import Repeating, command
from harness.exposition import values
from harness.host import OWN_PIDS, free_ports, require_root, wait_for
from harness.stand_ins import BRISK, SERVERS, STALL_AFTER, healths_for, reach

# The sanitizers have these paths in test_asking.py and test_chaos.py.
pytestmark = pytest.mark.plain_build
EACH_SERVER = pytest.mark.parametrize("name", SERVERS)
WITH_RANKS = pytest.mark.parametrize("name", ["vllm", "sglang"])
ASKED_OR_NOT = pytest.mark.parametrize("ask", [True, False])
GATEWAY = "/metrics/view/gateway"


def load_of(daemon, route=GATEWAY):
    view = daemon.scrape(route)
    return [values(view, f"vllm:{name}")[0] for name in ("num_requests_running", "num_requests_waiting",
                                                         "kv_cache_usage_perc")]


def probes(daemon):
    return [daemon.get(f"/health{probe}").status for probe in ("", "/ready", "/live")]


def place_of(name, layout, root):
    """FastDeploy's ranks are directories."""
    return root / "dp0" if layout and name == "fastdeploy" else root


@pytest.fixture
def serving(stand_in, serve, root):
    """A server that has served, and its daemon."""

    def start(name, ask=True, settings={}, **options):
        server = stand_in(name, place=place_of(name, settings.get("layout"), root), **options).ready()
        daemon = serve(health=BRISK, server={"ask": ask}, **settings)
        reach(daemon, "idle")
        return server, daemon

    return start


@EACH_SERVER
@pytest.mark.parametrize("layout", [{}, {"ranks": 1}])
@pytest.mark.parametrize("is_restart", [False, True])
def test_it_is_starting_from_its_command_until_it_can_serve(stand_in, serve, root, name, layout, is_restart):
    place = place_of(name, layout, root)
    if is_restart:
        stand_in(name, place=place).ready().kill()
        wait_for(lambda: time.time() > max(path.stat().st_mtime for path in place.iterdir()) + 0.1)
    server = stand_in(name, place=place)
    daemon = serve(health={"stall_after": "8s"}, layout=layout)

    def probe():
        for path, status in {"/health": 503, "/health/ready": 503, "/health/live": 200}.items():
            reply = daemon.get(path)
            assert reply.status == status and reply.body.startswith(b"starting"), reply.body

    with Repeating(probe):
        assert healths_for(daemon, 0.5) == {"starting"} and daemon.findings() == {}
        server.load()
        assert healths_for(daemon, 1) == {"starting"} and daemon.get(GATEWAY).status == 503
    server.open()
    reach(daemon, "idle")
    assert probes(daemon) == [200, 200, 200] and server.asked("POST") == []


def test_a_rank_that_dies_as_it_loads_is_down_though_its_command_lives(stand_in, serve):
    server = stand_in("fastdeploy").load()
    daemon = serve()
    assert daemon.health() == "starting"
    server.signal_engine(signal.SIGKILL)
    reach(daemon, "down")
    assert probes(daemon) == [503, 503, 503]


def test_sglang_is_starting_until_its_own_first_request_is_done(stand_in, serve):
    server = stand_in("sglang").load().hang()
    daemon = serve(health=BRISK)
    server.open().send()
    assert healths_for(daemon) == {"starting"}
    server.work()
    reach(daemon, "busy")


@EACH_SERVER
def test_a_rank_that_has_served_is_past_starting_for_a_daemon_that_cannot_see_it(stand_in, serve, name):
    require_root()
    server = stand_in(name).load()
    daemon = serve(prefix=OWN_PIDS, health={"stall_after": "8s"}, server={"url": server.url})
    assert healths_for(daemon, 1) == {"starting"}
    server.open().complete()
    reach(daemon, "idle")
    assert serve(prefix=OWN_PIDS).health() == "idle"
    assert serve(prefix=OWN_PIDS, server={"url": f"http://127.0.0.1:{free_ports()}"}).health() == "idle"


def test_a_sidecar_that_is_told_of_a_server_awaits_it(serve):
    require_root()
    for settings in {"layout": {"ranks": 2}}, {"server": {"url": f"http://127.0.0.1:{free_ports()}"}}:
        daemon = serve(prefix=OWN_PIDS, **settings)
        assert daemon.health() == "starting" and probes(daemon) == [503, 503, 200]


@EACH_SERVER
def test_stale_gauges_end_as_idle_with_no_load(serving, name):
    server, daemon = serving(name)
    server.leave_stale(4)
    wait_for(lambda: server.asked("POST"))
    reach(daemon, "idle")
    assert healths_for(daemon) == {"idle"} and load_of(daemon) == [0, 0, 0] and len(server.asked("POST")) == 1


@ASKED_OR_NOT
def test_gauges_of_clients_that_have_left_are_no_load_and_no_stall(serving, ask):
    server, daemon = serving("vllm", ask, ranks=2, old=True)
    server.send(rank=0).leave_stale(4, rank=1).do("count_ended(count=4)")
    wait_for(lambda: load_of(daemon) == [1, 0, 0.01])
    assert "stalled" not in healths_for(daemon)
    assert load_of(daemon, f"{GATEWAY}/rank/1") == [0, 0, 0] and 'model_name="m"' in daemon.text(f"{GATEWAY}/rank/1")
    assert daemon.health(1) == "unknown" and probes(daemon) == [200, 200, 200] and "rank_unsettled" in daemon.findings()


@WITH_RANKS
def test_an_idle_rank_beside_a_busy_one_is_left_alone(serving, name):
    server, daemon = serving(name, ranks=2)
    assert healths_for(daemon, rank=1, meanwhile=server.complete) <= {"idle", "busy"} and daemon.health(1) == "idle"
    assert server.asked("POST") == []


@ASKED_OR_NOT
def test_a_rank_that_runs_empty_batches_beside_a_busy_one(serving, ask):
    server, daemon = serving("sglang", ask, ranks=2)
    server.send().send().send().leave_stale(1, rank=1)
    assert "stalled" not in healths_for(daemon)
    wait_for(lambda: load_of(daemon)[0] == 3)
    assert daemon.health(1) == ("idle" if ask else "unknown")


@WITH_RANKS
@ASKED_OR_NOT
def test_requests_that_wait_for_a_client_or_a_peer_are_neither_a_stall_nor_rest(serving, name, ask):
    server, daemon = serving(name, ask)
    server.defer(35)
    reach(daemon, "busy")
    assert healths_for(daemon) - {"unknown"} == {"busy"} and load_of(daemon)[1] == 35
    assert bool(server.asked("POST")) == ask and (ask or daemon.health() == "unknown")


@ASKED_OR_NOT
def test_an_engine_that_was_scaled_away_counts_for_nothing(serving, ask):
    server, daemon = serving("vllm", ask, ranks=2)
    server.leave_stale(5, rank=1).send().send().do("scale_down()")
    wait_for(lambda: daemon.health() != "down" and daemon.status()["ranks"][1]["health_note"] == "removed")
    assert healths_for(daemon) == {"busy"} and probes(daemon) == [200, 200, 200] and load_of(daemon) == [2, 0, 0.02]
    assert daemon.get("/health/ready/rank/1").status == daemon.get(f"{GATEWAY}/rank/1").status == 503


@EACH_SERVER
@pytest.mark.parametrize("how", ["pause", "sleep"])
def test_a_paused_server_is_not_offered_tested_or_restarted(serving, name, how):
    server, daemon = serving(name, settings={"layout": {"ranks": 1, "rank_listen_base": "127.0.0.1:0"}})
    server.send()
    reach(daemon, "busy")
    server.hang().pause(how)
    reach(daemon, "paused")
    assert healths_for(daemon, meanwhile=lambda: len(server.clients) < 4 and server.send()) == {"paused"}
    assert probes(daemon) == [200, 503, 200]
    own_label = {"vllm": 'engine="0",'}.get(name, "")
    assert daemon.own(f'rank_health{{dp="0",{own_label}health="paused"}}') == 1
    port = daemon.rank_port(0)
    assert [daemon.get(path, port=port).status for path in ("/metrics", "/health/ready", "/health/live/rank/0")] == [
        503, 503, 200]
    assert daemon.get(GATEWAY).status == 503 and server.asked("POST") == [] and daemon.findings() == {}
    server.pause(None).work()
    reach(daemon, "busy")


@pytest.mark.parametrize("key, health", [(None, "paused"), ("unknown to us", "idle")])
def test_cleared_weights_that_have_silenced_the_workers(stand_in, serve, key, health):
    server = stand_in("fastdeploy", key=key).load().open()
    server.complete(key=key)
    server.pause("long sleep")
    daemon = serve(health=BRISK)
    reach(daemon, health)
    assert healths_for(daemon) == {health}


def test_under_one_launcher_all_ranks_need_the_workers_of_the_first(stand_in, serve, writer, root):
    writer(prefix=[], arguments=["-m", "fastdeploy.entrypoints.openai.multi_api_server", "--ports", "1,2"])
    first, second = (stand_in("fastdeploy", place=root / f"dp{rank}") for rank in range(2))
    second.do("WORKERS.clear()")
    first.ready(), second.ready()
    daemon = serve()
    assert daemon.health() == "idle"
    os.kill(first.workers[0], signal.SIGKILL)
    reach(daemon, "down", rank=1)


@EACH_SERVER
def test_a_server_whose_directory_was_removed_is_not_failed(serving, root, name):
    server, daemon = serving(name)
    shutil.rmtree(root)
    assert healths_for(daemon, STALL_AFTER) <= {"unknown", "alive", "idle"} and probes(daemon) == [200, 200, 200]


@EACH_SERVER
@pytest.mark.parametrize("clients", ["wait", "give up"])
def test_a_hang_from_idle(serving, name, clients):
    server, daemon = serving(name)
    assert healths_for(daemon, 0.5) == {"idle"}
    server.hang().send()
    # vLLM counts a request only when it ends.
    if clients == "give up" or name == "vllm":
        wait_for(lambda: server.do("finished.__len__()"))
        server.give_up()
    reach(daemon, "stalled")
    assert probes(daemon) == [503, 503, 503]
    assert "a test request got no answer" in daemon.findings()["rank_stalled"]["seen"]
    assert healths_for(daemon) == {"stalled"}
    server.give_up().work().complete()
    reach(daemon, "idle", never=())


@WITH_RANKS
def test_one_idle_engine_of_two_deadlocks(serving, name):
    server, daemon = serving(name, ranks=2)
    server.send().hang(1)
    reach(daemon, "busy", rank=0)
    with server.send(rank=1).clients.pop():
        wait_for(lambda: server.do("finished.__len__()") == 2)
    reach(daemon, "stalled", rank=1)
    assert daemon.health(0) == "busy"


@EACH_SERVER
def test_a_hang_under_load_whose_clients_give_up(serving, name):
    server, daemon = serving(name)
    server.send().send()
    wait_for(lambda: load_of(daemon)[0] == 2)
    server.hang().give_up()
    reach(daemon, "stalled")


@EACH_SERVER
@ASKED_OR_NOT
def test_a_scheduler_that_steps_and_schedules_nothing(serving, name, ask):
    server, daemon = serving(name, ask)
    server.spin().send()
    reach(daemon, "stalled")
    assert ("server.ask is false" in daemon.get("/health").body.decode()) != ask


@EACH_SERVER
@pytest.mark.parametrize("part, ask", [("engine", True), ("api", True), ("api", False)])
def test_a_stopped_process(serving, name, part, ask):
    server, daemon = serving(name, ask)
    pid = server.engines[0] if part == "engine" else server.api.pid
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: daemon.get("/health/ready").status == 503)
    reach(daemon, "stalled")
    assert "stopped or frozen" in daemon.get("/health").body.decode()
    os.kill(pid, signal.SIGCONT)
    reach(daemon, "idle", never=())


@EACH_SERVER
def test_a_lost_worker_that_writes_no_shard(serving, name):
    server, daemon = serving(name)
    os.kill(server.workers[0], signal.SIGKILL)
    reach(daemon, "down")
    assert probes(daemon) == [503, 503, 503]
    assert f"process {server.workers[0]}" in daemon.findings()["rank_down"]["seen"]


def test_a_worker_with_a_ranks_number_is_that_ranks(stand_in, serve):
    server = stand_in("vllm", ranks=2)
    server.do("WORKERS.__setitem__(0, 'VLLM::Worker_DP1_TP0')")
    os.kill(server.ready().workers[0], signal.SIGSTOP)
    daemon = serve(health=BRISK)
    reach(daemon, "stalled", rank=1)
    assert daemon.health(0) == "idle"


def test_sglang_is_paused_while_it_loads_new_weights(serving):
    server, daemon = serving("sglang")
    update = "gauge('http_requests_active', 'livesum', endpoint='/update_weights_from_disk')"
    server.hang().do(f"{update}.inc()")
    server.send()
    assert healths_for(daemon) == {"paused"}
    server.work().do(f"{update}.dec()")
    reach(daemon, "busy")


def test_a_lost_engine_is_no_scaling_down(serving):
    server, daemon = serving("vllm", ranks=2)
    server.signal_engine(signal.SIGKILL, rank=1)
    reach(daemon, "down", rank=1)


def test_each_of_fastdeploys_ranks_is_asked_at_its_own_port(stand_in, serve, root):
    first, second = (stand_in("fastdeploy", place=root / f"dp{rank}").ready() for rank in range(2))
    daemon = serve(health=BRISK)
    second.pause("sleep")
    reach(daemon, "paused", rank=1)
    os.kill(first.workers[0], signal.SIGKILL)
    reach(daemon, "down", rank=0)
    assert healths_for(daemon, rank=0) == {"down"} and daemon.health(1) == "paused"


def test_an_older_sglang(serving):
    server, daemon = serving("sglang", old=True)
    server.send()
    reach(daemon, "busy")
    assert healths_for(daemon) == {"busy"} and load_of(daemon) == [1, 0, 0.01]
    server.hang()
    reach(daemon, "stalled")


def test_an_sglang_that_is_too_old_to_judge(writer, serve):
    writer().set("sglang:num_running_reqs", 3, "sum").set("sglang:gen_throughput", 90, "sum")
    daemon = serve(health=BRISK)
    reach(daemon, "unknown")
    assert "0.4.4" in daemon.findings()["rank_unsettled"]["remedy"]


@pytest.mark.parametrize("name, flags, remedy", [("vllm", ["--disable-log-stats"], "--disable-log-stats"),
                                                 ("vllm", [], "Rust front end"), ("sglang", [], "--enable-metrics"),
                                                 ("fastdeploy", [], "PROMETHEUS_MULTIPROC_DIR")])
def test_a_server_that_writes_no_statistics(stand_in, serve, name, flags, remedy):
    server = stand_in(name, *flags)
    assert list(serve().findings()) == ["metric_missing"] * len(flags)
    for path in ("/health", "/v1/models"):
        server.misbehave(path, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
    server.open()
    if flags:
        server.do("count_ended()")
    daemon = serve(health=BRISK)
    reach(daemon, "unknown")
    assert remedy in daemon.findings()["metric_missing"]["remedy"] and probes(daemon) == [200, 200, 200]


@EACH_SERVER
def test_a_long_prefill_and_rejected_requests_are_well(serving, name):
    server, daemon = serving(name)
    assert healths_for(daemon, meanwhile=lambda: server.complete(prompt="too long")) == {"idle"}
    server.prefill().send()
    reach(daemon, "busy")
    assert healths_for(daemon) == {"busy"} and server.asked("POST") == []


@EACH_SERVER
def test_an_api_worker_is_replaced(serving, writer, name):
    server, daemon = serving(name)
    assert healths_for(daemon, 1, meanwhile=lambda: writer().count("served").kill()) == {"idle"}


def test_doctor_gives_the_daemons_verdict(serving, root):
    server, daemon = serving("fastdeploy")
    server.send()
    reach(daemon, "busy")
    server.hang()
    reach(daemon, "stalled")
    done = command("doctor", "--json", root)
    report = json.loads(done.stdout)
    [rank] = report["ranks"]
    assert (done.returncode, rank["health"], report["finding_counts"]) == (1, "stalled", {"rank_stalled": 1})
    assert rank["health_since"] == pytest.approx(daemon.status()["ranks"][0]["health_since"], abs=1e-3)


@pytest.mark.parametrize("name, findings", [("fastdeploy", {}), ("vllm", {"rank_unsettled": 1})])
def test_doctor_without_a_daemon_calls_no_hang_busy(stand_in, configure, name, findings):
    server = stand_in(name).ready().send()

    def look():
        report = json.loads(command("doctor", "--json", configure(health=BRISK)).stdout)
        return report["ranks"][0]["health"], report["finding_counts"]

    wait_for(lambda: look() == ("busy", {}))
    server.hang()
    wait_for(lambda: look() == ("unknown", findings))
    assert server.asked() == []
