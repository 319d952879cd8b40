"""Which touches the pad takes for a signature."""

import numpy as np
import pytest
from browser import strokes
from selenium.webdriver import ActionChains
from support import pen, until


def touch(kind, ms, x=0.9, y=0.3, device="touch", pointer=7):
    return {"type": kind, "ms": ms, "x": x, "y": y, "device": device, "pointer": pointer}


def later(events, ms):
    return [event | {"ms": event["ms"] + ms} for event in events]


def shape(points):
    found = np.array([[point[name] for name in ("t_ms", "x", "y", "pen_down")] for point in points])
    return found - [found[0, 0], 0, 0, 0]


def test_only_the_signature_is_sent(page, sign_in):
    sign_in("station")
    page.control("Clear")
    for device in ("pen", "touch", "mouse"):
        signature = later(strokes(pen(0), device), 3000)
        end = signature[-1]["ms"]
        tap = [touch("down", 0, device=device), touch("up", 50, device=device)]
        before = {
            "a stray tap": tap,
            "a palm that rests throughout": [touch("down", 0), touch("move", 9, x=0.901)],
            "a palm that is lifted just before": [touch("down", 0), touch("up", 2900)],
            "a palm that the system cancels": [touch("down", 0), touch("move", 9, x=0.7), touch("cancel", 20)],
        }
        cases = {name: [*events, *signature, touch("up", end + 50)] for name, events in before.items()}
        cases["a palm in mid-stroke"] = [*signature[:20], touch("down", 3200), *signature[20:], touch("up", end + 9)]
        cases["ink left long ago"] = [*strokes(pen(1), device), *later(signature, 60_000)]
        if device == "pen":
            slide = [touch("down", 0), touch("move", 9, x=0.7)]
            cases["a palm that slides"] = [*slide, *signature, *later(slide, end + 9)]
        page.touch(signature)
        clean = page.taken()
        assert sum(point["pen_down"] for point in clean) == len(pen(0).t)
        assert all((point["pressure"] is None) == (device != "pen") for point in clean)
        for name, events in cases.items():
            page.touch(events)
            assert shape(page.taken()) == pytest.approx(shape(clean), abs=1e-3), (device, name)


def test_a_dot_that_belongs_to_the_signature_is_seen_and_kept(page, sign_in):
    sign_in("station")
    page.control("Clear")
    page.touch([touch("down", 0), touch("up", 40)])
    assert page.run("return padSurface().querySelector('path').getBoundingClientRect().left") > 0
    assert page.taken() == []
    page.touch(later(strokes(pen(0), "touch"), 300))
    assert sum(point["pen_down"] for point in page.taken()) == len(pen(0).t) + 1


def test_a_real_mouse_draws_the_right_way_up_also_beyond_the_edge(page, sign_in):
    sign_in("station")
    page.control("Clear")
    pad = page.run("return document.querySelector('mmsign-pad')")
    actions = ActionChains(page.driver, duration=0).move_to_element(pad).click_and_hold().move_by_offset(40, -30)
    actions.move_by_offset(pad.size["width"] // 2, 0).release().perform()
    until(lambda: not page.run("return arguments[0].isWriting", pad))
    points = page.taken()
    assert points[-1]["pen_down"] == 0
    moved = [points[-1][axis] - points[0][axis] for axis in "xy"]
    assert moved == pytest.approx([40 + pad.size["width"] // 2, 30], abs=2)
