"""The language against a real Prometheus, and FastDeploy's signals against what real servers wrote."""

import json
import math
import random

import pytest
from harness.exporter import output
from harness.recordings import Recording
from harness.servers import Prometheus, job

SELECTORS = ["a", "b", "c_total", "h_count", "h_sum", "h_bucket", "nothing"]
MATCHERS = ["", "", '{x="1"}', '{x!="1"}', '{x=~"1|3"}', "{y!~'p.*', x=~`\\d`}", '{y=""}', '{le="1.0"}', '{z!=""}']


def vector(rng, depth):
    """Prometheus's `or` takes no bare number, so those stand only beside the four signs."""
    if depth == 0:
        return rng.choice(SELECTORS) + rng.choice(MATCHERS)
    one, other = vector(rng, depth - 1), vector(rng, rng.randrange(depth))
    sign, number = rng.choice("+-*/"), rng.choice(["0", "2", "0.5", "-3", "1e3", "(1 + 2 * 3)"])
    return rng.choice([f"{one} {sign} {other}", f"({one}) {sign} ({other})", f"{one} {sign} {number}", f"-({one})",
                       f"{number} {sign} {one}", f"{one} or {other}", f"({one} or vector({number}))", f"sum({one})",
                       f"sum by (x) ({one})", f"sum({one}) by (y, le)",
                       f"{one} > {rng.choice([number, other])}"])


@pytest.mark.plain_build
def test_random_expressions_give_what_prometheus_gives(writer, serve, spawn, folder, configure):
    rng = random.Random(1)
    for one in (writer(), writer()):
        for x, y in [("1", "p"), ("1", ""), ("2", "q"), ("3", "p")]:
            one.set("a", rng.randrange(-4, 9), labels={"x": x, "y": y}).count("c", rng.randrange(5), {"x": x, "y": y})
            one.set("b", rng.randrange(3), labels={"x": x}).observe("h", rng.choice([0.5, 4, 64]), labels={"x": x})
    # With no labels of the target's, both have the same series.
    scraped = job("job", f"127.0.0.1:{serve().port}", "/metrics/root",
                  metric_relabel_configs=[{"action": "labeldrop", "regex": "job|instance"}])
    stored = Prometheus(spawn, folder).start(scrape_configs=[scraped])
    stored.expect("sum(h_count)", "x", {None: 8})

    with_values = 0
    for _ in range(20):
        signals = {}
        for number in range(8):
            whole = vector(rng, rng.randrange(4))
            # A signal is one number, so these show the value of the whole, how many series it has, and their labels.
            signals |= {f"whole{number}": whole, f"sum{number}": f"sum({whole})",
                        f"by{number}": f"sum(sum by (x) ({whole}) * sum by (x) (c_total))"}
        [rank] = json.loads(output("doctor", "--json", configure(profile="none", signals=signals)))["ranks"]
        for name, expression in signals.items():
            values = [float(row["value"][1]) for row in stored.query(expression)]
            expected = values[0] if len(values) == 1 and math.isfinite(values[0]) else None
            assert rank["signals"][name] == pytest.approx(expected, rel=1e-9, abs=1e-9), expression
            with_values += expected is not None
    assert with_values > 150


@pytest.mark.parametrize("name", ["fastdeploy-2.6-siblings", "fastdeploy-2.6-restarted", "fastdeploy-2.6-prefill",
                                  "fastdeploy-2.6-decode", "fastdeploy-2.6-scheduler-v0", "fastdeploy-nested-labels"])
def test_signals_are_what_the_servers_own_endpoint_shows(spawn, folder, serve, name):
    recording = Recording(name).replay(spawn, folder)
    ranks = serve().status()["ranks"]
    assert len(ranks) == len(recording.endpoints)
    for rank, endpoint in zip(ranks, recording.endpoints):
        def total(*names):
            return sum(value for sample, _, value in recording.data["builtin"][endpoint]
                       if sample.removeprefix("fastdeploy:") in names)

        expected = {"running": total("num_requests_running"), "progress": total("generation_tokens_total"),
                    "queued": total("num_requests_waiting", "num_requests_queuing"),
                    "cache_usage": 1 - total("available_gpu_block_num") / total("max_gpu_block_num")}
        assert rank["signals"].items() >= expected.items()
        assert rank["health"] == ("busy" if expected["running"] + expected["queued"] else "idle")


def test_the_old_schedulers_running_gauge_is_no_work_once_its_slots_are_free(writer, serve):
    engine = writer().engine(batch=8, num_requests_running=8, batch_size=3, available_batch_size=5)
    daemon = serve()
    assert daemon.health() == "busy"
    engine.engine(batch=8, batch_size=0, available_batch_size=8)
    assert daemon.health() == "idle"


def test_an_embedding_models_answers_are_progress(writer, serve):
    engine = writer().engine(num_requests_running=2).observe("fastdeploy:time_to_first_token_seconds", 0.1)
    daemon = serve()
    assert daemon.status()["ranks"][0]["last_progress"] is None
    engine.observe("fastdeploy:time_to_first_token_seconds", 0.1)
    assert daemon.status()["ranks"][0]["last_progress"]
