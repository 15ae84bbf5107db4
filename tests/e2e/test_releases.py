"""What was written against a release, or stored by it, goes on working."""

import json
import os
import shutil
import time

import pytest
import yaml
from harness import releases
from harness.exporter import dump, output
from harness.host import shell
from harness.writers import NARROW, NEWEST

STORED = [(release, name) for release in releases.RELEASES
          for name in json.loads((releases.FOLDER / release / "totals.json").read_text())]
STATES = [release for release in releases.RELEASES if (releases.FOLDER / release / "state").exists()]
EXAMPLES = sorted(str(path.relative_to(releases.FOLDER)) for path in releases.FOLDER.glob("*/config/*.yaml"))


def test_commands_flags_keys_routes_fields_and_metrics(writer, serve, configure, folder):
    promised = {line for release in releases.RELEASES
                for line in (releases.FOLDER / release / "interface.txt").read_text().splitlines()}
    assert promised
    observed = releases.observe_interface(writer, serve, configure, folder)
    # A field that had no value may have gained one.
    observed |= {line.rpartition(" ")[0] + " NoneType" for line in observed if line.startswith("field ")}
    assert sorted(promised - observed) == []


@pytest.mark.parametrize("example", EXAMPLES)
def test_example_configurations(writer, root, example):
    path = releases.FOLDER / example
    output("check-config", path)
    for rank in range(2):
        writer(rank).count("c", rank + 1)
    constants = yaml.safe_load(path.read_text()).get("labels", {})
    labels = "".join(f'{{{name}="{value}"}}' for name, value in constants.items())
    assert dump(root, "--config.file", path, "--view", "combined") == {f"c_total{labels}": 3}


@pytest.mark.parametrize("release", releases.RELEASES)
def test_a_copy_of_the_profile(writer, root, release):
    for rank in range(2):
        writer(rank).engine(num_requests_running=rank + 1)
        writer(rank).set("fastdeploy:num_requests_running", 100)
    profile = releases.FOLDER / release / "config/profiles/fastdeploy.yaml"
    assert dump(root, "--profile", profile, "--view", "combined")["fastdeploy:num_requests_running"] == 3


@pytest.mark.parametrize("release, name", STORED)
def test_a_directory_that_it_compacted_or_left_half_done(serve, collect, folder, release, name):
    shell("tar", "-xf", releases.FOLDER / release / "stored.tar.gz", "--no-same-owner", "-C", folder, name)
    directory, totals = folder / name, json.loads((releases.FOLDER / release / "totals.json").read_text())[name]
    daemon = serve(root=str(directory))
    assert daemon.scrape() == dump(directory) == totals
    output("compact", directory)
    assert all(file.endswith("_archive.db") for file in os.listdir(directory))
    assert daemon.scrape() == collect(directory, client=NEWEST if name.startswith("wide") else NARROW) == totals


@pytest.mark.parametrize("release", STATES)
def test_its_incidents_and_charts(writer, serve, state, release):
    """The other files go by inodes and pids, so tests/daemon decodes those."""
    pinned = releases.FOLDER / release
    scene = json.loads((pinned / "scene.json").read_text())
    writer(0).count("c")
    serve().stop()
    [own] = state.iterdir()
    for path in (pinned / "state").iterdir():
        shutil.copyfile(path, own / path.name)
    # Charts go back ten minutes.
    history = json.loads((own / "history.json").read_text())
    (own / "history.json").write_text(json.dumps(history | {"time": time.time() - 5}))

    daemon = serve()
    [stall] = [one for one in json.loads(output("incidents", "--json"))["incidents"] if one["kind"] == "stall"]
    assert stall["ranks"] == [0] and scene["started"] < stall["began"] < scene["stopped"]
    assert stall["output"] == "pinned\n" and scene["engine"] in [one["pid"] for one in stall["evidence"]["processes"]]
    assert json.loads(daemon.text(f"/api/incidents/{stall['id']}"))["evidence"] == stall["evidence"]
    assert 2 in json.loads(daemon.text("/api/history"))["ranks"][0]["running"]
    assert "state_unusable" not in daemon.findings() and not list(own.glob("*.unusable"))
