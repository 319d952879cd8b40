"""Tells a copy of a pen recording by its ink, whatever its timing, rate and linear map.

A hand that signs again misses each stroke's aim a little, so its ink drifts off the earlier one for a stroke at a time.
A copy's lies on it, or scatters about it by noise and coarse sampling. So a gap counts only as far as it is a drift.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mmsign.operators.features import Features
from mmsign.operators.matching.ink import Track, ink_points, without_dots
from mmsign.operators.matching.overlay import MARGIN, STRIDE, first_places, overlay, path_curve
from mmsign.operators.pen.corners import Corners, without_corners
from mmsign.operators.pen.dots import without_end_strokes
from mmsign.operators.series import Doubles, quantile, slope, smooth
from mmsign.operators.simd import LANES

POINTS = 63 * STRIDE + 1
PLACES = (POINTS - 1) * STRIDE + 1
FULL_SCALE = 32767
STORED = np.dtype([("path", "<i2", (2, POINTS)), ("inked", "u1", -(-POINTS // 8))])
SHORTLISTS = ((24, 1), (3, 3))
"""So many of the nearest are kept, after so many rounds of overlaying a quarter of their points."""
FINE_ROUNDS = 4
LEAST_COVERED = 0.4
"""Of the earlier ink, which must lie between a copy's ends."""
FEWEST_ON_PAPER = 32
"""Points. A recording that has fewer of them on the paper is judged by its path through the air too."""
MOSTLY_ON_PAPER, REFITS = 0.85, 2
"""Where more is missing, the lines through the air have pulled the map aside, and it is fitted again without them."""
DRIFT_ROWS, FEWEST_POINTS_A_KNOT = 7, 4
"""A drift is free to change about once a stroke."""
DRIFT_DAMPING = 0.05
LONGEST_DWELL, WIDEST_GAP = 4, 5
"""In medians. No pause weighs more, and no stray point counts for more."""
GAPS, MOST_DRIFT = (3e-4, 5e-4, 9e-4, 2e-3, 3e-3), (1.0, 0.83, 0.69, 0.57, 0.5)
"""By the RMS gap, as a share of the ink's length: the most of its square that is drift in a copy. None is wider."""

HALF_TURNS, GAP_FACTORS = (25, 60, 120), (1, 2.4, 8)
"""Ink turns half round about once a stroke. With more strokes, a hand's misses are a smaller share of its length;
and with very many, a mark's points are too few to count them all or to show a drift."""

FEW_HALF_TURNS, DRIFT_TAKEN_UP = (8, 14), (0.12, 0)
"""With few strokes, the linear map takes up part of a fresh signature's drift."""
PART_RESERVE = 0.15
"""Less drift is allowed to a signature without its end strokes, or that second try would add to the false alarms."""


class InkPrint:
    def __init__(self, features: Features, corners: Corners | None = None) -> None:
        """`corners` saves looking for them again, if they are those of the track without its dots."""
        self._track = without_dots(features.track)
        self._corners = corners if corners and corners.track is self._track else Corners(self._track)
        self._as_recorded = _Reading(self._track)
        self.stored = self._as_recorded.stored()

    def copied_from(self, earlier: Sequence[bytes]) -> int | None:
        """The index of the `stored` ink that this is a copy of, if any."""
        stored = np.frombuffer(b"".join(earlier), STORED)
        paths = stored["path"] * np.float32(1 / FULL_SCALE)
        inked = np.unpackbits(stored["inked"], axis=1, count=POINTS).view(bool)
        found = self._as_recorded.copied_from(paths, inked)
        if found is None and (spacing := self._corners.spacing):
            found = _Reading(without_corners(self._track, spacing)).copied_from(paths, inked)
        if found is not None or not (parts := without_end_strokes(self._track)):
            return found
        # A fresh signature is most like the earlier ones whole, so this seldom costs a second search.
        readings = [self._as_recorded, *(_Reading(without_dots(part)) for part in parts)]
        nearest = max(readings, key=lambda reading: reading.likeness(paths))
        return None if nearest is self._as_recorded else nearest.copied_from(paths, inked, PART_RESERVE)


class _Reading:
    """The ink of one way to read a track."""

    def __init__(self, track: Track) -> None:
        self._ink = ink_points(track, PLACES)

    def stored(self) -> bytes:
        stored = np.zeros((), STORED)
        stored["path"] = np.rint(self._ink.path[:, ::STRIDE].clip(-1, 1) * FULL_SCALE)
        stored["inked"] = np.packbits(self._ink.inked[::STRIDE])
        return stored.tobytes()

    def likeness(self, paths: NDArray[np.float32]) -> float:
        """The best correlation with any of the paths, from end to end, under a turn or mirror image."""
        own = self._ink.path[:, ::STRIDE].astype(np.float32)
        (xx, xy), (yx, yy) = (paths.reshape(-1, POINTS) @ own.T).reshape(-1, 2, 2).transpose(1, 2, 0)
        products = np.maximum(np.hypot(xx + yy, xy - yx), np.hypot(xx - yy, xy + yx))
        return float(np.max(products / np.sqrt(np.einsum("pat,pat->p", paths, paths) * np.vdot(own, own) + 1e-30)))

    def copied_from(self, paths: NDArray[np.float32], inked: NDArray[np.bool_], reserve: float = 0) -> int | None:
        nearest, rough = self._shortlist(paths, inked)
        between = [np.interp(np.arange(POINTS), np.arange(0, POINTS, STRIDE), one - MARGIN) for one in rough]
        places = np.rint(np.array(between) * STRIDE + MARGIN).astype(np.intp)
        curve = path_curve(self._ink.path)
        gaps = overlay(paths[nearest], inked[nearest], curve, places, 2 * LANES, FINE_ROUNDS)
        best = _by_nearness(gaps)[0]
        index, gaps, places = int(nearest[best]), gaps[best], places[best]
        covered = ~np.isnan(gaps)
        if covered.sum() <= LEAST_COVERED * inked[index].sum():
            return None
        for _ in range(REFITS):
            on_paper = covered & self._ink.inked[_unpadded(places)]
            if FEWEST_ON_PAPER <= on_paper.sum() < MOSTLY_ON_PAPER * covered.sum():
                gaps = overlay(paths[index][None], on_paper[None], curve, places[None], 2 * LANES, REFITS)[0]
        places, covered = _unpadded(places), ~np.isnan(gaps)
        on_paper = covered & self._ink.inked[places]
        shared = on_paper if on_paper.sum() >= FEWEST_ON_PAPER else covered
        if not shared.any():
            return None
        gaps, dwell, headings = self._across_ink(gaps[shared].astype(float), places[shared])
        most = _most_drift(math.sqrt(dwell @ gaps**2 / dwell.sum()), paths[index]) - reserve
        # No drift is less than none, and most fresh signatures are too far off to be allowed any.
        return index if most >= 0 and _drift(gaps, dwell, headings) <= most else None

    def _shortlist(self, paths: NDArray[np.float32], inked: NDArray[np.bool_]) -> tuple[NDArray, NDArray]:
        """The indices of the nearest paths, and where every STRIDE-th of their points lies among this ink's points."""
        own = np.ascontiguousarray(self._ink.path[:, ::STRIDE], np.float32)
        kept, places = np.arange(len(paths)), first_places(paths, own)
        curve, paths, inked = path_curve(own), paths[..., ::STRIDE], inked[:, ::STRIDE]
        for size, rounds in SHORTLISTS:
            gaps = overlay(np.ascontiguousarray(paths[kept]), inked[kept].copy(), curve, places, LANES, rounds)
            best = _by_nearness(gaps)[:size]
            kept, places = kept[best], places[best]
        return kept, places

    def _across_ink(self, gaps: Doubles, places: NDArray[np.intp]) -> tuple[Doubles, Doubles, Doubles]:
        """The gaps that no smoothing explains, the rows spent at each, and the [axis, gap] directions of the ink."""
        pace, headings = slope(self._ink.rows)[places], slope(self._ink.path.T)
        dwell = STRIDE * np.minimum(pace, LONGEST_DWELL * quantile(pace))
        weights = dwell / dwell.sum()
        # Smoothing a recording, as resampling does, cuts each bend by as much as the pen accelerates across it.
        turning, headings = slope(smooth(headings, STRIDE)).take(places, 0).T / pace**2, headings.take(places, 0).T
        headings /= np.hypot(*headings) + 1e-30
        across = _bounded(headings[0] * turning[1] - headings[1] * turning[0], weights)
        gaps = _bounded(gaps, weights)
        return gaps - across * (weights @ (gaps * across)) / (weights @ across**2 + 1e-60), dwell, headings


def _drift(gaps: Doubles, dwell: Doubles, headings: Doubles) -> float:
    """The share of the gaps' square over time that a slowly changing shift of the ink explains."""
    knots, weights = int(min(dwell.sum() / DRIFT_ROWS, len(gaps) / FEWEST_POINTS_A_KNOT)) + 1, dwell / dwell.sum()
    tents = np.maximum(1 - np.abs(knots * weights.cumsum()[:, None] - np.arange(knots + 1)), 0)
    shifts = np.hstack([tents * part[:, None] for part in headings])
    gram = shifts.T @ (shifts * weights[:, None])
    gram += np.eye(len(gram)) * (DRIFT_DAMPING * gram.trace() / len(gram) + 1e-30)
    rest = gaps - shifts @ np.linalg.solve(gram, shifts.T @ (weights * gaps))
    return float(1 - weights @ rest**2 / (weights @ gaps**2 + 1e-30))


def _unpadded(places: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.minimum(np.maximum(places - MARGIN, 0), PLACES - 1)


def _bounded(values: Doubles, weights: Doubles) -> Doubles:
    order = np.argsort(np.abs(values))
    widest = WIDEST_GAP * abs(values[order[np.searchsorted(weights[order].cumsum(), 0.5)]])
    return values.clip(-widest, widest)


def _most_drift(gap: float, earlier: NDArray[np.float32]) -> float:
    steps = np.diff(earlier[0] + 1j * earlier[1])
    half_turns = np.abs(np.angle(steps[1:] * steps[:-1].conj())).sum() / np.pi
    most = np.interp(gap * np.interp(half_turns, HALF_TURNS, GAP_FACTORS), GAPS, MOST_DRIFT, right=-np.inf)
    return float(most - np.interp(half_turns, FEW_HALF_TURNS, DRIFT_TAKEN_UP))


def _by_nearness(gaps: NDArray[np.float32]) -> NDArray[np.intp]:
    """Orders the rows of [path, point] gaps. Roots keep a few wide ones from hiding that all the rest fits."""
    found = np.isfinite(gaps)
    return np.argsort((np.sqrt(np.abs(gaps)).sum(axis=1, where=found) + 1e-9) / (found.sum(axis=1) + 1e-30))
