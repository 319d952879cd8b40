"""The places before a radar where a signer enrolled, and the one that a questioned signature was made in.

A radar sees the motion along its line of sight, so a signature made off to one side is another signal. References
from two places therefore make a signer look unsteady, which lets forgeries in, and each place is judged on its own.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmsign.formats.errors import PoorSignature
from mmsign.operators.features import Features
from mmsign.operators.radar.placement import WELL_ASIDE_M, Placement, way_to
from mmsign.operators.radar.settings import FrontEndSettings
from mmsign.operators.radar.track import RADAR_TRACK

HARMLESS_TURN_DEG = 13.0
"""7 cm aside at 30 cm. Up to here a signature is accepted more often than not, and beyond it soon no longer."""
ERRORS_TO_ASK, ERRORS_TO_SPLIT = 3.5, 4.5
"""Standard errors by which two bearings must differ, so that a box that stood still is hardly ever called moved.
References are split in many ways on trial, so that takes more."""
TORSO_FROM_M = FrontEndSettings().torso_from_m
"""Any nearer range does as well as the enrolled one. From here on the body mixes into the hand's echo."""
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
    known = [places[at] for at in _with_bearing(places)] or [place for place in places if place]
    return Place(len(places), *np.mean(np.array(known)[:, 1:], axis=0).tolist())


def group_by_place(places: Sequence[Place | None]) -> list[list[int]]:
    """Which signatures were made together, the largest group first. Those with no bearing go with it."""
    located = _with_bearing(places)
    ordered = sorted((place.bearing_deg, at, place) for at in located if (place := places[at]))
    largest, *others = sorted(_split([(at, place) for _, at, place in ordered]), key=len, reverse=True)
    return [sorted(group) for group in ([*largest, *set(range(len(places))).difference(located)], *others)]


def matching_place(places: Sequence[Place], hand: Place | None) -> int:
    """The place to judge a signature in, the first being the usual one. Raises PoorSignature if it was made in none.

    The answer rests on where the hand was and never on a score, so it tells a forger nothing of their forgery.
    """
    if hand is None:
        return 0
    turns = np.nan_to_num([hand.turned_from(place, ERRORS_TO_ASK) for place in places])
    place = places[nearest := int(turns.argmin())]
    if turns[nearest] > 1 or hand.range_m > max(TORSO_FROM_M, place.range_m + WELL_ASIDE_M):
        raise PoorSignature("misplaced", _way_back(hand, place))
    return nearest


def _with_bearing(places: Sequence[Place | None]) -> list[int]:
    return [at for at, place in enumerate(places) if place and not math.isnan(place.bearing_deg)]


def _split(ordered: list[tuple[int, Place]]) -> list[list[int]]:
    """Cuts signatures, which are in the order of their bearings, at the widest gap whose two sides are two places."""
    places = [place for _, place in ordered]
    sides = {cut: (centre(places[:cut]), centre(places[cut:])) for cut in range(1, len(places))}
    cuts = [cut for cut, (one, other) in sides.items() if one.turned_from(other, ERRORS_TO_SPLIT) > 1]
    if not cuts:
        return [[at for at, _ in ordered]]
    cut = max(cuts, key=lambda cut: places[cut].bearing_deg - places[cut - 1].bearing_deg)
    return _split(ordered[:cut]) + _split(ordered[cut:])


def _way_back(hand: Place, place: Place) -> str:
    """A board may be mounted either way up, so the references' own direction of writing says which side is left."""
    leftwards = -1 if place.sweep > 0 else 1
    here, there = (
        Placement(one.range_m, None if math.isnan(one.bearing_deg) else leftwards * one.bearing_deg, 0.0)
        for one in (hand, place)
    )
    way = way_to(here, there)
    return f"{way}, back to the place of enrolment" + "".join(note for side, note in SIDES.items() if side in way)
