"""Pins a release in tests/releases. It runs only when named: see docs/development.md."""

import json
import os
import shutil
import subprocess
import tarfile

import pytest
from harness import releases
from harness.exporter import command, dump, output
from harness.host import EXPORTER, tool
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
