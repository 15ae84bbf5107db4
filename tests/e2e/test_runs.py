"""Which run is served, when the root is a glob or a list."""

import json
import re
import os

import pytest
import yaml
from harness import shards
from harness.exporter import command, dump
from harness.host import NOBODY, ON_OVERLAY_TOO, PROJECT, require_root, wait_for

pytestmark = ON_OVERLAY_TOO
TOKENS = "fastdeploy:prompt_tokens"


@pytest.fixture
def start(writer, folder):
    """Starts a process that has imported FastDeploy, in a directory newer than all before it."""

    def run(name):
        shards.next_file_time()
        return writer(folder / name).set("fastdeploy:max_batch_size", 0).count(TOKENS, 0)

    return run


def tokens(daemon):
    return daemon.combined()[f"{TOKENS}_total"]


def states(daemon):
    return [rank["state"] for rank in daemon.status()["ranks"]]


def test_a_glob_is_the_newest_run_with_a_live_writer(writer, serve, folder):
    def run(name, value):
        shards.next_file_time()
        return writer(folder / f"fd_prom_{name}/dp0").count("c", value)

    daemon = serve(root=str(folder / "fd_prom_*"))
    assert daemon.get("/metrics").status == 503
    old = run("z", 1)
    assert daemon.combined() == {"c_total": 1}
    run("y", 2).kill()
    assert daemon.combined() == {"c_total": 1}
    daemon.expect_findings("stale_runs")
    new = run("x", 4)
    assert daemon.combined() == {"c_total": 4}
    daemon.expect_findings("root_ambiguous", "stale_runs")
    new.kill()
    assert daemon.combined() == {"c_total": 1}
    old.kill()
    assert daemon.combined() == {"c_total": 4}
    moves = [line["directory"] for line in daemon.log("the glob matches")]
    assert moves[0] == f"{folder}/fd_prom_z" and moves[-3:] == [f"{folder}/fd_prom_{name}" for name in "xzx"]


def test_a_glob_passes_over_a_strangers_match(writer, serve, folder, configure):
    require_root()
    writer(folder / "run_a").count("c", 1)
    shards.next_file_time()
    writer(folder / "run_b").count("c", 2)
    os.chown(folder / "run_b", NOBODY, NOBODY)
    daemon = serve(root=str(folder / "run_*"))
    assert daemon.scrape() == {"c_total": 1}
    assert "run_b (nobody)" in daemon.findings()["root_ambiguous"]["seen"]
    configure(root=str(folder / "run_*"), root_owner="nobody")
    assert daemon.reload() and daemon.scrape() == {"c_total": 2}


@pytest.mark.parametrize("rank", ["", "/dp0", "_dp0"])
@pytest.mark.parametrize("liveness", ["auto", "none"])
def test_a_script_that_imports_the_server_never_takes_over(start, serve, folder, rank, liveness):
    start("run_a")
    start(f"run_a{rank}").engine().count(TOKENS, 5_000_000)
    daemon = serve(root=str(folder / "run_*"), liveness=liveness)
    script = start("run_b")
    for _ in range(2):
        fresh = dump(folder / "run_*", "--view", "combined", "--liveness", liveness)
        assert tokens(daemon) == fresh[f"{TOKENS}_total"] == 5_000_000
        script.kill()
    assert len(daemon.log("the glob matches")) == 1


def test_a_run_is_kept_while_its_engine_lives(start, serve, configure, folder):
    first = start("run_a").engine().count(TOKENS, 1)
    daemon = serve(root=str(folder / "run_*"))
    assert tokens(daemon) == 1
    start("run_b").engine().count(TOKENS, 2)
    assert tokens(daemon) == 1
    daemon.expect_findings("root_ambiguous")
    configure(root=[str(folder / "run_*"), str(folder / "other")])
    assert daemon.reload() and tokens(daemon) == 1
    first.kill()
    assert tokens(daemon) == 2


def test_a_dead_engine_reads_as_down_beside_a_script_until_the_server_restarts(start, serve, folder):
    engine = start("run_a").engine().count(TOKENS, 7)
    daemon = serve(root=str(folder / "run_*"))
    start("run_script")
    assert tokens(daemon) == 7
    engine.kill()
    assert (tokens(daemon), states(daemon)) == (7, ["down"])
    start("run_exited_script").kill()
    assert (tokens(daemon), states(daemon)) == (7, ["down"])
    loading = start("run_b")
    assert daemon.status()["root"]["path"] == str(folder / "run_b")
    assert f"a restart of {folder}/run_a," in daemon.findings()["engine_unseen"]["seen"]
    loading.engine().count(TOKENS, 2)
    assert (tokens(daemon), states(daemon)) == (2, ["up"])
    assert "engine_unseen" not in daemon.findings()


def test_a_server_that_was_loading_takes_over_once_its_engine_is_up(start, serve, folder):
    loading, old = start("run_a"), start("run_b").engine().count(TOKENS, 7)
    daemon = serve(root=str(folder / "run_*"))
    assert tokens(daemon) == 7
    old.kill()
    assert states(daemon) == ["down"]
    loading.engine().count(TOKENS, 2)
    assert tokens(daemon) == 2


def test_an_orphaned_child_does_not_bring_a_dead_run_back(start, serve, folder):
    engine = start("run_a").engine().count(TOKENS, 7)
    engine.fork()
    daemon = serve(root=str(folder / "run_*"))
    assert tokens(daemon) == 7
    engine.kill()
    wait_for(lambda: states(daemon) == ["down"])
    loading = start("run_b")
    for count in range(1, 20):
        loading.count(TOKENS, 1)
        (folder / f"unrelated{count}").touch()
        assert tokens(daemon) == count
    assert len(daemon.log("the glob matches")) == 2


def test_a_runs_rank_directories_are_not_runs(start, serve, folder):
    start("run_a")
    for rank in range(2):
        start(f"run_a_dp{rank}").engine().count(TOKENS, rank + 1)
    daemon = serve(root=str(folder / "run_*"))
    assert (tokens(daemon), states(daemon)) == (3, ["up", "up"])
    daemon.expect_findings()
    assert dump(folder / "run_*_dp1")[f"{TOKENS}_total"] == 2


def test_a_list_of_paths_and_globs(start, serve, folder):
    (folder / "fixed").mkdir()
    daemon = serve(root=["absent", "fixed/", "run_*", "fix*"])
    assert daemon.scrape() == {}
    by_glob = start("run_a").engine().count(TOKENS, 1)
    assert tokens(daemon) == 1
    by_glob.kill()
    assert states(daemon) == ["down"]
    start("fixed").engine().count(TOKENS, 2)
    assert tokens(daemon) == 2
    daemon.expect_findings("stale_runs")


def test_a_list_that_names_nothing(configure, folder):
    done = command("doctor", "--json", configure(root=["a", "b_*"]))
    assert done.returncode == 1
    assert json.loads(done.stdout)["root"]["error"] == f"no directory matches any of {folder}/a, {folder}/b_*"


@pytest.mark.parametrize("default", ["prom_main", "fd_prom"])
def test_the_manuals_globs_cover_both_default_names(start, configure, folder, default):
    globs = yaml.safe_load(re.search(r"`root: (\[.*?\])`", (PROJECT / "docs/inference-servers.md").read_text())[1])
    start(f"tmp/{default}_0f8fad5b")
    start(f"tmp/{default}_0f8fad5b_dp0").engine().count(TOKENS, 3)
    assert dump(configure(root=[f"{folder}{glob}" for glob in globs]))[f'{TOKENS}_total{{dp="0"}}'] == 3
