"""`top`, in tmux and into a pipe."""

import html
import os
import re
import signal

import pytest
from harness import browser, shards
from harness.exporter import command, output
from harness.host import EXPORTER, free_ports, wait_for
from harness.servers import start_demo
from harness.tmux import Tmux
from harness.traffic import Traffic

COLOUR = re.compile(r"\x1b\[(?:\d+;)*3[0-7]m")


@pytest.fixture
def top(folder, cleanup):
    return lambda address, **options: Tmux(folder, cleanup, EXPORTER, "top", address, **options)


def ranks_in(lines):
    return [int(line.split()[0]) for line in lines if re.match(r"\d+ +[a-z]+", line)]


def test_64_ranks_fit_80_by_24_with_the_worst_first_and_the_rest_by_scrolling(writer, serve, top):
    engines = [writer(rank).engine(num_requests_running=0) for rank in range(64)]
    daemon = serve()
    terminal = top(daemon.port)
    terminal.wait_for_text("All 64 ranks are healthy")
    engines[41].kill()
    lines = terminal.wait_for_text("Rank 41 is down", "rank 41 died, ongoing", f"Engine {engines[41].pid} had ended")
    shown = ranks_in(lines)
    assert len(lines) == 24 and shown == [41, *range(len(shown) - 1)] and len(shown) >= 8
    assert f"Rows 1-{len(shown)} of 64" in lines[-1] and COLOUR.search(terminal.screen("-e"))
    terminal.press("Down", "Down")
    assert ranks_in(terminal.wait_for_text("Rows 3-"))[0] == 1
    terminal.press("End")
    assert ranks_in(terminal.wait_for_text("-64 of 64"))[-1] == 63

    terminal.resize(120, 90)
    wait_for(lambda: sorted(ranks_in(terminal.screen().splitlines())) == list(range(64)))
    for width, height in [(20, 5), (1, 1), (40, 12)]:
        terminal.resize(width, height)
    terminal.wait_for_text("Rank 41 is down", "RANK HEALTH", "Charts: ")
    terminal.press("q")
    assert "RANK" not in "".join(terminal.wait_for_text("status 0"))


def test_it_says_when_the_daemon_goes_away_and_recovers(writer, serve, top):
    writer(0).engine(num_requests_running=0)
    address = f"127.0.0.1:{free_ports()}"
    terminal = top(address)
    terminal.wait_for_text("Connection refused")
    daemon = serve(listen=address)
    terminal.wait_for_text("Rank 0 is healthy")
    daemon.stop()
    terminal.wait_for_text("Connection refused. What follows is old.", "Rank 0 is healthy")
    assert "[32m" not in terminal.screen("-e")
    daemon = serve(listen=address)
    wait_for(lambda: "old" not in terminal.screen())
    daemon.pause()
    terminal.wait_for_text("The exporter does not answer")
    terminal.press("q")
    terminal.wait_for_text("status 0")


def test_it_needs_neither_colour_nor_unicode_and_users_text_stays_text(writer, serve, root, top):
    writer().engine(num_requests_running=3)
    (root / "counter_\x1b]0;title\x07\x1b[31m.db").write_bytes(b"\1\0\0\0junk")
    terminal = top(serve().port, NO_COLOR=1, LC_ALL="C", width=132)
    terminal.wait_for_text("shard_damaged", "\\u001b[31m", "#")
    assert terminal.screen().isascii() and not COLOUR.search(terminal.screen("-e"))


def test_a_terminal_that_cannot_be_drawn_on_is_refused(top):
    top(free_ports(), TERM="dumb", width=132).wait_for_text("set TERM, or use --once", "status 1")


def test_once_prints_it_all_for_a_pipe(writer, serve):
    traffic = Traffic(writer, "vllm").serve(0, [0.1], 0.1, 1, 0).serve(1, [0.1], 0.1, 1, 0)
    daemon = serve()
    daemon.status()
    traffic.serve(0, [0.2, 0.2], step_time=0.09, each=3, cached=50).serve(1, [5], step_time=0.1, each=1, cached=10)
    for address in (daemon.port, f":{daemon.port}", f"127.0.0.1:{daemon.port}", f"http://127.0.0.1:{daemon.port}/"):
        text = output("top", "--once", address)
        fast, slow = (" ".join(line.split()) for line in text.splitlines() if re.match("[01] ", line))
        assert "175ms 242ms 30ms 67% 50%" in fast and "over 1 s over 1 s 100ms 0% 10%" in slow
    assert "\x1b" not in text and max(map(len, text.splitlines())) <= 80


def test_a_web_application_and_what_is_no_exporter(serve, root, stand_in, folder):
    shards.write(root / "counter_1.db", shards.counter("c", 1))
    assert "WORKERS" in output("top", serve().port)
    other = stand_in("vllm", place=folder / "other").load().open().misbehave("/api/status", "HTTP/1.0 200 OK\r\n\r\n[]")
    for route in ("history", "incidents"):
        other.misbehave(f"/api/{route}", "HTTP/1.0 200 OK\r\n\r\n{}")
    for address, status, words in [(other.port, 1, "not an exporter"), ("a b", 2, "not an exporter's address"),
                                   (f"http://me:hunter2@127.0.0.1:{free_ports()}", 1, "Connection refused")]:
        done = command("top", "--once", address)
        assert (done.returncode, done.stdout) == (status, "") and words in done.stderr and "hunter2" not in done.stderr


@pytest.mark.plain_build
def test_the_demo_shows_all_its_figures_at_80_by_24(serve, spawn, root, top, folder, pytestconfig):
    engines = start_demo(spawn, root, 4)
    daemon = serve(health={"stall_after": "8s"})
    terminal = top(daemon.port)
    terminal.wait_for_text("RUN QUEUE TOK/S CACHE REQ/S", "TTFT", "P95 TOKEN ACC HIT")
    pictures = pytestconfig.getoption("screenshots")
    if pictures:
        wait_for(lambda: "Charts: 2 min" in terminal.screen(), seconds=90)
        until = daemon.status()["time"] + 35
        wait_for(lambda: daemon.status()["time"] > until, seconds=90)
    os.kill(engines[2], signal.SIGSTOP)
    try:
        terminal.wait_for_text("Rank 2 is stalled", f"Engine {engines[2]} was stopped")
        if pictures:
            draw(terminal.screen("-e"), folder, pictures / "top.png")
    finally:
        os.kill(engines[2], signal.SIGKILL)


def draw(screen, folder, picture):
    styles = {"1": "font-weight:bold", "2": "opacity:.6", "31": "color:#ff7f82", "32": "color:#58cf85",
              "33": "color:#e9b44c", "39": "color:inherit"}
    spans, codes = [], []
    for number, part in enumerate(re.split(r"\x1b\[([\d;]*)m", screen)):
        if number % 2 == 0:
            spans.append(f'<span style="{";".join(styles.get(code, "") for code in codes)}">{html.escape(part)}</span>')
        for code in part.split(";") if number % 2 else []:
            codes = [] if code in ("", "0") else [*codes, code]
    (folder / "top.html").write_text(
        '<meta charset="utf-8"><pre style="width:80ch;padding:1em;background:#12151a;color:#e3e7ed;'
        f'font:15px/1.2 DejaVu Sans Mono">{"".join(spans)}</pre>')
    with browser.start() as driver:
        driver.set_window_size(1000, 800)
        driver.get((folder / "top.html").as_uri())
        driver.find_element("css selector", "pre").screenshot(str(picture))
