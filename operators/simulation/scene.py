"""Puts a pen's motion through radar physics, into the words that a DCA1000 would record.

Every scatterer is drawn anew for each signature from its own seed, so nothing but the motion tells signers apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline

from mmsign.formats.errors import InputError
from mmsign.formats.pen.trace import PenTrace
from mmsign.formats.radar.capture import Capture, Frames
from mmsign.formats.radar.profile import RadarProfile
from mmsign.operators.pen.track import pen_track
from mmsign.operators.series import TRACK_RATE_HZ
from mmsign.operators.simd import kernel

HAND_COUNTS = 100.0
"""The hand's RMS echo in ADC counts; every other strength is relative to it."""
RANGE_STEP_S = 0.025
"""How often a scatterer's beat frequency is brought up to date. Its phase follows every chirp."""


@dataclass(frozen=True)
class Scene:
    size_m: float = 0.04
    """The signature's longer side."""
    distance_m: float = 0.30
    sideways_m: float = 0.0
    pen_length_m: float = 0.14
    crowd: int = 2
    """Passers-by between 1 and 5 m."""
    hand_spread_m: float = 0.025
    clutter_db: float = 20.0
    noise_db: float = -6.0
    """Thermal noise in one sample, relative to the hand."""
    phase_noise_rad: float = 0.01

    def __post_init__(self) -> None:
        if not (0 < self.size_m <= 0.5 and 0.1 <= self.distance_m <= 5 and abs(self.sideways_m) <= 1):
            raise InputError("bad_scene", "the size is up to 0.5 m, the distance 0.1 to 5 m, and sideways up to 1 m")
        if not (0 <= self.pen_length_m <= 0.5 and 0 <= self.crowd <= 100):
            raise InputError("bad_scene", "the pen is up to 0.5 m long, and the crowd up to 100 people")


@dataclass(frozen=True)
class Simulation:
    capture: Capture
    start_s: float
    end_s: float
    """When the pen first touches and last lifts."""


def simulate(trace: PenTrace, profile: RadarProfile, scene: Scene, seed: int | list[int]) -> Simulation:
    profile.require_decodable()
    random = np.random.default_rng(seed)
    # The scene must stay as it was fixed, whatever later recipes do to a pen's track.
    path = pen_track(trace, any_device=False)[:, :2].astype(float) * scene.size_m
    before, after = (np.full(round(rest * TRACK_RATE_HZ), 0) for rest in random.uniform(0.3, 1.5, 2))
    rested = path[np.r_[before, np.arange(len(path)), after - 1]]
    times = np.arange(len(rested)) / TRACK_RATE_HZ
    # No living hand is quite still.
    rested += 1e-5 * np.sin(2 * np.pi * random.uniform(8, 12, 2) * times[:, None] + random.uniform(0, 7, 2))
    frames = int(np.ceil(times[-1] / profile.frame_period_s))
    world = _World(CubicSpline(times, rested), scene, random)
    blocks = partial(_record, world, profile, frames, int(random.integers(2**62)))
    return Simulation(Capture(profile, frames, blocks, simulated=True), times[len(before)], times[-len(after) - 1])


class _World:
    """Where each moving scatterer is: x is sideways, y away from the radar, z up."""

    def __init__(self, tip: CubicSpline, scene: Scene, random: np.random.Generator) -> None:
        self.tip, self.scene = tip, scene

        def echoes(count: int, rms: float) -> NDArray[np.complex128]:
            drawn = random.normal(size=count) + 1j * random.normal(size=count)
            return drawn * rms * HAND_COUNTS / np.linalg.norm(drawn)

        count, pen = int(random.integers(12, 17)), scene.pen_length_m / 0.14
        box = np.array([scene.sideways_m, scene.distance_m, 0])
        self.hand = box + np.r_[random.normal(0, scene.hand_spread_m, (count, 3)), [[0, 0.02, 0.07 * pen]]]
        self.follows = np.r_[random.uniform(0.3, 1, count), -random.uniform(0.3, 0.8) * pen]
        self.torso = np.array([0, random.uniform(0.55, 0.8), 0]) + random.uniform(
            [-0.15, 0, 0], [0.15, 0.06, 0.2], (5, 3)
        )
        # Breathing, then sway: metres, radians a second, phase.
        self.waves = random.uniform([[0.002, 1.2, 0], [0.003, 0.6, 0]], [[0.006, 2.1, 7], [0.01, 2.2, 7]])
        # Each passer-by is a body and two swinging limbs, walking to and fro.
        self.walks = np.repeat(random.uniform([0, 0.4, -0.7, 0], [8, 1.4, 0.7, 7], (scene.crowd, 4)), 3, axis=0)
        self.swings = np.tile([0, 0.12, -0.12], scene.crowd)
        walkers = [echoes(3, 1.0) for _ in range(scene.crowd)]
        self.echoes = np.concatenate(
            [echoes(count, 1.0), echoes(1, 0.35 * min(pen, 1.3) ** 2), echoes(5, 1.0), *walkers]
        )
        # Half of the static echo comes from the desk, right at the hand.
        self.clutter_m = np.r_[scene.distance_m + random.uniform(-0.15, 0.15, 4), random.uniform(0.04, 4, 6)]
        self.clutter_sines = random.uniform(-0.7, 0.7, 10)
        half = 10 ** (scene.clutter_db / 20) / np.sqrt(2)
        self.clutter_echoes = np.r_[echoes(4, half), echoes(6, half)]

    def movers(self, times: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Range and the sine of the bearing, each [time, scatterer]."""
        tip = self.tip(np.minimum(times, self.tip.x[-1]))
        sway = (self.waves[:, 0] * np.sin(times[:, None] * self.waves[:, 1] + self.waves[:, 2])).sum(axis=1)
        still = np.zeros((len(times), len(self.torso)))
        fixed = np.r_[self.hand, self.torso]
        x = fixed[:, 0] + np.c_[tip[:, :1] * self.follows, still]
        # The top of the signature is nearest the radar.
        y = fixed[:, 1] + np.c_[-tip[:, 1:] * self.follows, still + sway[:, None]]
        near = np.sqrt(x * x + y * y + fixed[:, 2] ** 2)
        start, speed, sine, phase = self.walks.T
        walked = 1.12 + 0.94 * np.abs((start + speed * times[:, None]) % 8 - 4)
        walked += self.swings * np.sin(6 * times[:, None] + phase)
        return np.c_[near, walked], np.c_[x / near, np.broadcast_to(sine, walked.shape)]


def _record(world: _World, profile: RadarProfile, frames: int, seed: int, block_frames: int) -> Iterator[Frames]:
    p, scene, random = profile, world.scene, np.random.default_rng(seed)
    chirp, rx = np.divmod(np.arange(p.channels), p.receivers)
    # Receivers stand half a wavelength apart, and transmitters two.
    places = rx + 4 * np.log2([mask & -mask or 1 for mask in p.tx_masks])[chirp]
    gains = (10 ** (random.normal(0, 0.05, p.receivers)) * np.exp(1j * random.normal(0, 0.2, p.receivers)))[rx]
    gains *= 2.0 ** (p.bits - 16) if p.bits < 14 else 1
    fast_time = ((np.arange(p.samples) / p.samples - 0.5) * np.sign(p.slope_hz_per_s)).astype(np.float32)
    # The receiver's filter takes out what lies beyond the sampled band.
    farthest_m = p.range_resolution_m * p.samples * (0.9 if p.is_complex else 0.45)

    def tones(range_m: NDArray[np.float64]) -> NDArray[np.complex64]:
        beat = _phasors((2 * np.pi / p.range_resolution_m * range_m).astype(np.float32)[..., None] * fast_time)
        return beat * (range_m < farthest_m)[..., None]

    steering = np.exp(1j * np.pi * places[:, None] * world.clutter_sines) * world.clutter_echoes * gains[:, None]
    clutter = (steering @ tones(world.clutter_m)).astype(np.complex64)
    weights = (gains[:, None] * world.echoes).astype(np.complex64)
    steps = int(np.clip(np.ceil(p.loops * p.loop_s / RANGE_STEP_S), 1, p.loops))
    step_loops = -(-p.loops // steps)
    chirp_times = np.arange(steps * step_loops * p.chirps_per_loop) * (p.loop_s / p.chirps_per_loop)
    noise = np.float32(HAND_COUNTS * np.abs(gains).mean() * 10 ** (scene.noise_db / 20) / np.sqrt(2))
    offsets = p.word_offsets()
    for first in range(0, frames, block_frames):
        block = np.zeros((min(block_frames, frames - first), p.loops, p.loop_words), np.int16)
        times = (first + np.arange(len(block)))[:, None] * p.frame_period_s + chirp_times
        movers = (part.reshape(*times.shape, -1) for part in world.movers(times.ravel()))
        for words, range_m, sines in zip(block, *movers):
            jitter = random.normal(0, scene.phase_noise_rad, len(chirp_times))
            turns = range_m * (2 / p.wavelength_m)
            phase = (2 * np.pi * (turns - np.floor(turns)) + jitter[:, None]).astype(np.float32)
            shape = (steps, step_loops, p.chirps_per_loop, -1)
            bearing = (np.pi * places).astype(np.float32)[:, None] * sines.astype(np.float32).reshape(shape)[
                :, :, chirp
            ]
            slow = _phasors(phase.reshape(shape)[:, :, chirp] + bearing) * weights
            beats = tones(range_m.reshape(shape)[:, step_loops // 2, 0])
            echo = (slow.reshape(steps, step_loops * p.channels, -1) @ beats).reshape(-1, p.channels, p.samples)
            shaken = _phasors(jitter.astype(np.float32)).reshape(-1, p.chirps_per_loop)[:, chirp]
            starts = random.integers(len(_noise_pool()) - 2 * p.samples, size=(p.loops, p.channels))
            _digitise(echo, clutter, shaken, _noise_pool(), starts, noise, (1 << p.bits - 1) - 1, offsets, words)
        yield block


def _phasors(angles: NDArray[np.float32]) -> NDArray[np.complex64]:
    out = np.empty(angles.shape, np.complex64)
    out.real, out.imag = np.cos(angles), np.sin(angles)
    return out


@cache
def _noise_pool() -> NDArray[np.float32]:
    """Each chirp takes its noise from a random place in here; drawing it afresh would triple the cost."""
    return np.random.default_rng(0).standard_normal(1 << 20, np.float32)


@kernel
def _digitise(
    echo: NDArray[np.complex64],
    clutter: NDArray[np.complex64],
    shaken: NDArray[np.complex64],
    pool: NDArray[np.float32],
    starts: NDArray[np.int64],
    noise: np.float32,
    full_scale: int,
    offsets: NDArray[np.int32],
    words: NDArray[np.int16],
) -> None:
    parts, channels, samples = offsets.shape
    rounded = np.empty((2, samples), np.int16)
    top = np.float32(full_scale)
    for loop in range(len(words)):
        out = words[loop]
        for channel in range(channels):
            hiss, moving, static = pool[starts[loop, channel] :], echo[loop, channel], clutter[channel]
            shake = shaken[loop, channel]
            for n in range(samples):
                value = moving[n] + static[n] * shake
                rounded[0, n] = np.int16(np.rint(min(max(value.real + noise * hiss[2 * n], -top), top)))
                rounded[1, n] = np.int16(np.rint(min(max(value.imag + noise * hiss[2 * n + 1], -top), top)))
            for part in range(parts):
                places = offsets[part, channel]
                for n in range(samples):
                    out[np.uint32(places[n])] = rounded[part, n]
