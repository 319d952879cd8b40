import json
from dataclasses import replace
from tempfile import SpooledTemporaryFile

import numpy as np
import pytest
from starlette.datastructures import UploadFile
from support import SMALL, radar, refused, words

from mmsign.formats.radar.settings import cli_text
from mmsign.serving.http.uploaded_recordings import UploadedRecordings

SETTINGS = cli_text(SMALL).encode()


def read(*files, layout="", most=50):
    uploads = []
    for name, content in files:
        uploads.append(UploadFile(file := SpooledTemporaryFile(1 << 20), filename=name))  # noqa: SIM115
        file.write(content)
        file.seek(0)
    return [recording for _, recording in UploadedRecordings(uploads, None, layout).read(most)]


def frames(number):
    return words(radar(number))[:3]


def parts(number, count=12):
    pieces = np.array_split(frames(number).ravel(), count)
    return [(f"adc_Raw_{at}.bin", piece.tobytes()) for at, piece in enumerate(pieces)]


def test_parts_are_one_recording_in_any_order_and_a_repeated_name_starts_the_next():
    first, second = read(*sorted(parts(0)), ("radar settings.txt", SETTINGS), *parts(1, 2))
    assert np.array_equal(words(first), frames(0)) and np.array_equal(words(second), frames(1))


def test_each_capture_gets_the_settings_of_its_name():
    slower = replace(SMALL, frame_period_s=0.2)
    captures = [(f"{name}.bin", frames(0).tobytes()) for name in "ab"]
    found = read(("B.CFG", cli_text(slower).encode()), *captures, ("a.cfg", SETTINGS))
    assert [one.profile.frame_period_s for one in found] == pytest.approx([0.1, 0.2])


@pytest.mark.parametrize(
    ("names", "code", "named"),
    [
        (["adc_Raw_0.bin", "adc_Raw_2.bin", "adc.cfg"], "missing_part", "adc_Raw_1.bin"),
        (["a.bin"], "no_settings", "send its radar settings with it"),
        (["a.bin", "b.cfg", "c.cfg"], "no_settings", "b.cfg, c.cfg"),
        (["a.bin", "a.cfg", "a.cfg"], "no_settings", "several"),
        (["a.cfg"], "bad_request", "with their capture"),
        (["a.cfg", "b.cfg"], "bad_request", "with their capture"),
        (["a.bin", "b.bin", "c.bin", "a.cfg"], "too_large", "3 signatures"),
    ],
)
def test_what_is_missing_or_ambiguous_is_named(names, code, named):
    with refused(code, named):
        read(*((name, SETTINGS if name.endswith(".cfg") else frames(0).tobytes()) for name in names), most=2)


def test_reordered_words_are_known_from_the_capture_tool_or_the_layout():
    sample = np.indices(SMALL.decode(frames(0)).shape)[-1]
    samples = np.round(1000 * np.exp(2j * np.pi * 5 * sample / SMALL.samples))
    files = ("a.bin", np.stack([samples.real, samples.imag], -1).astype("<i2").tobytes()), ("a.cfg", SETTINGS)
    with refused("contradiction", "give the layout two-lane,reordered"):
        read(*files)
    tool = "cf.json", json.dumps({"DCA1000Config": {"dataFormatConfig": {"reorderEnable": 1}}}).encode()
    for capture in (*read(*files, tool), *read(*files, layout="reordered")):
        assert np.array_equal(capture.profile.decode(words(capture)), samples)
