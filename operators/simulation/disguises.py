"""What a copy of a recording may have been put through, for measuring the check against copies."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.pen.trace import PenTrace
from mmsign.formats.signature import GatedSamples
from mmsign.operators.features import Features
from mmsign.operators.series import TRACK_RATE_HZ
from mmsign.operators.simulation import desk
from mmsign.operators.simulation.distributions import Floats, Random

LIFT_S = 0.03
"""In a recording at 100 Hz or more, a longer gap is time in the air."""
PACE_HZ = (0.3, 2.0)
SQUIGGLE_S, SQUIGGLE_TURNS, SQUIGGLE_APART_S = 0.25, 2, 0.5


def uneven_clock(t: Floats, share: float, random: Random) -> Floats:
    """These times on a clock whose pace swings smoothly by this share either way."""
    rate, phase = 2 * np.pi * random.uniform(*PACE_HZ), random.uniform(0, 2 * np.pi)
    return t + share / rate * (np.sin(rate * (t - t[0]) + phase) - np.sin(phase))


def retimed(trace: PenTrace, share: float, random: Random) -> PenTrace:
    return PenTrace(uneven_clock(trace.t, share, random), trace.channels)


def resampled(trace: PenTrace, rate_hz: float, random: Random, *, through_lifts: bool = False) -> PenTrace:
    """Linear between the samples, from a random start."""
    known = np.maximum.accumulate(trace.t)
    t = np.arange(known[0] + random.random() / rate_hz, known[-1], 1 / rate_hz)
    if not through_lifts:
        t = t[np.diff(known)[np.searchsorted(known, t) - 1] < LIFT_S]
    channels = {name: np.interp(t, known, values) for name, values in trace.channels.items() if name != "pen_down"}
    return PenTrace(t, channels)


def upsampled(trace: PenTrace, rate_hz: float, random: Random) -> PenTrace:
    """Down to this rate and back to 100 Hz, with straight lines through everything."""
    return resampled(resampled(trace, rate_hz, random, through_lifts=True), 100, random, through_lifts=True)


def thinned(trace: PenTrace, pattern: str, random: Random) -> PenTrace:
    """At 100 Hz, with only the points kept at which the repeated pattern has a 1."""
    trace = resampled(trace, 100, random)
    return _only(trace, np.resize([one == "1" for one in pattern], len(trace.t)))


def thinned_at_random(trace: PenTrace, share: float, random: Random) -> PenTrace:
    """This share of the points is dropped."""
    return _only(trace, random.random(len(trace.t)) > share)


def _only(trace: PenTrace, kept: slice | NDArray[np.bool_]) -> PenTrace:
    return PenTrace(trace.t[kept], {name: values[kept] for name, values in trace.channels.items()})


def with_other_pauses(trace: PenTrace, random: Random) -> PenTrace:
    steps = np.diff(trace.t, prepend=trace.t[0])
    return PenTrace(
        np.where(steps > LIFT_S, steps * random.uniform(0.7, 3, len(steps)), steps).cumsum(), trace.channels
    )


def trimmed(trace: PenTrace, share: float, random: Random) -> PenTrace:
    """Each end loses up to this share of the points."""
    first, last = (random.uniform(0, share, 2) * len(trace.t)).astype(int)
    return _only(trace, slice(first, len(trace.t) - last))


def noised(trace: PenTrace, share: float, random: Random) -> PenTrace:
    """`share` is of the longer side."""
    spread = share * max(np.ptp(trace.channels[axis]) for axis in "xy")
    moved = {axis: trace.channels[axis] + random.normal(0, spread, len(trace.t)) for axis in "xy"}
    return PenTrace(trace.t, trace.channels | moved)


def mapped(trace: PenTrace, random: Random) -> PenTrace:
    """Stretched, sheared, turned, perhaps mirrored, and shifted."""
    angle, mirror = random.uniform(0, 2 * np.pi), random.choice([-1, 1])
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    stretch = np.array([[1, random.uniform(-0.5, 0.5)], [0, mirror * random.choice([1 / 1.78, 1, 1.78])]])
    x, y = random.uniform(0.3, 3) * turn @ stretch @ [trace.channels["x"], trace.channels["y"]] + 99
    return PenTrace(trace.t, trace.channels | {"x": x, "y": y})


def tapped(trace: PenTrace, random: Random) -> PenTrace:
    return desk.with_tap(trace, random, before=random.random() < 0.5)


def squiggled(trace: PenTrace, size: float, before: int, after: int, random: Random) -> PenTrace:
    """With so many small loops before and after it, off to the side. `size` is of the longer side."""
    path, times = trace.channels["x"] + 1j * trace.channels["y"], np.arange(0, SQUIGGLE_S, np.median(np.diff(trace.t)))
    side = max(np.ptp(path.real), np.ptp(path.imag))
    loops = size / 2 * np.exp(2j * np.pi * SQUIGGLE_TURNS * times / SQUIGGLE_S)
    added = (path.mean() + side * (np.exp(2j * np.pi * random.random((before + after, 1))) + loops)).ravel()
    turns = (SQUIGGLE_S + SQUIGGLE_APART_S) * np.r_[-before:0, 1 : after + 1]
    t = np.r_[trace.t, ((turns + np.where(turns < 0, trace.t[0], trace.t[-1]))[:, None] + times).ravel()]
    order = np.argsort(t, kind="stable")
    values = {name: np.full(len(added), column.max()) for name, column in trace.channels.items()}
    values |= {"x": added.real, "y": added.imag}
    return PenTrace(t[order], {name: np.r_[column, values[name]][order] for name, column in trace.channels.items()})


def of_receivers(gated: GatedSamples, receivers: list[int]) -> GatedSamples:
    """As if from a radar with only these, of which one may be named twice. The radar has one transmitter."""
    profile = replace(gated.profile, rx_mask=2 ** len(receivers) - 1)
    return replace(gated, profile=profile, samples=np.ascontiguousarray(gated.samples[:, receivers]))


def of_chirps(gated: GatedSamples, start: float, stop: float) -> GatedSamples:
    """Only the chirps between these shares of each frame's."""
    samples = gated.samples[..., round(start * gated.profile.loops) : round(stop * gated.profile.loops)].copy()
    return replace(gated, profile=replace(gated.profile, loops=samples.shape[-1]), samples=samples)


def retimed_samples(gated: GatedSamples, share: float, pace: float, random: Random) -> GatedSamples:
    """The echoes played at this mean pace, which swings by `share`. Linear between chirps."""
    profile, (frames, channels, bins, loops) = gated.profile, gated.samples.shape

    def chirp_times(count: int) -> Floats:
        return (np.arange(count)[:, None] * profile.frame_period_s + np.arange(loops) * profile.loop_s).ravel()

    count = int(frames / pace)
    at, known = pace * uneven_clock(chirp_times(count), share, random), chirp_times(frames)
    echoes = gated.samples.transpose(1, 2, 0, 3).reshape(channels * bins, -1)
    samples = np.array([np.interp(at, known, echo) for echo in echoes], np.complex64)
    samples = np.ascontiguousarray(samples.reshape(channels, bins, count, loops).transpose(2, 0, 1, 3))
    return replace(gated, samples=samples, windows=gated.windows[(np.arange(count) * pace).astype(int)])


def retimed_track(features: Features, share: float, random: Random, *, keep_lengths: bool = True) -> Features:
    """A radar's velocity alone, as samples made up from it would give it. It is scaled with the pace, or else not."""
    t = np.arange(len(features.track)) / TRACK_RATE_HZ
    at = uneven_clock(t, share, random)
    velocity = np.interp(at, t, features.track[:, 0]) * (np.gradient(at, t) if keep_lengths else 1)
    return replace(features, track=np.c_[random.choice([-1.3, 0.7]) * velocity, 0 * t].astype(np.float32))


def reversed_samples(gated: GatedSamples, gain: float) -> GatedSamples:
    """Every velocity has the other sign."""
    return replace(gated, samples=(gain * gated.samples.conj()).astype(np.complex64))


def noised_samples(gated: GatedSamples, share: float, random: Random) -> GatedSamples:
    """`share` is of the moving echoes' RMS in the strongest bin."""
    spread = share * gated.samples.std(axis=(0, 3)).max() / np.sqrt(2)
    noise = random.normal(0, spread, (*gated.samples.shape, 2)) @ [1, 1j]
    return replace(gated, samples=(gated.samples + noise).astype(np.complex64))
