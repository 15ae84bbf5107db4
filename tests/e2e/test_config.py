"""The command line and the configuration file, as people write them."""

import socket

import pytest
from harness.exporter import command, dump, output
from harness.host import NOBODY, PROJECT, as_user
from harness.packages import VERSION

CLEAN = """root: my 指标
layout:
  ranks: 2
labels:
  model: ernie
rules:
  - match: "debug_*"
    drop: true
limits:
  series: 1000
"""
SAVED = {
    "clean": CLEAN.encode(),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "a BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "quoted numbers": CLEAN.replace(": 2", ': "2"').replace("1000", "'1000'").encode(),
    "yes": CLEAN.replace("true", "yes").encode(),
    "True": CLEAN.replace("true", "True").encode(),
    "trailing slashes": CLEAN.replace("指标", "指标//").replace("2\n", '2\n  rank_dir: "{root}/dp{rank}/"\n').encode(),
    "empty sections": (CLEAN + "web:\ncompaction: {}\n").encode(),
    "markers and no last newline": ("---\n" + CLEAN.rstrip()).encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_however_it_is_saved(writer, folder, way):
    writer(folder / "my 指标/dp1").count("c").count("debug_x")
    (folder / "saved.yaml").write_bytes(SAVED[way])
    assert dump("--config.file", folder / "saved.yaml") == {'c_total{dp="1",model="ernie"}': 1}
    assert "2 ranks expected" in output("check-config", folder / "saved.yaml")


@pytest.mark.parametrize("text", ["", "\n", "# nothing\n", "---\n"])
def test_an_empty_file_gives_the_defaults(writer, root, folder, text):
    writer().count("c")
    (folder / "empty.yaml").write_text(text)
    assert dump(root, "--config.file", folder / "empty.yaml") == {"c_total": 1}


@pytest.mark.parametrize("text, message", [
    ("root: /a\nlayuot: {}", ':2: layuot: unknown key; did you mean "layout"?'),
    ("root: /a\nroot: /b", ":2: root: this key is repeated"),
    ("layout:\n\tranks: 2", ":2: a tab"),
    ("root:\u00a0/a", ":1: a no-break or wide space"),
    ("root: /a  # note:\u00a0this\nlayuot: {}", ':2: layuot: unknown key; did you mean "layout"?'),
    ("root: /a\u00a0# note", ":1: root: a no-break or wide space before #"),
    ("layout:\n  ranks: 010", ":2: layout.ranks: 010 could be octal"),
    ("layout:\n  ranks: many", ':2: layout.ranks: "many" is not a whole number'),
    ("layout:\n  ranks: [1, 1]", ":2: layout.ranks[1]: rank 1 is listed twice"),
    ("layout:\n  rank_dir: {root}", ":2: layout.rank_dir: expected a single value"),
    ("layout:\n  rank_dir: dp", ":2: layout.rank_dir: it must have {rank}"),
    ("layout:\n  rank_listen_base: ':1'", ":2: layout.rank_listen_base: it needs layout.ranks"),
    ("web:\n  view: combind", ':2: web.view: "combind" is not valid; did you mean "combined"?'),
    ("web:\n  listen: ['host:99999']", ":2: web.listen[0]:"),
    ("labels:\n  dp: x", ":2: labels.dp: this is the rank label"),
    ("labels:\n  a-b: x", ':2: labels.a-b: "a-b" is not a label name'),
    ("rules:\n- match: x\n  max_age: 30", ':3: rules[0].max_age: "30" is not a clear duration'),
    ("rules:\n- match: x\n  drop: maybe", ':3: rules[0].drop: "maybe" is neither true nor false'),
    ("rules:\n- match: *_total\n  drop: true", ":2: not valid YAML"),
    ("rules:\n- match: x", ":2: rules[0]: the rule does nothing"),
    ("limits:\n  bytes_per_key: 1MB", ':2: limits.bytes_per_key: "1MB" is not a clear size'),
    ("profile: fastdeplyo", ":1: profile: there is no file"),
    ("root: /a\n---\nroot: /b", ":3: a second document"),
    ("root: []", ":1: root: name from 1 to 100 paths or globs"),
    ("root:\n  - /a\n  - ~/b", ":3: root[1]: ~ and variables are not expanded"),
    ("- root", ":1: expected keys"),
])
def test_a_mistake_is_refused_with_its_line(folder, text, message):
    (folder / "bad.yaml").write_text(text)
    done = command("check-config", folder / "bad.yaml")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert f"{folder}/bad.yaml{message}" in done.stderr


@pytest.mark.parametrize("example", sorted(path.stem for path in PROJECT.glob("config/*.yaml")))
def test_the_examples_are_valid(example):
    assert "is valid" in output("check-config", PROJECT / f"config/{example}.yaml")


@pytest.mark.parametrize("variable", ["PROMETHEUS_MULTIPROC_DIR", "prometheus_multiproc_dir"])
def test_the_command_line_beats_the_file_which_beats_the_environment(writer, folder, configure, variable):
    for name in ("environment", "file", "line"):
        writer(folder / name).count(name)
    env = {variable: str(folder / "environment")}
    assert dump(env=env) == {"environment_total": 1}
    assert dump(configure(root="file"), env=env) == {"file_total": 1}
    assert dump(configure(root="file"), "line", env=env, cwd=folder) == {"line_total": 1}


def test_start_up_errors_are_one_line(root, folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, status, words in [
            ([root, f"--web.listen-address=127.0.0.1:{taken.getsockname()[1]}"], 1, "Address already in use"),
            ([root, "--web.listen-address=nonsense"], 2, "nonsense"),
            ([root, "--web.listen-address=127.0.0.1:70000"], 2, "70000"),
            ([root, "--web.systemd-socket"], 1, "systemd passed no socket"),
            ([root, f"--config.file={folder}/absent"], 2, "No such file"),
            ([root, f"--web.config.file={folder}/absent"], 2, "No such file"),
            ([root, "--bogus"], 2, "--bogus"),
            (["dump", root, "--view", "both"], 2, "both"),
            (["dump", root, "--rank", "3"], 1, "there is no rank 3"),
            (["dump", root, "--rank", "010"], 2, '"010" is not a plain number'),
            (["dump", root, "--profile", "tgi"], 2, "expected fastdeploy, sglang, vllm, auto, none or a path"),
            (["dump", folder / "absent"], 1, "there is no directory"),
            (["dump", __file__], 1, "is not a directory"),
            (["explain", "x{", root], 2, "x{"),
        ]:
            done = command(*arguments, timeout=60)
            assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1), (arguments, done.stderr)
            assert words in done.stderr


def test_a_port_without_permission(root, public_program):
    prefix = ["unshare", "--net", *as_user(NOBODY)]
    done = command(root, "--web.listen-address=:80", prefix=prefix, program=public_program, timeout=60)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and "Permission denied" in done.stderr


def test_several_addresses_and_no_metrics_of_its_own(writer, serve):
    writer().count("c")
    daemon = serve("--web.listen-address=127.0.0.1:0", "--web.disable-exporter-metrics")
    ports = {int(line["address"].rsplit(":", 1)[1]) for line in daemon.log("listening")}
    assert [daemon.scrape("/metrics", port=port) for port in ports] == [{"c_total": 1}] * 2


def test_version(serve):
    assert output("--version") == f"multiproc-exporter {VERSION}\n"
    assert serve().own(f'build_info{{version="{VERSION}"}}') == 1
