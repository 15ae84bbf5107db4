"""pytest looks for options here before it reads its command line."""

from pathlib import Path


def pytest_addoption(parser):
    parser.addoption("--chaos-seconds", type=float, default=15, help="how long the chaos test runs")
    parser.addoption("--chaos-seed", type=int, default=1, help="the chaos test's seed")
    parser.addoption("--live-stall-after", type=int, default=120, help="health.stall_after beside vLLM, in seconds")
    parser.addoption("--screenshots", type=Path, help="where the browser tests save screenshots")
