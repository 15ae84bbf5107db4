"""Installing the plain build outside the checkout; and the demo."""

import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness.exporter import dump
from harness.exposition import parse
from harness.host import EXPORTER, PROJECT, require, shell, tool, wait_for
from harness.servers import LOCAL

pytestmark = [pytest.mark.plain_build, pytest.mark.timeout(1200)]


def tour_the_demo(spawn, *command):
    demo = spawn(*command, stdout=subprocess.PIPE, text=True, start_new_session=True)
    tour = "".join(itertools.takewhile(lambda line: "Ctrl-C" not in line, demo.stdout))
    urls = re.findall(r"curl (\S+)", tour)
    assert len(urls) == 3
    for url in urls:
        def tokens():
            with LOCAL.open(url) as reply:
                return [value for key, value in parse(reply.read().decode()).items() if "generation_tokens" in key]

        first = tokens()
        wait_for(lambda: tokens() > first)
    os.killpg(demo.pid, signal.SIGINT)
    assert demo.wait(30) == 0 and not Path(re.search(r"running beside (\S+)\.", tour)[1]).exists()


@pytest.mark.release
def test_cmake_install_from_a_clone(writer, root, folder, spawn, two_hosts):
    require((PROJECT / ".git").exists(), "a git checkout")
    clone, prefix = folder / "clone", folder / "prefix"
    shell(tool("git"), "clone", "-q", f"file://{PROJECT}", clone)
    shell("cmake", "-B", "build", "-G", "Ninja", "-DBUILD_TESTING=OFF", cwd=clone)
    shell("cmake", "--build", "build", "-j2", cwd=clone)
    shell("cmake", "--install", "build", "--prefix", prefix, cwd=clone)
    with two_hosts(0):
        tour_the_demo(spawn, clone / "scripts/run")
    shutil.rmtree(clone)
    program = prefix / "bin/multiproc-exporter"
    writer(0).engine("all", num_requests_running=8)
    assert dump(root, "--rank", 0, program=program)["fastdeploy:num_requests_running"] == 8
    assert f"ExecStart={program} " in (prefix / "lib/systemd/system/multiproc-exporter.service").read_text()


def test_the_demo_moves_and_cleans_up(spawn, two_hosts):
    with two_hosts(0):
        tour_the_demo(spawn, sys.executable, PROJECT / "scripts/lib/demo.py", EXPORTER)
