"""Each package of the static program, away from the checkout and from this machine's libraries."""

import os
import platform
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml
from harness.credentials import basic, trusting, users
from harness.exporter import Daemon, Server, command, dump, output
from harness.host import PROJECT, append, as_user, require, require_root, shell, tool, wait_for
from harness.packages import VERSION, make_debian_root, package, unpack_tarball
from harness.systemd import CONFIG, UNIT

pytestmark = [pytest.mark.plain_build, pytest.mark.timeout(1800)]
PROGRAM = "/usr/bin/multiproc-exporter"
OWNER = 61002
# Debian's source packages, less the version that some have in their names.
LINKED = ["boost", "cli11", "fmtlib", "gcc-", "glibc", "libdeflate", "libxcrypt", "openssl", "prometheus-cpp", "re2",
          "yaml-cpp"]


def check_licences(directory):
    for library in LINKED:
        [text] = directory.glob(f"{library}*.txt")
        assert "copyright" in text.read_text().lower() and f"  {text.stem} " in (directory / "NOTICE").read_text()
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in (directory / "LGPL-2.1").read_text()


def check_checksum(path):
    assert shell("sha256sum", "--check", f"{path}.sha256", cwd=path.parent) == f"{path.name}: OK\n"


@pytest.fixture
def check_serving(writer, certify, folder, cleanup):
    """Serves real shards inside `top`, with TLS, a password, a user's name and a host name that only `top` knows."""

    def check(top, *emulator):
        append(top / "etc/passwd", f"inference:x:{OWNER}:{OWNER}::/:\n")
        append(top / "etc/hosts", "127.0.0.1 exporter.test\n")
        # A static program that obeyed either of these would load the host's code.
        (top / "etc/nsswitch.conf").write_text("passwd: compat systemd\nhosts: myhostname files\n")
        append(top / "srv/openssl.cnf", "openssl_conf=a\n[a]\nproviders=b\n[b]\nlegacy=c\n[c]\nactivate=1\n")
        certificate = certify("server", "DNS:exporter.test,IP:127.0.0.1")
        for name in ("server.crt", "server.key"):
            shutil.copy(folder / name, top / "srv")
        append(top / "srv/web.yaml", yaml.safe_dump({
            "tls_server_config": {"cert_file": "server.crt", "key_file": "server.key"},
            "basic_auth_users": users(prom="secret")}))
        append(top / "srv/config.yaml", "root: /srv/metrics-*\nroot_owner: inference\n")
        shell("install", "-d", "-o", OWNER, top / "srv/metrics-1")
        workers = [writer(prefix=as_user(OWNER)) for _ in range(2)]
        for number, worker in enumerate(workers, 1):
            worker.run(f"use_directory('{top}/srv/metrics-1')")
            worker.count("c", number).set("g", 10 * number)

        inside = ["env", "OPENSSL_CONF=/srv/openssl.cnf", "SSL_CERT_FILE=/srv/server.crt", "chroot", top, *emulator]
        daemon = Daemon(folder / "log", ["--config.file=/srv/config.yaml", "--web.config.file=/srv/web.yaml"], inside,
                        PROGRAM, "exporter.test:0")
        cleanup.callback(daemon.stop)
        daemon.tls = trusting(certificate)
        assert daemon.get("/metrics", Authorization=basic("prom", "wrong")).status == 401
        assert daemon.scrape(Authorization=basic("prom", "secret")) == {"c_total": 3, "g": 30}
        workers[0].kill()
        wait_for(lambda: daemon.scrape(Authorization=basic("prom", "secret")) == {"c_total": 3, "g": 20})
        # The answer can come only after the name was found and the certificate checked.
        fetched = command("compare", f"https://exporter.test:{daemon.port}/metrics", "/srv/metrics-1", prefix=inside,
                          program=PROGRAM)
        assert "401" in fetched.stderr
        daemon.stop()

    return check


def test_the_tarball_in_an_empty_root(writer, folder, check_serving):
    require_root()
    check_checksum(package("tarball"))
    unpacked, top = unpack_tarball(folder / "unpacked"), folder / "empty"
    check_licences(unpacked / "share/doc/multiproc-exporter/licenses")
    assert "ExecStart=/usr/local/bin/multiproc-exporter " in (unpacked / "lib/systemd/system" / UNIT).read_text()
    shutil.copytree(unpacked / "bin", top / "usr/bin")
    writer(top / "metrics").count("c", 2)
    assert dump("/metrics", prefix=["chroot", top], program=PROGRAM) == {"c_total": 2}
    check_serving(top)


@pytest.mark.release
def test_the_other_architecture_under_qemu(folder, check_serving):
    require_root()
    other, machine = ("amd64", "x86_64") if platform.machine() == "aarch64" else ("arm64", "aarch64")
    unpacked, top = unpack_tarball(folder / "unpacked", other), folder / "empty"
    check_licences(unpacked / "share/doc/multiproc-exporter/licenses")
    shutil.copytree(unpacked / "bin", top / "usr/bin")
    shutil.copy(tool(f"qemu-{machine}-static"), top / "qemu")
    check_serving(top, "/qemu")
    assert shell("dpkg-deb", "--field", package("deb", other), "Architecture") == f"{other}\n"
    assert shell(tool("rpm"), "--dbpath", folder / "db", "-qp", "--qf", "%{ARCH}", package("rpm", other)) == machine
    assert f"manylinux2014_{machine}" in package("wheel", other).name


def test_the_wheel_in_a_new_virtual_environment(folder, spawn, state):
    wheel, environment = package("wheel"), folder / "venv"
    check_checksum(wheel)
    shell(sys.executable, "-m", "venv", "--system-site-packages", environment)
    shell(environment / "bin/pip", "install", "--no-index", wheel)
    check_licences(next(environment.glob(f"lib/*/site-packages/multiproc_exporter-{VERSION}.dist-info/licenses")))
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if name.endswith(".py")]
    application = "import prometheus_client; prometheus_client.Counter('c', '').inc(2); print(flush=True); input()"
    with open(folder / "log", "w") as log:
        server = spawn("multiproc-exporter", "run", "--log.format=json", "--web.listen-address=127.0.0.1:0", "--",
                       "python", "-c", application, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log,
                       env={"PATH": str(environment / "bin"), "TMPDIR": str(folder), "STATE_DIRECTORY": str(state)})
    assert server.stdout.readline() and Server(folder / "log").scrape() == {"c_total": 2}
    server.communicate(b"\n")
    wait_for(lambda: not list(folder.glob("multiproc-run-*")))
    shell(environment / "bin/pip", "uninstall", "--yes", "multiproc-exporter")
    assert not (environment / "bin/multiproc-exporter").exists()


@pytest.mark.release
@pytest.mark.parametrize("release", ["bullseye", "trixie"])
def test_the_deb_and_the_rpm_in_a_clean_debian_root(folder, check_serving, release, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/multiproc-exporter")
    top = make_debian_root(folder / "debian", release, "passwd")
    shutil.copy(package(), top / "package.deb")
    shell("chroot", top, "dpkg", "--install", "/package.deb")
    check_licences(top / "usr/share/doc/multiproc-exporter/licenses")
    assert (top / "usr/share/bash-completion/completions/multiproc-exporter").is_file()
    assert "compact" in shell(tool("man"), "--warnings", "-l", top / "usr/share/man/man1/multiproc-exporter.1.gz")
    output("check-config", f"/{CONFIG}", prefix=["chroot", "--userspec=multiproc-exporter", top], program=PROGRAM)
    check_serving(top)
    shell("chroot", top, "dpkg", "--purge", "multiproc-exporter")
    assert not list(top.glob("**/*multiproc*"))

    shell("chroot", top, "userdel", "multiproc-exporter")
    check_checksum(package("rpm"))
    rpm = [tool("rpm"), "--root", top, "--dbpath", "/var/lib/rpm"]
    shell(*rpm, "--install", "--nodeps", package("rpm"))
    check_licences(top / "usr/share/doc/multiproc-exporter/licenses")
    output("check-config", f"/{CONFIG}", prefix=["chroot", "--userspec=multiproc-exporter", top], program=PROGRAM)
    (top / CONFIG).write_text("root: /mine\n")
    shell(*rpm, "--reinstall", "--nodeps", package("rpm"))
    assert (top / CONFIG).read_text() == "root: /mine\n"
    shell(*rpm, "--erase", "multiproc-exporter")
    assert not list(top.glob("usr/**/*multiproc*"))


@pytest.mark.release
def test_the_deb_has_no_lintian_errors():
    check_checksum(package())
    shell(tool("lintian"), "--fail-on=error", package())


def released_package(folder):
    require((PROJECT / ".git").exists(), "a git checkout")
    shell(tool("git"), "clone", "-q", f"file://{PROJECT}", folder / "released")
    shell("git", "checkout", "-q", "f65c9bb", cwd=folder / "released")
    return package(checkout=folder / "released")


@pytest.mark.parametrize("first", ["this", pytest.param("f65c9bb", marks=pytest.mark.release)])
def test_an_upgrade_keeps_the_configuration_and_the_service(bare_system, folder, first):
    system = bare_system

    def install(path):
        shutil.copy(path, system.top / "package.deb")
        # The libraries are there, but this dpkg has no record of them.
        shell(*system.enter, "dpkg", "--force-depends", "--install", "/package.deb", stdin=subprocess.DEVNULL)

    (system.top / "var/lib/dpkg").mkdir(parents=True)
    install(package() if first == "this" else released_package(folder))
    assert system.show("ActiveState") == "inactive"
    mine = "root: /tmp/mine\nlabels: {model: ernie}\n"
    (system.top / CONFIG).write_text(mine)
    system.application("/tmp/mine").count("c", 2)
    system.control("enable", "--now", UNIT)
    before = system.show("MainPID")

    install(package())
    assert (system.top / CONFIG).read_text() == mine and system.show("UnitFileState") == "enabled"
    after = system.show("MainPID")
    assert after not in (before, "0") and system.scrape() == {'c_total{model="ernie"}': 2}
    assert system.scrape("/-/metrics")[f'multiproc_exporter_build_info{{version="{VERSION}"}}'] == 1
    system.control("reload", UNIT)

    policy = system.top / "usr/sbin/policy-rc.d"
    policy.write_text("#!/bin/sh\nexit 101\n")
    policy.chmod(0o755)
    install(package())
    assert system.show("MainPID") == after
    policy.unlink()
    shell(*system.enter, "dpkg", "--remove", "multiproc-exporter")
    assert system.show("ActiveState") == "inactive" and (system.top / CONFIG).read_text() == mine
    shell(*system.enter, "dpkg", "--purge", "multiproc-exporter")
    assert not list(system.top.glob("etc/**/*multiproc*"))


@pytest.mark.release
def test_the_image_has_no_base(writer, folder):
    """The tarball stands in for the Dockerfile's first stage, which would pull Debian's image to build it."""
    require_root()
    (folder / "built").mkdir()
    unpack_tarball(folder / "built/unpacked")
    shutil.copytree(PROJECT / "config", folder / "built/src/config")
    (folder / "built/writable/state").mkdir(parents=True)
    (folder / "built/writable/state").chmod(0o1777)
    buildah = [tool("buildah"), "--root", folder / "store", "--runroot", folder / "state", "--storage-driver=vfs"]
    shell(*buildah, "build", "--pull-never", f"--build-context=build={folder}/built", "--tag=exporter", "--file",
          PROJECT / "packaging/Dockerfile", folder / "built")
    container = shell(*buildah, "from", "--pull-never", "localhost/exporter").strip()
    top = Path(shell(*buildah, "mount", container).strip())
    programs = [path for path in top.glob("**/*") if path.is_file() and os.access(path, os.X_OK)]
    assert programs == [top / "usr/bin/multiproc-exporter"]
    check_licences(top / "usr/share/doc/multiproc-exporter/licenses")
    assert (top / "var/lib/state").stat().st_mode & 0o7777 == 0o1777
    writer(folder / "metrics").count("c", 2)
    inside = [*buildah, "run", "--isolation=chroot", f"--volume={folder}/metrics:/metrics", container, "--"]
    assert dump("/metrics", prefix=inside, program="multiproc-exporter") == {"c_total": 2}


def test_a_kind_that_does_not_exist():
    done = command("zip", program=PROJECT / "scripts/package")
    assert done.returncode == 1 and "tarball" in done.stderr and not done.stdout
