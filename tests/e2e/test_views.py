"""Named views, and `gateway` as its consumers read it."""

import pytest
from harness.exporter import OPENMETRICS, command, dump, output
from harness.exposition import parse, values
from harness.gateways import gauges, read_as_aibrix, read_as_picker
from harness.host import wait_for
from harness.rank import QUICK, Rank
from harness.recordings import FASTDEPLOY, SGLANG, VLLM, Recording

GATEWAY = "/metrics/view/gateway"
LOAD = {"load": {"labels": {"pool": "a"}, "metrics": {
    "busy_share": "sum(busy) / sum(slots)",
    "done_total": {"type": "counter", "expr": "sum by (kind) (jobs_total)", "help": "Jobs\ndone"}}}}


def load_of(truth):
    return {"running": truth.get("running_in_reported_microbatch", truth["running"]), "waiting": truth["queued"],
            "usage": pytest.approx(truth["kv_cache_usage"])}


def check_for_both(text, load):
    assert all(len(samples) == 1 for samples in gauges(text).values())
    assert read_as_picker(text).items() >= load.items()
    assert list(read_as_aibrix(text).values()) == [load | {"gpu_usage": load["usage"]}]


@pytest.mark.parametrize("name", [name for name in VLLM + SGLANG if "restarted" not in name])
def test_gateways_read_the_true_load_of_a_recording(name, spawn, folder, serve):
    truth = Recording(name).replay(spawn, folder).data["truth"]
    daemon = serve(profile="auto")
    for rank, own in truth["ranks"].items():
        check_for_both(daemon.text(f"{GATEWAY}/rank/{rank}"), load_of(own))
    service = truth["service"]
    if name in VLLM:
        service["kv_cache_usage"] = service["kv_cache_usage_unweighted_mean"]
    check_for_both(daemon.text(GATEWAY), load_of(service))
    assert "undefined" not in read_as_aibrix(daemon.text(GATEWAY))


def test_a_fastdeploy_that_never_sets_its_number_of_blocks_has_a_usage_too(writer, serve):
    for rank, usage in enumerate([0.5, 0.75]):
        writer(rank).engine(max_gpu_block_num=0, available_gpu_block_num=40, gpu_cache_usage_perc=usage)
    daemon = serve()
    assert read_as_picker(daemon.text(GATEWAY)) == {"running": 0, "waiting": 0, "usage": 0.625}
    assert [rank["signals"]["cache_usage"] for rank in daemon.status()["ranks"]] == [0.5, 0.75]


def test_gateways_read_the_live_run_of_a_restarted_vllm(spawn, folder, serve):
    Recording("vllm-0.10.2-restarted").replay(spawn, folder)
    check_for_both(serve(profile="vllm").text(GATEWAY), {"running": 8, "waiting": 12, "usage": 0.06549364613880748})


@pytest.mark.parametrize("name", FASTDEPLOY)
def test_gateways_read_fastdeploys_engines_as_one(name, spawn, folder, serve):
    recording = Recording(name).replay(spawn, folder)

    def total(*names):
        return sum(entry[3] for entry in recording.entries("gauge", recording.engines())
                   if entry[0].removeprefix("fastdeploy:") in names)

    text = serve().text(GATEWAY)
    check_for_both(text, {
        "running": total("num_requests_running"), "waiting": total("num_requests_waiting", "num_requests_queuing"),
        "usage": pytest.approx(1 - total("available_gpu_block_num") / total("max_gpu_block_num"))})
    assert read_as_picker(text)["num_gpu_blocks"] == total("max_gpu_block_num")


@pytest.mark.concurrent
def test_with_no_rank_serving_it_gives_503(writer, serve):
    rank = Rank(writer(0), writer(0))
    daemon = serve(health=QUICK, labels={"model_name": "ernie"}, views={"gateway": {"listen": "127.0.0.1:0"}})

    def reply():
        response = daemon.get("/metrics", port=daemon.view_port("gateway"))
        return response.status, response.body.decode()

    assert reply()[0] == 503 and "starting" in reply()[1]
    rank.load().work(3, 2).generate()
    assert read_as_aibrix(reply()[1]) == {"ernie": {"running": 3, "waiting": 2, "usage": 0.25, "gpu_usage": 0.25}}
    rank.hang()
    wait_for(lambda: reply()[0] == 503 and "stalled" in reply()[1])
    rank.engine.kill()
    assert reply()[0] == 503 and "down" in reply()[1]
    Rank(writer(1), writer(1)).load()
    assert read_as_picker(reply()[1])["running"] == 0
    assert [daemon.get(f"{GATEWAY}/rank/{rank}").status for rank in range(3)] == [503, 200, 404]


@pytest.fixture
def workers(writer):
    return [writer(rank).set("busy", 1 + 2 * rank).set("slots", 8).count("jobs", 5, {"kind": "x", "user": rank})
            for rank in range(2)]


def test_a_view_of_your_own_on_every_route(workers, serve, configure):
    whole = {'busy_share{pool="a"}': 0.25, 'done_total{kind="x",pool="a"}': 10}
    second = {'busy_share{pool="a"}': 0.375, 'done_total{kind="x",pool="a"}': 5}
    daemon = serve(views={"load": LOAD["load"] | {"listen": "127.0.0.1:0"}})
    port = daemon.view_port("load")
    assert daemon.scrape("/metrics/view/load") == daemon.scrape("/metrics", port=port) == whole
    assert daemon.scrape("/metrics/view/load/rank/1") == daemon.scrape("/metrics/rank/1", port=port) == second
    assert parse(daemon.text("/metrics/view/load", Accept=OPENMETRICS)) == whole
    assert [daemon.get(path, port=port).status for path in ("/metrics/ranks", "/api/status", GATEWAY)] == [404] * 3
    assert b"gateway, load" in daemon.get("/metrics/view/lod").body
    flag = configure(views=LOAD)
    assert (dump(flag, "--view", "load"), dump(flag, "--view", "load", "--rank", 1)) == (whole, second)


def test_it_is_fresh_and_leaves_the_other_views_fresh(workers, serve):
    daemon = serve(views=LOAD)
    for count in range(1, 4):
        workers[0].set("busy", 4 * count + 1).count("other").count(f"new_{count}")
        assert values(daemon.scrape("/metrics/view/load"), "busy_share") == [(count + 1) / 4]
        assert daemon.combined().items() >= {"other_total": count, f"new_{count}_total": 1}.items()


def test_a_reload_adds_and_removes_a_view_and_its_port(workers, serve, configure):
    daemon = serve()
    configure(views={"load": LOAD["load"] | {"listen": "127.0.0.1:0"}, "gateway": None})
    assert daemon.reload() and daemon.get(GATEWAY).status == 404
    port = daemon.view_port("load")
    assert len(daemon.scrape("/metrics", port=port)) == 2
    configure()
    assert daemon.reload() and daemon.get("/metrics/view/load").status == 404
    with pytest.raises(ConnectionError):
        daemon.get("/metrics", port=port)


def test_a_rank_that_goes_down_takes_no_count_with_it(workers, serve):
    daemon = serve(views=LOAD)
    workers[0].kill()
    wait_for(lambda: daemon.health(0) == "down")  # It is unknown until the host's processes have been looked at.
    assert daemon.scrape("/metrics/view/load") == {'busy_share{pool="a"}': 0.375, 'done_total{kind="x",pool="a"}': 10}


@pytest.mark.parametrize("settings", [{"layout": {"ranks_from_label": ""}}, {"limits": {"ranks": 1}},
                                      {"rules": [{"match": "*", "across_ranks": "per_rank"}]}])
def test_the_load_is_the_same_where_ranks_are_not_combined(spawn, folder, configure, settings):
    truth = Recording("vllm-0.10.2-dp2").replay(spawn, folder).data["truth"]["service"]
    text = output("dump", "--view=gateway", configure(profile="vllm", **settings))
    check_for_both(text, load_of(truth | {"kv_cache_usage": truth["kv_cache_usage_unweighted_mean"]}))


@pytest.mark.parametrize("rule", [{"drop": True}, {"across_ranks": "omit"}])
def test_a_default_never_stands_in_for_what_cannot_be_read(writer, serve, rule):
    Rank(writer(0), writer(0)).load().work(3)
    response = serve(rules=[{"match": "*_running", **rule}]).get(GATEWAY)
    assert response.status == 503 and b"fastdeploy:num_requests_running" in response.body


def test_the_wrong_profile_gives_no_zeros(spawn, folder, root):
    Recording("vllm-0.10.2-dp2").replay(spawn, folder)
    done = command("dump", "--view", "gateway", root, "--profile=fastdeploy")
    assert (done.returncode, done.stdout) == (1, "") and "profile" in done.stderr


@pytest.mark.parametrize("views, message", [
    ({"a/b": {"metrics": {"m": "1"}}}, "cannot name a view"),
    ({"combined": {"metrics": {"m": "1"}}}, "cannot name a view"),
    ({"gatway": {"listen": "127.0.0.1:9"}}, "gatway"),
    ({"v": {"metrics": {"m-1": "1"}}}, "not a metric's name"),
    ({"v": {"metrics": {"m": "sum(a"}}}, "views.v.metrics.m"),
    ({"v": {"metrics": {"m": "timestamp(a)"}}}, "only for signals"),
    ({"v": {"metrics": {"m": {"expr": "a", "type": "counter"}}}}, "ends in _total"),
    ({"v": {"metrics": {f"m{n}": "1" for n in range(65)}}}, "64 metrics at most"),
    ({"gateway": {"listen": "127.0.0.1:10190"}}, "already taken"),
])
def test_a_bad_view_is_refused(configure, views, message):
    done = command("dump", configure(views=views))
    assert done.returncode == 2 and message in done.stderr


def test_a_gauge_is_not_taken_for_the_stem_of_another_name(writer, serve):
    writer().set("jobs", 1).set("jobs_count", 7)
    daemon = serve(rules=[{"match": "jobs", "drop": True}], signals={"queued": "sum(jobs_sum)"},
                   views={"load": {"metrics": {"n": {"expr": "sum(jobs_count)"}}}})
    assert daemon.scrape("/metrics/view/load") == {"n": 7}
    daemon.expect_findings()
