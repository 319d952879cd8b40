"""The places before a radar where a signer enrolled, and the one that a questioned signature was made in.

A radar sees the motion along its line of sight, so a signature made off to one side is another signal. References
from two places therefore make a signer look unsteady, which lets forgeries in, and each place is judged on its own.
"""

import math
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from mmsign.formats.errors import PoorSignature
from mmsign.operators.features import Features
from mmsign.operators.radar.placement import Placement, way_to
from mmsign.operators.radar.settings import FrontEndSettings
from mmsign.operators.radar.track import RADAR_TRACK

HARMLESS_TURN_DEG = 13.0
"""7 cm aside at 30 cm. Up to here a signature is accepted more often than not, and beyond it soon no longer."""
ERRORS_TO_ASK, ERRORS_TO_SPLIT = 3.5, 4.5
"""Standard errors by which two bearings must differ, so that a box that stood still is hardly ever called moved.
References are split in many ways on trial, so that takes more."""
TORSO_FROM_M = FrontEndSettings().torso_from_m
"""Any nearer range does as well as the enrolled one. From here on the body mixes into the hand's echo."""
LEAST_FARTHER_M = 0.05
SIDES = {"left": " (left is where the signature starts)", "right": " (right is where the signature ends)"}
"""For those who write from right to left."""


class Place(NamedTuple):
    """Where some signatures were made, on average."""

    signatures: int
    range_m: float
    bearing_deg: float
    """NaN where the radar gives none."""
    bearing_error_deg: float
    """Of one signature."""
    sweep: float
    """Positive if the bearing rises as the signature goes on."""

    def turned_from(self, other: "Place", errors: float) -> float:
        """Over one if the two bearings differ for certain, and by enough to matter."""
        # The smaller party counts as one signature, since it may have been picked out for its errors.
        fewer, more = sorted((self, other))
        error_deg = math.hypot(fewer.bearing_error_deg, more.bearing_error_deg / math.sqrt(more.signatures))
        return abs(self.bearing_deg - other.bearing_deg) / max(HARMLESS_TURN_DEG, errors * error_deg)

    def is_beyond(self, other: "Place") -> bool:
        """As far off as the signer's body may be, and clearly farther than the other."""
        return self.range_m > max(TORSO_FROM_M, other.range_m + LEAST_FARTHER_M)


def place_of(features: Features) -> Place | None:
    """None for a pen, and for the rows of a feature store."""
    if (hand := features.placement) is None:
        return None
    bearings = features.track[:, RADAR_TRACK["bearing_rad"]]
    sweep = float(bearings @ np.linspace(-1, 1, len(bearings))) / len(bearings)
    bearing_deg = math.nan if hand.bearing_deg is None else hand.bearing_deg
    return Place(1, hand.range_m, bearing_deg, hand.bearing_error_deg, sweep)


def centre(places: Sequence[Place | None]) -> Place:
    """Of single signatures, of which some must have a place. Those with a bearing say where it is."""
    known = [place for place in places if place]
    located = [place for place in known if not math.isnan(place.bearing_deg)] or known
    return Place(len(places), *(sum(values) / len(located) for values in list(zip(*located))[1:]))


def group_by_place(places: Sequence[Place | None]) -> list[list[int]]:
    """Which signatures were made together, the largest group first. Those of which too little is known go with it."""
    groups = [list(range(len(places)))]
    for axis, are_apart in (
        (attrgetter("bearing_deg"), lambda one, other: one.turned_from(other, ERRORS_TO_SPLIT) > 1),
        (attrgetter("range_m"), lambda nearer, farther: farther.is_beyond(nearer)),
    ):
        groups = [part for group in groups for part in _split({at: places[at] for at in group}, axis, are_apart)]
    return sorted(map(sorted, groups), key=len, reverse=True)


def are_of_one_place(signatures: Sequence[Features]) -> bool:
    return len(group_by_place([place_of(one) for one in signatures])) == 1


def matching_place(places: Sequence[Place], hand: Place | None) -> int:
    """The place to judge a signature in, the first being the usual one. Raises PoorSignature if it was made in none.

    The answer rests on where the hand was and never on a score, so it tells a forger nothing of their forgery.
    """
    if hand is None:
        return 0
    turns = np.nan_to_num([hand.turned_from(place, ERRORS_TO_ASK) for place in places]).tolist()
    misfits = [(turn > 1 or hand.is_beyond(place), place.is_beyond(hand), turn) for turn, place in zip(turns, places)]
    best = misfits.index(min(misfits))
    if misfits[best][0]:
        raise PoorSignature("misplaced", _way_back(hand, places[best]))
    return best


def _split(
    places: dict[int, Place | None], axis: Callable[[Place], float], are_apart: Callable[[Place, Place], bool]
) -> list[list[int]]:
    """Cuts signatures along one axis, at the widest gap whose two sides are apart, and then each side again."""
    known = {at: place for at, place in places.items() if place and not math.isnan(axis(place))}
    order = sorted(known, key=lambda at: axis(known[at]))
    ordered = [known[at] for at in order]
    cuts = [cut for cut in range(1, len(order)) if are_apart(centre(ordered[:cut]), centre(ordered[cut:]))]
    if not cuts:
        return [list(places)]
    cut = max(cuts, key=lambda cut: axis(ordered[cut]) - axis(ordered[cut - 1]))
    sides = ({at: places[at] for at in side} for side in (order[:cut], order[cut:]))
    parts = [part for side in sides for part in _split(side, axis, are_apart)]
    max(parts, key=len).extend(at for at in places if at not in known)
    return parts


def _way_back(hand: Place, place: Place) -> str:
    """A board may be mounted either way up, so the references' own direction of writing says which side is left."""
    here, there = (
        Placement(one.range_m, None if math.isnan(one.bearing_deg) else one.bearing_deg, 0.0) for one in (hand, place)
    )
    way = way_to(here.upside_down(), there.upside_down()) if place.sweep > 0 else way_to(here, there)
    return f"{way}, back to the place of enrolment" + "".join(note for side, note in SIDES.items() if side in way)
