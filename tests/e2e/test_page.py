"""The status page, in headless Chromium."""

import os

import pytest
from harness import shards
from harness.host import tool, wait_for
from harness.recordings import Recording
from harness.servers import start_demo
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

pytestmark = pytest.mark.plain_build
MARKUP = "<img src=x onerror=document.title=1><b>"


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = tool("chromium")
    for flag in ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking",
                 "disable-component-update", "disable-sync", "no-proxy-server", "disable-dev-shm-usage",
                 "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"] + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(service=Service(tool("chromedriver")), options=options) as driver:
        yield driver


def evaluate(browser, expression):
    return browser.execute_script(f"return {expression}")


def texts(browser, selector):
    return evaluate(browser, f"[...document.querySelectorAll('{selector}')].map((node) => node.innerText)")


def wait_for_text(browser, text):
    wait_for(lambda: text in texts(browser, "body")[0])


def test_a_rank_dies_while_the_page_is_open(writer, serve, browser):
    engines = [writer(rank).engine(num_requests_running=rank + 7) for rank in range(2)]
    daemon = serve()
    base = f"http://127.0.0.1:{daemon.port}/"
    browser.get(base)
    wait_for_text(browser, "2 of 2 ranks up, no findings")
    engines[1].kill()
    wait_for_text(browser, "1 of 2 ranks up, 1 finding")
    assert "rank 1" in texts(browser, ".rank.down")[0].lower() and "rank_down" in texts(browser, "main")[0]
    fetched = evaluate(browser, "performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert fetched and all(url.startswith(base) for url in fetched)

    browser.find_element("link text", "fastdeploy:num_requests_running").click()
    wait_for_text(browser, f"gauge_livesum_{engines[1].pid}.db")
    daemon.stop()
    wait_for_text(browser, "The exporter does not answer")


def test_ranks_from_a_label_have_their_tiles_and_explanations(spawn, folder, serve, browser):
    recording = Recording("sglang-dp-attention").replay(spawn, folder)
    browser.get(f"http://127.0.0.1:{serve(profile='auto').port}/")
    wait_for_text(browser, "2 of 2 ranks up")
    recording.kill("scheduler_DP1")
    wait_for_text(browser, "1 of 2 ranks up")
    assert "rank 1" in texts(browser, ".rank.down")[0].lower()
    browser.get(f"{browser.current_url}?metric=sglang:num_running_reqs")
    wait_for_text(browser, "another replica is counted")


def test_users_text_stays_text(serve, root, browser):
    shards.write(root / f"gauge_all_{MARKUP}.db", shards.gauge("g", 1, {"l": MARKUP}, MARKUP))
    (root / f"counter_{MARKUP}.db").write_bytes(b"junk")
    daemon = serve(labels={"model": MARKUP})
    for query in ("", "?metric=g", f'?metric=g{{l="{MARKUP}"}}'):
        browser.get(f"http://127.0.0.1:{daemon.port}/{query}")
        wait_for_text(browser, MARKUP)
        assert texts(browser, "img, b") == []


def test_the_status_stays_small_however_many_shards_are_bad(serve, root):
    for number in range(3000):
        (root / f"counter_{number}.db").write_bytes(b"\1\0\0\0junk")
    daemon = serve()
    assert daemon.status()["finding_counts"]["shard_damaged"] == 3000 and len(daemon.text("/api/status")) < 20000


@pytest.mark.parametrize("device, width", [("desktop", 1100), ("phone", 375)])
def test_it_fits_the_screen_in_light_and_dark(serve, spawn, root, browser, pytestconfig, device, width):
    os.kill(start_demo(spawn, root, 4)[2], 9)
    daemon = serve(layout={"ranks": 4})
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                            {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False})
    backgrounds = set()
    for scheme in ("light", "dark"):
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
        for page, query in [("status", ""), ("explain", "?metric=fastdeploy:spec_decode_efficiency")]:
            browser.get(f"http://127.0.0.1:{daemon.port}/{query}")
            wait_for_text(browser, "rank_down")
            assert evaluate(browser, "document.documentElement.scrollWidth") <= width
            backgrounds.add(evaluate(browser, "getComputedStyle(document.body).backgroundColor"))
            if screenshots := pytestconfig.getoption("screenshots"):
                browser.save_screenshot(str(screenshots / f"{page}-{device}-{scheme}.png"))
    assert len(backgrounds) == 2
