"""Measures the exporter against the Python collector and nginx. scripts/bench sets it up and runs it."""

import argparse
import statistics
import subprocess
from collections.abc import Callable
from pathlib import Path

from against_python import churn, recordings, serving, wide
from results import ms, report
from rig import COMBINED, Rig
from router import census, gateway, interference, polling
from size import ended, growth, memory, scale


def static(rig: Rig) -> None:
    """The two programs take turns on the same data, so that both meet the same noise."""
    programs = [rig.exporter, rig.build / "static" / rig.exporter.name]

    def alternate(work: str, measure: Callable[[Path], float]) -> None:
        rounds = [[measure(program) for program in programs] for _ in range(11)]
        shared, packaged = (statistics.median(times) for times in zip(*rounds))
        report(f"{work}, static against shared", f"{ms(packaged)}; shared {ms(shared)}",
               statistics.median(second / first for first, second in rounds), most=1.05)

    def scrape_a_new_daemon(own: Rig, program: Path) -> float:
        """Each round has its own process, so that one lucky process cannot decide them all."""
        server = own.ours(program=program)
        server.fetch(COMBINED)
        median = own.wrk(server, COMBINED)[0]
        server.stop()
        return median

    for shape in ("serving", "churn", "wide"):
        with Rig(rig.build, 1) as own:
            own.shape(shape)
            alternate(f"{shape}, cold `dump`", lambda program: own.run_time(program, "dump", *own.source(), runs=3))
            alternate(f"{shape}, combined", lambda program: scrape_a_new_daemon(own, program))


def micro(rig: Rig) -> None:
    print(flush=True)
    subprocess.run([rig.build / "tests/microbenchmarks"], check=True)


def main() -> None:
    sections = {section.__name__: section for section in (
        serving, recordings, churn, wide, polling, gateway, interference, census, growth, ended, memory, scale,
        static, micro)}
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{', '.join(sections)} (default: all)")
    parser.add_argument("--seconds", type=int, default=5, help="the length of each wrk run")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.sections) - sections.keys():
        parser.error(f"no such section: {', '.join(unknown)}")
    print("| Work | Measured | Result | Target |\n|---|---|---|---|", flush=True)
    for name in arguments.sections or sections:
        with Rig(arguments.build, arguments.seconds) as rig:
            sections[name](rig)


if __name__ == "__main__":
    main()
