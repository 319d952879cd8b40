"""Phones and tablets, which only Chromium can pose as."""

import pytest
from signing import enrol, verify
from support import pen, until

from mmsign.serving.schemas import TenantChanges

SIZES = {"phone": (360, 640), "phone sideways": (740, 320), "tablet": (768, 1024)}
LONG_NAME = "Wolfeschlegelsteinhausenbergerdorff-" * 3
FAULTS = """
const small = [...document.querySelectorAll("button, .button, nav a, td a, input, select")]
  .filter((one) => one.offsetHeight && Math.min(one.offsetHeight, one.offsetWidth) < 44);
return document.documentElement.scrollWidth > arguments[0] ? ["too wide"] : small.map((one) => one.outerHTML);
"""
pytestmark = [pytest.mark.parametrize("driver", ["chromium"], indirect=True), pytest.mark.xdist_group("chromium")]


@pytest.fixture
def pose(driver):
    def pose(width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": True}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        driver.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": True})

    yield pose
    driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    driver.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": False})


def test_every_screen_fits_and_has_controls_for_fingers(page, sign_in, pose, service, bank):
    bank.change_tenant(TenantChanges(threshold_shift=15, review_band=20))
    enrol(service, pen(0, 1), name=LONG_NAME)
    case = verify(service, pen(6), transaction=LONG_NAME).id
    sign_in()
    screens = page.run("return [...document.querySelectorAll('nav a')].map((one) => one.hash)")
    for screen in [*screens[1:], f"#/signer?id={LONG_NAME}", f"#/verdict?id={case}", screens[0]]:
        page.run("document.querySelector('h1')?.remove(); location.hash = arguments[0]", screen)
        until(lambda: page.count("h1"))
        for name, (width, height) in SIZES.items():
            pose(width, height)
            assert not page.run(FAULTS, width), (screen, name)


def test_sideways_the_buttons_are_in_reach_and_a_tap_after_a_quick_stroke_counts(page, sign_in, pose, bank):
    sign_in("station", "verify?signer=A")
    pose(*SIZES["phone sideways"])
    for control in (page.control("Signer"), page.control("Verify"), page.run("return padSurface()")):
        assert page.run("return isInWindow(arguments[0])", control)

    def touch(kind, *points):
        event = {"type": f"touch{kind}", "touchPoints": [{"x": x, "y": y} for x, y in points]}
        page.driver.execute_cdp_cmd("Input.dispatchTouchEvent", event)

    pad, button = page.run("return padSurface()").rect, page.control("Verify").rect
    touch("Start", (pad["x"] + 10, pad["y"] + 150))
    for step in range(1, 7):
        touch("Move", (pad["x"] + 10 + 60 * step, pad["y"] + 150 - 20 * step))
    touch("End")
    touch("Start", (button["x"] + 20, button["y"] + 20))
    touch("End")
    page.shows("Sign again: A", ".result")
    assert page.run("return isInWindow(document.querySelector('.result h2'))")
