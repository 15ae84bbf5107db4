"""Formats, escaping and filters, checked with the newest client's own parsers."""

import pytest
from harness import shards
from harness.exporter import OPENMETRICS
from harness.writers import NEWEST

AWKWARD = 'a"b\\c\nd\r\t<é>{},=#'


@pytest.fixture
def read_by_client(writer, folder):
    """Samples as `[name, labels, value]`, by the parser for the reply's Content-Type."""

    def read(response):
        strict = "openmetrics" in response.headers["Content-Type"]
        return writer(folder, NEWEST).run(
            f"from prometheus_client.{'openmetrics.' * strict}parser import text_string_to_metric_families as read\n"
            f"result = [s[:3] for family in read({response.body.decode()!r}) for s in family.samples]")

    return read


def test_openmetrics_passes_the_strict_parser_with_the_same_samples(writer, serve, read_by_client):
    for rank in range(2):
        one = writer(rank).engine(spec_decode_num_emitted_tokens_total=4).set("nan", "nan").summarise("app:s", 2)
        one.count("app:c", 2, {"l": AWKWARD}, help=AWKWARD).observe("app:h", 3, [1, 1e6], {"z": "1"})
    daemon = serve(labels={"model": "m"}, process_metrics="exporter")
    for path in ("/metrics", "/-/metrics", "/metrics/combined", "/metrics/rank/1", "/metrics/ranks"):
        response = daemon.get(path, Accept=OPENMETRICS)
        assert response.headers["Content-Type"].startswith(OPENMETRICS)
        samples = read_by_client(response)
    assert ["app:c_total", {"dp": "1", "l": AWKWARD, "model": "m"}, 2] in samples
    assert repr(samples) == repr(read_by_client(daemon.get("/metrics/ranks")))


@pytest.mark.parametrize("write", [
    lambda one: one.observe("h", -1),
    lambda one: one.observe("h", 1, [-1, 1]),
    lambda one: one.summarise("s", -1),
    lambda one: one.count("c", "nan"),
    lambda one: one.count("c").set("c_created", 1),
])
def test_what_openmetrics_cannot_hold_is_served_as_text(writer, serve, write):
    write(writer())
    daemon = serve()
    response = daemon.get("/metrics/ranks", Accept=OPENMETRICS)
    assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert response.body.decode() == daemon.text() != ""


@pytest.mark.parametrize("media", [OPENMETRICS, "text/plain; version=1.0.0"])
@pytest.mark.parametrize("escaping", ["underscores", "allow-utf-8", "dots", "values"])
def test_names_are_escaped_as_the_client_escapes_them(writer, serve, read_by_client, media, escaping):
    one = writer(client=NEWEST).set("my.app:g_é", 1, labels={"a.b_c": "x.y"})
    response = serve(profile="none").get("/metrics/ranks", Accept=f"{media}; escaping={escaping}")
    assert response.headers["Content-Type"] == f"{media}; charset=utf-8; escaping={escaping}"
    name, label = one.run(
        "from prometheus_client.openmetrics.exposition import escape_label_name as label, escape_metric_name as name\n"
        f"result = [name('my.app:g_é', {escaping!r}), label('a.b_c', {escaping!r})]")
    assert read_by_client(response) == [[name.strip('"'), {label.strip('"'): "x.y"}, 1]]


def test_dots_escapes_only_what_needs_it_and_gives_way_if_names_would_collide(writer, serve, root):
    writer(client=NEWEST).count("plain_ops", labels={"plain_label": "x"}).set("a.b", 1)
    daemon = serve()
    dots = {"Accept": "text/plain; version=1.0.0; escaping=dots"}
    assert daemon.scrape(**dots) == {'plain_ops_total{plain_label="x"}': 1, "a_dot_b": 1}
    for entry in (shards.gauge("a_dot_b", 2), shards.gauge("g", 2, {"l.m": "1", "l_dot_m": "2"})):
        shards.write(root / "gauge_sum_x.db", entry)
        assert daemon.get("/metrics", **dots).headers["Content-Type"].endswith("escaping=underscores")
        assert daemon.scrape(**dots) == daemon.scrape() and len(daemon.scrape()) == 3
        (root / "gauge_sum_x.db").unlink()


def test_no_name_holds_a_nul(serve, root):
    shards.write(root / "gauge_sum_x.db", shards.gauge("a\0b.c", 1, {"l\0": "v"}))
    text = serve().text(Accept="text/plain; version=1.0.0; escaping=allow-utf-8")
    assert "\0" not in text and '{"a_b.c",l_="v"} 1.0' in text


@pytest.mark.parametrize("label", ["dp", "model", "pid"])
def test_a_renamed_label_never_meets_the_applications_own(writer, serve, label):
    writer(0).set("g", 1, labels={label: "a"})
    writer(0).set("g", 10, labels={f"exported_{label}": "a"})
    assert serve(labels={"model": "m"}).scrape() == {
        f'g{{dp="0",exported_exported_{label}="a",model="m"}}': 1, f'g{{dp="0",exported_{label}="a",model="m"}}': 10}


def test_name_filters(writer, serve):
    writer().count("app:c").set("g", 2).observe("h", 3, [1])
    daemon = serve()
    assert daemon.scrape("/metrics?name[]=g&name%5B%5D=app%3Ac_total") == {"g": 2, "app:c_total": 1}
    assert daemon.scrape("/metrics/combined?name[]=h_count") == {"h_count": 1}
    assert len(daemon.scrape("/metrics?name[]=h")) == 4
    assert daemon.scrape("/metrics?name[]=absent") == {}


def test_own_metrics_count_what_is_there_and_give_way_to_the_applications(writer, serve, root):
    writer().set("process_open_fds", 12345)
    shards.write(root / "counter_old.db", shards.counter("c", 1), shards.counter("d", 1))
    daemon = serve(process_metrics="exporter")
    series = daemon.everything("/metrics")
    assert series["process_open_fds"] == 12345 and series["process_resident_memory_bytes"] > 0
    used = sum(int.from_bytes(path.read_bytes()[:4], "little") for path in root.iterdir())
    for name, value in {"rank_up": 1, 'shards{state="alive"}': 1, 'writers{state="dead"}': 1, "series": 3,
                        "shard_bytes": used, 'findings{code="rank_down"}': 0}.items():
        assert series[f"multiproc_exporter_{name}"] == value
    assert daemon.own("scrape_duration_seconds_count") == 1
