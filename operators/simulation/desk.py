"""What a real desk does to a pen signature, and what a forger can cheaply do to a file."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mmsign.formats.pen.trace import PenTrace
from mmsign.operators.pen.clock import LIFT_STEPS
from mmsign.operators.series import cubic
from mmsign.operators.simulation.distributions import Random, Uniform

TAP_AWAY, TAP_APART_S, TAP_S = Uniform(0.65, 1.5), Uniform(0.2, 1.5), Uniform(0.02, 0.1)
"""A stray tap's distance from the middle, in signature widths; its time from the signature; and its own."""


def mapped(trace: PenTrace, random: Random, matrix: list[list[float]]) -> PenTrace:
    x, y = np.array(matrix) @ [trace.channels["x"], trace.channels["y"]]
    return PenTrace(trace.t, trace.channels | {"x": x, "y": y})


def turned(trace: PenTrace, random: Random, degrees: float) -> PenTrace:
    """Either way."""
    turn = np.exp(1j * np.radians(degrees) * random.choice([-1, 1]))
    return mapped(trace, random, [[turn.real, -turn.imag], [turn.imag, turn.real]])


def with_tap(trace: PenTrace, random: Random, *, before: bool) -> PenTrace:
    trace = _placed(trace)
    path, step = trace.channels["x"] + 1j * trace.channels["y"], _step(trace)
    away = TAP_AWAY.draw(random) * max(np.ptp(path.real), np.ptp(path.imag))
    spot = path.mean() + away * np.exp(2j * np.pi * random.random())
    times = TAP_APART_S.draw(random) + np.arange(0, TAP_S.draw(random), step)
    values = {name: float(column.max()) for name, column in trace.channels.items()} | {"x": spot.real, "y": spot.imag}
    at = 0 if before else len(trace.t)
    return PenTrace(
        np.insert(trace.t, at, trace.t[0] - times[::-1] if before else trace.t[-1] + times),
        {name: np.insert(column, at, np.full(len(times), values[name])) for name, column in trace.channels.items()},
    )


def at_rate(trace: PenTrace, random: Random, rate_hz: float, *, through_lifts: bool = False) -> PenTrace:
    """As a slower tablet would have recorded it, or as a plain resampler would, which draws lines `through_lifts`."""
    trace = _placed(trace)
    rising = np.r_[True, np.diff(np.maximum.accumulate(trace.t)) > 0.35 * (step := _step(trace))]
    t, channels = trace.t[rising], {name: column[rising] for name, column in trace.channels.items()}
    at = np.arange(t[0] + random.random() / rate_hz, t[-1], 1 / rate_hz)
    if through_lifts:
        return PenTrace(at, {name: np.interp(at, t, column) for name, column in channels.items()})
    at = at[np.diff(t)[np.searchsorted(t, at, "right") - 1] <= LIFT_STEPS * step]
    x, y = cubic(t, np.c_[channels["x"], channels["y"]], at, reach=np.inf).T
    return PenTrace(at, {name: np.interp(at, t, column) for name, column in channels.items()} | {"x": x, "y": y})


def with_rounded_times(trace: PenTrace, random: Random, tick_s: float) -> PenTrace:
    return PenTrace(np.round(trace.t / tick_s) * tick_s, trace.channels)


def without_pressure(trace: PenTrace) -> PenTrace:
    """The points in the air go with it, as on a device that has none."""
    pressure = trace.channels.get("pressure", np.zeros(len(trace.t)))
    kept = pressure != 0 if (pressure > 0).any() else slice(None)
    return PenTrace(
        trace.t[kept], {name: column[kept] for name, column in trace.channels.items() if name != "pressure"}
    )


def lasting(trace: PenTrace, seconds: float) -> PenTrace:
    """Evenly sped up or slowed down."""
    return PenTrace((trace.t - trace.t[0]) * seconds / np.ptp(trace.t), trace.channels)


def _placed(trace: PenTrace) -> PenTrace:
    """The rows with a position, and the channels that have a value in them all."""
    rows = ~np.isnan(trace.channels["x"])
    channels = {name: column[rows] for name, column in trace.channels.items()}
    return PenTrace(trace.t[rows], {name: column for name, column in channels.items() if not np.isnan(column).any()})


def _step(trace: PenTrace) -> float:
    steps = np.diff(trace.t)
    return float(np.median(steps[steps > 0]))


HARMLESS: dict[str, Callable[..., PenTrace]] = {
    "turned 20 degrees": partial(turned, degrees=20),
    "turned 90 degrees": partial(turned, degrees=90),
    "y downwards": partial(mapped, matrix=[[1, 0], [0, -1]]),
    "y units 1.78 times x's": partial(mapped, matrix=[[1, 0], [0, 1.78]]),
    "a stray tap before": partial(with_tap, before=True),
    "a stray tap after": partial(with_tap, before=False),
    "60 Hz": partial(at_rate, rate_hz=60),
    "60 Hz, drawn through the lifts": partial(at_rate, rate_hz=60, through_lifts=True),
    "times rounded to 16 ms": partial(with_rounded_times, tick_s=0.016),
    "30 Hz": partial(at_rate, rate_hz=30),
}
"""Each takes a trace and `random`."""
