"""Radar scenes in which nobody writes, put through the simulator's physics."""

from functools import partial

import numpy as np

from mmsign.formats import Capture
from mmsign.operators.simulation.scene import HAND_COUNTS, _record, _World


def wave(random, t, metres, hertz):
    return random.uniform(*metres) * np.sin(2 * np.pi * random.uniform(*hertz) * t + random.uniform(0, 7))


def wander(random, t, hertz, parts=30):
    """Noise of unit size within a band."""
    return sum(wave(random, t, (1, 1), hertz) for _ in range(parts)) / np.sqrt(parts / 2)


def body(random, near, far, count=5):
    return random.uniform(near, far) + random.uniform(0, 0.06, count)


def reflectors(random, t):
    """Nothing moves, but the radar's own phase wanders."""
    drift = 10 ** random.uniform(-6, -4.3) * wander(random, t, (0, random.choice([3, 40, 400])))
    return body(random, 0.12, 0.6) + drift


def tone(random, t):
    """One Doppler line: the phase turns for ever, and the range stays."""
    return body(random, 0.15, 0.7, 1) + random.choice([-1, 1]) * random.uniform(0.03, 0.5) * t % 0.0019


def fan(random, t):
    blades = random.integers(2, 6)
    turned = 2 * np.pi * (random.uniform(3, 25) * t + np.arange(blades) / blades)
    return body(random, 0.2, 0.6, 1) + random.uniform(0.002, 0.03) * np.sin(turned)


def vibration(random, t):
    hertz = 10 ** random.uniform(0.5, 2.1)
    metres = min(10 ** random.uniform(-4.3, -2.5), 0.05 / hertz)
    return body(random, 0.15, 0.6) + wave(random, t, (metres, metres), (hertz, hertz)) * random.uniform(0.5, 1, 5)


def rattle(random, t):
    return body(random, 0.15, 0.6) + 10 ** random.uniform(-4.3, -3.5) * wander(random, t, (8, 60))


def breathing(random, t):
    """With sway and a heartbeat, as near as a hand would be."""
    chest = wave(random, t, (0.002, 0.008), (0.15, 0.6)) + wave(random, t, (5e-5, 2e-4), (1, 1.6))
    return body(random, 0.2, 0.5) + chest * random.uniform(0.3, 1, 5) + wave(random, t, (0, 0.01), (0.1, 0.35))


def passer_by(random, t):
    """A trunk and swinging limbs that cross the beam within reach."""
    along = random.choice([-1, 1]) * random.uniform(0.3, 1.5) * (t - t[-1] * random.uniform(0.3, 0.7))
    limbs = wave(random, t, (0.05, 0.2), (0.7, 1.1)) * np.array([0, 0, 0, 0.1, 0.5, -0.5, 1, -1])
    return np.hypot(body(random, 0.25, 0.7, 8), along + limbs + random.normal(0, 0.06, 8))


def visitor(random, t):
    """Walks up to the desk, and away again."""
    away = random.uniform(0.3, 1.2) * (np.hypot(t - t[-1] / 2, 0.4) - 0.4)
    limbs = wave(random, t, (0.05, 0.15), (0.7, 1.1)) * np.array([0, 0, 0, 0.1, 0.5, -0.5]) * np.tanh(3 * away)
    return body(random, 0.25, 0.7, 6) + away + limbs


KINDS = (reflectors, tone, fan, vibration, rattle, breathing, passer_by, visitor)


def empty_scene(kind, profile, scene, seed, seconds=4.0):
    """The scene's clutter and noise, with this in place of the signer. A kind gives ranges [time, scatterer]."""
    random, frames = np.random.default_rng(seed), round(seconds / profile.frame_period_s)
    world, step_s = _World(None, scene, random), profile.loop_s / profile.chirps_per_loop
    if kind is tone:
        step_s = min(step_s, 1e-4)
    ranges = kind(random, np.arange(0, seconds + profile.frame_period_s, step_s)[:, None])
    count, strength = ranges.shape[1], 10 if kind is reflectors else 1
    echoes, sines = random.normal(size=count) + 1j * random.normal(size=count), random.uniform(-0.4, 0.4, count)
    world.echoes = echoes * strength * HAND_COUNTS / np.linalg.norm(echoes)
    world.movers = lambda t: (ranges[np.rint(t / step_s).astype(int)], np.tile(sines, (len(t), 1)))
    return Capture(profile, frames, partial(_record, world, profile, frames, seed), simulated=True)
