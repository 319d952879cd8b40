"""A pen trace on an even 100 Hz clock, whatever its device's rates, gaps and clock faults."""

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import PoorSignature
from mmsign.formats.pen.trace import PEN_CHANNELS, PenTrace
from mmsign.operators.pen.clock import LIFT_STEPS, evened_clock, mended_clock
from mmsign.operators.series import TRACK_RATE_HZ, cubic, quantile, runs

PEN_TRACK = {name: column for column, name in enumerate((*PEN_CHANNELS, "rate_hz"))}
"""A pen track's columns. A channel that is missing or constant is NaN throughout.

The last is the device's own rate, the same in every row. Recipe r1 lacks it.
"""
FEWEST_POINTS = 8
SHORTEST_S = 0.2
SLOWEST_RATE_HZ = 24
"""A hand's motion reaches to about 12 Hz. Below twice that, a forger's cannot be told from the signer's."""
FEWEST_STEPS_ACROSS = 40
"""Of the device's smallest step, along the signature's longer side."""
SLOPE_REACH_S = 0.06
"""Across a lift, the pen's speed at either end says little about the middle."""
SPLINE_ROUNDS = 4
EVEN_CHANGE, SHORTEST_DRAWN_LIFT_S = 0.015, 0.045
"""No hand keeps its velocity within this share from point to point for so long."""
MOST_IN_AIR = 0.7
"""Of the time. A recording with more straight motion is made of lines."""


def pen_track(trace: PenTrace, *, any_device: bool = True) -> NDArray[np.float32]:
    """From the first touch to the last lift. Positions are centred and scaled so that the longer side is one.

    Recipe r1 is without `any_device`, which evens the clock, fills in slow rates by a spline and refuses the slowest.
    """
    placed = ~np.isnan(trace.channels["x"])
    # Each axis lies in one piece, since NumPy is slow to reduce along a short one.
    xy, raw_t = np.array([trace.channels["x"][placed], trace.channels["y"][placed]]).T, trace.t[placed]
    is_new = np.concatenate([[True], (raw_t[1:] != raw_t[:-1]) | (xy[1:] != xy[:-1]).any(axis=1)])
    xy, raw_t = _chosen(xy, is_new), raw_t[is_new]
    if _is_dot(xy):
        raise PoorSignature("single_dot", "the signature is a dot, or has too few points to show any motion")
    t = evened_clock(mended_clock(raw_t), xy) if any_device else mended_clock(raw_t)
    if (step := quantile(np.diff(t))) < 1e-7:
        raise PoorSignature("no_time", "most points have all but the same time")
    down = _on_paper(trace, raw_t, step)
    if any_device and down.all() and np.diff(t).max() < LIFT_STEPS * step:
        down = ~_drawn_lifts(xy, step)
    # Only some tablets see the pen hover, so its path through the air is always drawn, never measured.
    inked, xy = t[down], _chosen(xy, down)
    if _is_dot(xy):
        raise PoorSignature("single_dot", "the pen touched the surface at one spot at most")
    if inked[-1] - inked[0] < SHORTEST_S:
        raise PoorSignature("too_short", f"the signature lasts {inked[-1] - inked[0]:.3g} s, under {SHORTEST_S} s")
    least, most = xy.min(axis=0), xy.max(axis=0)
    side = (most - least).max()
    if any_device:
        _refuse_coarse(xy, side, step)
    grid = inked[0] + np.arange(int((inked[-1] - inked[0]) * TRACK_RATE_HZ + 1e-3) + 1) / TRACK_RATE_HZ
    track = np.full((len(grid), len(PEN_TRACK)), np.nan, np.float32)
    track[:, :2] = _smooth_path(inked, (xy - (most + least) / 2) / side, grid, step, any_device)
    track[:, PEN_TRACK["rate_hz"]] = 1 / step
    after = inked[1:-1].searchsorted(grid) + 1
    lifted = (np.diff(inked) > LIFT_STEPS * max(step, 0.01)) | (np.diff(np.flatnonzero(down)) > 1)
    inside = np.minimum(grid - inked[after - 1], inked[after] - grid) > 0.4 / TRACK_RATE_HZ
    track[:, PEN_TRACK["pen_down"]] = ~(lifted[after - 1] & inside)
    for name in trace.channels.keys() - {"x", "y", "pen_down"}:
        known = ~np.isnan(values := trace.channels[name])
        if any_device and name == "pressure" and _is_constant(values[values > 0]):
            continue  # A mouse or a finger only says whether it is down.
        if known.any() and not _is_constant(values[known]):
            if (known == placed).all():
                times, values = t, values[placed][is_new]
            else:
                times = np.maximum.accumulate(trace.t[known])
                times, values = times + np.interp(times, np.maximum.accumulate(raw_t), t - raw_t), values[known]
            track[:, PEN_TRACK[name]] = np.interp(grid, times, values)
    return track if any_device else track[:, : len(PEN_CHANNELS)].copy()


def _chosen(xy: NDArray[np.float64], rows: NDArray[np.bool_]) -> NDArray[np.float64]:
    return xy.T.compress(rows, axis=1).T


def _is_constant(values: NDArray[np.float64]) -> bool:
    return bool(len(values) and (values == values[0]).all())


def _is_dot(xy: NDArray[np.float64]) -> bool:
    return len(xy) < FEWEST_POINTS or _is_constant(xy)


def _refuse_coarse(xy: NDArray[np.float64], side: float, step: float) -> None:
    if step * SLOWEST_RATE_HZ > 1:
        message = f"the device gave {1 / step:.3g} points a second, too few to judge; it needs {SLOWEST_RATE_HZ}"
        raise PoorSignature("too_coarse", message)
    moves = np.abs(np.diff(xy, axis=0)).max(axis=1)
    if (across := side / moves[moves > 0].min()) < FEWEST_STEPS_ACROSS and _is_on_grid(moves):
        message = f"the signature is {across:.0f} of the device's steps wide, too few to judge; sign larger"
        raise PoorSignature("too_coarse", message)


def _is_on_grid(moves: NDArray[np.float64]) -> bool:
    multiples = moves / moves[moves > 0].min()
    return bool(np.allclose(multiples, multiples.round(), atol=0.02) and np.median(multiples) <= 1)


def _drawn_lifts(xy: NDArray[np.float64], step: float) -> NDArray[np.bool_]:
    """The points that a resampler put on a straight line through a lift, in a recording that shows no lift."""
    moves, drawn = np.diff(xy, axis=0), np.zeros(len(xy), bool)
    sizes, changes = np.hypot(*moves[1:].T), np.hypot(*np.diff(moves, axis=0).T)
    for start, stop in runs(changes < EVEN_CHANGE * sizes):
        if (stop - start + 1) * step >= SHORTEST_DRAWN_LIFT_S:
            drawn[start : stop + 2] = True
    drawn[[0, -1]] = False
    return drawn if drawn.mean() < MOST_IN_AIR else np.zeros(len(xy), bool)


def _on_paper(trace: PenTrace, t: NDArray[np.float64], step: float) -> NDArray[np.bool_]:
    for name in ("pen_down", "pressure"):
        values = trace.channels.get(name, np.empty(0))
        known = ~np.isnan(values)
        if (values[known] > 0).any() or (name == "pen_down" and known.any()):
            times, values = np.maximum.accumulate(trace.t[known]), values[known]
            same_rows = len(times) == len(t) and np.array_equal(trace.t[known], t)
            down = (values if same_rows else values[np.maximum(np.searchsorted(times, t, "right") - 1, 0)]) > 0
            # Some files mark a stroke's first point with a zero.
            opens_stroke = np.concatenate([[True], np.diff(t[:-1]) > LIFT_STEPS * step, [False]])
            opens_stroke[:-1] &= down[1:]
            return down | opens_stroke
    return np.ones(len(t), bool)


def _smooth_path(
    t: NDArray[np.float64], xy: NDArray[np.float64], grid: NDArray[np.float64], step: float, any_device: bool
) -> NDArray[np.float64]:
    """Cubic between samples, so that a slow tablet gives no corners; averaged over the samples of a fast one."""
    substeps = min(max(round(1 / (TRACK_RATE_HZ * step)), 1), 8)
    at = (grid[:, None] + ((np.arange(substeps) + 0.5) / substeps - 0.5) / TRACK_RATE_HZ).ravel()
    reach, rounds = (SLOPE_REACH_S, SPLINE_ROUNDS) if any_device else (max(6 * step, SLOPE_REACH_S), 0)
    return cubic(t, xy, at, reach, rounds).reshape(len(grid), substeps, 2).sum(axis=1) / substeps
