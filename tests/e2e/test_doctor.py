"""doctor and explain, on real writers."""

import json
import os
import pty
import subprocess

import pytest
from harness import shards
from harness.exporter import command, output
from harness.host import EXPORTER, NOBODY, PROJECT, as_user

RUNNING = "fastdeploy:num_requests_running"
HOSTILE = "\x1b[2J\x07\n\u202e"


def diagnose(*arguments, **options):
    """The findings by code, once the text and the exit status are seen to agree with them."""
    done, text = command("doctor", "--json", *arguments, **options), command("doctor", *arguments, **options)
    findings = json.loads(done.stdout)["findings"]
    assert done.returncode == text.returncode == any(finding["severity"] == "error" for finding in findings)
    for finding in findings:
        for part in ("code", "subject", "seen", "effect", "remedy"):
            assert finding[part] and " ".join(finding[part].split()) in " ".join(text.stdout.split())
    return {finding["code"]: finding for finding in findings}


def explain(*arguments):
    return json.loads(command("explain", "--json", *arguments).stdout)


def on_terminal(*arguments, **environment):
    ours, theirs = pty.openpty()
    plain = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    subprocess.run([EXPORTER, *arguments], stdout=theirs, stderr=theirs, env=plain | {"TERM": "xterm"} | environment)
    text = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    return text


def test_a_healthy_service_gets_no_alarm(writer, configure):
    for rank in range(2):
        writer(rank).engine(num_requests_running=1).count("fastdeploy:generation_tokens", 5)
        writer(rank).count("fastdeploy:prompt_tokens", 2).set(RUNNING, 0)
        writer(rank).count("fastdeploy:prompt_tokens", 2).kill()
    assert diagnose(configure(layout={"ranks": 2})) == {}
    report = json.loads(output("doctor", "--json", configure()))
    assert [(rank["rank"], rank["state"], rank["writers"]) for rank in report["ranks"]] == [
        (number, "up", {"alive": 2, "dead": 1, "unknown": 0}) for number in range(2)]


def test_api_workers_that_built_their_metrics_too_early(writer, root, serve):
    engine = writer(0).engine().count("fastdeploy:generation_tokens", 0)
    early = writer(0, prefix=["env", "-u", "PROMETHEUS_MULTIPROC_DIR", "-u", "prometheus_multiproc_dir"])
    early.count("fastdeploy:prompt_tokens", 0).go_to(root / "dp0").count("fastdeploy:prompt_tokens", 2)
    daemon = serve()
    assert diagnose(root) == daemon.findings() == {}
    engine.count("fastdeploy:generation_tokens", 1)
    assert "PROMETHEUS_MULTIPROC_DIR" in diagnose(root)["metric_missing"]["remedy"]
    assert daemon.findings() == diagnose(root)


def test_ranks_that_share_stray_die_or_never_start(writer, configure):
    engines = [writer(0).engine() for _ in range(2)]
    writer().count("c")
    writer(1).engine().kill()
    findings = diagnose(configure(layout={"ranks": 3}))
    assert findings.keys() == {"several_engines", "unranked_shards", "rank_down", "rank_missing"}
    assert all(str(engine.pid) in findings["several_engines"]["seen"] for engine in engines)
    assert (findings["rank_down"]["subject"], findings["rank_missing"]["subject"]) == ("rank 1", "rank 2")


def test_stale_runs(writer, folder):
    writer(folder / "run_old").count("c").kill()
    writer(folder / "run_new").count("c")
    assert "run_old" in diagnose(folder / "run_*")["stale_runs"]["seen"]


def test_missing_permissions_are_named(writer, root, public_program):
    writer().count("c")
    stranger = {"prefix": as_user(NOBODY), "program": public_program}
    assert "CAP_LEASE" in diagnose(root, **stranger)["liveness_unknown"]["remedy"]
    root.chmod(0o700)
    assert "CAP_DAC_READ_SEARCH" in diagnose(root, **stranger)["permission_denied"]["remedy"]


def test_conflicts_damage_and_a_growing_label(writer, root, configure):
    writer().set("t", 1).set("m", 1, "max").observe("b", 1, [1]).count("n")
    one = writer().summarise("t", 1).set("m", 1, "min").observe("b", 1, [2]).set("n_total", 1)
    for number in range(45):
        one.count("http", 1, {"code": str(number % 2), "path": f"/{number}"})
    (root / "counter_x.db").write_bytes(b"not a shard")
    findings = diagnose(configure(limits={"series_per_family": 50}))
    assert {code: finding["subject"] for code, finding in findings.items() if code != "limit_exceeded"} == {
        "type_conflict": "t", "mode_conflict": "m", "bucket_mismatch": "b", "name_collision": "n_total",
        "shard_damaged": f"{root}/counter_x.db", "limit_near": "http_total"}
    assert 'the label "path" has 45 values' in findings["limit_near"]["seen"]


def test_a_nearly_full_file_system(small_disk, writer, root):
    writer().count("c")
    assert diagnose(root) == {}
    (root / "ballast").write_bytes(b"x" * 1000_000)
    assert diagnose(root).keys() == {"disk_low"}


def test_every_finding_is_in_the_manual_and_every_error_alerts(serve):
    codes = [key.split('"')[1] for key in serve().scrape("/-/metrics") if "_findings{" in key]
    manual = (PROJECT / "docs/troubleshooting.md").read_text()
    alerts = (PROJECT / "config/prometheus/alerts.yml").read_text()
    assert len(codes) > 20
    for code in codes:
        assert f"| `{code}` | " in manual
        by_health = code in ("rank_down", "rank_missing", "rank_stalled", "engine_missing")
        alerting = f"| `{code}` | error |" in manual or code in (
            "disk_low", "compaction_failing", "engine_ended", "rank_unsettled")
        assert (code in alerts) == (alerting and not by_health), code


def test_explain_shows_each_shard_the_rule_and_the_results(writer, root):
    dead = writer(0).engine(num_requests_running=1008).kill()
    idle, engine = writer(0).set(RUNNING, 0), writer(0).engine(num_requests_running=8)
    writer(1).engine(num_requests_running=2)
    [family] = explain(RUNNING, root)["families"]
    inputs = family["ranks"][0]["series"][0]["inputs"]
    assert {int(row["writer"]): (row["liveness"], row["value"], row["counted"]) for row in inputs} == {
        dead.pid: ("dead", "1008.0", False), idle.pid: ("alive", "0.0", False), engine.pid: ("alive", "8.0", True)}
    assert all(row["evidence"] for row in inputs)
    assert [row["value"] for view in ("ranks", "combined") for row in family["views"][view]["series"]] == [
        "8.0", "2.0", "10.0"]
    profile = (PROJECT / "config/profiles/fastdeploy.yaml").read_text().splitlines()
    assert len(family["rules"]) == 2
    for rule in family["rules"]:
        assert rule["match"] in profile[int(rule["origin"].split(":")[1]) - 1]


@pytest.mark.parametrize("mode, entries, reasons", [
    ("mostrecent", [(0, 0), (5, 4e9), (3, 5e9)], ["it was never set", "another was set later", None]),
    ("mostrecent", [(5, 1e9)], ["it is older than max_age"]),
    ("max", [(float("nan"), 0), (1, 0)], ["min and max ignore NaN", None]),
])
def test_explain_says_why_the_mode_passed_over_a_value(root, configure, mode, entries, reasons):
    for number, entry in enumerate(entries):
        shards.write(root / f"gauge_{mode}_w{number}.db", (shards.key("g"), *entry))
    [family] = explain("g", configure(rules=[{"match": "g", "max_age": "1h"}]))["families"]
    inputs = sorted(family["ranks"][0]["series"][0]["inputs"], key=lambda row: row["writer"])
    assert [(row["counted"], row["reason"]) for row in inputs] == [(reason is None, reason) for reason in reasons]


def test_explain_shows_weights(writer, root):
    for rank, blocks in enumerate([100, 300]):
        writer(rank).engine(max_gpu_block_num=blocks, gpu_cache_usage_perc=rank)
    [result] = explain("fastdeploy:gpu_cache_usage_perc", root)["families"][0]["views"]["combined"]["series"]
    assert result["value"] == "0.75" and [rank["weight"] for rank in result["weights"]["ranks"]] == ["100.0", "300.0"]


@pytest.mark.parametrize("query, expected", [
    ('h_count{path="/a"}', {'h_count{dp="0",path="/a"}': "1.0", 'h_count{dp="1",path="/a"}': "1.0"}),
    ('h_sum{dp="1", path!="/a"}', {'h_sum{dp="1",path="/b"}': "20.0"}),
    ('h_bucket{le="10.0",path=~"/[ab]",dp!~"1|2"}',
     {'h_bucket{dp="0",le="10.0",path="/a"}': "1.0", 'h_bucket{dp="0",le="10.0",path="/b"}': "0.0"}),
])
def test_explain_takes_sample_names_and_matchers(writer, root, query, expected):
    for rank in range(2):
        writer(rank).observe("h", 5, labels={"path": "/a"}).observe("h", 20, labels={"path": "/b"})
    assert {row["series"]: row["value"] for row in explain(query, root)["families"][0]["views"]["ranks"]["series"]
            } == expected


def test_explain_folds_dead_writers_into_one_row(writer, root):
    writer().count("c", 1)
    for _ in range(30):
        writer().count("c", 2).kill()
    inputs = explain("c", root)["families"][0]["ranks"][0]["series"][0]["inputs"]
    assert [(row["shards"], row["value"]) for row in inputs] == [(1, "1.0"), (30, "60.0")]
    assert len(output("explain", "c_total", root).splitlines()) < 20


@pytest.mark.parametrize("typed", ["num_requests_running", "fastdeploy_num_requests_running", "requests_runing"])
def test_explain_suggests_near_names(writer, root, typed):
    writer().engine(num_requests_running=1)
    done = command("explain", typed, root)
    assert done.returncode == 1 and RUNNING in done.stdout and "max_batch_size" not in done.stdout


def test_explain_names_the_rule_that_drops(writer, folder, root):
    writer().count("debug_x")
    (folder / "drop.yaml").write_text("rules:\n  - {match: 'debug_*', drop: true}\n")
    assert 'drop: true  rule "debug_*" at ' + f"{folder}/drop.yaml:2" in output(
        "explain", "debug_x", root, "--config.file", folder / "drop.yaml")


def test_colour_only_on_a_terminal_that_wants_it(writer, root):
    writer(0).engine().kill()
    assert "\x1b[" in on_terminal("doctor", root)
    assert "\x1b" not in on_terminal("doctor", root, NO_COLOR="1") + command("doctor", root).stdout


def test_users_text_stays_text_on_a_terminal_and_in_the_log(root, serve):
    shards.write(root / f"gauge_all_{HOSTILE}.db", shards.gauge("g", 1, {"l": HOSTILE}, HOSTILE))
    (root / f"counter_{HOSTILE}.db").write_bytes(b"junk")
    for text in (command("doctor", root).stdout, output("explain", "g", root), command("dump", root).stderr):
        assert "[2J" in text and not set(text) & set("\x1b\x07\u202e")
    daemon = serve()
    assert HOSTILE in daemon.findings()["shard_damaged"]["subject"]
    assert HOSTILE in daemon.log("finding", code="shard_damaged")[0]["subject"]


def test_compact_shows_progress_on_a_terminal(writer, root):
    writer().count("c").kill()
    assert "Compacting [" in on_terminal("compact", root)
