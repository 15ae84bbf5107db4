"""The status page during and after an outage, in headless Chromium."""

import http.server
import re
import threading
import time
import types

import pytest
from harness.host import wait_for
from harness.rank import Rank
from harness.recordings import Recording
from harness.servers import start_demo
from harness.traffic import Traffic
from selenium.webdriver import ActionChains, Keys

pytestmark = pytest.mark.plain_build
BOX = "(({x, y, width, height}) => [x, y, width, height])(node.getBoundingClientRect())"


def test_a_stall_is_shown_as_it_comes_and_is_still_there_afterwards(writer, serve, page, screenshot):
    ranks = [Rank(writer(number), writer(number)).load().work(2).generate() for number in range(2)]
    daemon = serve(health={"stall_after": "8s"})
    page.open(daemon)
    page.wait_for_text("All 2 ranks are healthy", ".banner.good")
    ranks[1].hang()
    hung = time.time()
    page.wait_for_text("no progress", ".rank.warning .badge")
    page.wait_for_text("Rank 1 is stalled", ".banner.error")
    times = [time.strftime("Since %H:%M:%S", time.localtime(hung + slack)) for slack in (-1, 0, 1, 2)]
    assert page.texts(".rank.error .since")[0][:14] in times
    screenshot("stalled")
    ranks[1].generate()
    page.wait_for_text("All 2 ranks are healthy", ".banner")
    wait_for(lambda: re.fullmatch(r"Rank 1 stalled at [\d:]+ \(\d+ s\)", "".join(page.texts(".banner .fresh"))))
    assert page.each('.rank[data-key="0"] .band', "1") == [] != page.each('.rank[data-key="1"] .band.error', "1")
    screenshot("after-a-stall")

    page.driver.find_element("css selector", "#incidents a").click()
    page.wait_for_text(f"Engine {ranks[1].engine.pid} was blocked", ".incident")
    assert page.texts("#processes tbody tr")[0].startswith(f"{ranks[1].engine.pid} engine blocked (S)")
    assert page.figures(1)["Running"] == "2"
    screenshot("incident")
    page.open(daemon, page.evaluate("location.search"), width=360, height=640)
    page.wait_for_text("The minutes before")
    assert max(page.each("body, body *", "node.getBoundingClientRect().right")) <= 360
    screenshot("phone-incident")


def test_latency_has_tiles_whose_charts_tell_their_values_to_the_mouse_and_the_keys(writer, serve, page, screenshot):
    traffic = Traffic(writer, "sglang").serve(0, [0.1], 0.1, 1, 0).serve(1, [0.1], 0.1, 1, 0)
    daemon = serve()
    first_look = daemon.status()["time"]
    page.open(daemon)
    wait_for(lambda: time.time() > first_look + 5)
    traffic.serve(0, [0.2, 0.2], step_time=0.09, each=3, cached=50).serve(1, [5], step_time=0.09, each=3, cached=20)
    page.wait_for_text("over 1 s", ".service")
    wait_for(lambda: page.figures(1).get("Prefix hits") == "20%")
    of_service = page.figures("service")
    assert [of_service[title] for title in ("TTFT p95", "Per token", "Prefix hits")] == ["over 1 s", "30 ms", "40%"]
    assert page.figures(0)["Accepted"] == "67%" and "Per token" not in page.figures(0)
    assert re.fullmatch(r"[\d:]{8} [\d:]{8}", page.texts(".service .axis")[0])

    hits = '.rank[data-key="0"] [data-key="prefix_hit_rate"]'
    chart = page.driver.find_element("css selector", hits + " .chart")

    def point_to_the_end():
        ActionChains(page.driver).move_to_element_with_offset(chart, chart.size["width"] // 2 - 1, 0).perform()

    def told():
        return page.evaluate("[Number(document.activeElement.ariaValueNow), document.activeElement.ariaValueText]")

    # The pointer stays at its moment, and the chart may still end before the requests that the numbers show.
    wait_for(lambda: point_to_the_end() or page.texts(hits + " .then") == ["50%"])
    screenshot("pointed")
    page.tab_to("Rank 1")
    page.press(Keys.TAB)
    wait_for(lambda: page.press(Keys.END) or "Prefix hits 20%" in told()[1])
    end = told()[0]
    page.press(Keys.LEFT, Keys.LEFT, Keys.LEFT)
    wait_for(lambda: told()[0] < end)
    page.press(Keys.HOME)
    wait_for(lambda: "Prefix hits –" in told()[1])
    assert page.texts(hits + " .then") == []


def test_a_cards_sentence_and_tiles_agree_in_every_refresh(serve, spawn, root, page):
    start_demo(spawn, root, 4)
    page.open(serve())
    seen = set()

    def has_seen_enough():
        cards = page.each(".rank", "[...node.querySelectorAll('.reason, .measure > strong')].map((x) => x.innerText)")
        for reason, running, queued, *_ in cards:
            assert reason.startswith(f"{running} running and {queued} queued")
        seen.add(str(cards))
        return len(seen) > 5

    wait_for(has_seen_enough)


@pytest.mark.parametrize("width", [1100, 360])
def test_nothing_moves_when_13_of_16_ranks_die_and_each_has_its_findings(writer, serve, page, screenshot, width):
    engines = [writer(rank).engine(num_requests_running=0) for rank in range(16)]
    daemon = serve()
    page.open(daemon, width=width)
    page.wait_for_text("All 16 ranks are healthy")
    places = page.each(".cell, .rank h3 a", BOX)
    engines[0].set("fastdeploy:num_requests_running", 9)
    for engine in engines[3:]:
        engine.kill()
    page.wait_for_text("Ranks 3, 4, 5, 6 and 9 more are down", ".banner")
    page.wait_for_text("died", ".banner")
    page.wait_for_text("0 busiest", ".cell")
    assert page.each(".cell, .rank h3 a", BOX) == places
    screenshot(f"13-down-{width}")
    for rank in (3, 9, 15):
        page.open(daemon, f"?rank={rank}")
        page.wait_for_text("Details")
        assert page.texts("#findings h3") == [f"error rank_down rank {rank}"]


def test_a_finding_that_ranks_share_is_on_the_page_of_each(spawn, folder, serve, page):
    Recording("sglang-pipeline-priority").replay(spawn, folder)
    daemon = serve()
    assert daemon.findings()["metric_inexact"]["rank"] is None
    page.open(daemon, "?rank=1")
    page.wait_for_text("metric_inexact", "#findings")


def test_back_returns_to_the_place(writer, serve, page):
    for rank in range(16):
        writer(rank).engine(num_requests_running=0)
    page.open(serve(), height=500)
    page.wait_for_text("All 16 ranks are healthy")
    # Otherwise the browser may keep the whole page.
    page.evaluate("navigator.locks.request('held', () => new Promise(() => {})), addEventListener('unload', () => {})")
    page.each('.rank[data-key="14"] a', "node.scrollIntoView({block: 'center'})")
    top = page.evaluate("scrollY")
    page.driver.find_element("link text", "Rank 14").click()
    page.wait_for_text("Details")
    page.driver.back()
    page.wait_for_text("Largest families")
    assert page.evaluate("[scrollY, document.activeElement.innerText]") == [top, "Rank 14"] and top > 500


@pytest.mark.parametrize("status, kind", [(502, "text/html"), (503, "text/plain"), (200, "text/html")])
def test_a_proxys_page_is_not_taken_for_ours(serve, page, cleanup, status, kind):
    daemon = serve()

    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            theirs = daemon.get(self.path)
            is_broken = self.path.startswith("/api/")
            self.send_response(status if is_broken else 200)
            self.send_header("Content-Type", kind if is_broken else theirs.headers["Content-Type"])
            self.end_headers()
            self.wfile.write(b"<h1>Bad Gateway</h1>" if is_broken else theirs.body)

    proxy = cleanup.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy))
    threading.Thread(target=proxy.serve_forever).start()
    cleanup.callback(proxy.shutdown)
    page.open(types.SimpleNamespace(port=proxy.server_port))
    page.wait_for_text(f"Something else answers in the exporter's place, with status {status}", "#trouble")
    assert "Bad Gateway" not in page.texts("body")[0]
