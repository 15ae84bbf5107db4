"""Headless Chromium, which can reach nothing but loopback."""

import contextlib
import os

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from .host import tool, wait_for


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, daemon, query="", width=1100, height=900, scheme="light"):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                                    {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                    {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
        self.driver.get(f"http://127.0.0.1:{daemon.port}/{query}")

    def evaluate(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def each(self, selector, expression):
        return self.evaluate(f"[...document.querySelectorAll(arguments[0])].map((node) => {expression})", selector)

    def texts(self, selector):
        return self.each(selector, "node.innerText.replace(/\\s+/g, ' ').trim()")

    def wait_for_text(self, text, selector="body"):
        try:
            wait_for(lambda: any(text in one for one in self.texts(selector)))
        except AssertionError:
            raise AssertionError(f"{text!r} is not in {self.texts(selector)}")

    def figures(self, key):
        """Those of a card, by title."""
        return dict(self.each(f'.measures[data-key="{key}"] .measure',
                              "[node.firstChild.innerText, node.children[1].innerText.replace('\\xa0', ' ')]"))

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def tab_to(self, text):
        wait_for(lambda: self.press(webdriver.Keys.TAB) or self.evaluate("document.activeElement.innerText") == text)

    def paste(self, text):
        """Over what is in the search box."""
        self.evaluate("document.querySelector('input').select()")
        self.driver.execute_cdp_cmd("Input.insertText", {"text": text})

    def is_on_screen(self, selector):
        """The first match, all of it."""
        box = self.each(selector, "node.getBoundingClientRect().toJSON()")[0]
        width, height = self.evaluate("[innerWidth, innerHeight]")
        return 0 <= box["left"] < box["right"] <= width and 0 <= box["top"] < box["bottom"] <= height


@contextlib.contextmanager
def start():
    options = webdriver.ChromeOptions()
    options.binary_location = tool("chromium")
    for flag in ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking",
                 "disable-component-update", "disable-sync", "no-proxy-server", "disable-dev-shm-usage",
                 "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"] + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(service=Service(tool("chromedriver")), options=options) as driver:
        yield driver
