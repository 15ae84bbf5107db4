"""A rank has one health and one state, whoever asks, by whatever route and however often."""

import random
import time

import pytest
from harness.exposition import labels_of
from harness.host import wait_for

WINDOW = 0.3
SETTINGS = {"health": {"stall_after": f"{WINDOW}s"}, "signals": {"running": "sum(jobs)", "progress": "sum(done_total)"}}
REPLICAS = {"match": "*", "replicas": ["part"]}
BY_ENGINE = {"match": "spare", "within_rank": "engine"}


def by_every_route(daemon):
    """The first rank's health, and whether it is up, as each route gives them."""
    def of_scrape(path):
        scrape = daemon.scrape(path)
        health = next(key for key, value in scrape.items() if "_rank_health" in key and value)
        return labels_of(health)["health"], next(value == 1 for key, value in scrape.items() if "_rank_up" in key)

    shown = daemon.status()["ranks"][0]
    is_up = daemon.get(shown["route"]).status == 200
    return {(shown["health"], shown["state"] == "up"), (daemon.health(shown["rank"]), is_up), of_scrape("/metrics"),
            of_scrape("/-/metrics")}


def poll_for_two_windows(*asks):
    until = time.monotonic() + 2 * WINDOW
    wait_for(lambda: [ask() for ask in asks] and time.monotonic() > until)


def test_a_dead_replica_that_is_ahead_in_a_counter_that_no_signal_reads(writer, serve):
    writer().count("other", 10, {"part": 0}).kill()
    writer().count("other", 1, {"part": 1}).count("done").set("jobs", 1)
    daemon = serve(rules=[REPLICAS], **SETTINGS)
    wait_for(lambda: by_every_route(daemon) == {("stalled", True)}, 5)


def test_an_engine_rule_on_a_gauge_that_no_signal_reads(writer, serve):
    writer().set("spare", 3).count("done").set("jobs", 1)
    daemon = serve(rules=[BY_ENGINE], **SETTINGS)
    wait_for(lambda: by_every_route(daemon) == {("stalled", True)}, 5)


@pytest.mark.parametrize("seed", range(6))
def test_after_any_steps_under_any_rules_and_profile(writer, serve, seed):
    chance = random.Random(seed)
    profile, marker, rank = [("none", "marker", {}), ("fastdeploy", "fastdeploy:max_batch_size", {}),
                             ("sglang", "sglang:max_total_num_tokens", {"dp_rank": 0})][seed % 3]
    rules = [REPLICAS, BY_ENGINE] if seed < 3 else [chance.choice([REPLICAS, BY_ENGINE])]
    crew = {}

    def step():
        part = chance.randrange(2)
        if part not in crew:
            crew[part] = writer().set(marker, 8, labels=rank).count("done", 0, rank)
            return
        chance.choice([lambda: crew.pop(part).kill(),
                       lambda: crew[part].set("jobs", chance.randrange(3), labels=rank),
                       lambda: crew[part].set("spare", chance.randrange(2), labels=rank),
                       lambda: crew[part].count("other", chance.randrange(9), rank | {"part": part})])()

    writer().count("other", 20, rank | {"part": 2}).kill()
    writer().count("done", 0, rank).set("jobs", 1, labels=rank)
    polled, unasked = (serve(profile=profile, rules=rules, **SETTINGS) for _ in range(2))
    for _ in range(6):
        step()
        poll_for_two_windows(polled.health, polled.scrape)
        wait_for(lambda: len(by_every_route(polled) | by_every_route(unasked)) == 1, 5)
