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
from harness.host import (EXPORTER, NOBODY, OWN_PIDS, as_user, children, free_ports, is_free, require_root, tool,
                          wait_for)

ANY_PORT = "--web.listen-address=127.0.0.1:0"
STRANGER = 4242
# Runs a command under a seccomp filter that gives EPERM for one system call.
REFUSE = """
import ctypes, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
assert seccomp.seccomp_rule_add(rules, 0x50001, seccomp.seccomp_syscall_resolve_name(sys.argv[1].encode()), 0) == 0
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.argv[2], sys.argv[2:])"""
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
        server.top = next((path for path in server.root.parents if path.name.startswith("multiproc-run-")), None)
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
    assert server.top.parent == temporary and not os.listdir(server.root)
    assert server.top.stat().st_mode & 0o777 == (0o711 if os.geteuid() == 0 else 0o700)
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
    wait_for(lambda: not server.top.exists())


def test_a_killed_supervisor_leaves_the_directory_to_a_run_after_the_commands_end(run):
    server, exporter = run()
    os.kill(supervisor_of(exporter), signal.SIGKILL)
    run()[0].kill()
    worker = server.fork().count("c")
    assert exporter.scrape() == {"c_total": 1}
    server.kill()
    wait_for(lambda: has_ended(exporter.pid))
    run()[0].kill()
    assert worker.count("d") and os.listdir(server.root)
    worker.kill()
    run()
    assert not server.top.exists()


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
    assert os.listdir(temporary) == [again.top.name]
    again.kill()
    shutil.rmtree(again.top)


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


def can_enter(user, path):
    return subprocess.run([*as_user(user), "ls", path], capture_output=True).returncode == 0


def test_a_command_that_changes_user_gets_in_at_once_and_no_other_user_does(run, temporary):
    require_root()
    server, exporter = run()
    shown = exporter.status()["root"]["path"]
    assert not any(can_enter(STRANGER, path) for path in (shown, *temporary.iterdir()))
    worker = server.fork()
    worker.run(f"os.setuid({NOBODY}); metric('Counter', 'c').inc(2); os.mkdir({f'{server.root}_dp1'!r})")
    worker.fork(Path(f"{server.root}_dp1")).count("c", 3)
    assert exporter.combined() == {"c_total": 5}
    assert server.root.parent.name not in exporter.text("/api/status") + exporter.log_path.read_text()
    wait_for(lambda: not can_enter(STRANGER, server.root))
    assert can_enter(NOBODY, server.root)
    second = server.fork()
    second.run(f"os.setuid({STRANGER})")
    wait_for(lambda: can_enter(STRANGER, server.root))


def test_a_named_directory_is_made_for_root_owner(run, folder, configure):
    require_root()
    server, exporter = run(configure(root=str(folder / "new"), root_owner="nobody"))
    server.run(f"os.setuid({NOBODY})")
    assert server.count("c") and exporter.scrape() == {"c_total": 1}


def test_a_command_that_picks_its_own_directory_is_served_there(run, writer, folder):
    writer(folder / "unrelated").count("c", 100)
    server, exporter = run()
    server.fork(folder / "own").count("c", 7)
    wait_for(lambda: exporter.scrape() == {"c_total": 7})
    exporter.expect_findings()
    server.count("c", 1)
    assert f"{folder}/own" in wait_for(exporter.findings, seconds=90)["root_ambiguous"]["seen"]


@pytest.mark.parametrize("spoil", ['mount -t tmpfs -o size=64k none "$TMPDIR"', 'chmod 700 "$TMPDIR"',
                                   'bindfs "$TMPDIR" "$TMPDIR"', 'TMPDIR=/missing'])
def test_a_tmpdir_that_will_not_do_is_passed_over(run, temporary, spoil):
    require_root()
    tool("bindfs")
    server, exporter = run(prefix=[*OWN_PIDS, "sh", "-c", f'{spoil} && mount -t tmpfs none /dev/shm && '
                                   'mount --bind /tmp /tmp && mount -o remount,bind,ro /tmp && exec "$@"', "-"])
    assert server.count("c").root.is_relative_to("/dev/shm") and exporter.scrape() == {"c_total": 1}


def test_with_no_place_at_all_the_command_runs_alone(temporary):
    require_root()
    full = 'for place in "$TMPDIR" /tmp /dev/shm /var/tmp; do mount -t tmpfs -o size=64k none "$place"; done'
    with open(EXPORTER, "rb") as program:
        done = command("run", "--", "sh", "-c", 'echo "[$PROMETHEUS_MULTIPROC_DIR]"', program="/proc/self/fd/0",
                       stdin=program, prefix=["unshare", "--mount", "sh", "-c", f'{full}; exec "$@"', "-"])
    assert (done.returncode, done.stdout) == (0, "[]\n") and "TMPDIR" in done.stderr


def test_a_command_that_goes_into_the_background_keeps_its_directory(run):
    server, exporter = run()
    worker = server.fork()
    server.kill()
    wait_for(lambda: has_ended(exporter.pid))
    assert worker.count("c") and os.listdir(server.root)
    worker.kill()


@pytest.mark.plain_build
@pytest.mark.parametrize("call", ["pidfd_open", "clone3", "statx"])
def test_under_a_seccomp_filter_that_is_older_than_a_call(run, call):
    server, exporter = run(prefix=[sys.executable, "-c", REFUSE, call])
    assert server.count("c") and exporter.scrape() == {"c_total": 1}
    server.kill(reap=False)
    wait_for(lambda: has_ended(exporter.pid))


def test_the_supervisor_is_no_part_of_the_application(run):
    require_root()
    server, exporter = run(prefix=OWN_PIDS)
    server.count("c")
    descriptors = wait_for(lambda: exporter.everything().get("process_open_fds"))
    assert descriptors == len(os.listdir(f"/proc/{server.pid}/fd"))
    server.kill()
    shutil.rmtree(server.top)


def test_a_stop_logs_no_warning_and_a_lasting_death_does(run):
    server, exporter = run()
    server.fork().engine().kill()
    assert exporter.findings().keys() == {"rank_down"} and not exporter.log("finding", level="error")
    wait_for(lambda: exporter.log("finding", level="error", code="rank_down"))
    assert not exporter.log("finding", level="warn")
