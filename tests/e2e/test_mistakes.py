"""Findings about gauges' modes, writers' ids and rules."""

import json
import re

import pytest
import yaml
from harness.exporter import command, dump
from harness.host import wait_for


@pytest.fixture
def doctor(configure):
    def run(**settings):
        done = command("doctor", "--json", configure(profile="none", **settings))
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)["findings"]

    return run


def pile(writer):
    master = writer().set("g", 3, "all")
    for _ in range(6):
        master.fork().count("c").kill()
    return 3


def pinned_max(writer):
    writer().set("g", 9, "max").kill()
    writer().set("g", 2, "max")
    return 2


def zero_of_a_fork(writer):
    writer().set("g", 1700000000, "min").fork().count("c")
    return 1700000000


def dead_zero(writer):
    writer().set("g", 1, "min")
    writer().set("g", 0, "min").kill()
    return 1


def repeated_sum(writer):
    for _ in range(6):
        writer().set("g", 4, "sum").kill()
    writer().set("g", 4, "sum")
    return 4


@pytest.mark.parametrize("mistake", [pile, pinned_max, zero_of_a_fork, dead_zero, repeated_sum])
def test_the_rule_that_doctor_prints_puts_a_suspect_gauge_right(writer, doctor, configure, mistake):
    right = mistake(writer)
    assert dump(configure()).get("g") != right
    [finding] = doctor()
    assert (finding["code"], finding["subject"]) == ("gauge_mode_suspect", "g")
    rule = yaml.safe_load(re.search(r"\{.*?\}", finding["remedy"])[0])
    assert f'multiprocess_mode="{rule["within_rank"]}"' in finding["remedy"]
    assert dump(configure(rules=[rule]))["g"] == right
    assert doctor(rules=[rule]) == []


def test_a_healthy_service_has_no_finding(writer, doctor):
    for number in range(1, 9):
        worker = writer().set("own", number, "all").set("low", number, "min").set("high", number, "max")
        worker.set("last_run", 1700000000 - number, "max").set("done", number, "sum").set("busy", 1).count("c")
        worker.set("free_bytes", 1.5e9 if number < 8 else 0, "livemin")
        if number == 4:
            worker.kill()
    worker.fork()
    writer(id="web").count("c").fork()
    assert doctor() == []


@pytest.mark.parametrize("forked", [False, True])
@pytest.mark.parametrize("id", ["1", "web"])
def test_two_writers_of_one_shard(writer, serve, doctor, id, forked):
    first = writer(id=id).count("c")
    daemon = serve()
    second = (first.fork() if forked else writer(id=id)).count("c")
    [finding] = doctor()
    assert finding["code"] == "shard_shared" and finding["subject"].endswith(f"/counter_{id}.db")
    assert set(re.findall(r"\d+", finding["seen"])) == {str(first.pid), str(second.pid)}
    if forked:
        daemon = serve()
    wait_for(lambda: "shard_shared" in daemon.findings())
    second.kill()
    wait_for(lambda: not daemon.findings())


@pytest.mark.parametrize("rule, words", [
    ({"match": "hits", "drop": True}, "did you mean hits_total?"),
    ({"match": "hits_total_count", "drop": True}, "did you mean hits_total?"),
    ({"match": 'hits_total{pid="1"}', "drop": True}, "no series has such labels"),
    ({"match": "bussy", "within_rank": "max"}, "did you mean busy?"),
    ({"match": "hits_total", "within_rank": "max"}, "hits_total is a counter"),
    ({"match": "busy", "unset_is_zero": True}, "unset_is_zero does nothing"),
    ({"match": "hits_total", "drop_labels": ["pth"]}, "has the labels path"),
    ({"match": 'hits_total{path="b"}', "drop": True}, "no series has such labels"),
    ({"match": "busy", "written_as": "all", "within_rank": "max"}, "busy is written as livesum"),
    ({"match": "busy", "across_ranks": {"weighted_by": ["hit_total"]}}, "did you mean hits_total?"),
])
def test_a_rule_that_does_nothing(writer, doctor, rule, words):
    writer(0).count("hits", labels={"path": "a"}).set("busy", 1)
    [finding] = doctor(rules=[rule])
    assert finding["code"] == "rule_unused" and words in finding["seen"]


def test_rules_that_act_in_any_rank_and_those_of_a_profile_are_in_use(writer, configure, serve):
    writer(0).set("busy", 1)
    rules = [{"match": "hits_total", "drop_labels": ["path"]}, {"written_as": "all", "within_rank": "liveall"}]
    daemon = serve(rules=rules)
    daemon.expect_findings("rule_unused")
    writer(1).count("hits", labels={"path": "a"})
    daemon.expect_findings()


def test_a_rule_selects_gauges_by_their_mode(writer, configure):
    for value in 2, 3:
        writer().set("plain", value, "all").set("top", value, "max").set("low", value, "min").count("c")
    flag = configure(rules=[{"written_as": ["all", "min"], "within_rank": "sum"}])
    assert dump(flag) == {"plain": 5, "low": 5, "top": 3, "c_total": 2}
