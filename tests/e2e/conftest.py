import contextlib
import ctypes
import fcntl
import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

pytest.register_assert_rewrite("harness")

from harness import browser, exposition, host, systemd  # noqa: E402
from harness.exporter import Daemon, Server  # noqa: E402
from harness.stand_ins import BRISK, StandIn  # noqa: E402
from harness.writers import DEBIAN, Writer  # noqa: E402


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


def make_folder(cleanup):
    path = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="multiproc-test-")))
    path.chmod(0o755)
    return path


@pytest.fixture(autouse=True)
def state(cleanup, monkeypatch):
    """The state directory of every daemon that the test starts, whoever it runs as."""
    path = make_folder(cleanup)
    path.chmod(0o1777)
    monkeypatch.setenv("STATE_DIRECTORY", str(path))

    @cleanup.callback
    def await_exporters():
        """Those of `run` end just after their commands."""
        for held in filter(Path.is_dir, path.iterdir()):
            fcntl.flock(descriptor := os.open(held, os.O_RDONLY), fcntl.LOCK_EX)
            os.close(descriptor)

    return path


@pytest.fixture
def layers(cleanup):
    """What lies under a container's file system: `lower` is its image, which has the root, and `upper` its writes."""
    top = make_folder(cleanup)
    for name in ("lower/metrics", "upper", "work"):
        (top / name).mkdir(parents=True)
    return top


@pytest.fixture
def mount_layers(layers, cleanup):
    def mount():
        host.require_root()
        merged = make_folder(cleanup)
        options = f"lowerdir={layers}/lower,upperdir={layers}/upper,workdir={layers}/work"
        host.shell("mount", "-t", "overlay", "-o", options, "overlay", merged)
        cleanup.callback(host.shell, "umount", "--lazy", merged)
        return merged

    return mount


@pytest.fixture
def folder(request, cleanup):
    """Unlike tmp_path, other users can enter it. See `host.ON_OVERLAY_TOO`."""
    if getattr(request, "param", None) == "overlay":
        return request.getfixturevalue("mount_layers")()
    return make_folder(cleanup)


@pytest.fixture
def root(folder):
    (folder / "metrics").mkdir(exist_ok=True)
    return folder / "metrics"


@pytest.fixture
def writer(root, cleanup):
    """Starts a writer in the root, in a rank's directory, or at a path."""
    crew, parents = set(), {}
    cleanup.callback(lambda: [member.kill() for member in list(crew)])

    def start(place=root, client=DEBIAN, id=None, prefix=None, arguments=()):
        directory = root / f"dp{place}" if isinstance(place, int) else place
        if prefix is not None:
            return Writer.start(crew, directory, client, id, prefix, arguments)
        if client not in parents:
            # With the root in its environment, it would be an application that has yet to write.
            parents[client] = Writer.start(crew, make_folder(cleanup), client)
        return parents[client].fork(directory, id)

    return start


@pytest.fixture
def own_user(root):
    """A command prefix for an application without engines that must read as down. It is unknown instead while its user
    has a new Python process that may have been given the directory, as other tests' may."""
    host.require_root()
    uid = 62000 + host.WORKER
    os.chown(root, uid, uid)
    return host.as_user(uid)


@pytest.fixture
def stand_in(writer, root, cleanup):
    """Starts the command of a server, which has yet to load."""

    def start(server, *flags, place=root, **options):
        return cleanup.enter_context(StandIn(writer, server, place, flags, **options))

    return start


@pytest.fixture
def collect(writer, folder):
    """What the client's own collector makes of some directories."""

    def run(*directories, client=DEBIAN):
        reader = writer(folder, client)
        text = reader.run(f"result = collect(*{list(map(str, directories))!r})")
        reader.kill()
        return exposition.parse(text)

    return run


@pytest.fixture
def configure(root, folder):
    """Writes the configuration file, and returns the flag that names it."""

    def write(**settings):
        (folder / "config.yaml").write_text(yaml.safe_dump({"root": str(root)} | settings))
        return f"--config.file={folder}/config.yaml"

    return write


@pytest.fixture
def serve(configure, folder, cleanup):
    numbers = itertools.count()

    def start(*arguments, prefix=(), program=host.EXPORTER, listen="127.0.0.1:0", **settings):
        log = folder / f"daemon-{next(numbers)}.log"
        daemon = Daemon(log, [configure(**settings), *arguments], prefix, program, listen)
        cleanup.callback(daemon.stop)
        return daemon

    return start


@pytest.fixture
def run_stand_in(stand_in, folder, configure):
    """Starts a stand-in under `run`. Returns it and its exporter."""

    def start(name, *flags, ours=(), prefix=(), **options):
        server = stand_in(name, *flags, **options, prefix=[
            "sh", "-c", 'exec "$@" 2>"$0"', folder / "run.log", *prefix, host.EXPORTER, "run", "--log.format=json",
            "--log.level=debug", "--web.listen-address=127.0.0.1:0", configure(health=BRISK), *ours, "--"])
        return server, Server(folder / "run.log")

    return start


@pytest.fixture
def certify(folder):
    """Makes a self-signed certificate, which is its own authority."""

    def make(name, san="IP:127.0.0.1"):
        host.shell(host.tool("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                   "-nodes", "-subj", f"/CN={name}", "-addext", f"subjectAltName={san}",
                   "-keyout", folder / f"{name}.key", "-out", folder / f"{name}.crt")
        return folder / f"{name}.crt"

    return make


@pytest.fixture
def public_program(folder):
    """A copy that any user can run, wherever the checkout is."""
    host.require_root()
    return shutil.copy(host.EXPORTER, folder)


@pytest.fixture
def spawn(folder, cleanup):
    def start(*command, **options):
        process = cleanup.enter_context(subprocess.Popen([str(word) for word in command], **options))
        cleanup.callback(process.kill)
        return process

    return start


@pytest.fixture
def bare_system(folder, writer, cleanup):
    """A running systemd, on which the exporter has yet to be installed."""
    return systemd.boot(folder, writer, cleanup)


@pytest.fixture
def small_disk(root, cleanup):
    """Makes the root a file system of 1 MiB."""
    host.require_root()
    host.shell("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", root)
    cleanup.callback(host.shell, "umount", "--lazy", root)


@pytest.fixture
def two_hosts(cleanup):
    """Two network namespaces, joined to each other and to nothing else. Returns a way to be in either."""
    host.require_root()
    names = [f"multiproc-{os.getpid()}-{side}" for side in "ab"]
    for name in names:
        host.shell(host.tool("ip"), "netns", "add", name)
        cleanup.callback(host.shell, "ip", "netns", "delete", name)
    host.shell("ip", "-n", names[0], "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", names[1])
    for number, name in enumerate(names, 1):
        host.shell("ip", "-n", name, "address", "add", f"192.0.2.{number}/24", "dev", "wire")
        for device in ("wire", "lo"):
            host.shell("ip", "-n", name, "link", "set", device, "up")

    @contextlib.contextmanager
    def on_host(index):
        setns = ctypes.CDLL(None).setns
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{names[index]}") as away:
            assert setns(away.fileno(), 0) == 0
            try:
                yield
            finally:
                assert setns(home.fileno(), 0) == 0

    return on_host


@pytest.fixture(scope="module")
def chromium():
    with browser.start() as driver:
        yield driver


@pytest.fixture
def page(chromium):
    yield browser.Browser(chromium)
    chromium.get("about:blank")
    assert [entry for entry in chromium.get_log("browser") if entry["source"] != "network"] == []


@pytest.fixture
def screenshot(page, pytestconfig):
    folder = pytestconfig.getoption("screenshots")
    return lambda name: folder and page.driver.save_screenshot(str(folder / f"{name}.png"))
