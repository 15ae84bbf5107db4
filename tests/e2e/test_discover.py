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
    server = vllm("a", 1)
    assert [one["pids"] for one in discover(ours)] == [[server.pid]]
    server.kill()
    assert discover(ours) == [] and "No running process" in output("discover", "--discover.process", ours)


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
    assert daemon.get("/health").status == daemon.get("/metrics/view/gateway").status == 503
    vllm("inside", 4, container, own_disk)
    await_running(daemon, 4)
    daemon.expect_findings()


def test_it_takes_the_place_of_a_root(root, configure):
    for arguments in (["--discover", root], [configure(discover=True)]):
        done = command("dump", *arguments)
        assert done.returncode == 2 and "discover" in done.stderr
