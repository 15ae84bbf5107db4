"""Stalls, deaths, pauses and restarts are recorded, with the evidence."""

import gzip
import json
import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from harness.exporter import command, output
from harness.exposition import parse
from harness.host import wait_for
from harness.rank import QUICK, Rank
from harness.stand_ins import BRISK, SERVERS, STALL_AFTER, reach

KEY = "sk-0a1b2c3d4e"


def saved(*arguments):
    """The oldest first."""
    return json.loads(output("incidents", "--json", *arguments))["incidents"][::-1]


def served(daemon):
    return json.loads(daemon.text("/api/incidents"))["incidents"][::-1]


def story(incidents):
    return [(one["kind"], one["ranks"], one["outcome"]) for one in incidents]


def await_story(daemon, *expected):
    try:
        wait_for(lambda: story(served(daemon)) == list(expected))
    except AssertionError:
        assert story(served(daemon)) == list(expected)
    return served(daemon)


def await_restart_order(daemon):
    wait_for(lambda: daemon.get("/health/live").status == 503)


def hang(server, daemon):
    """Returns when it did."""
    server.send()
    reach(daemon, "busy")
    server.hang()
    return time.time()


@pytest.mark.concurrent
@pytest.mark.parametrize("name", SERVERS)
def test_an_outage_is_told_from_start_to_end_and_outlives_everything(stand_in, serve, root, name):
    server = stand_in(name).ready()
    ranks = [0] if name == "vllm" else [None]
    daemon = serve(health=BRISK)
    hung = hang(server, daemon)
    await_restart_order(daemon)
    told = time.time()
    [stall] = saved()
    assert stall["began"] == pytest.approx(hung, abs=0.6) and hung + STALL_AFTER - 0.1 < stall["known"] < told
    assert daemon.status()["ranks"][0]["health_since"] == pytest.approx(stall["began"], abs=0.01)
    [engine] = [one for one in stall["evidence"]["processes"] if one["pid"] == server.engines[0]]
    assert (engine["role"], engine["conduct"]) == ("engine", "blocked") and engine["cpu_cores"] < 0.5
    assert engine["title"] == Path(f"/proc/{engine['pid']}/cmdline").read_text().strip("\0")
    assert str(engine["pid"]) in stall["cause"] and "blocked" in stall["cause"]
    assert "it said that it was ready; to a test" in stall["evidence"]["ranks"][0]["server"]
    assert stall["evidence"]["history"]["service"]["running"][-1] == 1
    assert parse(gzip.decompress(Path(stall["scrape_file"]).read_bytes()).decode()).keys() == daemon.scrape().keys()

    server.kill()
    await_story(daemon, ("stall", ranks, "down"), ("death", ranks, None))
    shutil.rmtree(root)
    restarted = time.time()
    server = stand_in(name)
    reach(daemon, "starting", never=())
    server.ready()
    stall, death, restart = await_story(daemon, ("stall", ranks, "down"), ("death", ranks, "starting"),
                                        ("restart", ranks, "idle"))
    assert stall["ended"] == death["began"] and death["ended"] == restart["began"] == pytest.approx(restarted, abs=0.5)
    wait_for(lambda: saved()[-1]["ended"])
    daemon.crash()
    assert [one["id"] for one in saved()] == [stall["id"], death["id"], restart["id"]]
    assert stall["cause"] in " ".join(output("incidents").split())
    assert story(served(serve(health=BRISK))) == story([stall, death, restart])


@pytest.mark.parametrize("fault, conduct, letter", [("signal", "stopped", "T"), ("loop", "spinning", "R")])
def test_the_evidence_says_what_the_engine_was_doing(writer, serve, fault, conduct, letter):
    rank = Rank(writer(0), writer(0)).load().work(2)
    rank.stop_engine() if fault == "signal" else rank.engine.begin("while True: pass")
    daemon = serve(health=QUICK)
    await_restart_order(daemon)
    [stall] = saved()
    first = stall["evidence"]["processes"][0]
    assert (first["pid"], first["conduct"], first["state"]) == (rank.engine.pid, conduct, letter)
    assert (first["cpu_cores"] > 0) == (fault == "loop")
    assert first["wait_channel"] == (Path(f"/proc/{first['pid']}/wchan").read_text() if fault == "signal" else None)
    assert stall["cause"].startswith(f"Engine {rank.engine.pid} was {conduct}")
    assert daemon.log("incident")[0]["cause"] == stall["cause"]
    assert conduct in output("incidents", stall["id"])


def test_the_rank_that_stopped_first_is_named(stand_in, serve):
    server = stand_in("sglang", ranks=3).ready()
    daemon = serve(health={"stall_after": "4s"})
    for rank in range(3):
        server.send(rank=rank)
        reach(daemon, "busy", rank)
    server.hang(2)
    later = time.monotonic() + 1.5
    wait_for(lambda: time.monotonic() > later)
    server.hang(0)
    await_restart_order(daemon)
    first = saved()[0]
    assert first["ranks"] == [2] and "Rank 2 stopped first, about 1." in first["cause"]
    assert first["cause"].endswith("before rank 0.")


def test_a_death_keeps_the_last_scrape_and_the_title_from_before(stand_in, serve):
    server = stand_in("sglang", ranks=2).ready().send(rank=1)
    daemon = serve(health={"stall_after": "16s"})  # Rank 0 is seen to die a look later, which is 2 s.
    reach(daemon, "busy", 1)
    wait_for(lambda: json.loads(daemon.text("/api/history"))["ranks"][1]["age"][0] > 1)
    killed = time.time()
    server.signal_engine(signal.SIGKILL, 1)
    await_story(daemon, ("death", [0, 1], None))
    await_restart_order(daemon)
    [death] = saved()
    assert death["began"] == pytest.approx(killed, abs=0.5)
    assert death["cause"].startswith(f"Engine {server.engines[1]} had ended.")
    assert death["evidence"]["processes"][0]["title"] == "sglang::scheduler_DP1"
    scrape = parse(gzip.decompress(Path(death["scrape_file"]).read_bytes()).decode())
    assert [value for key, value in scrape.items() if key.startswith('sglang:num_running_reqs{dp_rank="1"')] == [1]


@pytest.mark.parametrize("has_master", [False, True])
def test_a_web_applications_death_keeps_the_gauges_of_its_last_workers(writer, serve, state, own_user, has_master):
    first = writer(prefix=own_user)
    worker = (first.fork() if has_master else first).set("in_flight", 7, "livesum")
    daemon = serve()
    wait_for(lambda: str(worker.pid) in "".join(path.read_text() for path in state.glob("*/incidents.json")))
    worker.kill()
    if has_master:
        wait_for(lambda: "written nothing yet" in daemon.status()["ranks"][0]["health_reason"])
        assert daemon.reload()  # Which makes it look.
        first.kill()
    [death] = wait_for(lambda: [one for one in saved() if one["evidence"]])
    assert death["kind"] == "death" and worker.pid in [one["pid"] for one in death["evidence"]["processes"]]
    assert parse(gzip.decompress(Path(death["scrape_file"]).read_bytes()).decode())["in_flight"] == 7
    assert "in_flight" not in daemon.scrape()


def test_a_server_that_goes_down_after_an_engine_is_dated_by_that_engine(stand_in, serve):
    server = stand_in("vllm", ranks=2).ready()
    daemon = serve(health=BRISK, server={"ask": False})
    reach(daemon, "idle")
    killed = time.time()
    server.signal_engine(signal.SIGKILL, 1)
    reach(daemon, "unknown", 1)
    wait_for(lambda: time.time() > killed + 1.5)
    server.kill()
    await_restart_order(daemon)
    [death] = saved()
    assert death["began"] == pytest.approx(killed, abs=0.7) and "Rank 1 stopped first" in death["cause"]


def test_a_pause_is_one_incident_and_each_change_of_health_one_line(stand_in, serve):
    server = stand_in("vllm", ranks=2).ready()
    daemon = serve(health=BRISK)
    reach(daemon, "idle")
    server.pause("pause")
    await_story(daemon, ("pause", [0, 1], None))
    daemon.stop()
    assert [(line["was"], line["health"]) for line in daemon.log("health", rank="rank 0")][-1:] == [("idle", "paused")]
    daemon = serve(health=BRISK)
    reach(daemon, "paused")
    server.pause(None)
    await_story(daemon, ("pause", [0, 1], "idle"))
    for _ in range(20):
        server.complete()
        daemon.health()
    assert [line["health"] for line in daemon.log("health", rank="rank 0")] == ["paused", "idle"]


def test_a_stall_goes_on_through_a_restart_of_the_daemon(writer, serve):
    rank = Rank(writer(0), writer(0)).load().work(2)
    daemon = serve(health=QUICK)
    await_restart_order(daemon)
    daemon.crash()
    daemon = serve(health=QUICK)
    await_restart_order(daemon)
    assert story(served(daemon)) == [("stall", [0], None)]
    rank.generate()
    await_story(daemon, ("stall", [0], "busy"))


def test_nothing_is_recorded_of_a_start_of_leftovers_or_of_recycled_workers(stand_in, writer, serve, folder):
    writer(0).engine().kill()
    daemon = serve(health=BRISK)
    reach(daemon, "down", never=())
    stand_in("fastdeploy", place=folder / "metrics/dp1").ready()
    reach(daemon, "idle", 1, never=())
    daemon.stop()
    web = folder / "web"
    master = writer(web, prefix=[])
    worker = master.fork().count("c")
    daemon = serve(root=str(web))
    for _ in range(3):
        wait_for(lambda: worker.pid in daemon.status()["ranks"][0]["processes"])
        worker.kill()
        worker = master.fork().count("c")
    daemon.stop()
    assert saved() == [] and output("incidents").startswith("No incident is recorded in")


def test_under_run_it_outlives_the_command_and_the_charts_go_on(run_stand_in):
    server, daemon = run_stand_in("vllm")
    server.ready()
    hang(server, daemon)
    await_restart_order(daemon)
    hung = time.time()
    server.kill()
    wait_for(lambda: story(saved()) == [("stall", [0], "down"), ("death", [0], None)])
    server, daemon = run_stand_in("vllm")
    server.ready()
    await_story(daemon, ("stall", [0], "down"), ("death", [0], "starting"), ("restart", [0], "idle"))
    history = json.loads(daemon.text("/api/history"))
    [rank] = history["ranks"]
    assert history["time"] - rank["age"][0] < hung and rank["running"][0] is not None


def test_the_command_runs_before_any_restart_and_no_secret_is_kept(stand_in, serve, folder, state, monkeypatch):
    (folder / "key").write_text(KEY + "\n")
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    server = stand_in("vllm", "--api-key", KEY, key=KEY).load().open()
    script = 'sleep 0.5; echo "argument $0"; env; echo only-on-disk >&2; tr "\\0" " " </proc/$1/cmdline ' \
             f"| tail -c 99; echo; cat {folder}/key; exit 3"
    daemon = serve(health=BRISK | {"on_incident": ["sh", "-c", script, "{pid}; $(id)", str(server.api.pid)]},
                   server={"api_key_file": str(folder / "key")})
    reach(daemon, "idle")
    server.signal_engine(signal.SIGSTOP)
    await_restart_order(daemon)
    [stall] = saved()
    lines = stall["output"].splitlines()
    assert lines[0] == f"argument {server.engines[0]}; $(id)" and stall["evidence"]["command"] == "sh exited with 3"
    assert {f"MULTIPROC_INCIDENT_ID={stall['id']}", "MULTIPROC_INCIDENT_KIND=stall", "MULTIPROC_INCIDENT_RANKS=0",
            f"MULTIPROC_INCIDENT_PIDS={server.engines[0]} {server.workers[0]}", "only-on-disk"} <= set(lines)
    assert "--api-key ***" in stall["output"] and "only-on-disk" in output("incidents", stall["id"])
    over_http = daemon.text("/api/incidents") + daemon.text(f"/api/incidents/{stall['id']}")
    assert "sh exited with 3" in over_http and "only-on-disk" not in over_http
    everything = over_http.encode() + daemon.log_path.read_bytes() + b"".join(map(Path.read_bytes, state.glob("*/*")))
    assert KEY.encode() not in everything and b"hf_secret" not in everything


@pytest.mark.parametrize("words, outcome, most", [
    (["sh", "-c", "sleep 600 & echo $!; sleep 600"], "sh was killed after 0.", 10),
    (["sh", "-c", "sleep 600 & echo $!"], "sh exited with 0", 10),
    ("yes", "yes was killed once it had written 256.0 KiB", 256 << 10),
    ("no-such-program --pid {pid}", "no-such-program could not be run: No such file", 0)])
def test_a_command_that_misbehaves_is_ended_and_the_probe_is_answered(writer, serve, words, outcome, most):
    Rank(writer(0), writer(0)).load().work(2)
    daemon = serve(health=QUICK | {"on_incident": words})
    await_restart_order(daemon)
    [stall] = saved()
    assert stall["evidence"]["command"].startswith(outcome) and len(stall["output"] or "") <= most
    if most == 10:
        stat = Path(f"/proc/{int(stall['output'])}/stat")
        wait_for(lambda: not stat.exists() or " Z " in stat.read_text())


@pytest.mark.parametrize("text, words", [("nvidia-smi | head", "it runs with no shell"),
                                         ("[py-spy, dump, --pid, {pid}]", '"{pid}" in quotes')])
def test_a_command_that_would_not_mean_what_it_says_is_refused(folder, text, words):
    (folder / "c.yaml").write_text(f"health:\n  on_incident: {text}\n")
    done = command("check-config", folder / "c.yaml")
    assert done.returncode == 2 and "c.yaml:2" in done.stderr and words in done.stderr


def test_a_state_directory_that_hangs_or_is_missing_keeps_no_restart_back(writer, serve, state):
    rank = Rank(writer(0), writer(0)).load()
    daemons = [serve(health=QUICK), serve(health=QUICK, state_dir="")]
    [listed] = wait_for(lambda: list(state.glob("*/incidents.json")))
    os.mkfifo(draft := listed.with_name("incidents.json.draft"))
    rank.work(2)
    for daemon in daemons:
        await_restart_order(daemon)
        assert wait_for(lambda: served(daemon)[0]["cause"]).startswith(f"Engine {rank.engine.pid} was blocked")
    assert saved() == []
    with open(draft, "rb") as pipe:
        pipe.read()


def test_a_list_that_cannot_be_saved_is_reported_and_saved_later(writer, serve, state):
    rank = Rank(writer(0), writer(0)).load()
    daemon = serve(health=QUICK)
    [listed] = wait_for(lambda: list(state.glob("*/incidents.json")))
    (obstacle := listed.with_name("incidents.json.draft")).mkdir()
    rank.work(2)
    await_restart_order(daemon)
    assert "cannot save incidents" in wait_for(lambda: daemon.findings().get("state_unusable"))["seen"]
    assert saved() == []
    obstacle.rmdir()
    rank.work(0).generate()
    wait_for(lambda: "state_unusable" not in daemon.findings())
    [stall] = saved()
    assert stall["kind"] == "stall" and stall["evidence"]["processes"][0]["pid"] == rank.engine.pid


def test_a_damaged_list_is_set_aside_with_its_evidence(writer, serve, state):
    rank = Rank(writer(0), writer(0)).load().work(2)
    daemon = serve(health=QUICK)
    await_restart_order(daemon)
    daemon.stop()
    [listed] = state.glob("*/incidents.json")
    evidence = set(state.glob("*/evidence-*"))
    listed.write_text(listed.read_text()[:-40])
    done = command("incidents")
    assert done.returncode == 1 and f"{listed}: it is damaged" in done.stderr
    rank.work(0)
    daemon = serve(health=QUICK)
    assert "incidents.json: it is damaged" in daemon.findings()["state_unusable"]["seen"]
    wait_for(listed.exists)
    daemon.stop()
    assert listed.with_suffix(".json.unusable").exists() and evidence == set(state.glob("*/evidence-*")) != set()


def test_only_the_newest_evidence_is_kept(writer, serve, state):
    daemon = serve(health=QUICK, layout={"ranks": 1})
    for number in range(22):
        engine = writer(0).engine(num_requests_running=0)
        wait_for(lambda: not number or served(daemon)[-1]["kind"] == "restart")
        wait_for(lambda: str(engine.pid) in "".join(path.read_text() for path in state.glob("*/incidents.json")))
        engine.kill()
        await_restart_order(daemon)
    deaths = [one for one in saved() if one["kind"] == "death"]
    assert [one["evidence"] is not None for one in deaths] == [False] * 2 + [True] * 20
    assert len(list(state.glob("*/evidence-*.json"))) == 20
    assert "It has no evidence" in output("incidents", deaths[0]["id"])
    assert command("incidents", "../x").returncode == 1 and daemon.get("/api/incidents/..%2fcounts").status == 404
