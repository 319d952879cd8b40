"""Drives the installed browsers through WebDriver, as a person would use a page."""

import os
import shutil
import subprocess
import sys
from base64 import b64encode
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from support import until

HELPERS = (Path(__file__).parent / "browser.js").read_text()
PATIENCE_S = 30
CHROMIUM_FLAGS = ["--headless", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


def program(*names):
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    found = (shutil.which(name, path=folders) for name in names)
    return next(filter(None, found), None) or pytest.skip(f"{names[0]} is not installed")


@contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for flag in [*CHROMIUM_FLAGS, "--no-sandbox"] if os.geteuid() == 0 else CHROMIUM_FLAGS:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        yield driver


@contextmanager
def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr", "firefox")
    options.add_argument("-headless")
    options.set_preference("network.dns.disabled", True)  # It would call home.
    with webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"))) as driver:
        yield driver


@contextmanager
def webkit():
    """It has no headless mode, so it gets a screen of its own."""
    driver_program = program("WebKitWebDriver")
    command = [program("Xvfb"), "-displayfd", "1", "-screen", "0", "1400x1000x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as screen:
        try:
            settings = {"DISPLAY": f":{screen.stdout.readline().strip()}", "WEBKIT_DISABLE_COMPOSITING_MODE": "1"}
            service = webdriver.WebKitGTKService(driver_program, env=os.environ | settings)
            with webdriver.WebKitGTK(webdriver.WebKitGTKOptions(), service) as driver:
                yield driver
        finally:
            screen.terminate()


class Page:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def open(self, url, expected):
        self.driver.get(url)
        self.shows(expected)
        self.run(HELPERS)

    def text(self, selector="body"):
        script = "return [...document.querySelectorAll(arguments[0])].map((one) => one.innerText).join('\\n')"
        return self.run(script, selector)

    def shows(self, expected, selector="body"):
        with suppress(AssertionError):
            until(lambda: expected in self.text(selector), PATIENCE_S)
        assert expected in self.text(selector), self.text()

    def shows_in_window(self, expected, selector):
        self.shows(expected, selector)
        assert self.run("return isInWindow(document.querySelector(arguments[0]))", selector)

    def count(self, selector):
        return len(self.driver.find_elements(By.CSS_SELECTOR, selector))

    def control(self, name):
        """A button, link or field, by the words that a person sees. An open dialog hides all others."""
        return until(lambda: self.run("return controlNamed(arguments[0])", name), PATIENCE_S)

    def press(self, *names):
        for name in names:
            while True:
                with suppress(StaleElementReferenceException):  # The screen was drawn anew just then.
                    self.run("arguments[0].scrollIntoView({block: 'nearest'})", control := self.control(name))
                    control.click()
                    break

    def type(self, name, text):
        self.run("arguments[0].focus(); arguments[0].select()", field := self.control(name))
        field.send_keys(text)

    def choose(self, name, option):
        Select(self.control(name)).select_by_visible_text(option)

    def upload(self, *paths):
        files = [[path.name, b64encode(path.read_bytes()).decode()] for path in paths]
        self.run("chooseFiles(arguments[0])", files)

    def sign(self, trace, device="pen"):
        self.touch(strokes(trace, device))

    def touch(self, events):
        """Events from a script, since WebDriver can neither time a stylus's nor send them in every browser."""
        self.run("touchPad(arguments[0])", events)

    def taken(self):
        """The points that the pad would send."""
        return self.driver.execute_async_script("takenPoints().then(arguments[0])")


def strokes(trace, device="pen", pointer=1):
    """As pointer events. Places are shares of the pad's width, and times are milliseconds."""
    x, y = (trace.channels[axis] for axis in "xy")
    scale = min(0.9 / np.ptp(x), 0.3 / np.ptp(y))
    lifts = np.r_[np.diff(trace.t) > 0.03, True]
    events = []
    for n, pressure in enumerate(trace.channels["pressure"] / 1023):
        place = {"x": 0.05 + (x[n] - x.min()) * scale, "y": 0.03 + (y.max() - y[n]) * scale}
        event = place | {"ms": 1000 * (trace.t[n] - trace.t[0]), "device": device, "pointer": pointer}
        events.append(event | {"type": "down" if lifts[n - 1] else "move", "pressure": pressure})
        if lifts[n]:
            events.append(event | {"type": "up"})
    return events
