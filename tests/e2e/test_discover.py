"""Finding services. Other tests' writers are on the host too, so these have a word of their own in their commands."""

import json
import shlex
import shutil

import pytest
from harness.exporter import Daemon, command, dump, output
from harness.exposition import values
from harness.host import NOBODY, OWN_PIDS, as_user, require_root, wait_for
from harness.recordings import Recording
from harness.writers import NEWEST

RUNNING = "vllm:num_requests_running"


@pytest.fixture
def ours(folder):
    return f"*{folder.name}*"


@pytest.fixture
def vllm(writer, folder):
    """Starts a server in a new directory. Only its launcher, a shell, has the test's word and the server's name."""

    def start(name, running, prefix=(), setup=""):
        launcher = [*prefix, "sh", "-c", f'{setup}"$@"; exit', f"{folder.name} --model {name}"]
        (folder / name).mkdir(exist_ok=True)
        if "--reuid=65534" in prefix:
            shutil.chown(folder / name, NOBODY)
            return writer(folder / name, prefix=launcher).set(RUNNING, running, labels={"engine": 0})
        return writer(folder / name, NEWEST, prefix=launcher).set(RUNNING, running, "mostrecent", {"engine": 0})

    return start


@pytest.fixture
def follow(folder, ours, cleanup):
    def start(*arguments):
        daemon = Daemon(folder / "daemon.log", arguments or ["--discover.process", ours])
        cleanup.callback(daemon.stop)
        return daemon

    return start


def discover(glob):
    return json.loads(output("discover", "--json", "--discover.process", glob))["services"]


def await_running(daemon, running):
    line = f'{RUNNING}{{model_name="undefined"}} {running}.0\n'
    wait_for(lambda: line in daemon.get("/metrics/view/gateway").body.decode(), seconds=90)


def test_each_kind_is_listed_with_a_command_that_serves_it(spawn, folder, ours):
    names = {"fastdeploy": "fastdeploy-2.6-siblings", "sglang": "sglang-dp-attention", "vllm": "vllm-0.10.2-dp2"}
    for kind, name in names.items():
        Recording(name).replay(spawn, folder / f"{kind} [it's]")
    services = discover(ours)
    assert [(one["kind"], one["root"], [rank["rank"] for rank in one["ranks"]]) for one in services] == [
        (kind, f"{folder}/{kind} [it's]/metrics", [0, 1]) for kind in names]
    text = output("discover", "--discover.process", ours)
    for one, running in zip(services, (11, 25, 12)):
        assert one["command"] in text and one["trusted"]
        assert values(dump("--view=gateway", *shlex.split(one["command"])[1:]), RUNNING) == [running]


def test_a_service_that_has_ended_is_not_listed(vllm, ours):
    require_root()
    server = vllm("a", 1)
    assert [one["pids"] for one in discover(ours)] == [[server.pid]]
    server.kill()
    assert discover(ours) == [] and "No running process" in output("discover", prefix=OWN_PIDS)


@pytest.mark.concurrent
def test_it_follows_a_server_from_before_its_start_and_across_a_restart(vllm, follow):
    daemon = follow()
    assert daemon.get("/metrics").status == 503
    daemon.expect_findings("root_missing")
    first = vllm("first", 3)
    await_running(daemon, 3)
    first.kill()
    assert daemon.health() == "down"
    vllm("second", 4)
    await_running(daemon, 4)
    assert daemon.health() == "busy"
    daemon.expect_findings()


def test_several_are_a_finding_and_never_a_mixture(vllm, follow, folder, ours):
    vllm("small", 3), vllm("large", 4)
    daemon = follow()
    assert daemon.get("/metrics").status == 503
    seen = daemon.findings()["root_ambiguous"]["seen"]
    assert f"{folder}/small" in seen and f"{folder}/large" in seen
    assert values(dump("--discover.process", f"{ours}--model large*"), RUNNING) == [4]
    (folder / "keys.yaml").write_text(f"discover: {{process: '{ours}small*'}}")
    assert values(dump("--config.file", folder / "keys.yaml"), RUNNING) == [3]


def test_a_newcomer_does_not_displace_the_service_that_is_followed(vllm, follow):
    first = vllm("first", 3)
    daemon = follow()
    await_running(daemon, 3)
    vllm("second", 4)
    wait_for(lambda: "root_ambiguous" in daemon.findings(), seconds=90)
    await_running(daemon, 3)
    first.kill()
    await_running(daemon, 4)
    assert "ran beside" in daemon.findings()["root_ambiguous"]["seen"]


def test_another_users_service_is_listed_and_followed_only_with_root_owner(vllm, folder, ours):
    require_root()
    vllm("theirs", 3, as_user(NOBODY))
    assert [(one["owner"], one["trusted"]) for one in discover(ours)] == [("nobody", False)]
    done = command("dump", "--discover.process", ours)
    assert done.returncode == 1 and "root_owner" in done.stderr
    (folder / "keys.yaml").write_text(f"discover: {{process: '{ours}'}}\nroot_owner: nobody")
    assert values(dump("--config.file", folder / "keys.yaml"), RUNNING) == [3]


def test_a_service_in_a_container_is_reached_through_proc(vllm, follow, folder, ours):
    require_root()
    container = [*OWN_PIDS, "--mount"]
    own_disk = f"mount -t tmpfs tmpfs {folder}/inside; "
    first = vllm("inside", 3, container, own_disk)
    [service] = discover(ours)
    assert service["root"].startswith("/proc/") and not list((folder / "inside").iterdir())
    daemon = follow()
    await_running(daemon, 3)
    first.kill()
    # Its shards go with the container, so only the next reading of /proc can tell.
    wait_for(lambda: daemon.get("/health").status == daemon.get("/metrics/view/gateway").status == 503)
    vllm("inside", 4, container, own_disk)
    await_running(daemon, 4)
    daemon.expect_findings()


def test_it_takes_the_place_of_a_root(root, configure):
    for arguments in (["--discover", root], [configure(discover=True)]):
        done = command("dump", *arguments)
        assert done.returncode == 2 and "discover" in done.stderr


RETITLE = """
import ctypes
start, end = map(int, open("/proc/self/stat").read().rsplit(")", 1)[1].split()[45:47])
ctypes.memset(start, 0, end - start)
ctypes.memmove(start, b"gunicorn: master", 16)"""


def tagged(folder, *words):
    """A writer's prefix that adds words to its own command line."""
    return ["sh", "-c", 'exec "$@" ' + shlex.join([folder.name, *words]), "-"]


def test_a_server_that_has_changed_its_title_is_found_by_its_forks(writer, folder, root, ours):
    server = writer(prefix=tagged(folder))
    server.fork()
    server.count("c").run(RETITLE)
    assert [one["root"] for one in discover(ours)] == [str(root)]
    assert f"--discover.process '{ours}'\n" in output("discover", "--discover.process", ours)


def test_a_server_that_is_followed_is_kept_when_it_changes_its_title(writer, folder, follow):
    server = writer(prefix=tagged(folder)).count("c", 5)
    daemon = follow()
    daemon.scrape()
    server.run(RETITLE)
    writer(folder / "job", prefix=tagged(folder)).count("c", 1)
    wait_for(lambda: "root_ambiguous" in daemon.findings(), seconds=90)
    assert daemon.scrape() == {"c_total": 5}


def test_an_application_with_no_shard_open_does_not_give_way_to_a_passing_job(writer, folder, follow):
    old = writer(prefix=tagged(folder)).count("c", 5)
    daemon = follow()
    daemon.scrape()
    writer(prefix=tagged(folder))
    old.kill()
    writer(folder / "job", prefix=tagged(folder)).count("c", 1)
    wait_for(lambda: "root_ambiguous" in daemon.findings(), seconds=90)
    assert daemon.scrape() == {"c_total": 5}


def test_a_containers_service_outlasts_the_process_that_led_to_it(writer, folder, root, follow):
    require_root()
    own_disk = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs none {root} && exec "$@"', "-"]
    first = writer(prefix=[*own_disk, *tagged(folder)]).count("c", 9)
    writer(prefix=["nsenter", "--mount", f"--target={first.pid}", *tagged(folder)]).count("c", 1)
    daemon = follow()
    assert daemon.scrape() == {"c_total": 10}
    first.kill()
    assert daemon.scrape() == {"c_total": 10}


def test_secrets_are_not_shown(writer, folder, ours):
    writer(prefix=tagged(folder, "--port=80", "--api-key", "CANARY", "--hf-token=CANARY")).count("c")
    for flags in [], ["--json"]:
        shown = output("discover", "--discover.process", ours, *flags)
        assert "CANARY" not in shown and "--api-key ***" in shown


def test_a_glob_that_matches_nothing_is_not_taken_for_an_empty_host(vllm, ours):
    vllm("a", 1)
    assert "The glob matches no process" in output("discover", "--discover.process", f"{ours}vlm*")
