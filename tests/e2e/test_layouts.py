"""Ranks in the root, beside it, or both."""

import os
import shutil

import pytest
from harness import shards
from harness.exporter import dump, output
from harness.host import NOBODY, ON_OVERLAY_TOO, as_user, require_root

pytestmark = ON_OVERLAY_TOO
NESTED, SIBLING = "metrics/dp0", "metrics_dp0"


def test_siblings_come_and_go(writer, serve, folder):
    daemon = serve(deleted_shards="drop")
    assert daemon.scrape() == {}
    writer(folder / "metrics_dp0").count("c", 1)
    writer(folder / "metrics_dp11").count("c", 2)
    for name in ("metrics_dp01", "metrics_dp1x", "metrics_dp", "other_dp2"):
        writer(folder / name).count("c", 1000)
    assert daemon.scrape() == {'c_total{dp="0"}': 1, 'c_total{dp="11"}': 2}
    assert daemon.status()["layout"]["rank_dir"] == "{root}_dp{rank}"
    daemon.expect_findings()
    shutil.rmtree(folder / "metrics_dp0")
    writer(3).count("c", 4)
    assert daemon.scrape() == {'c_total{dp="11"}': 2, 'c_total{dp="3"}': 4}


def test_expected_ranks_are_looked_for_in_both_places(writer, serve, root, folder):
    daemon = serve(layout={"ranks": 2})
    writer(folder / SIBLING).count("c")
    assert [daemon.get(f"/metrics/rank/{rank}").status for rank in range(2)] == [200, 503]
    assert daemon.findings()["rank_missing"]["seen"].endswith(f"{root}/dp1 or {root}_dp1")


def test_the_siblings_of_a_linked_root_may_have_either_name(writer, root, folder):
    (folder / "current").symlink_to(root)
    writer(folder / SIBLING).count("c", 1)
    writer(folder / "current_dp1").count("c", 2)
    assert dump(folder / "current") == {'c_total{dp="0"}': 1, 'c_total{dp="1"}': 2}


def test_siblings_in_a_parent_that_cannot_be_listed(writer, serve, folder, public_program):
    writer(folder / SIBLING).count("c", 1)
    folder.chmod(0o711)
    daemon = serve(prefix=as_user(NOBODY, "lease"), program=public_program)
    assert daemon.combined() == {"c_total": 1}
    writer(folder / "metrics_dp1").count("c", 2)
    assert daemon.combined() == {"c_total": 3}


@pytest.mark.parametrize("linked", [False, True])
def test_a_sibling_counts_only_if_its_owner_is_the_roots(writer, serve, folder, linked):
    require_root()
    writer(folder / SIBLING).count("c", 1)
    theirs = folder / "metrics_dp7"
    writer(folder / "elsewhere" if linked else theirs).count("c", 1000)
    if linked:
        theirs.symlink_to("elsewhere")
    os.lchown(theirs, NOBODY, NOBODY)
    daemon = serve()
    assert daemon.combined() == {"c_total": 1}
    daemon.expect_findings("directory_ignored")
    finding = daemon.findings()["directory_ignored"]
    assert finding["subject"] == str(theirs) and "nobody" in finding["seen"]
    os.lchown(theirs, 0, 0)
    assert daemon.combined() == {"c_total": 1001}


@pytest.mark.parametrize("first, second", [(NESTED, SIBLING), (SIBLING, NESTED)])
def test_a_rank_with_both_is_served_from_the_one_in_use(writer, serve, root, folder, first, second):
    def served():
        fresh = dump(root, "--rank", 0)["c_total"]
        assert daemon.scrape("/metrics/rank/0")["c_total"] == daemon.combined()["c_total"] == fresh
        return fresh

    old = writer(folder / first).engine().count("c", 1)
    writer(folder / first).count("c", 0)
    (folder / second).mkdir()
    daemon = serve()
    assert served() == 1
    daemon.expect_findings()
    shards.next_file_time()
    new = writer(folder / second).count("c", 10)
    assert served() == 1
    assert daemon.findings()["directory_ignored"]["subject"] == str(folder / second)
    old.kill()
    new.engine()
    assert served() == 10
    assert daemon.findings()["directory_ignored"]["subject"] == str(folder / first)


@pytest.mark.parametrize("first, second", [(NESTED, SIBLING), (SIBLING, NESTED)])
def test_without_engines_a_live_writer_decides_and_then_the_newest_shard(writer, serve, folder, first, second):
    alive = writer(folder / first).count("c", 1)
    shards.next_file_time()
    writer(folder / second).count("c", 10).kill()
    daemon = serve()
    assert daemon.combined() == {"c_total": 1}
    alive.kill()
    assert daemon.combined() == {"c_total": 10}


@pytest.mark.parametrize("rank_dir, other", [("{root}/dp{rank}", SIBLING), ("{root}_dp{rank}", NESTED)])
def test_with_rank_dir_set_the_other_layout_is_named_and_not_served(writer, serve, folder, rank_dir, other):
    writer(folder / rank_dir.format(root="metrics", rank=1)).count("c", 1)
    daemon = serve(layout={"rank_dir": rank_dir})
    daemon.expect_findings()
    writer(folder / other).count("c", 1000)
    assert daemon.combined() == {"c_total": 1}
    daemon.expect_findings("directory_ignored")
    finding = daemon.findings()["directory_ignored"]
    assert finding["subject"] == str(folder / other) and rank_dir in finding["seen"]


def test_siblings_are_compacted(writer, root, folder):
    for _ in range(2):
        writer(folder / SIBLING).count("c").kill()
    assert "Folded 2 shards" in output("compact", root)
    assert dump(root) == {'c_total{dp="0"}': 2}
