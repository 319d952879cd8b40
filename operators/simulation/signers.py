"""Generated signers and their forgers, after the sigma-lognormal model: a signature is a plan of overlapping arcs,
each travelled with a lognormal speed profile. Everything is a function of the seed."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from mmsign.formats.pen.trace import PenTrace
from mmsign.formats.stores.dataset import LABELS, Labels

RATE_HZ = 200
INERTIAL_RATE_HZ = 50
SIDE_M = 0.04
"""The longer side that inertial channels assume."""
FORGERS = 4
SITTING = 10
"""Genuine signatures made at one time. A signer drifts between sittings."""

Floats = NDArray[np.float64]
Random = np.random.Generator


@dataclass(frozen=True)
class Tablet:
    """How a device records the motion."""

    rate_hz: float = 100
    points_across: float = 4000
    """Its resolution, over the signature's longer side."""
    jitter_points: float = 0.5
    pressure_gamma: float | None = 1.0
    """None where it senses neither pressure nor tilt."""
    inertial: bool = True

    @staticmethod
    def drawn(random: Random) -> "Tablet":
        return Tablet(
            rate_hz=float(random.choice([50, 60, 75, 100, 100, 120, 133, 200])),
            points_across=float(np.exp(random.uniform(np.log(250), np.log(8000)))),
            jitter_points=random.uniform(0, 1),
            pressure_gamma=float(np.exp(random.normal(0, 0.3))) if random.random() < 0.65 else None,
            inertial=False,
        )


@dataclass(frozen=True)
class _Plan:
    """One row a stroke. Lengths are in letter heights."""

    steps: NDArray[np.complex128]
    bends: Floats
    seconds: Floats
    overlaps: Floats
    skews: Floats
    in_air: NDArray[np.bool_]
    pressures: Floats
    downstroke_pressure: float
    grip_deg: Floats
    """Azimuth and altitude."""


@dataclass(frozen=True)
class Generated:
    """Names one generated signature."""

    seed: int
    signer: int
    label: str
    number: int

    def labels(self, position: int) -> Labels:
        signer = f"generated-{self.seed}-{self.signer}"
        session = str(self.number // SITTING + 1) if self.label == "genuine" else ""
        return Labels(f"{signer}/{self.label}-{self.number}", signer, self.label, session, "", position, True)

    def trace(self, tablet: Tablet | None = None) -> PenTrace:
        def stream(*key: int) -> Random:
            return np.random.default_rng([self.seed, self.signer, *key])

        habit, kind = stream(), LABELS.index(self.label) + 1
        plan = _invent(habit)
        unsteadiness, drift = np.exp(habit.normal([0, -0.35], [0.22, 0.35]))
        shakiness, now = habit.uniform(0.03, 0.13), stream(kind, 1, self.number)
        if self.label == "genuine":
            plan = _vary(plan, stream(kind, 2, self.number // SITTING), unsteadiness * drift)
            plan, halting = _vary(plan, now, unsteadiness * np.exp(now.normal(0, 0.2))), shakiness
        else:
            plan, halting = _forge(plan, stream(kind, 2, self.number % FORGERS), self.label == "imitative")
            plan = _vary(plan, now, 1.15 * np.exp(now.normal(0, 0.2)))
        return _record(*_perform(_slip(plan, now), halting, now), tablet or Tablet(), now)


def generated_set(signers: int, genuine: int, skilled: int, imitative: int, seed: int) -> list[Generated]:
    counts = dict(zip(LABELS, (genuine, skilled, imitative)))
    return [Generated(seed, s, label, n) for s in range(signers) for label in LABELS for n in range(counts[label])]


def _invent(random: Random) -> _Plan:
    """Joined-up words, or characters of short separate strokes."""
    strokes = int(np.clip(np.exp(random.normal(np.log(25), 0.42)), 7, 70))
    separate = random.random() < 0.35
    run = random.uniform(1.5, 4) if separate else random.uniform(4, 16)
    advance, slant, curl = random.uniform(0.12, 0.5), random.normal(0.25, 0.25), random.normal(0.2, 0.5)
    points, in_air, left, cursor, rising = [complex(0, random.uniform(0, 2.5))], [], 1 + random.poisson(run), 0.0, False
    for _ in range(strokes):
        in_air.append(left == 0)
        left = 1 + random.poisson(run - 1) if left == 0 else left - 1
        cursor += advance * (2 if in_air[-1] else 1) * (0.6 if separate else 1)
        if separate:
            point = complex(cursor + random.normal(0, 0.7), random.uniform(-0.3, 2.4) + 0.4 * in_air[-1])
        else:
            rising = not rising if random.random() < 0.88 else rising
            tall = random.random() < (0.6 if len(points) < 4 else 0.22)
            height = (1 + 1.5 * tall if rising else -1.3 * (tall and random.random() < 0.6)) + random.normal(0, 0.22)
            point = complex(cursor + random.normal(0, 0.3 + 0.4 * tall), height)
        points.append(point)
    if random.random() < 0.4:  # A closing flourish.
        points.append(complex(cursor * random.choice([0.2, 1.4]) + random.normal(0, 1), random.normal(0, 0.8)))
        in_air.append(False)
    if in_air[-1]:
        points.append(points[-1] + complex(*random.normal(0, 0.6, 2)))
        in_air.append(False)
    steps, air, count = np.diff(points), np.array(in_air), len(in_air)
    steps = (steps + slant * steps.imag) * np.exp(1j * random.normal(0.05, 0.08))
    return _Plan(
        steps=steps,
        bends=random.normal(curl, 0.9, count) * np.where(air, 0.4, 1),
        seconds=_own_timing(steps, air, random) * np.exp(random.normal(np.log(0.098), 0.17)),
        overlaps=np.exp(random.normal(random.normal(np.log(0.4), 0.12), 0.12, count)),
        skews=random.uniform(0.15, 0.35, count),
        in_air=air,
        pressures=_own_pressures(count, random),
        downstroke_pressure=random.normal(0.1, 0.08),
        grip_deg=random.normal([130, 56], [18, 7]),
    )


def _own_timing(steps: NDArray[np.complex128], in_air: NDArray[np.bool_], random: Random) -> Floats:
    """Longer strokes take only a little longer."""
    lengths = np.abs(steps) / np.abs(steps).mean() + 0.15
    return lengths**0.3 * np.exp(random.normal(0.25 * in_air, np.where(in_air, 0.4, 0.2)))


def _own_pressures(count: int, random: Random) -> Floats:
    return (
        random.normal(-0.5, 0.25) + _wander(count, random) * 0.16 + np.linspace(-1, 1, count) * random.normal(0.08, 0.1)
    )


def _wander(count: int, random: Random) -> Floats:
    """Unit noise that neighbouring strokes share."""
    return np.convolve(random.normal(size=count + 2), [0.5, 0.7, 0.5], "valid")


def _reshaped(plan: _Plan, random: Random, amount: float) -> _Plan:
    count = len(plan.steps)
    # A miss is partly made good by the next stroke, as the eye keeps the writing on its line.
    misses = (random.normal(size=count) + 1j * random.normal(size=count)) * (0.04 + 0.045 * np.abs(plan.steps))
    misses[-1] *= 2.5
    misses[1:] -= 0.8 * misses[:-1].copy()
    steps = plan.steps * np.exp(0.06 * amount * _wander(count, random)) + amount * misses
    wide, shear, turn = random.normal(0, amount * np.array([0.06, 0.04, 0.025]))
    return replace(
        plan,
        steps=(steps.real * np.exp(wide) + shear * steps.imag + 1j * steps.imag) * np.exp(1j * turn),
        bends=plan.bends + random.normal(0, 0.2 * amount, count),
        overlaps=plan.overlaps * np.exp(random.normal(0, 0.07 * amount, count)),
    )


def _vary(plan: _Plan, random: Random, amount: float) -> _Plan:
    count = len(plan.steps)
    pace = random.normal(0, 0.05) + 0.04 * _wander(count, random) + random.normal(0, np.where(plan.in_air, 0.17, 0.06))
    return replace(
        _reshaped(plan, random, amount),
        seconds=plan.seconds * np.exp(amount * pace),
        pressures=plan.pressures + amount * (random.normal(0, 0.07) + 0.07 * _wander(count, random)),
        grip_deg=plan.grip_deg + amount * random.normal(0, [4, 2]),
    )


def _forge(plan: _Plan, random: Random, saw_it_made: bool) -> tuple[_Plan, float]:
    """A skilled forger keeps the shape, which dictates some of the timing; an imitative one has most of it."""
    count = len(plan.steps)
    own = _own_timing(plan.steps, plan.in_air, random)
    copied = random.uniform(0.4, 0.85) if saw_it_made else random.uniform(0, 0.5)
    slower = max(random.normal(0.1, 0.17) if saw_it_made else random.normal(0.23, 0.22), -0.3)
    rhythm = plan.seconds**copied * (own * plan.seconds.sum() / own.sum()) ** (1 - copied)
    in_air = plan.in_air.copy()
    in_air[1:-1] ^= random.random(count - 2) < np.where(plan.in_air[1:-1], 0.08, 0.015)
    forged = replace(
        _reshaped(plan, random, random.uniform(1.0, 2.4) if saw_it_made else random.uniform(1.5, 2.85)),
        seconds=rhythm * np.exp(slower * np.where(in_air, 1.4, 1) + max(slower, 0.1) * 0.3 * _wander(count, random)),
        in_air=in_air,
        # How strokes swell and blend is a habit of the hand, which the ink hardly shows.
        skews=random.uniform(0.15, 0.35, count),
        overlaps=np.sqrt(plan.overlaps * np.exp(random.normal(random.normal(np.log(0.4), 0.12), 0.2, count))),
        pressures=_own_pressures(count, random),
        downstroke_pressure=random.normal(0.08, 0.08),
        grip_deg=random.normal([130, 56], [18, 7]),
    )
    return forged, random.uniform(0.03, 0.13) + 0.15 * max(slower, 0) * random.random()


def _slip(plan: _Plan, random: Random) -> _Plan:
    """What happens to anyone now and then: a lift left out or added, a pause, a stroke too few or too many."""
    count = len(plan.steps)
    in_air = plan.in_air.copy()
    in_air[1:-1] ^= random.random(count - 2) < np.where(plan.in_air[1:-1], 0.12, 0.012)
    seconds = plan.seconds + plan.in_air * (random.random(count) < 0.03) * random.exponential(0.3, count)
    order = np.arange(count)
    if count > 10 and random.random() < 0.3:
        at = int(random.integers(1, count - 3))
        order = np.r_[order[:at], order[at + 2 :]] if random.random() < 0.5 else np.r_[order[: at + 2], order[at:]]
    plan = replace(plan, in_air=in_air, seconds=seconds)
    return replace(plan, **{name: rows[order] for name, rows in vars(plan).items() if np.shape(rows) == (count,)})


def _perform(plan: _Plan, halting: float, random: Random) -> tuple[NDArray[np.complex128], Floats, Floats]:
    """The tip's path, its pressure (zero in the air) and the pen's angles, at RATE_HZ."""
    edges = np.r_[0, plan.seconds.cumsum()]
    count = int(edges[-1] * RATE_HZ)

    def ripple(low_hz: float, high_hz: float) -> Floats:
        turns = np.arange(count)[:, None] / RATE_HZ * random.uniform(low_hz, high_hz, 8) + random.random(8)
        return np.sin(2 * np.pi * turns).sum(axis=1) / 2

    # A hand that is guided by eye advances in small surges.
    clock = np.exp(min(halting, 0.5) * ripple(2.5, 9)).cumsum()
    clock *= edges[-1] / clock[-1]
    median = plan.overlaps * np.minimum(plan.seconds, 2.5 * np.median(plan.seconds)) / plan.skews
    since = clock[:, None] - (edges[:-1] + plan.seconds / 2 - median)
    done = ndtr(np.log(np.maximum(since, 1e-9) / median) / plan.skews)
    bends = np.where(np.abs(plan.bends) < 1e-3, 1e-3, np.clip(plan.bends, -4, 4))
    path = (plan.steps * np.expm1(1j * bends * done) / np.expm1(1j * bends)).sum(axis=1)
    path += 0.005 * (1 + 3 * halting) * (ripple(6, 14) + 1j * ripple(6, 14))
    down = ~plan.in_air[np.minimum(np.searchsorted(edges, clock) - 1, len(plan.steps) - 1)]
    rise = np.gradient(path.imag)
    level = np.interp(clock, edges[:-1] + plan.seconds / 2, plan.pressures) + 0.025 * ripple(3, 12)
    contact = np.convolve(down, np.hanning(21) / 10, "same")
    pressure = np.exp(level - plan.downstroke_pressure * np.tanh(rise / rise.std())) * contact**2 * down
    path = (path - path.mean()) / max(np.ptp(path.real), np.ptp(path.imag))
    lean = np.c_[
        -14 * path.real + 20 * path.imag + 1.5 * ripple(0.3, 4), -5 * path.real - 18 * path.imag + ripple(0.3, 4)
    ]
    return path, np.minimum(pressure, 1), plan.grip_deg + lean


def _record(path: NDArray[np.complex128], pressure: Floats, angles: Floats, tablet: Tablet, random: Random) -> PenTrace:
    fine = np.arange(len(path)) / RATE_HZ
    t = np.arange(random.random(), fine[-1] * tablet.rate_hz) / tablet.rate_hz
    t = t[np.interp(t, fine, pressure > 0) == 1]
    placed = np.interp(t, fine, path) * tablet.points_across
    channels = {
        name: np.rint(values + random.normal(0, tablet.jitter_points, len(t)))
        for name, values in (("x", placed.real), ("y", placed.imag))
    }
    if tablet.pressure_gamma:
        channels["pressure"] = np.ceil(1023 * np.interp(t, fine, pressure) ** tablet.pressure_gamma)
        channels["azimuth"], channels["altitude"] = (np.rint(np.interp(t, fine, angle)) for angle in angles.T)
    t = np.round(t, 4)
    if not tablet.inertial:
        return PenTrace(t, channels)
    every = RATE_HZ // INERTIAL_RATE_HZ
    sensed = dict(zip(("ax", "ay", "az", "gx", "gy", "gz"), _inertial(path, pressure, angles, random)[::every].T))
    rows = np.union1d(t, np.round(fine[::every], 4))
    merged = {}
    for times, stream in ((t, channels), (np.round(fine[::every], 4), sensed)):
        for name, values in stream.items():
            merged[name] = np.full(len(rows), np.nan)
            merged[name][np.searchsorted(rows, times)] = np.round(values, 4)
    return PenTrace(rows, merged)


def _inertial(path: NDArray[np.complex128], pressure: Floats, angles: Floats, random: Random) -> Floats:
    """What an accelerometer (g) and a gyroscope (deg/s) in the pen would read, in the pen's own axes."""
    height = 0.002 * np.convolve(pressure == 0, np.hanning(21) / 10, "same")
    place = np.c_[path.real * SIDE_M, path.imag * SIDE_M, height]
    force = np.gradient(np.gradient(place, axis=0), axis=0) * RATE_HZ**2 / 9.81 + [0, 0, 1]
    azimuth, altitude = np.radians(angles.T)
    along = np.c_[np.cos(altitude) * np.cos(azimuth), np.cos(altitude) * np.sin(azimuth), np.sin(altitude)]
    across = np.c_[-np.sin(azimuth), np.cos(azimuth), np.zeros(len(path))]
    axes = np.stack([across, np.cross(along, across), along], axis=1)
    turning, raising = np.hsplit(np.gradient(angles, axis=0) * RATE_HZ, 2)
    spin = turning * [0, 0, 1] - raising * across
    readings = np.c_[np.einsum("tij,tj->ti", axes, force), np.einsum("tij,tj->ti", axes, spin)]
    return readings + random.normal(0, [0.01] * 3 + [1.0] * 3, readings.shape)
