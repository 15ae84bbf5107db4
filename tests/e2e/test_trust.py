"""Whose directories are read and compacted, among three users who share a sticky directory."""

import os
import time

import pytest
from harness.exporter import Repeating, command, dump, output
from harness.host import require_root, shell
from harness.shards import counter, write

APPLICATION, STRANGER, VICTIM = 61001, 61002, 61003


@pytest.fixture
def place(folder):
    """Makes a directory with two shards that add up to `value`, or a link, for an owner."""
    require_root()
    folder.chmod(0o1777)

    def make(name, owner, value=None, link_to=None, mode=0o755):
        path = folder / name
        if link_to:
            path.symlink_to(link_to)
        else:
            for number in (1, 2):
                write(path / f"counter_{number}.db", counter("c", value / 2))
            path.chmod(mode)
        shell("chown", "-hR", f"{owner}:{owner}", path)
        return path

    return make


def settings(folder, glob):
    return {"root": str(folder / "metric?"), "root_owner": APPLICATION} if glob else {}


@pytest.mark.parametrize("glob", [False, True])
@pytest.mark.parametrize("name, layout", [
    ("metrics/dp0", {}), ("metrics_dp0", {}), ("metrics_dp0", {"rank_dir": "{root}_dp{rank}"}),
    ("metrics/gpu0", {"rank_dir": "{root}/gpu{rank}"}), ("metrics/dp0", {"ranks": [{"rank": 0, "dir": "{root}/dp0"}]}),
])
def test_a_link_does_not_reach_another_users_directory(place, serve, configure, folder, glob, name, layout):
    place("metrics", APPLICATION, 1)
    private = place("private", VICTIM, 1000, mode=0o700)
    link = place(name, APPLICATION, link_to=private)
    daemon = serve(layout=layout, **settings(folder, glob))
    assert daemon.combined() == {"c_total": 1}
    finding = daemon.findings()["directory_ignored"]
    assert finding["subject"] == str(link) and f"uid {VICTIM}, through a link of uid {APPLICATION}" in finding["seen"]
    assert f"Passed over for its owner: {link}" in output("compact", configure(layout=layout, **settings(folder, glob)))
    assert sorted(os.listdir(private)) == ["counter_1.db", "counter_2.db"]
    os.lchown(link, 0, 0)
    assert daemon.combined() == {"c_total": 1001}


@pytest.mark.parametrize("name, layout, mode", [
    ("metrics_dp7", {}, 0o755), ("metrics_dp7", {"rank_dir": "{root}_dp{rank}"}, 0o755),
    ("metrics_dp7", {"rank_dir": "{root}_dp{rank}", "ranks": [7]}, 0o755), ("metrics/dp7", {}, 0o1777),
])
def test_a_strangers_rank_adds_nothing(place, serve, configure, name, layout, mode):
    place("metrics", APPLICATION, 1, mode=mode)
    theirs = place(name, STRANGER, 1000)
    daemon = serve(layout=layout)
    assert daemon.combined() == {"c_total": 1} and daemon.findings()["directory_ignored"]["subject"] == str(theirs)
    for naming in ({"layout": layout, "root_owner": STRANGER}, {"layout": {"ranks": [{"rank": 7, "dir": name}]}}):
        assert dump(configure(**naming), "--view", "combined") == {"c_total": 1001}


@pytest.mark.parametrize("owner, mode", [(0, 0o755), (0, 0o1777), (STRANGER, 0o777), (STRANGER, 0o775)])
def test_ranks_in_a_volume_that_another_user_made(place, root, owner, mode):
    place("metrics", owner, 1, mode=mode)
    place("metrics/dp0", APPLICATION, 2)
    assert dump(root, "--view", "combined") == {"c_total": 3}


@pytest.mark.parametrize("path, target", [("link", "private/metrics"), ("link/metrics", "private"), ("link", "roots")])
def test_a_linked_root_is_neither_read_nor_compacted(place, serve, folder, path, target):
    private = place("private/metrics", VICTIM, 1000)
    place("roots", 0, link_to=private)
    place("link", APPLICATION, link_to=target)
    daemon = serve(root=str(folder / path))
    assert daemon.get("/metrics").status == 503
    assert "through a link of" in daemon.findings()["root_missing"]["seen"]
    done = command("compact", folder / path)
    assert done.returncode == 1 and "passed over for its owner" in done.stderr
    assert sorted(os.listdir(private)) == ["counter_1.db", "counter_2.db"]


def test_links_within_one_owner_work(place, folder):
    folder.chmod(0o755)
    place("disk/run", APPLICATION, 1)
    place("disk/rank", APPLICATION, 2)
    place("disk/run/dp0", APPLICATION, link_to="../rank")
    place("data", APPLICATION, link_to="disk")
    place("current", APPLICATION, link_to=folder / "data/run")
    assert dump(folder / "current", "--view", "combined") == {"c_total": 3}


def test_a_rank_that_is_swapped_for_a_link_is_never_served(place, serve, root, folder):
    place("metrics", APPLICATION, 1)
    place("metrics/dp0", APPLICATION, 2)
    place("metrics/link", APPLICATION, link_to=place("private", VICTIM, 1000, mode=0o700))
    daemon = serve()

    def swap():
        for name in ("link", "real"):
            os.rename(root / "dp0", root / ("real" if name == "link" else "link"))
            os.rename(root / name, root / "dp0")
        time.sleep(0.001)

    with Repeating(swap):
        assert {daemon.combined()["c_total"] for _ in range(200)} <= {1, 3}
