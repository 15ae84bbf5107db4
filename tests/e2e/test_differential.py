"""Random programs, run by the real client, give what its own collector gives after every step."""

import random

import pytest
from harness.exporter import dump
from harness.writers import DEBIAN, NARROW, NEWEST

MODES = ["all", "liveall", "min", "livemin", "max", "livemax", "sum", "livesum"]
VALUES = ["a", "b", "", 'qu"ote', "back\\slash", "new\nline", "中文", "😀", "x" * 300]


def write_something(rng, one, client):
    labelled = rng.choice(["plain", "labelled"])
    labels = {"p": rng.choice(VALUES), "q": rng.choice("yz")} if labelled == "labelled" else None
    amount = rng.choice([0, 1, rng.randrange(10**9), rng.random(), rng.random() * 1e-7, 1e17])
    kind = rng.choice(["counter", "gauge", "gauge", "summary", "histogram"])
    name = f"app:{kind}_{labelled}"
    if kind == "counter":
        one.count(name, amount, labels, help="Two\nlines and a \\")
    elif kind == "gauge":
        mode = rng.choice(MODES + ["mostrecent", "livemostrecent"] * (client == NEWEST))
        one.set(f"{name}_{mode}", rng.choice([1, -1]) * rng.randrange(1000) / 8, mode, labels)
    elif kind == "summary":
        one.summarise(name, amount, labels)
    else:
        one.observe(name, amount, [1e-5, 0.5, 1, 1e6, 2.5e8] + [1.5e10, 1e22] * (client == NEWEST), labels)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("client", [DEBIAN, NEWEST])
def test_random_programs(writer, serve, collect, root, client, seed):
    rng = random.Random(seed)
    daemon = serve("--profile", "none", "--liveness", "none")
    living = []
    for step in range(120):
        action = rng.random()
        if not living or action < 0.06:
            living.append(writer(client=client))
        elif action < 0.1:
            living.append(rng.choice(living).fork())
        elif action < 0.16:
            dead = living.pop(rng.randrange(len(living))).kill()
            if rng.random() < 0.5:
                writer(client=client).run(f"multiprocess.mark_process_dead({dead.pid})")
        else:
            write_something(rng, rng.choice(living), client)
        expected = pytest.approx(collect(root, client=client), rel=1e-12, abs=0)
        assert daemon.scrape() == expected, step
    assert len(daemon.scrape()) > 50
    assert daemon.combined() == dump(root, "--profile", "none", "--liveness", "none") == expected
    daemon.expect_findings()


def test_the_text_is_spelled_as_the_newest_client_spells_it(writer, serve, root):
    one = writer(client=NEWEST).count("c", 2, {"b": 'x"\n\\', "a": "é"}, help='Say "hi"\n\\')
    one.observe("h", 0.25, [1e-7, 0.1, 100000, 1e6, 1234567, 1.5e10, 1e16, 1e100], {"z": "1", "a": "2"})
    one.set("g", "-inf", "min").set("n", "nan", "sum").summarise("s", 1e-5)
    ours = serve(profile="none").text()
    assert sorted(ours.splitlines()) == sorted(one.run(f"result = collect({str(root)!r})").splitlines())


def test_format_generations_mix(writer, serve):
    daemon = serve()
    for rounds, client in enumerate(["0.5.0", "0.15.0", NARROW, NEWEST], 1):
        writer(client=client).count("c", 2, {"a": "b"}).set("g", 3).observe("h", 5).summarise("s", 7)
        once = {'c_total{a="b"}': 2, "g": 3, 'h_bucket{le="1.0"}': 0, 'h_bucket{le="10.0"}': 1,
                'h_bucket{le="+Inf"}': 1, "h_count": 1, "h_sum": 5, "s_count": 1, "s_sum": 7}
        assert daemon.scrape() == {key: value * rounds for key, value in once.items()}
    assert "# HELP g Help\n" in daemon.text()
    daemon.expect_findings()


@pytest.mark.parametrize("liveness", ["auto", "none"])
def test_every_write_is_in_the_next_scrape_as_a_shard_grows(writer, serve, liveness):
    one = writer(client=NEWEST)
    daemon = serve(liveness=liveness)
    for end in range(200, 3000, 200):
        one.count_many("wide", end - 200, end).count("beat")
        assert daemon.scrape() == {f'wide_total{{n="{n}"}}': n for n in range(end)} | {"beat_total": end / 200}
