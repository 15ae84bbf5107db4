"""The README and the manual say what is so: their examples run, their links lead somewhere, and the help agrees."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from harness.exporter import output
from harness.host import EXPORTER, OWN_PIDS, PROJECT, children, require_root, shell, wait_for
from harness.writers import DEBIAN, client_environment

pytestmark = pytest.mark.plain_build
MANUAL = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
NOTES = [*PROJECT.glob("src/*/README.md"), PROJECT / "config/profiles/README.md", PROJECT / "tests/README.md"]
NOT_RUN = "# not run by the tests"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)
# These need a build or a system of their own, which the named test has.
RUN_ELSEWHERE = {
    "scripts/test": "../../.ci/run",
    "scripts/run": "test_install.py::test_cmake_install_from_a_clone",
    'pip install "$(scripts/package wheel)"': "test_packages.py::test_the_wheel_in_a_new_virtual_environment",
    'sudo apt install "$(scripts/package)"': "test_packages.py::test_an_upgrade_keeps_the_configuration",
    "sudo systemctl enable --now multiproc-exporter": "test_packages.py::test_an_upgrade_keeps_the_configuration",
    "sudo systemctl enable --now multiproc-restart-stalled@fastdeploy.timer":
        "test_systemd.py::test_the_timer_restarts_a_stalled_server",
    "cmake -B build -G Ninja -DBUILD_TESTING=OFF": "test_install.py::test_cmake_install_from_a_clone",
    "cmake --build build": "test_install.py::test_cmake_install_from_a_clone",
    "sudo cmake --install build": "test_install.py::test_cmake_install_from_a_clone",
}


def blocks(*languages):
    return [block for page in MANUAL for language, block in FENCE.findall(page.read_text())
            if language in languages and not block.startswith(NOT_RUN)]


def command_lines():
    lines = [line for block in blocks("sh") for line in block.splitlines() if NOT_RUN not in line]
    lines += [line[2:] for block in blocks("console") for line in block.splitlines() if line.startswith("$ ")]
    return sorted({line.partition("  #")[0].strip() for line in lines})


def configurations():
    inline = [text for page in MANUAL for text in re.findall(r"`(\w+: [^`]+)`", FENCE.sub("", page.read_text()))]
    of_rules = ("within_rank:", "chained:", "prefer_complete:")
    of_others = ("runAs", "http2:", "libraries:")
    return sorted({*blocks("yaml"), *(text for text in inline if not text.startswith(of_rules + of_others))})


class Machine:
    """With its own processes, ports and /run, so that the manual's defaults can be used as they stand."""

    def __init__(self, spawn, folder):
        require_root()
        self.spawn, self.folder = spawn, folder
        server = Path(__file__).with_name("harness") / "manual_server.py"
        for module in "fastdeploy/entrypoints/openai/multi_api_server.py", "sglang/launch_server.py":
            (folder / module).parent.mkdir(parents=True)
            shutil.copy(server, folder / module)
        (folder / "myapp.py").write_text(server.read_text().partition("for name")[0] + "app = print\n")
        (folder / "vllm").write_text(f"#!{sys.executable}\n{server.read_text()}")
        (folder / "vllm").chmod(0o755)
        for name, target in ("multiproc-exporter", EXPORTER), ("python", sys.executable), ("python3", sys.executable):
            (folder / name).symlink_to(target)
        self.env = client_environment(DEBIAN) | {"PATH": f"{folder}:{os.environ['PATH']}", "TMPDIR": "/run"}
        first = spawn(*OWN_PIDS, "--net", "sh", "-c", "mount -t tmpfs tmpfs /run && mkdir -p /run/app/metrics && "
                      "ip link set lo up && echo && exec sleep infinity", stdout=subprocess.PIPE)
        assert first.stdout.readline() == b"\n"
        self.enter = ["nsenter", "-t", str(children(first.pid)[0]), "-m", "-n", "-p", f"--wd={folder}"]

    def start(self, line):
        self.spawn(*self.enter, "bash", "-c", line, env=self.env)

    def run(self, line):
        return subprocess.run([*self.enter, "bash", "-o", "pipefail", "-c", line], env=self.env, capture_output=True,
                              text=True, timeout=60)

    def wait_for(self, address, text):
        wait_for(lambda: text in self.run(f"curl -s {address}").stdout)


@pytest.mark.parametrize("line", command_lines())
def test_each_command(line, spawn, folder):
    if line in RUN_ELSEWHERE:
        path, _, test = RUN_ELSEWHERE[line].partition("::")
        assert (f"def {test}" if test else line) in (Path(__file__).parent / path).read_text()
        return
    machine = Machine(spawn, folder)
    if not line.startswith("multiproc-exporter run"):
        machine.start("PROMETHEUS_MULTIPROC_DIR=/run/app/metrics vllm serve MODEL")
        machine.wait_for("127.0.0.1:8000/metrics", "manual_up 1")
    is_daemon = re.fullmatch(r"multiproc-exporter( run .*| /\S+)?", line)
    machine.start(line if is_daemon else "multiproc-exporter")
    machine.wait_for("127.0.0.1:10190/metrics", "manual_up 1")
    if not is_daemon:
        machine.wait_for("127.0.0.1:10190/health/ready", "idle")
        done = machine.run(line.replace("curl ", "curl --fail "))
        assert done.returncode == 0 and done.stdout, done


@pytest.mark.parametrize("text", configurations())
def test_each_configuration(text, folder, certify, configure):
    for name in ("server", "clients"):
        certify(name)
    (folder / "api-key").write_text("secret\n")
    hashed = "$2y$10$" + "a" * 21 + "e" + "a" * 30 + "e"
    (folder / "manual.yaml").write_text(text.replace("$2y$10$HASH", hashed).replace("inference", "nobody"))
    files = [folder / "manual.yaml"]
    if "tls_server_config" in yaml.safe_load(text):
        files = [configure().partition("=")[2], "--web.config.file", *files]
    assert "is valid" in output("check-config", *files)


def test_every_block_is_of_a_kind_that_is_checked():
    assert {language for page in MANUAL for language, _ in FENCE.findall(page.read_text())} == {
        "sh", "console", "yaml", "text"}
    assert RUN_ELSEWHERE.keys() <= set(command_lines())


def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in [*MANUAL, *NOTES, PROJECT / "CHANGELOG.md"]:
        for link in re.findall(r"\]\(([^)]+)\)", FENCE.sub("", page.read_text())):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page, link)
    for folder in ("include", "src", "config", "scripts", "systemd", "packaging"):
        for path in filter(Path.is_file, (PROJECT / folder).rglob("*")):
            for named in re.findall(r"\b(?:docs|src|tests|config)/[\w/-]+\.md", path.read_text(errors="replace")):
                assert (PROJECT / named).exists(), (path, named)


def complete(*words):
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _multiproc_exporter "$1"; echo "${COMPREPLY[@]}"'
    return set(shell("bash", "-c", script, PROJECT / "packaging/completion.bash", EXPORTER, *words).split())


def test_the_help_the_manual_the_man_page_and_the_completions_agree():
    overview = output("--help")
    commands = set(re.findall(r"^  ([a-z-]+) ", overview.partition("Subcommands:")[2].split("\n\n")[0], re.M))
    man = (PROJECT / "packaging/multiproc-exporter.1").read_text().replace("\\-", "-")
    page = (PROJECT / "docs/configuration.md").read_text()
    table = page.split("| Command |")[1].split("\n\n")[0]
    assert commands == complete("") == set(re.findall(r"^\| `([a-z-]+)", table, re.M))
    assert commands == set(re.findall(r"^\.TP\n\.B[RI] ([a-z-]+)", man.split(".SH COMMANDS")[1].split(".SH")[0], re.M))
    flags = set()
    for name in commands:
        text = output(name, "--help")
        own = set(re.findall(r"^  (?:-h,)?(--[a-z.-]+)", text, re.M))
        assert f"Example:\n  multiproc-exporter {name}" in text and own == complete(name, "--")
        flags |= own
    for text in man, page:
        assert set(re.findall(r"--[a-z][a-z.-]+[a-z]\b", text)) - {"--web"} == flags
    purpose = re.match(r"[^.]+", overview)[0]
    shortest = "multiproc-exporter run -- vllm serve MODEL"
    for text in MANUAL[0].read_text(), man, overview:
        assert purpose.lower() in text.lower() and shortest in text
