import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cheap_captures import first_strokes
from mock_radar import RealCard, rig
from support import QUIET, SMALL, pen, radar, words

from mmsign.formats import Capture
from mmsign.formats.radar.settings import cli_text, read_profile
from mmsign.operators.simulation.scene import Scene, simulate
from mmsign.serving.station import dca1000, doctor
from mmsign.serving.station.doctor import Doctor
from mmsign.serving.station.emulator import datagrams
from mmsign.serving.station.radar import Radar


def steps(output):
    return {step: outcome for outcome, step in re.findall(r"^(ok|FAILED) +(\w+)", output, re.MULTILINE)}


def test_a_sound_set_up_passes_every_step(mmsign, at_card, monkeypatch):
    monkeypatch.setattr(dca1000, "LEAST_BUFFERED_S", 0.01)
    capture = simulate(first_strokes(), profile := read_profile("xwr1843"), Scene(), 1).capture
    capture = Capture.from_words(profile, words(capture))
    with rig("xWR18xx", lambda: datagrams(capture)) as (demo, card):
        status, output = mmsign(f"doctor {at_card(card)} --serial {demo.port}")
    named = ["profile", "buffer", "network", "card", "radar", "settings", "samples", "loss", "clipping"]
    assert status == 0 and steps(output) == dict.fromkeys(named, "ok")
    assert all(text in output for text in ("version 2.8", "xWR18xx", "03.05.00.04", "xwr1843", "well placed"))


def test_each_failure_says_how_to_mend_it(mmsign, at_card, monkeypatch):
    monkeypatch.setattr(dca1000, "BUFFER_BYTES", 1 << 16)
    monkeypatch.setattr(dca1000, "LEAST_BUFFERED_S", 1)
    Path("sparse.cfg").write_text(cli_text(replace(SMALL, idle_s=1e-4)))
    loud = Capture.from_words(SMALL, np.clip(words(radar(0)) * 25.0, -32767, 32767).astype(np.int16))
    with RealCard(lambda: (one for number, one in enumerate(datagrams(loud)) if number % 30 != 29), 2e6) as card:
        status, output = mmsign(f"doctor {at_card(card)} --config sparse.cfg")
    failed = {step for step, outcome in steps(output).items() if outcome == "FAILED"}
    assert status == 1 and failed == {"profile", "buffer", "loss", "clipping"}
    assert all(mend in output for mend in ("add loops", "sysctl", "gigabit", "lower the gain"))


def test_a_card_that_does_not_answer_ends_the_checks(mmsign, at_card, monkeypatch):
    monkeypatch.setattr(dca1000, "REPLY_S", 0.02)
    with RealCard(list) as card:
        card.obey = lambda *_: None
        status, output = mmsign(f"doctor {at_card(card)} --config reference")
    assert status == 1 and list(steps(output).items())[-1] == ("card", "FAILED") and "power and cable" in output


def test_the_card_alone_can_be_checked(mmsign, at_card):
    with RealCard(list) as card:
        status, output = mmsign(f"doctor {at_card(card)}")
    assert status == 1 and list(steps(output).items())[-2:] == [("card", "ok"), ("radar", "FAILED")]
    assert "--serial" in output and "Ports on this PC" in output


def test_no_address_is_assumed(mmsign):
    status, output = mmsign("doctor --config reference")
    assert status == 2 and "--card" in output


@pytest.mark.parametrize(("own", "is_fault"), [("192.0.2.30", False), ("198.51.100.7", True)])
def test_a_pc_on_another_network_is_told_its_address(own, is_fault):
    fault = dca1000.Connection(dca1000.Card("192.0.2.180"), own, commands=None).network_fault()
    assert ("192.168.33.30/24" in (fault or "")) == is_fault


def test_a_radar_that_runs_at_another_pace_than_its_settings_is_noticed(monkeypatch):
    monkeypatch.setattr(doctor, "MEASURED_S", 0.5)
    with RealCard(lambda: datagrams(radar(0)), 3e6) as card:
        (examiner := Doctor((said := []).append)).check_radar(Radar(card.card, SMALL), None)
    assert not examiner.faults and re.search(r"arrive at [\d.]+ MB/s, and the settings give 0\.33;", "".join(said))
    for seen in (0.9e6, 1.1e6):
        Doctor(pytest.fail)._compare_pace(seen, 1e6)


@pytest.mark.parametrize(("simulated", "way"), [(True, "deg right.*cm left"), (False, "deg left.*cm right")])
def test_the_live_view_follows_a_box_that_stands_aside(monkeypatch, simulated, way):
    """The box is to the simulated signer's right. An upright board gives such samples of one to the left."""
    monkeypatch.setattr(doctor, "MEASURED_S", 0.5)
    capture = Capture.from_words(SMALL, words(simulate(pen(0), SMALL, replace(QUIET, sideways_m=0.15), 1).capture))
    with RealCard(lambda: datagrams(capture)) as card:
        (examiner := Doctor([].append)).check_radar(Radar(card.card, SMALL, simulated=simulated), (shown := []).append)
    seen = [text for text in shown if text != doctor.NO_HAND]
    assert not examiner.faults and len(seen) > 3 and all(re.search(way, text) for text in seen)
