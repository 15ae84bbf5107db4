"""Pins a release in tests/releases. It runs only when named: see tests/README.md."""

import json
import os
import shutil
import subprocess
import tarfile
import time
from pathlib import Path

import pytest
from harness import releases
from harness.exporter import command, dump, output
from harness.host import EXPORTER, PROJECT, tool, wait_for
from harness.rank import QUICK, Rank
from harness.writers import NARROW, NEWEST

# Where the compactor is killed: before its first commit, or after it with some of the batch removed.
STOPS = {"compacted": None, "retired": "fsync:when=1", "committed": "unlinkat:when=3"}
CHECKOUT = EXPORTER.parents[1]


@pytest.fixture
def pins():
    commit = subprocess.check_output(["git", "-C", CHECKOUT, "rev-parse", "--short=7", "HEAD"], text=True).strip()
    (releases.FOLDER / commit).mkdir(parents=True, exist_ok=True)
    return releases.FOLDER / commit


def test_pin_the_interface(writer, serve, configure, folder, pins):
    lines = releases.observe_interface(writer, serve, configure, folder)
    assert {line.split()[0] for line in lines} == {"flag", "route", "series", "metric", "field", "status"}
    (pins / "interface.txt").write_text("".join(f"{line}\n" for line in sorted(lines)))
    for example in [*CHECKOUT.glob("config/*.yaml"), *CHECKOUT.glob("config/profiles/*.yaml"),
                    *CHECKOUT.glob("config/prometheus/[ar]*.yml")]:
        (pins / example.relative_to(CHECKOUT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(example, pins / example.relative_to(CHECKOUT))


def exit_writers(writer, directory, client, numbers):
    for number in numbers:
        one = writer(directory, client, id=number).count("jobs", number, {"queue": "默认"}).observe("latency", number)
        one.summarise("bytes", number).set("least", number, "min").set("most", number, "max").set("all", number, "sum")
        if client == NEWEST:
            one.set("recent", number, "mostrecent")
        one.kill()


def test_pin_what_compaction_stores(writer, collect, folder, pins):
    totals = {}
    with tarfile.open(pins / "stored.tar.gz", "w:gz") as stored:
        for generation, client in {"narrow": NARROW, "wide": NEWEST}.items():
            for state, stop in STOPS.items():
                directory = folder / f"{generation}-{state}"
                exit_writers(writer, directory, client, [1, 2])
                output("compact", directory)
                exit_writers(writer, directory, client, [4, 8, 16])
                exit_writers(writer, folder / "plain" / directory.name, client, [1, 2, 4, 8, 16])
                totals[directory.name] = collect(folder / "plain" / directory.name, client=client)
                killer = [tool("strace"), "-o", os.devnull, "-e", f"inject={stop}:signal=KILL"] if stop else []
                command("compact", directory, prefix=killer)
                assert any("retired" in name for name in os.listdir(directory)) == bool(stop)
                assert (collect(directory, client=client) != totals[directory.name]) == (state == "committed")
                assert dump(directory) == totals[directory.name]
                stored.add(directory, directory.name)
    (pins / "totals.json").write_text(json.dumps(totals, indent=1, sort_keys=True, ensure_ascii=False) + "\n")


def test_pin_what_the_daemon_stores(writer, serve, root, state, pins):
    """Rank 0 stalls with 2 requests, after a worker has counted 10, used over half a second and been deleted."""
    started = time.time()
    rank = Rank(writer(0), writer(0)).load().work(2)
    worker = writer(0).count("c", 10)
    worker.run("import time\nwhile time.process_time() < 0.6: pass")
    writer(0).count("spend", 5)
    daemon = serve(health=QUICK | {"on_incident": "echo pinned"}, rules=[{"match": "spend_total", "max_age": "1h"}])
    wait_for(lambda: daemon.everything().get('process_cpu_seconds_total{dp="0"}', 0) >= 0.5)
    worker.kill()
    (root / f"dp0/counter_{worker.pid}.db").unlink()
    wait_for(lambda: daemon.get("/health/live").status == 503)
    daemon.stop()
    [own] = state.iterdir()
    shutil.copytree(own, pins / "state", copy_function=shutil.copyfile, dirs_exist_ok=True)
    (pins / "state").chmod(0o755)
    for path in (pins / "state").glob("*.json"):
        path.write_text(path.read_text().replace(str(PROJECT), "CHECKOUT"))
    scene = {"boot": Path("/proc/sys/kernel/random/boot_id").read_text().strip(), "engine": rank.engine.pid,
             "started": started, "stopped": time.time()}
    (pins / "scene.json").write_text(json.dumps(scene, indent=1) + "\n")
