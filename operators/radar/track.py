"""The hand's motion at 100 Hz, from the phase between chirps.

The map's ten columns a second cannot follow a hand that oscillates at 5 Hz. Phase can, but a hand is many
scatterers whose echoes interfere. So they are first told apart as far as range and bearing allow.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba import prange
from numpy.typing import NDArray

from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.signature import GatedSamples
from mmsign.operators.portable import Array, for_kernels, portable, power_of
from mmsign.operators.radar.batch import Batch, track_rows
from mmsign.operators.radar.cells import Clock, cell_bounds, smoothed
from mmsign.operators.radar.echoes import echoes_and_static, mode_mixing
from mmsign.operators.series import cubic

RADAR_TRACK = {"velocity_m_per_s": 0, "bearing_rad": 1}
"""Velocity is positive away from the radar. The bearing is relative to its mean, and coarse."""
AVERAGED_S = 1.6e-3
"""Chirps this close are averaged, which still leaves 0.6 m/s unambiguous at 79 GHz."""
CHANGE_S = 8e-3
"""Modes are measured on the change over this time, which static echoes have no part in."""
FEWEST_STEPS_A_FRAME = 8
"""Averaging leaves at least so many, where the frame has them."""
WEAK_CELL_DAMPING = 0.02
"""A cell whose echo has this share of the mean power gets half its velocity, so that noise reads as rest."""
RIDGE = 1e-3
"""Of the mean power, added to each mode's in the fit of how they follow the hand."""
VELOCITY_SMOOTHING_ROWS, BEARING_SMOOTHING_ROWS = 0.7, 6.0
BEARING_STRIDE = 4
"""Every so many steps are enough for the bearing."""
FEWEST_STEPS, FEWEST_ROWS = 3, 3
"""Of a frame and of the whole track. With fewer it is all zero."""


class Phases(NamedTuple):
    """What a batch's tracks are read from, on its device."""

    tangents: Array
    """[capture, cell]: of half the Doppler phase per step."""
    across: Array
    """[capture, real or imaginary, cell]: each receiver's echo against its neighbour's."""


def motion_track(gated: GatedSamples) -> NDArray[np.float32]:
    """[time, RADAR_TRACK] over the whole recording."""
    phases, (frames, _, bins, _) = None, gated.samples.shape
    if gated.hand_range_m is not None:
        samples = for_kernels(gated.samples, np.complex64)
        phases = measure_phases(samples, np.array([bins]), Batch.of([frames], gated.profile), gated.profile)
    return track_from(phases, 0, gated)


def track_from(phases: Phases | None, capture: int, gated: GatedSamples) -> NDArray[np.float32]:
    """One capture's track in its units, from phases on the host."""
    profile, frames = gated.profile, len(gated.samples)
    track = np.zeros((rows := track_rows(frames, profile.frame_period_s), 2), np.float32)
    if phases is None or gated.hand_range_m is None or rows < FEWEST_ROWS:
        return track
    clock, turns = _clock(profile), 2 * np.arctan(phases.tangents[capture, :rows])
    if 2 <= len(heard := _heard_cells(clock, frames, rows)) < rows:  # Between frames the radar is silent.
        turns = cubic(heard, turns[heard, None], np.arange(rows), reach=np.inf)[:, 0]
    track[:, 0] = turns * profile.wavelength_m / (4 * np.pi * clock.step_s)
    if profile.receivers > 1:
        across = phases.across[capture, 0, :rows] + 1j * phases.across[capture, 1, :rows]
        track[:, 1] = np.angle(across * across.sum().conj()) / np.pi
    return track


@lru_cache(maxsize=64)
def _heard_cells(clock: Clock, frames: int, rows: int) -> NDArray[np.intp]:
    return np.flatnonzero(np.bincount(np.minimum(clock.cells(frames)[:, 1:], rows - 1).ravel()))


def _averaged_loops(profile: RadarProfile) -> int:
    return max(min(int(AVERAGED_S / profile.loop_s), profile.loops // FEWEST_STEPS_A_FRAME), 1)


def _clock(profile: RadarProfile) -> Clock:
    """A step's time is that of its change from the step before, so a frame's first step has none that counts."""
    averaged = _averaged_loops(profile)
    return Clock(profile.frame_period_s, profile.loops // averaged, averaged * profile.loop_s, profile.loop_s / 2)


def measure_phases(samples: Array, widths: Array, batch: Batch, profile: RadarProfile) -> Phases | None:
    """From [frame, channel, bin, loop], of which each capture has `widths` bins. None if the frames are too short."""
    if (clock := _clock(profile)).steps < FEWEST_STEPS:
        return None
    echoes, static = echoes_and_static(samples, widths, batch, _averaged_loops(profile))
    echoes -= static[:, :, None, None]
    lag, counts = max(min(round(CHANGE_S / clock.step_s), clock.steps // 2), 1), widths * profile.channels
    mixing = mode_mixing((echoes[..., lag::2] - echoes[..., :-lag:2]).reshape(*echoes.shape[:2], -1), counts)
    echoes, cells = echoes.reshape(*echoes.shape[:2], -1), track_rows(max(batch.frames), profile.frame_period_s)
    across = batch.xp.zeros((len(echoes), 2, cells), np.float64)
    if profile.receivers > 1:
        bounds = cell_bounds(clock._replace(early_s=0.0), batch, cells)
        _sum_across(echoes, widths, bounds, clock.steps, profile.channels, profile.receivers, across)
        across = smoothed(across, batch, BEARING_SMOOTHING_ROWS)
    modes = mixing @ echoes
    del echoes  # The fit can then use their memory, which spares it the page faults of new memory.
    return Phases(_half_turns(modes, counts, cell_bounds(clock, batch, cells), clock.steps, batch), across)


def _half_turns(modes: Array, counts: Array, bounds: Array, steps: int, batch: Batch) -> Array:
    """Their tangents, from [capture, mode, step]: a change over a sum is the tangent of half the turn.

    A first estimate takes every mode to turn alike. A least-squares fit then learns how each really follows the
    hand (a fingertip more than the wrist, the pen's top backwards, a torso not at all), and the second uses that.
    """
    xp, (captures, count, length) = batch.xp, modes.shape

    def fitted(expected: Array) -> Array:
        sums = xp.empty((captures, 2, bounds.shape[1] - 1), np.float64)
        _sum_products(expected, modes, bounds, steps, sums)
        sums, tangents = smoothed(sums, batch, VELOCITY_SMOOTHING_ROWS), xp.empty(sums[:, 0].shape, np.float64)
        _divide(sums, sums.sum(axis=2), batch.rows, tangents)
        return tangents

    sides = xp.zeros((captures, 2 * count, length), np.complex64)
    conjugate = xp.zeros((captures, length, count), np.complex64)
    _drive(modes, fitted(modes), bounds, steps, sides, conjugate)
    gram, cross = (xp.empty((captures, count, count), np.complex128) for _ in range(2))
    _add_ridge(sides @ conjugate, counts, gram, cross)
    return fitted((cross @ xp.linalg.inv(gram)).astype(np.complex64) @ modes)


@portable
def _sum_products(expected: Array, modes: Array, bounds: Array, steps: int, sums: Array) -> None:
    """For each cell, the power of the expected modes, and how much of the modes' change lies along them."""
    captures, _, cells = sums.shape
    for capture in prange(captures):
        for cell in prange(cells):
            power, along = 0.0, 0.0
            for at in range(bounds[capture, cell], bounds[capture, cell + 1]):
                for mode in range(modes.shape[1] if at % steps else 0):
                    middle = expected[capture, mode, at] + expected[capture, mode, at - 1]
                    change = modes[capture, mode, at] - modes[capture, mode, at - 1]
                    power, along = power + power_of(middle), along + (middle.conjugate() * change).imag
            sums[capture, 0, cell], sums[capture, 1, cell] = power, along


@portable
def _divide(sums: Array, totals: Array, rows: Array, tangents: Array) -> None:
    captures, cells = tangents.shape
    for capture in prange(captures):
        damping = WEAK_CELL_DAMPING * totals[capture, 0] / rows[capture] + 1e-30
        for cell in prange(cells):
            tangents[capture, cell] = sums[capture, 1, cell] / (sums[capture, 0, cell] + damping)


@portable
def _drive(modes: Array, tangents: Array, bounds: Array, steps: int, sides: Array, conjugate: Array) -> None:
    """`sides` has the changes that the modes would show if all turned alike, and then those that they do show."""
    captures, count, _ = modes.shape
    for capture in prange(captures):
        for cell in prange(tangents.shape[1]):
            for at in range(bounds[capture, cell], bounds[capture, cell + 1]):
                for mode in range(count if at % steps else 0):
                    now, before = modes[capture, mode, at], modes[capture, mode, at - 1]
                    driven, change = (now + before) * tangents[capture, cell], now - before
                    sides[capture, mode, at], conjugate[capture, at, mode] = driven, driven.conjugate()
                    sides[capture, count + mode, at] = complex(change.imag, -change.real)


@portable
def _add_ridge(products: Array, counts: Array, gram: Array, cross: Array) -> None:
    captures, modes, _ = gram.shape
    for capture in prange(captures):
        for row in prange(modes):
            trace = 0.0
            for mode in range(modes):
                trace += products[capture, mode, mode].real
                gram[capture, row, mode] = products[capture, row, mode]
                cross[capture, row, mode] = products[capture, modes + row, mode]
            gram[capture, row, row] += complex(RIDGE * trace / min(counts[capture], modes) + 1e-30, 0.0)


@portable
def _sum_across(
    echoes: Array, widths: Array, bounds: Array, steps: int, channels: int, receivers: int, sums: Array
) -> None:
    captures, _, cells = sums.shape
    for capture in prange(captures):
        width = widths[capture]
        for cell in prange(cells):
            total = 0j
            for at in range(bounds[capture, cell], bounds[capture, cell + 1]):
                if at % steps % BEARING_STRIDE != 1:
                    continue
                for first in range(0, channels, receivers):
                    for echo in range((first + 1) * width, (first + receivers) * width):
                        total += echoes[capture, echo, at] * echoes[capture, echo - width, at].conjugate()
            sums[capture, 0, cell], sums[capture, 1, cell] = total.real, total.imag
