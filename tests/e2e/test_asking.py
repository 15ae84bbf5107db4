"""The rules for asking a server, and stopping one."""

import json
import os
import select
import signal
import socket
import time

import pytest
from harness.exporter import command
from harness.host import EXPORTER, OWN_PIDS, children, free_ports, require_root, wait_for
from harness.stand_ins import BRISK, SERVERS, STALL_AFTER, healths_for, reach

KEY = "sk-0123456789abcdef"
OWN_NETWORK = ["unshare", "--net", "sh", "-c", 'ip link set lo up; exec "$@"', "sh"]
# Opens a port in a writer, as for NCCL or ZeroMQ.
LISTEN = "import socket; declared[{0}] = socket.create_server(('127.0.0.1', {0}), reuse_port=True)"
WAS_TOUCHED = "import select; result = bool(select.select([declared[{0}]], [], [], 0)[0])"


def sent(daemon, kind, outcome):
    series = f'multiproc_exporter_server_requests_total{{kind="{kind}",outcome="{outcome}"}}'
    return daemon.scrape("/-/metrics").get(series, 0)


def reason_for_stall(daemon):
    reach(daemon, "stalled")
    return daemon.get("/health").body.decode()


@pytest.fixture
def bystander(cleanup):
    """A socket that is not the server's."""
    return cleanup.enter_context(socket.create_server(("127.0.0.1", free_ports()), reuse_port=True))


def is_touched(listener):
    return bool(select.select([listener], [], [], 0)[0])


@pytest.mark.concurrent
@pytest.mark.parametrize("name, paths", [("fastdeploy", {"/health", "/v1/models", "/v1/is_paused"}),
                                         ("sglang", {"/v1/models"}),
                                         ("vllm", {"/health", "/is_sleeping", "/is_paused"})])
def test_an_unused_server_gets_only_gets_and_its_other_ports_nothing(stand_in, serve, name, paths):
    server, other = stand_in(name).load().open(), free_ports()
    server.api.run(LISTEN.format(other))
    daemon = serve(health=BRISK)
    reach(daemon, "idle")
    assert healths_for(daemon) == {"idle"} and not server.api.run(WAS_TOUCHED.format(other))
    assert {(one["method"], one["path"]) for one in server.asked()} == {("GET", path) for path in paths}
    assert 0 < sent(daemon, "status", "2xx") <= server.do("asked.__len__()")


def test_a_port_that_the_command_names_and_a_stranger_holds(stand_in, serve, bystander):
    server = stand_in("fastdeploy", "--port", str(bystander.getsockname()[1])).ready().spin().send()
    assert "none of its processes listens on port" in reason_for_stall(serve(health=BRISK))
    assert not is_touched(bystander) and server.asked() == []


def test_a_port_that_a_stranger_shares(stand_in, serve, bystander):
    port = bystander.getsockname()[1]
    server = stand_in("vllm", f"--port={port}").ready().spin().send()
    server.api.run(LISTEN.format(port))
    assert "another program listens there too" in reason_for_stall(serve(health=BRISK))
    assert not is_touched(bystander) and not server.api.run(WAS_TOUCHED.format(port))


@pytest.mark.parametrize("flag", ["--config", "--uds=/a", "--ssl_certfile"])
def test_a_flag_that_puts_the_port_in_doubt(stand_in, serve, flag):
    server = stand_in("vllm", flag, port=free_ports() if flag == "--config" else None).ready().spin().send()
    assert f"started with {flag[:5]}" in reason_for_stall(serve(health=BRISK)) and server.asked() == []


@pytest.mark.plain_build
def test_a_port_in_another_network_namespace(stand_in, serve, bystander):
    require_root()
    port = bystander.getsockname()[1]
    server = stand_in("fastdeploy", f"--port={port}", port=port, prefix=OWN_NETWORK).load()
    daemon = serve(health=BRISK)
    assert daemon.health() == "starting"
    server.open().leave_stale(1)
    assert "another network namespace" in reason_for_stall(daemon) and not is_touched(bystander)


@pytest.mark.plain_build
def test_the_default_port(stand_in, serve):
    require_root()
    server = stand_in("sglang", port=30000, prefix=OWN_NETWORK).load().open()
    serve(prefix=["nsenter", f"--net=/proc/{server.api.pid}/ns/net"])
    wait_for(server.asked)


def test_a_url_for_each_rank_and_none_at_all(stand_in, serve, root):
    first, second = (stand_in("fastdeploy", "--config", place=root / f"dp{rank}", port=free_ports()).ready()
                     for rank in range(2))
    settings = {"health": BRISK, "layout": {"ranks": [0, {"rank": 1, "url": second.url + "/"}]}}
    second.pause("pause")
    assert healths_for(serve(server={"url": first.url, "ask": False}, **settings), 1) == {"idle"}
    assert first.asked() == second.asked() == []
    daemon = serve(server={"url": first.url}, **settings)
    reach(daemon, "paused", rank=1)
    assert daemon.health(0) == "idle" and first.asked()


@pytest.mark.parametrize("host", ["localhost", "[::ffff:127.0.0.1]"])
def test_a_url_with_a_name_or_an_ipv6_address(stand_in, serve, host):
    server = stand_in("fastdeploy", "--config", port=free_ports()).ready().pause("pause")
    reach(serve(health=BRISK, server={"url": f"http://{host}:{server.port}"}), "paused")


def test_no_redirect_and_no_proxy_is_followed(stand_in, serve, bystander):
    elsewhere = f"http://127.0.0.1:{bystander.getsockname()[1]}"
    server = stand_in("vllm").ready().spin().send()
    server.misbehave("/health", f"HTTP/1.1 307 Moved\r\nLocation: {elsewhere}\r\nContent-Length: 0\r\n\r\n")
    daemon = serve(health=BRISK, prefix=["env", f"http_proxy={elsewhere}", f"HTTP_PROXY={elsewhere}"])
    assert "GET /health gives 307" in reason_for_stall(daemon) and not is_touched(bystander)


@pytest.mark.concurrent
@pytest.mark.parametrize("how, outcome", [("hang", "unanswered"), ("flood", "failed"), ("\x1b[2J\r\n", "failed"),
                                          ("HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n", "failed")])
def test_a_server_that_hangs_lies_or_floods_holds_up_no_scrape(stand_in, serve, how, outcome):
    stand_in("vllm").ready().send().misbehave("/health", how)
    daemon = serve(health=BRISK)
    wait_for(lambda: daemon.scrape() and daemon.health() in ("busy", "idle") and sent(daemon, "status", outcome))
    assert healths_for(daemon) == {"busy"}


def test_scrapes_are_answered_while_a_question_is_open_and_ask_nothing(stand_in, serve):
    server = stand_in("sglang").ready().misbehave("/v1/models", "hang")
    daemon = serve(health={"stall_after": "10m"})
    wait_for(server.asked)
    for path in ["/metrics", "/health", "/metrics/view/gateway", "/api/status"] * 20:
        assert daemon.get(path).status == 200
    assert len(server.asked()) == 1 and "server_requests_total" not in daemon.text("/-/metrics")


def test_a_200_passes_only_if_the_counters_show_it_and_tests_back_off(stand_in, serve):
    server = stand_in("fastdeploy").ready().leave_stale(2)
    server.misbehave("/v1/completions", "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
    daemon = serve(health=BRISK)
    wait_for(lambda: daemon.health() != "stalled" and len(server.asked("POST")) >= 5)
    assert "counted no token" in daemon.findings()["rank_unsettled"]["seen"]
    times = [one["time"] for one in server.asked("POST")]
    assert all(times[n + 1] - times[n] >= STALL_AFTER / 8 * 2**n for n in range(4))


def test_a_new_doubt_does_not_wait_out_the_pause_of_an_old_one(stand_in, serve):
    server = stand_in("fastdeploy").ready().leave_stale(2)
    server.misbehave("/v1/completions", "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
    daemon = serve(health=BRISK)
    wait_for(lambda: daemon.health() and sent(daemon, "test", "2xx") >= 7, seconds=90)
    seventh = server.asked("POST")[-1]["time"]
    server.do("mischief.clear()")
    server.complete()
    reach(daemon, "idle")
    server.spin().send()
    reach(daemon, "stalled")
    eighth = min(one["time"] for one in server.asked("POST") if one["time"] > seventh)
    assert eighth - seventh < STALL_AFTER / 8 * 2**6


@pytest.mark.parametrize("name", SERVERS)
def test_one_request_shows_a_hang_though_the_daemon_is_suspended_after_it(stand_in, serve, name):
    server = stand_in(name).ready()
    daemon = serve(health=BRISK)
    reach(daemon, "idle")
    before = daemon.scrape()
    server.hang().send()
    wait_for(lambda: name == "vllm" or daemon.scrape() != before)
    server.give_up()
    wait_for(lambda: daemon.scrape() != before)
    daemon.health()
    daemon.pause()
    time.sleep(1.5 * STALL_AFTER)
    daemon.signal(signal.SIGCONT)
    reach(daemon, "stalled")


@pytest.mark.concurrent
def test_one_test_at_a_time_each_after_the_question_of_sleep(stand_in, serve):
    server = stand_in("vllm", ranks=2).ready().hang(1).leave_stale(1, rank=0)
    server.do("report(1, 3, 0, 0, 0)")
    daemon = serve(health=BRISK)

    def tests_of_rank_1():
        return [one for one in server.asked("POST") if one["headers"]["X-data-parallel-rank"] == "1"]

    first, second = wait_for(lambda: len(tests := tests_of_rank_1()) >= 2 and tests[:2])
    assert second["time"] - first["time"] >= 2 and json.loads(first["body"])["max_tokens"] == 1
    between = {one["path"] for one in server.asked("GET") if first["time"] + 2 < one["time"] < second["time"]}
    assert between == {"/health", "/is_sleeping", "/is_paused"}
    assert (daemon.health(0), daemon.health(1)) == ("idle", "stalled")
    assert sent(daemon, "test", "unanswered") >= 1


@pytest.mark.parametrize("how, reason", [("hang", "GET /is_sleeping gets no answer"),
                                         ("HTTP/1.1 500 Oh\r\nContent-Length: 0\r\n\r\n", "cannot be asked")])
def test_no_test_goes_to_an_engine_that_may_be_asleep(stand_in, serve, how, reason):
    server = stand_in("vllm").ready().misbehave("/is_sleeping", how)
    daemon = serve(health=BRISK)
    assert healths_for(daemon) == {"idle"}
    server.leave_stale(1)
    assert reason in reason_for_stall(daemon) and server.asked("POST") == []


def test_a_route_that_is_unknown_is_asked_again_only_before_a_test(stand_in, serve):
    server = stand_in("vllm", old=True).ready()
    serve(health=BRISK)
    wait_for(lambda: len(server.asked()) > 10)
    assert [one["path"] for one in server.asked()].count("/is_paused") == 1
    server.leave_stale(1)
    wait_for(lambda: server.asked("POST"))


@pytest.mark.parametrize("name", ["fastdeploy", "vllm"])
def test_the_key_of_another_process_is_not_taken_and_a_refusal_is_no_stall(stand_in, serve, name):
    server = stand_in(name, "--api-key", KEY, key=KEY).load().open()
    assert server.complete(key=KEY) == 200
    daemon = serve(health=BRISK)
    assert healths_for(daemon, 0.5) == {"idle"}
    server.hang()

    def come_and_go():
        with server.send(key=KEY).clients.pop():
            time.sleep(0.05)  # The client's patience.

    wait_for(lambda: come_and_go() or b"gives 401" in daemon.get("/health").body)
    assert healths_for(daemon, meanwhile=come_and_go) == {"unknown"}
    assert not [one for one in server.asked() if "Authorization" in one["headers"]]


@pytest.mark.parametrize("text", [KEY, f"\ufeff {KEY}\r\n"])
def test_a_key_and_an_authority_from_files(stand_in, serve, folder, certify, text):
    server = stand_in("vllm", "--ssl-certfile", key=KEY).load().open(certify("server")).leave_stale(3)
    (folder / "key").write_text(text)
    settings = {"url": server.url.replace("http", "https"), "api_key_file": "key"}
    assert "certificate verify failed" in reason_for_stall(serve(health=BRISK, server=settings))
    assert server.asked() == []
    daemon = serve("--log.level=debug", health=BRISK, server=settings | {"ca_file": "server.crt"})
    wait_for(lambda: sent(daemon, "test", "2xx"))
    assert KEY not in daemon.text("/api/status") + daemon.log_path.read_text()


def test_a_key_cannot_add_a_header(stand_in, serve, folder):
    server = stand_in("vllm").ready().spin().send()
    (folder / "key").write_text(f"{KEY}\r\nX-Other: 1")
    reason = reason_for_stall(serve(health=BRISK, server={"api_key_file": "key"}))
    assert "not one line" in reason and KEY not in reason and server.asked() == []


@pytest.mark.parametrize("name, flags, prefix", [("sglang", [f"--api-key={KEY}"], []),
                                                 ("fastdeploy", [], ["env", f"FD_API_KEY={KEY},other"])])
def test_run_takes_the_key_that_it_was_given(run_stand_in, name, flags, prefix):
    server, daemon = run_stand_in(name, *flags, prefix=prefix, key=KEY)
    assert daemon.health() == "starting"
    server.load().open().complete(key=KEY)
    server.leave_stale(3)
    wait_for(lambda: sent(daemon, "test", "2xx"))
    assert KEY not in daemon.text("/api/status") + daemon.log_path.read_text() + daemon.proc("cmdline").read_text()
    assert abs(daemon.own("server_start_timestamp_seconds") - time.time()) < 60
    server.api.kill()


@pytest.mark.parametrize("settings, words", [
    ({"server": {"url": "127.0.0.1:8000"}}, "server.url: \"127.0.0.1:8000\" is not a server's address"),
    ({"server": {"url": f"http://me:{KEY}@host"}}, "may not have a user or a password"),
    ({"layout": {"ranks": [{"rank": 0, "url": "http://host/?a"}]}}, "is not a server's address"),
    ({"server": {"api_key_file": "absent"}}, "server.api_key_file: there is no file"),
    ({"server": {"ask": "maybe"}}, "server.ask")])
def test_bad_settings_are_refused_with_the_cause(configure, settings, words):
    done = command("doctor", configure(**settings))
    assert done.returncode == 2 and words in done.stderr and KEY not in done.stderr


@pytest.mark.parametrize("fault", ["hang", "death"])
@pytest.mark.parametrize("prefix, status", [([], -signal.SIGKILL), (OWN_PIDS, 128 + signal.SIGKILL)])
@pytest.mark.plain_build
def test_stop_when_stalled_ends_the_command_and_its_children(run_stand_in, spawn, fault, prefix, status):
    if prefix:
        require_root()
    server, daemon = run_stand_in("fastdeploy", ours=["--stop-when-stalled"], prefix=prefix)
    server.ready().pause("pause")
    server.api.run("import subprocess; subprocess.Popen(['sleep', '600'], start_new_session=True)")
    offspring = [os.pidfd_open(pid) for pid in children(server.api.pid)]
    reach(daemon, "paused")
    assert healths_for(daemon) == {"paused"}
    server.pause(None)
    if fault == "hang":
        server.spin().send()
    else:
        signal.pidfd_send_signal(offspring[-3], signal.SIGKILL)
    assert server.api.process.wait(30) == status
    for child in offspring:
        assert select.select([child], [], [], 30)[0]
        os.close(child)
    assert daemon.log("killing the command")[0]["health"] == ("stalled" if fault == "hang" else "down")


@pytest.mark.plain_build
def test_as_a_containers_first_process_it_passes_on_signals_and_the_status(spawn, folder):
    require_root()
    script = "trap 'exit 7' TERM; echo up; sleep 600 & wait"
    process = spawn(*OWN_PIDS, EXPORTER, "run", "--stop-when-stalled", "--web.listen-address=127.0.0.1:0", folder / "m",
                    "--", "sh", "-c", script, stdout=-1)
    assert process.stdout.readline() == b"up\n"
    os.kill(children(process.pid)[0], signal.SIGTERM)
    assert process.wait(30) == 7
