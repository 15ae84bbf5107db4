"""`run`: the command is as it would be alone, and its metrics are served for as long as it lives."""

import itertools
import os
import pty
import select
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from harness.exporter import Server, command
from harness.host import EXPORTER, OWN_PIDS, children, free_ports, is_free, require_root, wait_for

ANY_PORT = "--web.listen-address=127.0.0.1:0"
# All that a process inherits, as it sees it.
INHERITANCE = """
import os, re, resource
print(re.findall("(?:Sig[BI]..|Umask|Cap...|NoNewPrivs):.*", open("/proc/self/status").read()), os.listdir("/dev/fd"),
      resource.getrlimit(resource.RLIMIT_NOFILE), open("/proc/self/oom_score_adj").read(), os.getcwd(), os.getpgrp(),
      os.getsid(0), open(f"/proc/self/task/{os.getpid()}/children").read(), __import__("sys").argv,
      sorted(item for item in os.environ.items() if item[0] != "PROMETHEUS_MULTIPROC_DIR"))"""


@pytest.fixture
def temporary(folder, monkeypatch, cleanup):
    """Where runs make their directories. Each test must leave it empty."""
    path = folder / "tmp [1]"
    path.mkdir()
    monkeypatch.setenv("TMPDIR", str(path))
    cleanup.callback(wait_for, lambda: not os.listdir(path))
    return path


@pytest.fixture
def run(temporary, writer, folder):
    """Starts a writer as the command. Returns it and its exporter."""
    numbers = itertools.count()

    def start(*flags, prefix=()):
        log = folder / f"run-{next(numbers)}.log"
        server = writer(prefix=["env", "-u", "PROMETHEUS_MULTIPROC_DIR", "-u", "prometheus_multiproc_dir",
                                "sh", "-c", 'exec "$@" 2>"$0"', log, *prefix,
                                EXPORTER, "run", "--log.format=json", ANY_PORT, *flags, "--"])
        server.root = Path(server.run("result = os.environ['PROMETHEUS_MULTIPROC_DIR']"))
        return server, Server(log)

    return start


def has_ended(pid):
    try:
        return " Z " in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def supervisor_of(exporter):
    return int(exporter.proc("stat").read_text().rsplit(")", 1)[1].split()[1])


def test_a_private_directory_with_room_for_siblings_goes_with_the_command(run, temporary):
    server, exporter = run()
    supervisor = supervisor_of(exporter)
    assert server.pid == server.process.pid
    assert Path(f"/proc/{supervisor}/comm").read_text() == "multiproc-run\n"
    assert exporter.proc("comm").read_text() == "multiproc-expor\n"
    assert server.root.parent.parent == temporary and not os.listdir(server.root)
    assert server.root.parent.stat().st_mode & 0o777 == 0o700
    server.count("c", 2)
    server.fork(Path(f"{server.root}_dp1")).count("c", 3).kill()
    assert exporter.scrape() == {"c_total": 2, 'c_total{dp="1"}': 3}
    server.kill()
    wait_for(lambda: has_ended(supervisor))
    assert has_ended(exporter.pid) and not os.listdir(temporary) and exporter.log("stopping")


def test_the_profile_follows_the_metrics(run):
    server, exporter = run()
    for engine, running in enumerate((5, 40)):
        server.set("vllm:num_requests_running", running, "livesum", {"engine": engine, "model_name": "m"})
    wait_for(lambda: exporter.combined() == {'vllm:num_requests_running{model_name="m"}': 45})
    assert exporter.scrape("/metrics/rank/1")['vllm:num_requests_running{model_name="m"}'] == 40


@pytest.mark.parametrize("prefix", [[], ["sh", "-c", 'ulimit -Sn 200; trap "" HUP IO; exec "$@" 7<"$0"', __file__]])
def test_the_command_inherits_what_it_would_alone(temporary, prefix):
    words = ["-c", INHERITANCE, "--help", "--", "", "a b"]
    (temporary / "multiproc-run-4194305-0/metrics").mkdir(parents=True)
    (temporary / "multiproc-run-4194305-0/metrics/counter_1.db").touch()
    environment = {"NOTIFY_SOCKET": "@nobody", "LISTEN_FDS": "1"}
    alone = command(*words, prefix=prefix, program=sys.executable, env=environment)
    assert command("run", ANY_PORT, "--", sys.executable, *words, prefix=prefix, env=environment).stdout == alone.stdout
    assert "SigBlk" in alone.stdout


@pytest.mark.parametrize("script, status", [("exit 0", 0), ("exit 42", 42), ("kill -USR1 $$", -signal.SIGUSR1)])
def test_the_exit_status_is_the_commands(temporary, script, status):
    done = command("run", ANY_PORT, "--", "sh", "-c", f"cat; {script}", input="through")
    assert (done.returncode, done.stdout) == (status, "through")


def test_the_terminal_is_the_commands_and_ctrl_c_leaves_the_exporter_serving(temporary, spawn, folder):
    ours, theirs = pty.openpty()
    script = "trap 'echo interrupted' INT; read -r word </dev/tty; echo got-$word; until read -r word; do :; done"
    with open(folder / "log", "w") as log, open(ours, "r+b", buffering=0) as terminal:
        server = spawn("setsid", "--ctty", "env", "--default-signal", EXPORTER, "run", "--log.format=json", ANY_PORT,
                       "--", "sh", "-c", script, stdin=theirs, stdout=theirs, stderr=log)
        exporter = Server(folder / "log")
        for typed, answer in [(b"this\n", b"got-this"), (b"\x03", b"interrupted")]:
            terminal.write(typed)
            shown = b""
            while answer not in shown:
                assert select.select([terminal], [], [], 30)[0], shown
                shown += terminal.read(100)
        assert exporter.scrape() == {} and not exporter.log("stopping")
        terminal.write(b"done\n")
        assert server.wait(30) == 0
    os.close(theirs)


def test_a_crashed_exporter_comes_back_and_the_command_hears_nothing(run):
    server, exporter = run()
    server.count("c", 2).run("signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())")
    exporter.signal(signal.SIGKILL)
    wait_for(lambda: len(exporter.log("started")) == 2)
    second = Server(exporter.log_path)
    assert second.scrape() == {"c_total": 2}
    second.pause()
    assert server.run("result = list(signal.sigpending())") == []


def test_the_exporter_comes_back_once_a_broken_configuration_is_mended(run, folder):
    (folder / "run.yaml").write_text("{}")
    server, exporter = run(f"--config.file={folder}/run.yaml")
    server.count("c", 2)
    (folder / "run.yaml").write_text("bad: [")
    exporter.signal(signal.SIGKILL)
    wait_for(lambda: "status 2" in exporter.log_path.read_text())
    (folder / "run.yaml").write_text("{}")
    wait_for(lambda: len(exporter.log("started")) == 2)
    assert Server(exporter.log_path).scrape() == {"c_total": 2}


@pytest.mark.parametrize("for_long", [False, pytest.param(True, marks=pytest.mark.plain_build)])
def test_a_writer_that_outlives_the_command_keeps_its_directory(run, for_long):
    """As the workers of gunicorn's new master do, after an upgrade by SIGUSR2."""
    server, exporter = run()
    supervisor = supervisor_of(exporter)
    worker = server.fork().count("c")
    server.kill()
    wait_for(lambda: has_ended(supervisor if for_long else exporter.pid))
    worker.set("g", 1)
    assert len(os.listdir(server.root)) == 2
    worker.kill()
    if for_long:
        assert "outlived the command" in exporter.log_path.read_text()
        run()
    wait_for(lambda: not server.root.parent.exists())


def test_a_killed_supervisor_leaves_the_directory_to_a_run_after_the_commands_end(run):
    server, exporter = run()
    os.kill(supervisor_of(exporter), signal.SIGKILL)
    wait_for(lambda: has_ended(exporter.pid))
    run()[0].kill()
    worker = server.fork().count("c")
    server.kill()
    run()[0].kill()
    assert worker.count("d") and os.listdir(server.root)
    worker.kill()
    run()
    assert not server.root.parent.exists()


def test_as_the_first_process_of_a_container(run, temporary):
    require_root()
    server, exporter = run(prefix=OWN_PIDS)
    assert server.count("c", 2).run("result = os.getpid()") == 1 and exporter.scrape() == {"c_total": 2}
    assert "ChildProcessError" in server.run("""
try: os.waitpid(-1, os.WNOHANG)
except OSError as error: result = repr(error)""")
    server.run("signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())")
    [supervisor] = children(server.pid)
    os.kill(*children(supervisor), signal.SIGKILL)
    wait_for(lambda: len(exporter.log("started")) == 2)
    os.kill(supervisor, signal.SIGKILL)
    wait_for(lambda: has_ended(supervisor))
    server.signal(signal.SIGTERM)
    assert signal.SIGTERM in server.run("result = list(signal.sigpending())")
    server.begin("os._exit(7)")
    assert server.process.wait(30) == 7
    # The kernel ends a container's processes with its first, so the next run has to do the removing.
    again, _ = run(prefix=OWN_PIDS)
    assert os.listdir(temporary) == [again.root.parent.name]
    again.kill()
    shutil.rmtree(again.root.parent)


@pytest.mark.parametrize("by", ["argument", "configuration", "PROMETHEUS_MULTIPROC_DIR", "prometheus_multiproc_dir"])
def test_a_named_directory_is_made_used_and_kept(run, temporary, folder, configure, by):
    named = folder / "mine/metrics"
    flags = {"argument": [named], "configuration": [configure(root=str(named))]}.get(by, [])
    for total in (2, 4):
        server, exporter = run(*flags, prefix=[] if flags else ["env", f"{by}={named}"])
        supervisor = supervisor_of(exporter)
        server.count("c", 2)
        assert server.root == named and exporter.scrape() == {"c_total": total} and not os.listdir(temporary)
        assert ("already has shards" in exporter.log_path.read_text()) == (total == 4)
        server.kill()
        wait_for(lambda: has_ended(supervisor))
    assert len(os.listdir(named)) == 2


@pytest.mark.parametrize("flags, status, words", [
    (["--porfile=vllm"], 2, "--porfile"), (["--profile=vlm"], 2, "vlm"), (["--config.file=/missing"], 2, "/missing"),
    (["--web.config.file=/missing"], 2, "/missing"), (["/tmp/prom_*"], 2, "one directory"),
    (["/dev/null/metrics"], 1, "/dev/null/metrics"), (["--web.listen-address=TAKEN"], 1, "already in use")])
def test_what_is_wrong_stops_it_before_the_command_starts(temporary, flags, status, words):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = [flag.replace("TAKEN", f"127.0.0.1:{taken.getsockname()[1]}") for flag in flags]
        done = command("run", ANY_PORT, *flags, "--", "echo", "started")
    assert (done.returncode, done.stdout) == (status, "") and words in done.stderr


@pytest.mark.parametrize("words, status, message", [
    (["--", "no-such-server"], 127, "no-such-server"), (["--", "/etc/passwd"], 126, "Permission denied"),
    (["vllm", "serve"], 2, "after --"), (["--"], 2, "after --")])
def test_a_command_that_cannot_start(temporary, words, status, message):
    done = command("run", ANY_PORT, *words)
    assert done.returncode == status and message in done.stderr and "root_missing" not in done.stderr


def test_one_run_straight_after_another_gets_the_port(temporary):
    port = free_ports()
    for _ in range(10):
        assert subprocess.run([EXPORTER, "run", f"--web.listen-address=127.0.0.1:{port}", "--", "true"]).returncode == 0
    wait_for(lambda: is_free(port))


def test_a_reload_keeps_the_directory(run, folder):
    (folder / "run.yaml").write_text("labels: {v: old}\n")
    server, exporter = run(f"--config.file={folder}/run.yaml")
    server.count("c")
    (folder / "run.yaml").write_text("labels: {v: new}\n")
    assert command("reload", exporter.pid).returncode == 0 and exporter.scrape() == {'c_total{v="new"}': 1}
    for elsewhere in (f"root: {folder}", "discover: true"):
        (folder / "run.yaml").write_text(elsewhere)
        assert command("reload", exporter.pid).returncode == 2 and exporter.scrape() == {'c_total{v="new"}': 1}
    assert "the root cannot change" in exporter.log_path.read_text()
