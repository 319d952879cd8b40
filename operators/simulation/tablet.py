"""How a tablet, and an inertial pen, record a hand's motion."""

from dataclasses import dataclass

import numpy as np

from mmsign.formats.pen.trace import PenTrace
from mmsign.operators.simulation.distributions import Floats, LogNormal, Random
from mmsign.operators.simulation.hand import RATE_HZ, TOUCHING_DOWN, PenMotion

RATES_HZ = [30, 40, 60, 60, 75, 100, 100, 100, 120, 133, 200]
FEWEST_POINTS_ACROSS, MOST_POINTS_ACROSS = 250, 8000
PRESSURE_SHARE, PRESSURE_GAMMA, PRESSURE_LEVELS = 0.65, LogNormal(1, 0.3), 1023
DECIMALS = 4
INERTIAL_RATE_HZ = 50
SIDE_M, LIFT_M = 0.04, 0.002
"""The signature's longer side and a lift's height, as inertial channels assume them."""
GRAVITY_M_PER_S2 = 9.81
INERTIAL_NOISE = {"ax": 0.01, "ay": 0.01, "az": 0.01, "gx": 1.0, "gy": 1.0, "gz": 1.0}
"""In g, and in degrees a second."""


@dataclass(frozen=True)
class Tablet:
    rate_hz: float = 100
    points_across: float = 4000
    """Its resolution, over the signature's longer side."""
    jitter_points: float = 0.5
    pressure_gamma: float | None = 1.0
    """None where it senses neither pressure nor tilt."""
    inertial: bool = True

    @staticmethod
    def drawn(random: Random) -> "Tablet":
        """One of the many that a site might have."""
        return Tablet(
            rate_hz=float(random.choice(RATES_HZ)),
            points_across=float(np.exp(random.uniform(np.log(FEWEST_POINTS_ACROSS), np.log(MOST_POINTS_ACROSS)))),
            jitter_points=random.uniform(0, 1),
            pressure_gamma=float(PRESSURE_GAMMA.draw(random)) if random.random() < PRESSURE_SHARE else None,
            inertial=False,
        )

    def record(self, motion: PenMotion, random: Random) -> PenTrace:
        fine = np.arange(len(motion.path)) / RATE_HZ
        t = np.arange(random.random(), fine[-1] * self.rate_hz) / self.rate_hz
        t = t[np.interp(t, fine, motion.pressure > 0) == 1]
        placed = np.interp(t, fine, motion.path) * self.points_across
        channels = {
            name: np.rint(values + random.normal(0, self.jitter_points, len(t)))
            for name, values in (("x", placed.real), ("y", placed.imag))
        }
        if self.pressure_gamma:
            channels["pressure"] = np.ceil(PRESSURE_LEVELS * np.interp(t, fine, motion.pressure) ** self.pressure_gamma)
            channels["azimuth"], channels["altitude"] = (np.rint(np.interp(t, fine, a)) for a in motion.angles_deg.T)
        t = np.round(t, DECIMALS)
        if not self.inertial:
            return PenTrace(t, channels)
        every = RATE_HZ // INERTIAL_RATE_HZ
        sensed = dict(zip(INERTIAL_NOISE, _inertial(motion, random)[::every].T))
        return _merged((t, channels), (np.round(fine[::every], DECIMALS), sensed))


def _merged(*streams: tuple[Floats, dict[str, Floats]]) -> PenTrace:
    rows, merged = np.unique(np.concatenate([times for times, _ in streams])), {}
    for times, stream in streams:
        for name, values in stream.items():
            merged[name] = np.full(len(rows), np.nan)
            merged[name][np.searchsorted(rows, times)] = np.round(values, DECIMALS)
    return PenTrace(rows, merged)


def _inertial(motion: PenMotion, random: Random) -> Floats:
    """What an accelerometer (g) and a gyroscope (deg/s) in the pen would read, in the pen's own axes."""
    path, pressure, angles = motion
    place = np.c_[path.real * SIDE_M, path.imag * SIDE_M, LIFT_M * np.convolve(pressure == 0, TOUCHING_DOWN, "same")]
    force = np.gradient(np.gradient(place, axis=0), axis=0) * RATE_HZ**2 / GRAVITY_M_PER_S2 + [0, 0, 1]
    azimuth, altitude = np.radians(angles.T)
    along = np.c_[np.cos(altitude) * np.cos(azimuth), np.cos(altitude) * np.sin(azimuth), np.sin(altitude)]
    across = np.c_[-np.sin(azimuth), np.cos(azimuth), np.zeros(len(path))]
    axes = np.stack([across, np.cross(along, across), along], axis=1)
    turning, raising = np.hsplit(np.gradient(angles, axis=0) * RATE_HZ, 2)
    spin = turning * [0, 0, 1] - raising * across
    readings = np.c_[np.einsum("tij,tj->ti", axes, force), np.einsum("tij,tj->ti", axes, spin)]
    return readings + random.normal(0, list(INERTIAL_NOISE.values()), readings.shape)
