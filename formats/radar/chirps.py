"""What every settings format shares: the chip's table of chirps, and the loop that a frame makes of them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

from mmsign.formats.errors import InputError
from mmsign.formats.radar.profile import MAX_CHIRPS_PER_LOOP, MAX_LOOPS

TABLE_CHIRPS = 512
SUB_FRAMES = "sub-frames or bursts (advanced frames) mix several timings in one stream; record with one plain frame"
CONTINUOUS = "continuous mode has no chirps; record with plain frames"
ADVANCED_CHIRPS = "advanced chirps vary by look-up tables, which are not read; record with plain frames"

Shape = TypeVar("Shape")


class Chirps(NamedTuple):
    """Equal entries of the chip's table, from `first` to `last`."""

    first: int
    last: int
    profile_id: int
    varies: bool
    """Whether frequency, slope or timing differ from the profile's."""
    tx_mask: int


class Frame(NamedTuple):
    """The table's entries from `first` to `last`, sent `loops` times over."""

    first: int
    last: int
    loops: int
    period_s: float
    planned_frames: int


class Loop(NamedTuple):
    profile_id: int
    tx_masks: tuple[int, ...]
    repeats: int
    """In one frame."""


def shortest_loop(table: Iterable[Chirps], frame: Frame, *, phase_coded: bool) -> Loop:
    """A frame may list a chirp, or a round of transmitters, many times over. That is the same as more loops.

    Phase codes (BPM, DDMA) tell chirps apart that the table shows as equal, so those stay channels of their own.
    """
    chirps = _listed(table, frame)
    if len({chirp.profile_id for chirp in chirps}) > 1 or any(chirp.varies for chirp in chirps):
        raise InputError("undecodable", "the frame's chirps differ in shape; record with one profile and no variations")
    masks = tuple(chirp.tx_mask for chirp in chirps)
    for length in range(len(masks) if phase_coded else 1, MAX_CHIRPS_PER_LOOP + 1):
        rounds = len(masks) // length
        if masks[:length] * rounds == masks and (rounds == 1 or rounds * frame.loops <= MAX_LOOPS):
            return Loop(chirps[0].profile_id, masks[:length], rounds * frame.loops)
    raise InputError(
        "undecodable",
        f"{frame.loops} loops of {len(masks)} {'phase-coded ' if phase_coded else ''}chirps do not come to "
        f"{MAX_LOOPS:,} or fewer equal loops of up to {MAX_CHIRPS_PER_LOOP}; record with a shorter loop",
    )


def _listed(table: Iterable[Chirps], frame: Frame) -> list[Chirps]:
    """The frame's chirps in time order. A later definition replaces an earlier one."""
    if not 0 <= frame.first <= frame.last < TABLE_CHIRPS:
        raise ValueError(f"the frame runs from chirp {frame.first} to {frame.last}")
    entries: list[Chirps | None] = [None] * TABLE_CHIRPS
    for chirps in table:
        first, stop = max(chirps.first, 0), max(min(chirps.last + 1, TABLE_CHIRPS), 0)
        entries[first:stop] = [chirps] * (stop - first)
    used = entries[frame.first : frame.last + 1]
    if None in used:
        raise KeyError(f"chirp {frame.first + used.index(None)}, which the frame uses")
    return [chirps for chirps in used if chirps]


def profile_of(loop: Loop, profiles: Mapping[int, Shape]) -> Shape:
    if loop.profile_id not in profiles:
        raise KeyError(f"profile {loop.profile_id}, which the chirps use")
    return profiles[loop.profile_id]


def chip_unit(start_ghz: float) -> float:
    """A chip counts frequency in so many GHz over 2^26, and slope in 900 million of those a second."""
    return 2.7 if start_ghz < 70 else 3.6
