"""Rules from the configuration, and what happens with none."""

import pytest
from harness import shards
from harness.exporter import dump
from harness.host import wait_for
from harness.writers import NEWEST


@pytest.mark.parametrize("mode, expected", [
    ("sum", {"g": 12}), ("livemin", {"g": 3}), ("max", {"g": 9}),
    ("mostrecent", {'g{dp="0"}': 3, 'g{dp="1"}': 9}),
    ("all", {'g{dp="0",pid="a"}': 3, 'g{dp="1",pid="a"}': 9}),
])
def test_with_no_rule_a_gauge_combines_by_its_mode_or_stays_apart(writer, root, mode, expected):
    writer(0, NEWEST, id="a").set("g", 3, mode)
    writer(1, NEWEST, id="a").set("g", 9, mode)
    assert dump(root, "--view", "combined") == expected


@pytest.mark.parametrize("across, expected", [
    ("sum", {"g": 13}), ("min", {"g": 4}), ("max", {"g": 9}), ("mean", {"g": 6.5}),
    ("per_rank", {'g{dp="0"}': 4, 'g{dp="1"}': 9}),
    ({"weighted_by": ["absent", "zero", "w_total"]}, {"g": (4 * 3 + 9 * 1) / 4}),
    ({"weighted_by": ["zero"]}, {"g": 6.5}),
])
def test_within_and_across(writer, configure, across, expected):
    writer(0).set("g", 3, "all").count("w", 1, {"a": "x"}).count("w", 2, {"a": "y"}).set("zero", 0)
    writer(0).set("g", 4, "all").count("w", 500).kill()
    writer(1).set("g", 9, "all").count("w", 1)
    rules = [{"match": "g", "across_ranks": across}, {"match": "g*", "within_rank": "max", "across_ranks": "min"},
             {"match": "[wz]*", "drop": True}]
    assert dump(configure(rules=rules), "--view", "combined") == expected


@pytest.mark.parametrize("across, expected", [
    ("sum", {"g": 15}), ("min", {"g": 2}), ("max", {"g": 9}), ("mean", {"g": (3 + 9) / 2}),
    ({"weighted_by": ["w_total"]}, {"g": (3 * 1 + 9 * 3) / 4}),
    ("per_rank", {'g{dp="0",pid="a"}': 2, 'g{dp="0",pid="b"}': 4, 'g{dp="1",pid="c"}': 9}),
])
def test_a_rule_across_ranks_also_merges_writers_that_the_mode_keeps_apart(writer, configure, across, expected):
    writer(0, id="a").set("g", 2, "all").count("w", 1)
    writer(0, id="b").set("g", 4, "all")
    writer(1, id="c").set("g", 9, "all").count("w", 3)
    rules = [{"match": "g", "across_ranks": across}, {"match": "w_total", "drop": True}]
    assert dump(configure(rules=rules), "--view", "combined") == expected


@pytest.mark.parametrize("name, weights", [
    ("c", (1, 3)), ("h", (1, 2)), ("h_count", (1, 2)), ("h_sum", (5, 3)), ("s_count", (2, 1)), ("s_sum", (7, 1))])
def test_a_weight_may_name_a_family_or_a_sample(writer, configure, name, weights):
    writer(0).set("g", 10).count("c", 1).observe("h", 5).summarise("s", 3).summarise("s", 4)
    writer(1).set("g", 20).count("c", 3).observe("h", 1).observe("h", 2).summarise("s", 1)
    rules = [{"match": "g", "across_ranks": {"weighted_by": [name]}}]
    assert dump(configure(rules=rules), "--view", "combined")["g"] == (10 * weights[0] + 20 * weights[1]) / sum(weights)


def test_drop_labels_merges_each_type_by_its_own_rule(writer, configure):
    one = writer()
    for path, value in [("/a", 0.5), ("/b", 4)]:
        labels = {"path": path, "code": "200"}
        one.count("http_c", value, labels).set("http_g", value, "max", labels).observe("http_h", value, (1,), labels)
    assert dump(configure(rules=[{"match": "http_*", "drop_labels": ["path"]}])) == {
        'http_c_total{code="200"}': 4.5, 'http_g{code="200"}': 4, 'http_h_bucket{code="200",le="1.0"}': 1,
        'http_h_bucket{code="200",le="+Inf"}': 2, 'http_h_count{code="200"}': 2, 'http_h_sum{code="200"}': 4.5}


def test_the_first_match_can_keep_what_a_later_one_drops(writer, configure):
    writer().count("debug_kept").count("debug_noise").count("jobs")
    rules = [{"match": "debug_kept_total", "drop": False}, {"match": "debug_*", "drop": True}]
    assert dump(configure(rules=rules)) == {"debug_kept_total": 1, "jobs_total": 1}


def test_max_age_leaves_out_old_samples_until_they_are_set_again(writer, serve, root):
    shards.write(root / "gauge_mostrecent_1.db", (shards.key("slow_old"), 5, 1e9))
    one = writer(client=NEWEST).set("slow_new", 1, "mostrecent").set("quick", 2, "mostrecent")
    daemon = serve(rules=[{"match": "slow_*", "max_age": "1h"}, {"match": "quick", "max_age": "1s"}])
    wait_for(lambda: daemon.scrape() == {"slow_new": 1})
    wait_for(lambda: one.set("quick", 2, "mostrecent") and daemon.scrape() == {"slow_new": 1, "quick": 2})


def test_constant_labels_and_another_layout(writer, serve, root, folder):
    writer(folder / "metrics_dp4").count("jobs", 1)
    writer(folder / "elsewhere").count("jobs", 2)
    writer(folder / "metrics_dp9").count("jobs", 4)
    layout = {"rank_dir": "{root}_dp{rank}", "label": "rank", "ranks": [4, {"rank": 6, "dir": "elsewhere"}]}
    daemon = serve(layout=layout, labels={"model": 'er"nie'}, web={"view": "combined"})
    assert daemon.scrape() == {f'jobs_total{{model="er\\"nie",rank="{rank}"}}': value
                               for rank, value in [(4, 1), (6, 2), (9, 4)]}
    assert daemon.scrape("/metrics")['jobs_total{model="er\\"nie"}'] == 7
    assert daemon.scrape("/metrics/rank/6") == {"jobs_total": 2}
    daemon.expect_findings("rank_unexpected")


def test_a_profile_from_a_file(writer, configure, folder):
    (folder / "app.yaml").write_text("engine_marker: boss\nrules: [{match: '*', within_rank: engine}]\n")
    writer().set("boss", 1).set("depth", 2)
    writer().set("boss", 0).set("depth", 50)
    assert dump(configure(profile="app.yaml")) == {"boss": 1, "depth": 2}
    assert dump(configure(profile="app.yaml"), "--profile", "none") == {"boss": 1, "depth": 52}


def test_a_rule_with_matchers_decides_where_a_dropped_label_joins_series(writer, configure):
    writer().set("g", 1, "all", {"l": "x"}).set("g", 2, "all", {"l": "y"})
    for value in range(3, 9):
        writer().set("g", value, "all", {"l": "y"})
    flag = configure(rules=[{"match": 'g{l="x"}', "within_rank": "sum"},
                            {"match": "g", "within_rank": "max", "drop_labels": ["l"]}])
    assert dump(flag) == {"g": 36}
