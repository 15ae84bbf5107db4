"""The status page, in headless Chromium."""

import json
import os
import signal
import time
from urllib.parse import quote

import pytest
from harness import shards
from harness.host import wait_for
from harness.rank import QUICK, TOKENS, Rank
from harness.recordings import Recording
from harness.servers import start_demo
from selenium.webdriver import Keys

pytestmark = pytest.mark.plain_build
MARKUP = "<img src=x onerror=document.title=1><b>"
RUNNING = "fastdeploy:num_requests_running"
# Counts tokens by the clock, so that their rate is known however busy the machine is.
STEADY_TOKENS = """
import threading, time
def count(counter, clock=time.monotonic, sleep=time.sleep):
    last = clock()
    while not sleep(0.02):
        now = clock()
        counter.inc({rate} * (now - last))
        last = now
threading.Thread(target=count, args=(metric("Counter", {name!r}),), daemon=True).start()
"""


def history(daemon):
    return json.loads(daemon.text("/api/history"))["ranks"]


def test_the_busiest_the_slowest_and_the_unhealthy_stand_out_among_64(writer, serve, page, screenshot):
    engines = [writer(rank).engine(num_requests_running=0, max_gpu_block_num=400, available_gpu_block_num=300)
               for rank in range(64)]
    for rank, running, rate in [(3, 10, 1000), (11, 10, 100), (40, 10, 1000), (57, 30, 3000), (22, 5, 0)]:
        engines[rank].set(RUNNING, running).run(STEADY_TOKENS.format(name=TOKENS, rate=rate))
    engines[57].set("fastdeploy:num_requests_waiting", 12)
    daemon = serve(health={"stall_after": "3s"})
    engines[9].kill()
    wait_for(lambda: daemon.health(22) == "stalled" and history(daemon)[57]["age"][0] > 4)

    page.open(daemon)
    page.wait_for_text("Rank 22 is stalled; rank 9 is down", ".banner")
    assert page.driver.title.startswith("Rank 22 is stalled; rank 9 is down")
    assert page.texts(".cell.notable") == ["9 down", "11 slowest", "22 stalled", "57 busiest"]
    assert page.is_on_screen(".cell:last-child")
    shown = page.figures(57)
    assert float(shown.pop("Tokens/s").replace(",", "")) == pytest.approx(3000, rel=0.2)
    assert shown == {"Running": "30", "Queued": "12", "Cache": "25%"}
    assert set(page.figures(9).values()) == {"–"}
    # The first drawing already has what came before the page was opened.
    assert min(page.each('.rank[data-key="57"] .curve', "node.getBBox().width")) > 0
    assert "5 running and 0 queued, and no progress" in page.texts('.rank[data-key="22"]')[0]
    screenshot("ranks-64")

    page.driver.find_element("css selector", '.cell[data-key="9"]').click()
    page.wait_for_text("/metrics/rank/9 gives 503 while it is down")
    assert [text.split()[:2] for text in page.texts("#findings article")] == [["error", "rank_down"]]
    screenshot("rank-details")


def test_of_two_ranks_one_stands_out_only_if_they_differ(writer, serve, page):
    ranks = [Rank(writer(number), writer(number)).load().work(8) for number in range(2)]
    page.open(serve())
    page.wait_for_text("All 2 ranks are healthy", ".banner.good")
    assert page.texts(".mark") == []
    ranks[1].work(8, waiting=5)
    page.wait_for_text("Busiest: rank 1, with ")


def test_a_web_application_shows_its_workers_cpu_and_memory(writer, serve, page, screenshot):
    workers = [writer().count("requests") for _ in range(3)]
    workers[0].run("declared['ballast'] = b'x' * (200 << 20)")
    workers[1].begin("import time\nwhile True: sum(range(100_000)); time.sleep(0.01)")
    daemon = serve()
    page.open(daemon)
    page.wait_for_text("The service is healthy", ".banner.good")
    wait_for(lambda: page.figures("null")["CPU"] not in ("–", "0%"))
    shown = page.figures("null")
    resident = sum(int(open(f"/proc/{one.pid}/statm").read().split()[1]) for one in workers) * os.sysconf("SC_PAGESIZE")
    assert shown["Workers"] == "3" and float(shown["Memory"].split()[0]) == pytest.approx(resident / 2**20, rel=0.05)
    assert daemon.everything()["process_resident_memory_bytes"] == pytest.approx(resident, rel=0.05)
    screenshot("application")


def test_nothing_is_green_without_grounds(writer, serve, page):
    page.open(serve())
    page.wait_for_text("There are no shards", ".banner")
    assert page.texts(".good") == []
    writer(0).engine(num_requests_running=0)
    daemon = serve("--liveness=none")
    for query in ("", f"?metric={RUNNING}"):
        page.open(daemon, query)
        page.wait_for_text("Rank 0 is of unknown health", ".banner.warning")
        page.wait_for_text("Rank 0", "h3")
        assert page.texts(".good") == []


def test_ranks_from_a_label_have_their_cards_and_explanations(spawn, folder, serve, page):
    recording = Recording("sglang-dp-attention").replay(spawn, folder)
    daemon = serve(profile="auto")
    page.open(daemon)
    page.wait_for_text("All 2 ranks are healthy")
    recording.kill("scheduler_DP1")
    page.wait_for_text("Rank 1", ".rank.error")
    page.open(daemon, "?metric=sglang:num_running_reqs")
    page.wait_for_text("another replica is counted")


def test_any_of_20000_families_is_found_by_any_part(serve, root, page, screenshot):
    for part in range(4):
        shards.write(root / f"counter_{part}.db",
                     *(shards.counter(f"app_part{part}_thing{n}", n, help=f"Counts {n}") for n in range(4999)))
    shards.write(root / "gauge_max_9.db", shards.gauge("app:queue_depth", 7, {"pool": "a b"}),
                 shards.gauge("waiting", 1, help="Requests in the Queue"), shards.gauge("排队", 2, help="等待中的请求"),
                 shards.gauge("hidden", 3, help="Длина ОЧЕРЕДИ, Größe, durée"))
    daemon = serve(rules=[{"match": "hidden", "drop": True}])
    page.open(daemon)
    page.driver.find_element("link text", "Families").click()
    page.wait_for_text("Page 1 of 201")
    for text, names in [("queue", ["app:queue_depth", "waiting"]), ("请求", ["排队"]), ("очереди", ["hidden"]),
                        ("GRÖSSE duree", ["hidden"]), ("t3_thing4998", ["app_part3_thing4998_total"])]:
        page.paste(text)
        assert page.texts(".families a") == names
    page.paste("queue")
    screenshot("families")
    page.paste("part2")
    page.driver.find_element("link text", "Next").click()
    page.wait_for_text("Page 2 of 50")
    assert page.texts(".families a")[0] == sorted(f"app_part2_thing{n}_total" for n in range(4999))[100]

    lines = daemon.text("/metrics?name[]=app:queue_depth").splitlines()
    assert len(lines) == 3
    for line in lines:
        page.open(daemon, "?find=")
        page.wait_for_text("Page 1 of 201")
        page.paste(line)
        assert page.texts(".families a") == ["app:queue_depth"]
        page.press(Keys.ENTER)
        page.wait_for_text('7.0 app:queue_depth{pool="a b"}', ".view")


def test_it_updates_in_place_while_the_reader_selects_focuses_and_scrolls(writer, serve, page):
    engines = [writer(rank).engine(num_requests_running=0) for rank in range(2)]
    daemon = serve()
    page.open(daemon, height=400)
    page.wait_for_text("All 2 ranks are healthy")
    page.evaluate("(document.querySelector('.rules').open = true, document.querySelector('#largest a').focus())")
    page.evaluate("document.activeElement.scrollIntoView()")
    page.evaluate("getSelection().selectAllChildren(document.querySelector('#layout code'))")
    kept = "[getSelection().toString(), document.activeElement.innerText, document.querySelector('.rules').open," \
           " Math.round(document.activeElement.getBoundingClientRect().top / 4)]"
    before = page.evaluate(kept)
    engines[1].kill()
    page.wait_for_text("Rank 1 is down", ".banner.error")
    assert page.evaluate(kept) == before and all(before) and page.evaluate("scrollY") > 0
    fetched = page.evaluate("performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert fetched and all(url.startswith(f"http://127.0.0.1:{daemon.port}/") for url in fetched)


def test_a_daemon_that_does_not_answer_is_shown_wherever_the_reader_is(writer, serve, page, screenshot):
    engine = writer(0).engine(num_requests_running=0)
    daemon = serve()
    page.open(daemon, height=400)
    page.wait_for_text("Rank 0 is healthy")
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    daemon.pause()
    page.wait_for_text("The exporter does not answer. What follows is from", "#trouble")
    assert page.is_on_screen("#trouble") and page.driver.title.startswith("The exporter does not answer")
    screenshot("silent")
    daemon.signal(signal.SIGCONT)
    wait_for(lambda: page.each("#trouble", "node.hidden") == [True])

    # A browser freezes a tab that is long out of sight. From the moment it is back, old data is marked.
    page.evaluate("document.addEventListener('resume', () => setTimeout(() => {"
                  " document.dispatchEvent(new Event('visibilitychange'));"
                  " window.onReturn = [document.querySelector('.banner').innerText,"
                  " document.querySelector('main').className] }))")
    page.evaluate("Object.defineProperty(document, 'hidden', {value: false})")
    page.driver.execute_cdp_cmd("Page.setWebLifecycleState", {"state": "frozen"})
    engine.kill()
    away_until = time.monotonic() + 5
    wait_for(lambda: time.monotonic() > away_until)
    page.driver.execute_cdp_cmd("Page.setWebLifecycleState", {"state": "active"})
    page.driver.execute_cdp_cmd("Page.bringToFront", {})
    page.wait_for_text("Rank 0 is down", ".banner")
    headline, look = page.evaluate("onReturn")
    assert headline.startswith("Rank 0 is healthy") and look == "stale"

    daemon.stop()
    page.wait_for_text("The exporter does not answer", "#trouble")


def test_an_explanation_keeps_the_largest_ranks_in_order_and_says_what_matchers_do(writer, serve, page, screenshot):
    for rank in range(16):
        writer(rank).engine(num_requests_running=99 if rank == 9 else rank)
    daemon = serve()
    page.open(daemon, f"?metric={RUNNING}")
    page.wait_for_text("And 6 more series, none larger")
    assert page.texts(".view + .view code") == [f'{RUNNING}{{dp="{rank}"}}' for rank in range(6, 16)]
    assert page.texts(".inputs h3 a") == [f"Rank {rank}" for rank in range(16)]
    for matchers, note in [("dp=9", 'dp="9" does not apply to the combined value'),
                           ("rank=9", 'rank="9" matches nothing: no series has the label rank')]:
        page.open(daemon, f"?metric={RUNNING}{{{matchers}}}")
        page.wait_for_text(note, ".note")
        assert page.texts(".labels") == ["Labels: dp"]
    screenshot("matcher")
    page.open(daemon, "?metric=a{")
    page.wait_for_text("the brace is not closed", "main")


def test_on_a_phone_the_answer_is_on_the_screen(writer, serve, page, screenshot):
    labels, help_text = {"url": "https://shop.example/" + "x" * 200}, "See https://docs.example/" + "y" * 3000
    alive, dead = (writer().set("level", value, labels=labels, help=help_text) for value in (7, 100))
    dead.kill()
    daemon = serve()
    for name, query, text in [("status", "", "Largest families"), ("families", "?find=level", "1 of "),
                              ("rank", "?rank=root", "Details"), ("explain", "?metric=level", "Shards")]:
        page.open(daemon, query, width=360, height=640)
        page.wait_for_text(text)
        assert max(page.each("body, body *", "node.getBoundingClientRect().right")) <= 360
        screenshot(f"phone-{name}")
    assert page.texts(".result strong")[0] == "7.0" and page.is_on_screen(".result strong")
    reason = '.inputs tr:last-child [data-heading="Counted"]'
    page.each(reason, "node.scrollIntoView({block: 'center'})")
    assert page.texts(reason) == ["no: its writer is dead"] and page.is_on_screen(reason)
    screenshot("phone-inputs")


def test_it_works_by_keyboard_alone_and_without_colour(writer, serve, page):
    ranks = [Rank(writer(number), writer(number)).load() for number in range(3)]
    ranks[1].work(2)
    daemon = serve(health=QUICK, layout={"ranks": 3})
    page.open(daemon)
    page.wait_for_text("Rank 1 is stalled")
    signs = page.each(".rank .badge", "[node.innerText, getComputedStyle(node, '::before').content]")
    assert [word for word, _ in signs] == ["idle", "stalled", "idle"] and signs[0][1] != signs[1][1]
    page.tab_to("Rank 1")
    assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
    page.press(Keys.ENTER)
    page.wait_for_text("rank_stalled")
    page.press("/", "requests_run")
    page.wait_for_text(RUNNING, ".families")
    page.tab_to(RUNNING)
    page.press(Keys.ENTER)
    page.wait_for_text(f"2.0 {RUNNING}", ".view")


def test_users_text_stays_text(serve, root, page):
    shards.write(root / f"gauge_all_{MARKUP}.db", shards.gauge("g", 1, {"l": MARKUP}, MARKUP),
                 shards.gauge(f'a{{"{MARKUP} 1', 2))
    (root / f"counter_{MARKUP}.db").write_bytes(b"junk")
    daemon = serve(labels={"model": MARKUP})
    for query in ("", "?metric=g", f'?metric=g{{l="{MARKUP}"}}', f"?metric=g{{{quote(MARKUP)}=1}}", "?rank=root",
                  f"?rank={MARKUP}", f"?find={MARKUP}"):
        page.open(daemon, query)
        page.wait_for_text("<img src", "main > :not(.banner)")
        assert page.texts("img, b") == []
    page.driver.find_element("css selector", ".families a").click()
    page.wait_for_text("2.0", ".view")


def test_the_status_stays_small_however_many_shards_are_bad(serve, root):
    for number in range(3000):
        (root / f"counter_{number}.db").write_bytes(b"\1\0\0\0junk")
    daemon = serve()
    assert daemon.status()["finding_counts"]["shard_damaged"] == 3000 and len(daemon.text("/api/status")) < 20000


def test_the_demo_fits_the_screen_in_light_and_dark(serve, spawn, root, page, screenshot):
    os.kill(start_demo(spawn, root, 4)[2], 9)
    daemon = serve(layout={"ranks": 4})
    backgrounds = set()
    for width, scheme in [(1100, "light"), (375, "dark")]:
        for view, query in [("status", ""), ("explain", "?metric=fastdeploy:spec_decode_efficiency")]:
            page.open(daemon, query, width=width, scheme=scheme)
            page.wait_for_text("rank_down")
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            screenshot(f"{view}-{width}-{scheme}")
    assert len(backgrounds) == 2
