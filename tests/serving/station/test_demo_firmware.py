import threading
import time
from pathlib import Path

import numpy as np
import pytest
from mock_radar import RESET_CARD, RESET_RADAR, START, Demo, rig
from support import refused, until

from mmsign.formats import Capture
from mmsign.formats.radar.settings import SHIPPED_PROFILES, read_profile
from mmsign.serving.station import dca1000, demo_firmware, radar
from mmsign.serving.station.emulator import datagrams
from mmsign.serving.station.radar import Radar

CHIPS = {"xWR16xx": "xwr1642", "xWR18xx": "xwr1843", "xWR68xx": "xwr6843"}


def noise():
    return datagrams(
        Capture.from_words(read_profile("xwr1642"), np.random.default_rng(0).integers(9, 99, 1 << 17, "i2"))
    )


def started(demo, card, config="demo-firmware"):
    with Radar.configured(card.card, str(config), serial_port=demo.port).streaming([].append, "") as stream:
        assert demo.running.is_set()
        return stream.profile


def edited(folder, name, old, new):
    text = SHIPPED_PROFILES[name].read_text()
    assert old in text
    (folder / "own.cfg").write_text(text.replace(old, new))
    return folder / "own.cfg"


@pytest.mark.parametrize(("platform", "name"), CHIPS.items())
def test_the_documented_name_picks_the_profile_of_the_chip_that_answers(platform, name):
    with rig(platform, noise) as (demo, card):
        assert started(demo, card) == read_profile(name)
    assert card.codes.index(RESET_RADAR) < card.codes.index(RESET_CARD) < card.codes.index(START)


def test_the_documented_name_alone_reads_as_in_the_first_release():
    profile = read_profile("demo-firmware")
    assert (profile.start_hz, profile.loops, profile.samples, profile.q_first) == (77e9, 128, 128, True)
    assert (profile.idle_s, profile.range_resolution_m) == pytest.approx((606e-6, 0.04502), rel=1e-4)
    assert any("xwr6843" in text for text in Radar.configured(dca1000.Card("127.0.0.2"), "demo-firmware").cautions())


@pytest.mark.parametrize(("platform", "name"), [("xWR18xx", "1843-3d"), ("xWR68xx", "6843-2d")])
def test_the_mock_takes_profiles_that_people_use(outside_data, platform, name):
    settings = (outside_data / f"radar/configs/{name}.cfg").read_text()
    with Demo(platform) as mock, demo_firmware.opened(mock.port) as demo:
        demo.identify()
        demo.configure(settings)
        with demo.chirping():
            assert mock.running.is_set()


def test_no_kind_of_comment_that_the_reader_knows_is_sent():
    settings = "% one\n# two\n// three\nlowPower 0 0  # four\n"
    assert demo_firmware.command_lines(settings) == ["lowPower 0 0"]


def test_a_demo_older_than_calib_data_starts_too():
    with rig("xWR18xx", noise, sdk="03.04.00.03") as (demo, card):
        started(demo, card)


@pytest.mark.parametrize(
    ("platform", "old", "new", "code", "words"),
    [
        ("xWR16xx", "calibData 0 0 0", "", "radar_refused", "`sensorStart`.*Full configuration must be provided"),
        ("xWR18xx", "", "", "radar_refused", "'bpmCfg' is not recognized as a CLI command"),
        ("xWR18xx", "bpmCfg -1 0 0 1", "", "radar_refused", "`compRangeBias.*Invalid usage of the CLI command"),
        ("xWR68xx", "", "", "bad_settings", "77 GHz is outside the band of the xWR68xx"),
        ("xWR16xx", "lvdsStreamCfg -1 0 1 0", "lvdsStreamCfg -1 0 0 0", "lvds_off", "`lvdsStreamCfg -1 0 0 0`"),
    ],
)
def test_a_refusal_names_the_line_and_the_radars_words(tmp_path, platform, old, new, code, words):
    with rig(platform, noise) as (demo, card), refused(code, words):
        started(demo, card, edited(tmp_path, "xwr1642", old, new))


def test_other_channels_need_the_reset_and_a_hang_is_named(tmp_path):
    other = edited(tmp_path, "xwr1843", "channelCfg 15 1 0", "channelCfg 15 5 0")
    with rig("xWR18xx", noise) as (demo, card):
        started(demo, card)
        started(demo, card, other)
        demo.reset = lambda: None
        with refused("radar_hung", "Exception: .*mmw_cli.c.*reset button"):
            started(demo, card)


def test_a_reset_that_reaches_the_radar_after_the_cards_answer_is_waited_for(monkeypatch):
    monkeypatch.setattr(demo_firmware, "POLL_S", 0.2)
    monkeypatch.setattr(demo_firmware, "ANSWER_S", 1)
    with rig("xWR18xx", noise) as (demo, card):
        until(lambda: not demo._boots_at)
        monkeypatch.setattr("mock_radar.BOOT_S", 0.25)
        demo.reset = threading.Timer(0.05, demo.reset).start
        started(demo, card)


def test_what_the_demo_says_when_it_sends_nothing_is_passed_on(monkeypatch):
    monkeypatch.setattr(radar, "FIRST_PACKET_S", 0.3)

    def crashing():
        time.sleep(0.1)
        demo.write("Exception: ./mss/mss_main.c, line 2000.\n")
        yield from ()

    with rig("xWR16xx", crashing) as (demo, card), refused("no_samples", "sends nothing, saying 'Exception"):
        started(demo, card)


def test_a_wrong_port_and_an_unknown_chip_are_named(monkeypatch):
    with rig("xWR14xx", noise) as (demo, card):
        with refused("bad_settings", "no profile ships for the xWR14xx"):
            started(demo, card)
        with refused("no_radar", "Ports on this PC"), demo_firmware.opened(str(Path("no-such-port").absolute())):
            pass
        monkeypatch.setattr(demo_firmware, "BOOT_S", 0.1)
        with refused("no_radar", "command port"), demo_firmware.opened("loop://") as data_port:
            data_port.identify()
