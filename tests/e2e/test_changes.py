"""Rules that go by when a value last changed: max_age, and mostrecent for a gauge that stores no times."""

import json
import time

import pytest
from harness.exporter import OPENMETRICS, dump, output
from harness.exposition import named, values
from harness.host import wait_for
from harness.writers import NEWEST

BRIEF = [{"match": "*", "max_age": "3s"}]
# Long enough for a daemon to start and be scraped, on a busy machine.
LASTING = [{"match": "*", "max_age": "8s"}]
LATEST = [{"match": "budget", "within_rank": "mostrecent"}]


def write_all(one, user, value):
    labels = {"user": user}
    one.count("c", value, labels).observe("h", value, labels=labels).summarise("s", value, labels)
    for mode in "all", "liveall", "sum", "livesum", "min", "max", "mostrecent":
        one.set(mode, value, mode, labels)


@pytest.mark.concurrent
def test_a_series_of_any_kind_ends_and_returns_whole(writer, serve, collect, root):
    first, second = writer(client=NEWEST), writer(client=NEWEST)
    write_all(first, "gone", 1), write_all(second, "gone", 2)
    daemon = serve(rules=BRIEF)
    wait_for(lambda: daemon.scrape() == {})
    assert daemon.text("/metrics/ranks", Accept=OPENMETRICS).endswith("# EOF\n")

    write_all(first, "gone", 0.5), write_all(second, "gone", 4)
    assert daemon.scrape() == collect(root, client=NEWEST)


def test_no_total_falls_when_one_rank_writer_or_dropped_label_stands_still(writer, serve):
    still, busy = writer(0).count("c", 100, {"path": "/"}), writer(1).count("c", 10, {"path": "/old"})
    writer(1).count("c", 1000, {"path": "/"}).kill()
    daemon = serve(rules=[BRIEF[0] | {"drop_labels": ["path"]}], views={"all": {"metrics": {"n": "sum(c_total)"}}})
    wait_for(lambda: daemon.scrape() == {})
    busy.count("c", 1, {"path": "/"})
    assert daemon.scrape() == {'c_total{dp="1"}': 1011}
    busy.count("c", 1, {"path": "/"})
    assert daemon.combined() == {"c_total": 1112}
    wait_for(lambda: daemon.combined() == {})
    assert daemon.scrape("/metrics/view/all") == {"n": 1112}
    still.count("c", 1, {"path": "/"})
    assert daemon.combined() == {"c_total": 1113}


def test_health_and_gateways_still_see_what_has_ended(writer, serve):
    writer().engine(num_requests_running=3, max_gpu_block_num=8, available_gpu_block_num=2)
    daemon = serve(rules=BRIEF)
    wait_for(lambda: daemon.scrape() == {})
    view = daemon.scrape("/metrics/view/gateway")
    assert values(view, "vllm:num_requests_running") + values(view, "vllm:kv_cache_usage_perc") == [3, 0.75]
    assert daemon.health() == "busy"


def test_a_new_worker_a_compaction_a_deleted_shard_and_a_reload_bring_nothing_back(writer, serve, configure, root):
    for amount in 0.1, 0.2, 0.3, 1e-9:
        last = writer().count("c", amount).set("g", amount, "sum").observe("h", amount).kill()
    writer().set("here", 1)
    daemon = serve(rules=BRIEF)
    wait_for(lambda: daemon.scrape() == {})
    (root / f"counter_{last.pid}.db").unlink()
    assert daemon.scrape() == {}
    assert "Folded 11 shards" in output("compact", root) and daemon.scrape() == {}
    writer().count("c", 0).set("g", 0, "sum")
    configure(rules=BRIEF, labels={"new": "yes"})
    assert daemon.reload() and daemon.scrape() == {}


@pytest.mark.parametrize("end", ["stop", "crash"])
def test_a_restart_brings_nothing_back_and_changes_no_winner(writer, serve, configure, state, end):
    high, low = writer(), writer()
    high.count("c", 5, {"user": "gone"}).count("c", 1, {"user": "back"}).set("budget", 9, "all")
    rules = LATEST + [{"match": "c_total", "max_age": "8s"}]
    daemon = serve(rules=rules)
    daemon.scrape()
    low.set("budget", 2, "all")
    wait_for(lambda: daemon.scrape() == {"budget": 2})
    # A command goes by what the daemon has saved.
    wait_for(lambda: dump(configure(rules=rules)) == {"budget": 2})
    getattr(daemon, end)()
    high.count("c", 1, {"user": "back"})
    assert serve(rules=rules).scrape() == {"budget": 2, 'c_total{user="back"}': 2}


def test_nor_does_a_root_that_is_away_for_a_while(writer, serve, root, folder):
    writer().count("c", 5).set("budget", 9, "all")
    daemon = serve(rules=LATEST + [{"match": "c_total", "max_age": "3s"}])
    daemon.scrape()
    writer().set("budget", 2, "all")
    wait_for(lambda: daemon.scrape() == {"budget": 2})
    root.rename(folder / "away")
    assert daemon.get("/metrics").status == 503
    (folder / "away").rename(root)
    assert daemon.scrape() == {"budget": 2}


def test_the_same_value_in_a_new_run_is_new(writer, serve, root):
    first = writer().count("c", 1)
    daemon = serve(rules=LASTING)
    wait_for(lambda: daemon.scrape() == {})
    daemon.stop()
    first.kill()
    for shard in root.iterdir():
        shard.unlink()
    writer().count("c", 1)
    assert serve(rules=LASTING).scrape() == {"c_total": 1}


@pytest.mark.concurrent
@pytest.mark.parametrize("mode", ["all", "livesum", "max"])
def test_the_last_change_wins(writer, serve, mode):
    workers = [writer() for _ in range(3)]
    daemon = serve(rules=[{"match": "budget", "within_rank": "livemostrecent"}])
    for worker, left in zip([0, 1, 2, 0, 1], [10, 9, 8, 0, 50]):
        workers[worker].set("budget", left, mode, {"key": "k"})
        assert daemon.scrape() == {'budget{key="k"}': left}
    # Neither a worker that has only declared it, nor one that sets what it had, can be seen to have set it.
    writer().set("budget", 0, mode, {"key": "k"})
    workers[2].set("budget", 8, mode, {"key": "k"})
    assert values(daemon.scrape(), "budget") == [50]
    workers[1].kill()
    assert values(daemon.scrape(), "budget") == [0]
    daemon.expect_findings()


def test_what_a_dead_writer_left_does_not_win_under_its_heir(writer, serve):
    writer().set("budget", 10, "all")
    daemon = serve(rules=[{"match": "budget", "within_rank": "livemostrecent"}])
    daemon.scrape()
    last = writer(id="w").set("budget", 5, "all")
    assert daemon.scrape() == {"budget": 5}
    last.kill()
    assert daemon.scrape() == {"budget": 10}
    heir = writer(id="w").set("other", 1, "all")
    assert values(daemon.scrape(), "budget") == [10]
    heir.set("budget", 4, "all")
    assert values(daemon.scrape(), "budget") == [4]


def test_an_archive_does_not_win(writer, serve, root):
    writer().set("budget", 100, "max").kill()
    daemon = serve(rules=LATEST)
    daemon.scrape()
    writer().set("budget", 5, "max")
    assert daemon.scrape() == {"budget": 5}
    assert "Folded 1 shard" in output("compact", root) and daemon.scrape() == {"budget": 5}


def test_the_last_changes_of_ranks_add_up_until_all_have_ended(writer, serve):
    _, busy = (writer(rank).set("budget", value, "all") for rank, value in enumerate([100, 1]))
    daemon = serve(rules=[LATEST[0] | {"across_ranks": "sum", "max_age": "3s"}])
    wait_for(lambda: daemon.combined() == {})
    busy.set("budget", 2, "all")
    assert daemon.combined() == {"budget": 102}


def test_changes_are_told_apart_with_no_scrape_between_them(writer, serve, configure):
    first, second = writer().set("budget", 10, "all"), writer().set("budget", 10, "all")
    daemon = serve(rules=LATEST)
    daemon.scrape()

    def saved_time(one):
        [family] = json.loads(output("explain", "--json", "budget", configure(rules=LATEST)))["families"]
        inputs = family["ranks"][0]["series"][0]["inputs"]
        return next(each["timestamp"] for each in inputs if each["writer"] == str(one.pid))

    first.set("budget", 9, "all")
    set_at = time.time()
    # Until the daemon has saved it, a command dates it from its own reading.
    wait_for(lambda: saved_time(first) == saved_time(first))
    assert saved_time(first) < set_at + 4
    second.set("budget", 8, "all").kill()
    assert daemon.scrape() == {"budget": 8}


def test_explain_shows_when_a_series_changed(writer, serve, configure, page):
    writer().count("c", 5)
    started = time.time()
    daemon = serve(rules=BRIEF)
    wait_for(lambda: daemon.scrape() == {})
    [family] = json.loads(daemon.text("/api/explain?metric=c_total"))["families"]
    [series] = family["ranks"][0]["series"]
    assert (series["value"], series["ended"]) == ("5.0", True) and started < series["changed"] < time.time() - 3
    assert family["views"]["ranks"]["series"] == []
    wait_for(lambda: "so max_age leaves it out" in output("explain", "c_total", configure(rules=BRIEF)))
    page.open(daemon, "?metric=c_total")
    page.wait_for_text("so max_age leaves it out")


@pytest.mark.parametrize("count, code", [(95, "limit_near"), (300, "limit_exceeded")])
def test_the_rule_that_a_large_family_is_given_ends_its_finding(writer, serve, configure, count, code):
    one, limits = writer().count_many("spend", 0, count), {"series_per_family": 100}
    daemon = serve(limits=limits)
    assert '{match: "spend_total", max_age: 1h}' in daemon.findings()[code]["remedy"]
    configure(limits=limits, rules=[{"match": "spend_total", "max_age": "3s"}])
    assert daemon.reload()
    wait_for(lambda: not daemon.findings() and daemon.scrape() == {})
    one.count_many("spend", 7, 8)
    assert named(daemon.scrape(), "spend_total") == {'spend_total{n="7"}': 14}


def test_the_rule_is_not_suggested_for_more_series_than_can_be_held(writer, serve):
    writer().count_many("spend", 0, 21_000)
    assert "max_age" not in serve(limits={"series": 100}).findings()["limit_exceeded"]["remedy"]


def test_without_such_a_rule_nothing_is_kept(writer, serve, state):
    write_all(writer(client=NEWEST), "u", 1)
    serve().stop()
    assert list(state.glob("*/counts")) and not list(state.glob("*/changes"))
