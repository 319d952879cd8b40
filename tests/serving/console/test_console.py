"""The console in a real browser."""

import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from support import pen, plain_server, radar

from mmsign.formats import write_capture
from mmsign.serving.service import access
from mmsign.serving.store.store import Store

NAME = "<img src=x onerror=alert(1)>"


def sign(page, trace):
    """With a stylus, each event stamped with its own time."""
    session, box = page.context.new_cdp_session(page), page.locator("#pad").bounding_box()
    x, y = (trace.channels[axis] for axis in "xy")
    scale = 0.8 * min(box["width"] / np.ptp(x), box["height"] / np.ptp(y))
    lifts = np.r_[np.diff(trace.t) > 0.03, True]
    start = page.evaluate("Date.now()") / 1000
    for n, pressure in enumerate(trace.channels["pressure"] / 1023):
        place = {"x": box["x"] + 10 + (x[n] - x.min()) * scale, "y": box["y"] + 10 + (y.max() - y[n]) * scale}
        event = place | {
            "timestamp": start + trace.t[n],
            "pointerType": "pen",
            "force": pressure,
            "button": "left",
            "buttons": 1,
        }
        session.send("Input.dispatchMouseEvent", event | {"type": "mousePressed" if lifts[n - 1] else "mouseMoved"})
        if lifts[n]:
            session.send("Input.dispatchMouseEvent", event | {"type": "mouseReleased", "buttons": 0})


def test_anyone_can_enrol_and_verify(tmp_path):
    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    key = access.create_key(store := Store(), access.local_caller("bank"), "admin", "front desk")
    with plain_server(store) as url, sync_playwright() as playwright:
        flags = ["--disable-frame-rate-limit", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        page = playwright.chromium.launch(executable_path=program, args=flags).new_page()
        fetched, faults = [], []
        page.on("request", lambda request: fetched.append(request.url))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else faults.append(dialog))
        page.goto(f"{url}/#key={key}")
        page.fill("#signer", NAME)

        def press(button, expected):
            page.click(button)
            expect(page.locator("#status")).to_contain_text(expected, timeout=60_000)

        for number in range(3):
            sign(page, pen(number))
            press("#enrol", f"has {number + 1} reference")
            expect(page.locator("#status")).to_contain_text(f"add {4 - number} more signatures")
        sign(page, pen(6))
        press("#verify", "Accepted")
        sign(page, pen(0, label="skilled"))
        press("#verify", "Rejected")
        expect(page.locator("#drawing")).to_be_visible()
        if picture := os.environ.get("CONSOLE_PICTURE"):
            page.screenshot(path=picture)
        write_capture(tmp_path / "a.bin", radar(0))
        page.set_input_files("#files", tmp_path / "a.bin")
        page.set_input_files("#config", tmp_path / "a.cfg")
        press("#enrol", "has 4 references")
        for tab, text in (("stations", "front desk"), ("audit", "no_match"), ("signers", NAME)):
            page.click(f"[data-page={tab}]")
            expect(page.locator(f"#{tab}")).to_contain_text(text)
        page.click("text=Show")
        page.click("text=Remove")
        expect(page.get_by_role("button", name="Remove")).to_have_count(3)
        page.click("text=Delete")
        expect(page.locator("#signers")).not_to_contain_text(NAME)
        assert not faults and key not in page.url
        assert all(address.startswith((url, "blob:", "data:")) for address in fetched)
