import shutil
import subprocess
from collections import namedtuple
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from io import BytesIO
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from cheap_captures import first_strokes
from mock_radar import START, RealCard, rig
from support import MMSIGN, QUIET, SMALL, pen, radar, refused, until, words

from mmsign.formats import Capture, read_dataset, write_capture
from mmsign.formats.errors import PoorSignature
from mmsign.formats.radar.settings import cli_text, read_profile
from mmsign.operators import derive, extract
from mmsign.operators.simulation.scene import Scene, simulate
from mmsign.serving.station import signing, spool
from mmsign.serving.station.emulator import datagrams
from mmsign.serving.station.recorder import Recorder, Take
from mmsign.serving.station.series import Series, take_labels


@pytest.fixture
def signing_card(tmp_path, at_card):
    """Each start plays another signature."""
    numbers = count()
    (tmp_path / "small.cfg").write_text(cli_text(SMALL))
    with RealCard(lambda: datagrams(radar(next(numbers)))) as card:
        card.options = f"{at_card(card)} --config small.cfg"
        yield card


def scripted(folder, answers=None, poor=(), count=None):
    """Records takes that hold their own number. Gives those that the data set ends up with, and all that was said."""
    numbers, said = iter(range(1, 99)), []

    @contextmanager
    def sensor(folder, prompt):
        number = next(numbers)
        problems = [PoorSignature("clipped", "too loud")] if number in poor else []
        yield Take(
            "fine", problems, partial(spool.add_to_spool, folder, ending=".csv", content=BytesIO(b"%d" % number))
        )

    def ask(question):
        said.append(question)
        if not answers:
            raise EOFError
        return answers.pop(0)

    labels = take_labels("A", "genuine", 1, "", simulated=False)
    Recorder(folder, labels, sensor, said.append, None if answers is None else ask).run(count)
    entries = spool.spooled(folder)
    assert len(list(folder.glob("2*"))) == len(entries)
    return [int(entry.path.read_text()) for entry in entries], "\n".join(said)


def test_takes_are_added_resumed_and_labelled(mmsign, signing_card):
    line = f"record out {signing_card.options} --signer ../=Zoë"
    status, output = mmsign(f"{line} --count 1")
    assert status == 0 and "take 1 of 1" in output and "range 0.3" in output and "GB are free" in output
    first = (entry := read_dataset("out")[0]).path.read_bytes()
    assert mmsign(f"{line} --count 2")[0] == mmsign(f"{line} --count 2")[0] == 0
    status, output = mmsign(f"{line} --label skilled --forger Bo --session 2")
    assert status == 0 and "Bo may sign now" in output
    entries = read_dataset("out")
    assert [(one.labels.signer, one.labels.label, one.labels.session, one.labels.extra) for one in entries] == [
        ("../=Zoë", "genuine", "1", ()),
        ("../=Zoë", "genuine", "1", ()),
        ("../=Zoë", "skilled", "2", (("forger", "Bo"),)),
    ]
    assert entry.path.read_bytes() == first and not any("Zo" in str(path) for path in Path().rglob("*"))
    for number, one in enumerate(entries):
        assert one.path.read_bytes() in words(radar(number)).tobytes() and not one.labels.simulated
        assert len(derive(one.read())[1].track) == pytest.approx(len(derive(radar(number))[1].track), abs=3)


def test_a_take_from_a_60_ghz_chip_keeps_its_true_settings(mmsign, at_card):
    capture = simulate(first_strokes(), profile := read_profile("xwr6843"), Scene(), 1).capture
    capture = Capture.from_words(profile, words(capture))
    with rig("xWR68xx", lambda: datagrams(capture)) as (demo, card):
        assert mmsign(f"record out {at_card(card)} --serial {demo.port} --config demo-firmware --signer A")[0] == 0
        until(lambda: not demo.running.is_set())
    kept = read_dataset("out")[0].read().profile
    assert (kept.carrier_hz, kept.range_resolution_m) == pytest.approx((profile.carrier_hz, profile.range_resolution_m))


def test_nobody_is_asked_to_sign_before_the_kernels_are_loaded(mmsign, signing_card, monkeypatch):
    monkeypatch.setattr(signing, "warm_up", lambda _: print(f"warmed after {len(signing_card.codes)} commands"))
    assert "warmed after 0 commands" in mmsign(f"record out {signing_card.options} --signer A")[1]


def test_unusable_takes_are_named_and_end_a_run_that_nobody_attends(mmsign):
    loud = np.clip(words(radar(0)) * 25.0, -32767, 32767).astype(np.int16)
    write_capture(Path("loud.bin"), Capture.from_words(SMALL, loud))
    status, output = mmsign("record out --replay loud.bin --signer A")
    assert (
        status == 2 and output.count("[clipped]") == 3 and "[poor_takes]" in output and not spool.spooled(Path("out"))
    )


def test_a_radar_that_stops_in_mid_stroke_gives_no_take(mmsign, signing_card):
    cut = Capture.from_words(SMALL, words(radar(0))[: radar(0).frames // 2])
    signing_card._stream = lambda: datagrams(cut)
    status, output = mmsign(f"record out {signing_card.options} --signer A")
    assert status == 2 and output.count("before the signature was complete") == 3 and not spool.spooled(Path("out"))


def test_a_hand_that_is_never_seen_is_not_awaited_in_silence(mmsign, monkeypatch):
    monkeypatch.setattr(signing, "REMINDER_S", 1)
    write_capture(Path("still.bin"), Capture.from_words(SMALL, np.repeat(words(radar(0))[:1, :1], 64 * 20, axis=1)))
    status, output = mmsign("record out --replay still.bin --signer A")
    assert status == 2 and "no moving hand in 1 s" in output


@pytest.mark.parametrize(("room", "starts"), [(1e6, 0), (1e9, 1)])
def test_a_full_disk_stops_the_run_before_or_within_a_take(mmsign, signing_card, monkeypatch, room, starts):
    def usage(_):
        return namedtuple("Usage", "free")(spool.RESERVED_BYTES + (0 if START in signing_card.codes else int(room)))

    monkeypatch.setattr(shutil, "disk_usage", usage)
    monkeypatch.setattr("mmsign.serving.station.raw_frames.WAITING_S", 0.8)
    status, output = mmsign(f"record out {signing_card.options} --signer A")
    assert status == 2 and "[disk_full]" in output and signing_card.codes.count(START) == starts


def test_a_killed_run_leaves_a_data_set_that_resumes_and_it_loads_neither_ray_nor_torch(mmsign, tmp_path):
    write_capture(Path("a.bin"), replace(radar(0), simulated=True))
    line = "record out --replay a.bin --signer A --count 2"
    hurried = (
        "import mmsign.cli.main as m, mmsign.serving.station.emulator as e; e.bytes_per_s = lambda _: 2e6; m.main()"
    )
    with (
        open("imports", "w") as imports,
        subprocess.Popen(
            [MMSIGN[0], "-X", "importtime", "-c", hurried, *line.split()], stdout=subprocess.PIPE, stderr=imports
        ) as run,
    ):
        assert any(b"kept as" in row for row in run.stdout)
        run.kill()
    loaded = {row.rpartition("|")[2].strip() for row in Path("imports").read_text().splitlines()}
    assert "numba" in loaded and not loaded & {"ray", "torch", "sqlalchemy", "pyarrow"}
    (first,) = read_dataset("out")
    Path("out/_left.draft").touch()
    assert "1 take so far" in mmsign(line)[1] and not Path("out/_left.draft").exists()
    assert [entry.read().simulated for entry in read_dataset("out")] == [True, True] and read_dataset("out")[0] == first


@pytest.mark.parametrize(
    ("answers", "poor", "count", "kept"),
    [
        (["", "", ""], (), 2, [1, 2]),
        (["", "", "R", ""], (), 2, [1, 3]),
        (["r", "what", "", "q"], (), None, [1]),
        (["", "r", "", "q"], (2,), None, [1]),
        (["", "", "", "k"], (1, 2), 1, [2]),
        ([], (), 5, []),
        (None, (1, 2, 4, 5), 2, [3, 6]),
    ],
)
def test_the_answers_decide_what_is_kept(tmp_path, answers, poor, count, kept):
    assert scripted(tmp_path, answers, poor, count)[0] == kept


def test_the_last_take_of_an_earlier_run_can_be_redone(tmp_path):
    scripted(tmp_path, count=3)
    kept, said = scripted(tmp_path, ["r", ""], count=3)
    assert kept == [1, 2, 1] and "Enter ends; r redoes take 3" in said


def test_names_and_labels_are_checked_before_anything_is_recorded():
    for signer, forger in ((" ", ""), ("a\nb", ""), ("A", "\x1b[2J")):
        with refused("bad_name"):
            take_labels(signer, "skilled", 1, forger, simulated=False)
    with refused("bad_setting", "--label"):
        take_labels("A", "genuine", 1, "B", simulated=False)


def test_frames_of_one_chirp_keep_the_rest_before_the_signature(mmsign):
    profile = replace(SMALL, loops=1, frame_period_s=0.002)
    capture = simulate(pen(0), profile, QUIET, 1)
    write_capture(Path("fast.bin"), capture.capture)
    assert mmsign("record out --replay fast.bin --signer A")[0] == 0
    assert extract(read_dataset("out")[0].read()).start_s > min(capture.start_s - 0.1, 0.3)


def test_a_pad_takes_no_radar_and_a_full_series_opens_no_page(mmsign):
    assert "--pad" in mmsign("record out --signer A")[1]
    assert "none of a radar's options" in mmsign("record out --signer A --pad --card 127.0.0.1")[1]
    scripted(Path("out"), count=2)
    spool.add_to_spool(Path("out"), take_labels("A", "genuine", 1, "", simulated=False), ".json", BytesIO(b"[]"))
    status, said = mmsign("record out --signer A --pad --count 1")
    assert status == 0 and "holds 1 take" in said and "sign at" not in said
    assert len(Series(Path("out"), take_labels("A", "genuine", 1, "", simulated=False), print, at_pad=False).takes) == 2
