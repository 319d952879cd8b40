from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from support import QUIET, SMALL, radar, refused, words

from mmsign.formats import Capture, PenTrace
from mmsign.operators import derive
from mmsign.operators.matching import echo_copies, overlay
from mmsign.operators.matching.echo_copies import EchoPrint
from mmsign.operators.matching.fingerprint import Fingerprint
from mmsign.operators.pen import corners
from mmsign.operators.pen.corners import corner_spacing
from mmsign.operators.simulation import desk
from mmsign.operators.simulation import disguises as d
from mmsign.operators.simulation.scene import simulate
from mmsign.operators.simulation.signers import Generated
from mmsign.operators.simulation.tablet import Tablet

SIGNERS, HISTORY = 3, 40
PEN_COPIES = {
    "retimed": lambda trace, random: d.retimed(trace, 0.3, random),
    "30 Hz": lambda trace, random: d.resampled(trace, 30, random),
    "through lifts": lambda trace, random: d.resampled(trace, 60, random, through_lifts=True),
    "upsampled": lambda trace, random: d.upsampled(trace, 25, random),
    "3 of 5 points": lambda trace, random: d.thinned(trace, "11100", random),
    "3 of 6 points": lambda trace, random: d.thinned(trace, "111000", random),
    "5 of 11 points": lambda trace, random: d.thinned(trace, "11111000000", random),
    "points at random": lambda trace, random: d.thinned_at_random(trace, 0.6, random),
    "rounded": lambda trace, random: desk.with_rounded_times(trace, random, 0.016),
    "paused": d.with_other_pauses,
    "trimmed": lambda trace, random: d.trimmed(trace, 0.1, random),
    "noised": lambda trace, random: d.noised(trace, 0.004, random),
    "tapped": lambda trace, random: desk.without_pressure(d.tapped(trace, random)),
    "a stroke at each end": lambda trace, random: d.squiggled(d.retimed(trace, 0.1, random), 0.12, 1, 1, random),
    "two strokes after": lambda trace, random: d.squiggled(trace, 0.12, 0, 2, random),
}
RADAR_COPIES = {
    "retimed": lambda gated, random: derive(d.retimed_samples(gated, 0.2, 1.1, random))[1],
    "reversed": lambda gated, random: derive(d.reversed_samples(d.noised_samples(gated, 0.03, random), 0.5))[1],
    "velocity": lambda gated, random: d.retimed_track(derive(gated)[1], 0.3, random),
    "unscaled": lambda gated, random: d.retimed_track(derive(gated)[1], 0.1, random, keep_lengths=False),
}
FEWER_SAMPLES = {
    "one receiver": lambda gated: d.of_receivers(gated, [3]),
    "one repeated": lambda gated: d.of_receivers(gated, [0] * 4),
    "first chirps": lambda gated: d.of_chirps(gated, 0, 0.5),
    "last chirps": lambda gated: d.of_receivers(d.of_chirps(gated, 0.4, 1), [1, 2]),
}


def fingerprint(recording):
    signature, features = derive(recording)
    return Fingerprint(features, signature)


@cache
def practised(signer):
    tablet = Tablet(200, 8000, inertial=False)
    traces = [Generated(11, signer, "genuine", number, 0.35).trace(tablet) for number in range(HISTORY)]
    return traces, [fingerprint(trace) for trace in traces]


@cache
def practised_by_radar():
    gated = [derive(simulate(trace, SMALL, QUIET, n).capture)[0] for n, trace in enumerate(practised(0)[0][:10])]
    return gated, [fingerprint(one) for one in gated]


def called_copies(prints):
    return [at for at, one in enumerate(prints) if one.copied_from([other.mark for other in prints[:at]]) is not None]


def test_a_practised_signers_fresh_signatures_are_no_copies():
    assert not any(called_copies(practised(signer)[1]) for signer in range(SIGNERS))
    assert not called_copies(practised_by_radar()[1])


@pytest.mark.parametrize("disguise", PEN_COPIES)
def test_a_pen_copy_is_known_among_its_likes_under_any_linear_map(disguise):
    random = np.random.default_rng(0)
    for traces, prints in map(practised, range(SIGNERS)):
        copy = d.mapped(PEN_COPIES[disguise](traces[7], random), random)
        assert fingerprint(copy).copied_from([one.mark for one in prints]) == 7


@pytest.mark.parametrize("disguise", RADAR_COPIES)
def test_a_radar_copy_is_known_among_its_likes(disguise):
    gated, prints = practised_by_radar()
    copy = RADAR_COPIES[disguise](gated[3], np.random.default_rng(0))
    assert Fingerprint(copy).copied_from([one.mark for one in prints]) == 3


@pytest.mark.parametrize("subset", FEWER_SAMPLES)
def test_part_of_a_radars_samples_is_known_and_another_radars_signature_is_not(subset):
    gated, prints = practised_by_radar()
    part = d.reversed_samples(FEWER_SAMPLES[subset](gated[3]), 0.5j)
    marks, asked = (
        [one.mark for one in prints],
        fingerprint(replace(part, samples=part.samples[1:] + 500, windows=part.windows[1:])),
    )
    assert asked.copied_from(marks) == 3
    assert asked.copied_from(marks[:3] + marks[4:]) is None


def test_the_same_scene_does_not_make_the_same_echoes():
    first, *others = (EchoPrint(derive(simulate(one, SMALL, QUIET, 0).capture)[0]) for one in practised(0)[0][:5])
    assert first.copied_from([one.stored for one in others]) is None
    assert first.copied_from([b"", first.stored]) == 1


@pytest.mark.parametrize("starts", [1, 16, 41])
def test_the_likeness_of_echoes_is_their_best_squared_correlation_where_enough_was_heard(starts):
    random, span, stride = np.random.default_rng(starts), echo_copies.SPAN, echo_copies.TICKS_A_VALUE
    heard = random.random(span + starts - 1) < 0.7
    echoes = (random.normal(size=(2, len(heard), 2)) @ [1, 1j] * heard).astype(np.complex64)
    echoes *= echo_copies.FULL_SCALE / np.abs(echoes).max()
    last = echoes[1, -span::stride]
    pieces = np.array([last * 1j + 9, last.conj(), last[::-1], last], np.complex64)
    marked = np.ones(pieces.shape, bool)
    marked[3, echo_copies.FEWEST_SHARED - 1 :] = False

    def correlation(echo, start, piece, known):
        if (both := known & heard[start:][:span:stride]).sum() < echo_copies.FEWEST_SHARED:
            return 0
        own, theirs = (values[both] - values[both].mean() for values in (echo[start:][:span:stride], piece))
        spreads = [np.vdot(values, values).real + both.sum() for values in (own, theirs)]
        return max(abs(own @ theirs), abs(own @ theirs.conj())) ** 2 / np.prod(spreads)

    plain = [
        max(correlation(echo, start, *one) for echo in echoes for start in range(starts)) for one in zip(pieces, marked)
    ]
    assert echo_copies._likeness(echoes, heard, pieces, marked) == pytest.approx(plain, abs=1e-4)
    assert min(plain[:2]) > echo_copies.LEAST_LIKENESS and plain[2] < 0.5 and plain[3] == 0


def test_dots_added_to_a_signatures_ends_or_taken_off_them_hide_no_copy():
    random, trace = np.random.default_rng(0), practised(0)[0][7]
    dotted = d.squiggled(trace, 0.05, 1, 2, random)
    more = d.squiggled(dotted, 0.01, 3, 3, random)
    for earlier, copy in ((trace, dotted), (dotted, trace), (dotted, more)):
        assert fingerprint(d.retimed(copy, 0.1, random)).copied_from([fingerprint(earlier).mark]) == 0


def test_the_quick_bound_on_a_beat_holds_between_its_samples():
    for rows, apart in np.random.default_rng(0).uniform((20, 2.2), (130, 10), (100, 2)):
        bends = np.cos(2 * np.pi * np.arange(int(rows)) / apart)
        beat = abs(bends @ np.exp(2j * np.pi * np.arange(int(rows)) / apart))
        assert beat <= corners._most_beat(bends) < 1.3 * beat


def test_only_straight_lines_between_slower_points_leave_corners():
    trace, random = practised(0)[0][0], np.random.default_rng(0)
    assert corner_spacing(derive(trace)[1].track) is None
    for rate_hz in (20, 30):
        track = derive(d.upsampled(trace, rate_hz, random))[1].track
        assert corner_spacing(track) == pytest.approx(100 / rate_hz, rel=0.03)


def test_a_noised_and_shifted_capture_is_known():
    copy = words(radar(1))[1:] * 0.7
    copy += np.random.default_rng(0).normal(0, 5, copy.shape)
    marks = [fingerprint(radar(number)).mark for number in range(3)]
    assert fingerprint(Capture.from_words(SMALL, copy.astype(np.int16))).copied_from(marks) == 1


def test_a_long_signatures_copy_is_known():
    def joined(number):
        parts = [practised(part % SIGNERS)[0][number + part] for part in range(8)]
        starts = np.cumsum([0] + [part.t[-1] + 0.2 for part in parts])
        t = np.concatenate([part.t + start for part, start in zip(parts, starts)])
        x = np.concatenate([part.channels["x"] + 8000 * at for at, part in enumerate(parts)])
        return PenTrace(t, {"x": x, "y": np.concatenate([part.channels["y"] for part in parts])})

    random, marks = np.random.default_rng(0), [fingerprint(joined(number)).mark for number in (0, 10)]
    assert fingerprint(d.resampled(d.retimed(joined(10), 0.2, random), 60, random)).copied_from(marks) == 1
    assert fingerprint(joined(20)).copied_from(marks) is None


@pytest.mark.filterwarnings("error")
def test_ink_with_no_shape_is_known_again_and_is_unlike_any_signature():
    t, signed = np.arange(60) / 100, practised(0)[1][0]
    dots = PenTrace(t + t // 0.1, {"x": (t // 0.1) ** 1.5, "y": t // 0.1 % 2})
    lines = [PenTrace(t, {"x": t, "y": y}) for y in (0 * t, t, abs(t - 0.2), 0.02 * np.sin(8 * t))]
    for one in map(fingerprint, (*lines, dots)):
        assert one.copied_from([signed.mark, one.mark]) == 1
        assert signed.copied_from([one.mark]) is None
        assert all(one.copied_from([other.mark for other in practised(n)[1]]) is None for n in range(SIGNERS))


def test_a_later_releases_mark_is_not_passed_over():
    first, second = practised(0)[1][:2]
    later = first.mark.copy()
    later[2] += 1
    with refused("newer_format", "upgrade"):
        second.copied_from([later])


def test_a_place_off_the_curve_is_not_read():
    curve = np.random.default_rng(0).normal(size=(2, 2000)).astype(np.float32)
    places, gaps = 1000 + 10 * np.arange(200), np.empty(200, np.float32)
    points = np.ascontiguousarray(curve[:, places % 2000])
    # As plain Python, where an index is checked.
    overlay._fitted.py_func(points, np.ones(200, np.float32), curve, places, np.float32(0.1), gaps)
    assert np.isnan(gaps[100:]).all() and not np.isnan(gaps[:100]).all()
