"""The hand's motion at 100 Hz, from the phase between chirps, and where the signature starts and ends.

The map's ten columns a second cannot follow a hand that oscillates at 5 Hz. Phase can, but a hand is many
scatterers whose echoes interfere. So they are first told apart as far as range and bearing allow.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.signature import GatedSamples
from mmsign.operators.device import array_module, to_host
from mmsign.operators.series import TRACK_RATE_HZ, cubic, smooth

RADAR_TRACK = {"velocity_m_per_s": 0, "bearing_rad": 1}
"""Velocity is positive away from the radar. The bearing is relative to its mean, and coarse."""
AVERAGED_S = 1.6e-3
"""Chirps this close are averaged, which still leaves 0.6 m/s unambiguous at 79 GHz."""
CHANGE_S = 8e-3
"""Modes are measured on the change over this time, which static echoes have no part in."""
FEWEST_STEPS_A_FRAME = 8
"""Averaging leaves at least so many, where the frame has them."""
MODES = 12
"""About as many as a hand has scatterers."""
LEAST_MODE_POWER, NOISE_MARGIN = 2e-3, 8
"""A mode is damped if it has less than this share of the strongest's power, or this multiple of the noise's."""
WEAK_CELL_DAMPING = 0.02
"""A cell whose echo has this share of the mean power gets half its velocity, so that noise reads as rest."""
RIDGE = 1e-3
"""Of the mean power, added to each mode's in the fit of how they follow the hand."""
VELOCITY_SMOOTHING_ROWS, BEARING_SMOOTHING_ROWS = 0.7, 6.0
BEARING_STRIDE, MOTION_STRIDE = 4, 8
"""Every so many steps are enough for the bearing, and for telling how much a frame moves."""

SPEED_SMOOTHING_ROWS, STROKE_SMOOTHING_ROWS = 1.5, 3.0
PEAK_ROWS = 10
"""The fastest tenth of a second says how fast this hand writes, whatever share of the recording is rest."""
RESTING_PARTS = 20
"""The slowest twentieth of the recording shows the noise at rest."""
SLOWEST_WRITING_M_PER_S = 0.004
MOVING_OVER_REST = 4
MOVING_OF_PEAK = (0.05, 0.2)
"""The least and the most of the peak speed that still counts as rest."""
STROKE_OVER_MOVING, STROKE_OF_PEAK = 1.1, 0.07
"""What a stroke keeps of its speed when smoothed over its own length, over which noise averages out."""


def motion_track(gated: GatedSamples) -> NDArray[np.float32]:
    """[time, RADAR_TRACK] over the whole recording."""
    profile = gated.profile
    frames, channels, bins, loops = gated.samples.shape
    track = np.zeros((max(round(frames * profile.frame_period_s * TRACK_RATE_HZ), 1), 2), np.float32)
    averaged = max(min(int(AVERAGED_S / profile.loop_s), loops // FEWEST_STEPS_A_FRAME), 1)
    steps = loops // averaged
    if gated.hand_range_m is None or steps < 3 or len(track) < 3:
        return track
    step_s = averaged * profile.loop_s
    by_channel = gated.samples.reshape(frames, channels * bins, loops).transpose(1, 0, 2)
    echoes = by_channel[..., : steps * averaged : averaged].copy(order="C")
    for offset in range(1, averaged):
        echoes += by_channel[..., offset : steps * averaged : averaged]
    echoes -= static_echo(echoes)[:, None, None]
    times = (np.arange(frames)[:, None] * profile.frame_period_s + (np.arange(1, steps)) * step_s).ravel()
    cells = _Cells(times - profile.loop_s / 2, len(track))
    turn = _turn_per_step(_modes(echoes, lag=max(min(round(CHANGE_S / step_s), steps // 2), 1)), cells)
    track[:, 0] = cells.bridged(turn) * profile.wavelength_m / (4 * np.pi * step_s)
    if profile.receivers > 1:
        antennas = echoes[..., 1::BEARING_STRIDE].reshape(profile.chirps_per_loop, profile.receivers, bins, -1)
        across = to_host((antennas[:, 1:] * antennas[:, :-1].conj()).sum(axis=(0, 1, 2)))
        coarse = _Cells(times.reshape(frames, -1)[:, ::BEARING_STRIDE].ravel(), len(track), BEARING_SMOOTHING_ROWS)
        across = coarse.sum(across.real) + 1j * coarse.sum(across.imag)
        track[:, 1] = np.angle(across * across.sum().conj()) / np.pi
    return track


def signature_span(velocity: NDArray[np.float32]) -> slice:
    """From the first motion to the last, however long the pauses between."""
    speed = smooth(np.abs(velocity), SPEED_SMOOTHING_ROWS)
    ordered = np.sort(speed)
    peak_speed, resting_speed = ordered[-min(PEAK_ROWS, len(speed))], ordered[len(speed) // RESTING_PARTS]
    least, most = (share * peak_speed for share in MOVING_OF_PEAK)
    level = max(SLOWEST_WRITING_M_PER_S, least, min(MOVING_OVER_REST * resting_speed, most))
    stroke_level = max(STROKE_OVER_MOVING * level, STROKE_OF_PEAK * peak_speed)
    clear = np.flatnonzero((speed > level) & (np.abs(smooth(velocity, STROKE_SMOOTHING_ROWS)) > stroke_level))
    if not len(clear):
        return slice(0, 0)
    still = np.r_[-1, np.flatnonzero(speed <= level), len(speed)]
    return slice(int(still[still < clear[0]][-1]) + 1, int(still[still > clear[-1]][0]))


class _Cells:
    """Sums values that are stamped with chirp times into the track's 10 ms cells."""

    def __init__(self, times: NDArray[np.float64], length: int, sigma: float = VELOCITY_SMOOTHING_ROWS) -> None:
        self.index = np.minimum(np.rint(times * TRACK_RATE_HZ).astype(np.intp), length - 1)
        self.length, self.sigma = length, sigma

    def sum(self, values: Any) -> NDArray[np.float64]:
        return smooth(np.bincount(self.index, to_host(values), self.length), self.sigma)

    def bridged(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Fills the cells between frames, where the radar is silent."""
        heard = np.flatnonzero(np.bincount(self.index, minlength=self.length))
        if len(heard) == self.length or len(heard) < 2:
            return values
        return cubic(heard, values[heard, None], np.arange(self.length), reach=np.inf)[:, 0]


def static_echo(echoes: Any) -> Any:
    """The mean over the frames in which the hand moves most, where its own echo averages out.

    Each frame's own mean would take any motion under 2 cm/s with it, which is a third of a signature.
    """
    xp = array_module(echoes)
    means = echoes.mean(axis=2)
    weights = (xp.abs(echoes[..., ::MOTION_STRIDE] - means[..., None]) ** 2).sum(
        axis=(0, 2), dtype=np.float64
    ) ** 2 + 1e-30
    return means @ (weights / weights.sum()).astype(np.complex64)


def _modes(echoes: Any, lag: int) -> Any:
    """Mixes the channels and bins into uncorrelated echoes of equal power, so that no strong scatterer dominates."""
    mixing = mode_mixing((echoes[..., lag::2] - echoes[..., :-lag:2]).reshape(len(echoes), -1))
    return (array_module(echoes).asarray(mixing) @ echoes.reshape(len(echoes), -1)).reshape(-1, *echoes.shape[1:])


def mode_mixing(changes: Any) -> NDArray[np.complex64]:
    """[mode, echo], from how [echo, time] changes."""
    powers, shapes = np.linalg.eigh(to_host(changes @ changes.conj().T).astype(np.complex128))
    powers = np.maximum(powers / (powers[-1] + 1e-30), 0)
    # Most modes hold only noise, so the median shows how deep it is safe to go.
    floor = max(LEAST_MODE_POWER, NOISE_MARGIN * powers[(len(powers) - 1) // 2])
    return (shapes * np.sqrt(powers) / (powers + floor))[:, -MODES:].conj().T.astype(np.complex64)


def _turn_per_step(modes: Any, cells: _Cells) -> NDArray[np.float64]:
    """Radians of Doppler phase per step, for each cell.

    A first estimate takes every mode to turn alike. A least-squares fit then learns how each really follows the
    hand (a fingertip more than the wrist, the pen's top backwards, a torso not at all), and the second uses that.
    """
    xp = array_module(modes)
    middle = (modes[..., 1:] + modes[..., :-1]).reshape(len(modes), -1)
    change = ((modes[..., 1:] - modes[..., :-1]) * np.complex64(-1j)).reshape(len(modes), -1)

    def fitted(expected: Any) -> NDArray[np.float64]:
        power = cells.sum(_inner(expected, expected))
        return cells.sum(_inner(expected, change)) / (power + WEAK_CELL_DAMPING * power.mean() + 1e-30)

    first = fitted(middle)
    driven = middle * xp.asarray(first[cells.index].astype(np.float32))
    conjugate = driven.conj().T
    gram, cross = to_host(xp.stack([driven @ conjugate, change @ conjugate])).astype(np.complex128)
    following = cross @ np.linalg.inv(gram + np.eye(len(gram)) * (RIDGE * gram.trace().real / len(gram) + 1e-30))
    # A difference over a sum is the tangent of half the turn.
    return 2 * np.arctan(fitted(xp.asarray(following.astype(np.complex64)) @ middle))


def _inner(first: Any, second: Any) -> Any:
    """The real part of the inner product over modes, for each step."""
    products = (first.view(np.float32) * second.view(np.float32)).sum(axis=0)
    return products[::2] + products[1::2]
