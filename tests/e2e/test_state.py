"""Restarting the daemon changes no total."""

import os
import shutil
import signal
import time

import pytest
from harness import shards
from harness.exporter import output
from harness.host import EXPORTER, NOBODY, as_user, free_ports, require_root, tool, wait_for

CPU = "process_cpu_seconds_total"
EITHER_END = pytest.mark.parametrize("end", ["stop", "crash"])


def delete(root, writer):
    (root / f"counter_{writer.pid}.db").unlink()


def await_saved(state, text):
    wait_for(lambda: any(text.encode() in path.read_bytes() for path in state.glob("*/counts")))


@pytest.fixture
def keeping(writer, serve, root, state):
    """A daemon that serves 1,010, of which 10 are a deleted shard's and have been saved; and the live writer."""
    steady, gone = writer().count("c", 1000), writer().count("c", 10).kill()
    daemon = serve()
    daemon.scrape()
    delete(root, gone)
    await_saved(state, "counter_deleted.db")
    return daemon, steady


@pytest.mark.concurrent
@EITHER_END
def test_deleted_shards_counts_outlast_the_daemon(keeping, serve, end):
    daemon, steady = keeping
    for total in 1010, 1011, 1012:
        getattr(daemon, end)()
        daemon = serve()
        assert daemon.scrape() == {"c_total": total}
        steady.count("c")
    daemon.expect_findings()


@EITHER_END
def test_cpu_time_of_ended_workers_outlasts_the_daemon(writer, serve, state, end):
    writer(0).count("c")
    worker = writer(0).count("c")
    worker.run("import time\nwhile time.process_time() < 0.5: pass")
    daemon = serve()
    before = daemon.everything()[CPU + '{dp="0"}']
    await_saved(state, f"counter_{worker.pid}.db")
    worker.kill()
    getattr(daemon, end)()
    assert 0.49 <= before <= serve().everything()[CPU + '{dp="0"}'] < before + 0.2


@EITHER_END
def test_a_live_writers_deleted_shard_is_read_again(writer, serve, root, state, end):
    writer().count("c", 1000)
    homeless = writer().count("c", 10)
    daemon = serve()
    daemon.scrape()
    delete(root, homeless)
    await_saved(state, "c_total")
    getattr(daemon, end)()
    homeless.count("c", 5)
    daemon = serve()
    assert daemon.scrape() == {"c_total": 1015}
    homeless.count("c", 1).kill()
    assert daemon.scrape() == {"c_total": 1016}


@pytest.mark.parametrize("meanwhile", ["deleted", "compacted", "moved", "folded by another tool"])
def test_what_becomes_of_a_shard_while_no_daemon_runs(writer, serve, root, meanwhile):
    writer().count("c", 1000)
    worker = writer().count("c", 10)
    serve().stop()
    worker.kill()
    if meanwhile == "compacted":
        output("compact", root)
    elif meanwhile == "moved":
        (root / "dp0").mkdir()
        shutil.move(root / f"counter_{worker.pid}.db", root / "dp0")
    else:
        delete(root, worker)
    if meanwhile == "folded by another tool":
        shards.write(root / "counter_archive.db", shards.counter("c", 10))
    assert serve().combined() == {"c_total": 1010}


def test_a_damaged_shards_last_good_values_outlast_the_daemon(writer, serve, root):
    path = shards.write(root / "counter_a.db", shards.counter("c", 1), shards.counter("d", 2))
    daemon = serve()
    daemon.scrape()
    os.truncate(path, path.stat().st_size - 8)
    assert daemon.scrape() == {"c_total": 1, "d_total": 2}
    daemon.stop()
    assert serve().scrape() == {"c_total": 1, "d_total": 2}


@EITHER_END
@pytest.mark.parametrize("clear", ["wipe", "remake"])
def test_a_state_is_never_applied_to_another_run(keeping, writer, serve, root, end, clear):
    daemon, steady = keeping
    steady.run("import time\nwhile time.process_time() < 0.5: pass")
    wait_for(lambda: daemon.everything()[CPU] >= 0.49)
    getattr(daemon, end)()
    delete(root, steady.kill())
    if clear == "remake":
        root.rmdir()
    writer().count("c", 1)
    scrape = serve().everything()
    assert scrape["c_total"] == 1 and scrape[CPU] < 0.4


def test_two_exporters_of_one_root_have_a_state_each(writer, serve, root, state):
    writer().count("c", 1000)
    gone = writer().count("c", 10).kill()
    addresses = [f"127.0.0.1:{free_ports()}" for _ in range(2)]
    first = serve(listen=addresses[0])
    first.scrape()
    delete(root, gone)
    daemons = [first, serve(listen=addresses[1]), serve(), serve()]
    assert [daemon.scrape()["c_total"] for daemon in daemons] == [1010, 1000, 1000, 1000]
    for daemon in daemons:
        daemon.stop()
    assert [serve(listen=address).scrape()["c_total"] for address in reversed(addresses)] == [1000, 1010]
    assert [path.stat().st_mode & 0o777 for path in state.iterdir()] == [0o700] * 4
    assert {path.stat().st_mode & 0o777 for path in state.glob("*/*")} == {0o600}


@pytest.mark.plain_build
@pytest.mark.parametrize("step, nth", [("fchmod", 1), ("renameat,renameat2", 1), ("renameat,renameat2", 2)])
def test_a_kill_at_any_step_leaves_a_whole_state(keeping, serve, configure, spawn, step, nth):
    keeping[0].stop()
    traced = spawn(tool("strace"), "-f", "-o", os.devnull, "-e", f"trace={step}", "-e",
                   f"inject={step}:signal=KILL:when={nth}", EXPORTER, configure(), "--web.listen-address=127.0.0.1:0")
    assert traced.wait(30) == -signal.SIGKILL
    daemon = serve()
    assert daemon.scrape() == {"c_total": 1010}
    daemon.expect_findings()


@pytest.mark.parametrize("spoil, words", [(lambda whole: whole[:-9], "damaged"),
                                          (lambda whole: whole.replace(b"state 1", b"state 2"), "later version")])
def test_a_state_that_cannot_be_read_is_set_aside(keeping, serve, state, spoil, words):
    keeping[0].stop()
    [path] = state.glob("*/counts")
    path.write_bytes(spoilt := spoil(path.read_bytes()))
    daemon = serve()
    assert daemon.scrape() == {"c_total": 1000} and words in daemon.findings()["state_unusable"]["seen"]
    assert path.with_suffix(".unusable").read_bytes() == spoilt


def test_without_a_state_it_serves_and_says_so_until_there_is_one(writer, serve, folder, configure):
    writer().count("c")
    (folder / "in the way").touch()
    daemon = serve(state_dir=str(folder / "in the way/state"))
    assert daemon.scrape() == {"c_total": 1}
    daemon.expect_findings("state_unusable")
    (folder / "in the way").unlink()
    wait_for(lambda: not daemon.findings() and list(folder.glob("in the way/state/*/counts")))


def test_an_empty_state_dir_does_without(writer, serve, state):
    writer().count("c")
    daemon = serve(state_dir="")
    daemon.expect_findings()
    daemon.stop()
    assert not os.listdir(state)


@pytest.mark.parametrize("variable, below", [("XDG_STATE_HOME", ""), ("HOME", ".local/state")])
def test_where_it_is_by_default(writer, serve, folder, variable, below):
    writer().count("c")
    serve(prefix=["env", "-u", "STATE_DIRECTORY", "-u", "XDG_STATE_HOME", f"{variable}={folder}/my:home"]).stop()
    directory = folder / "my:home" / below / "multiproc-exporter"
    assert list(directory.glob("*/counts")) and directory.stat().st_mode & 0o777 == 0o700


def test_another_users_folder_is_not_used(keeping, serve, state, public_program):
    require_root()
    keeping[0].stop()
    [theirs] = state.iterdir()
    theirs.chmod(0o777)
    assert serve(prefix=as_user(NOBODY), program=public_program).scrape() == {"c_total": 1000}


def test_unused_states_are_bounded_in_number_and_age(writer, serve, state):
    writer().count("c")
    for number in range(30):
        (path := state / f"exporter-{number:08x}-0").mkdir()
        os.utime(path, (0, time.time() - 86400 * (31 if number == 0 else number / 10)))
    (state / "not ours").mkdir()
    serve().stop()
    names = set(os.listdir(state))
    assert len(names) == 18 and {"not ours", "exporter-00000001-0"} <= names and "exporter-00000000-0" not in names
