"""Finds where frames begin, in the stream of a radar that may have been running before the card.

The card counts bytes from its own start and marks no frame, so only the samples tell. Whatever moves, moves further
in the pause between two frames than between two loops. Until something moves, the edge does not matter.
"""

import math
from collections import Counter, deque
from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.radar.capture import Frames
from mmsign.formats.radar.profile import RadarProfile
from mmsign.serving.station.dca1000 import CardError

HELD_S = 2.0
"""Frames wait so long for the edge to show, so that a signature's first strokes are cut rightly too."""
NEAR_M = 0.8
"""Farther movers, such as passers-by, are too fast for one loop's step to be smaller than the pause's."""
STEP_OVER_NEIGHBOURS = 3.0
"""In power. A pause of one loop's length makes it 4."""
LEAD_VOTES = 4
CONTEXT_LOOPS = 4
"""A step and its two neighbours span so many."""
LOST_RUN_WORDS = 16
PREDICTED_FROM_WORDS = 32
BREAK_OVER_START, BREAK_OVER_USUAL = 4.0, 8.0
"""In the error's power. Rightly cut chirps stay under 1.5 times the first; the second is out of noise's reach."""


def aligned(frames: Iterator[Frames], profile: RadarProfile) -> Iterator[Frames]:
    """Cuts the frames anew at their true edge. A stream that began within a chirp is refused."""
    if (first := next(frames, None)) is None:
        return
    if begins_within_chirp(first[0], profile):
        raise CardError(
            "mid_chirp",
            "the radar was already running, and the stream began in mid-frame, within a chirp; "
            "stop the radar, and start it after the card",
        )
    frames, held, edge = chain([first], frames), deque[Frames](), None
    if profile.loops >= CONTEXT_LOOPS and profile.frame_period_s >= (profile.loops + 1) * profile.loop_s:
        finder = _EdgeFinder(profile)
        for frame in frames:
            held.append(frame)
            if (edge := finder.push(frame[0])) is not None:
                break
            if len(held) * profile.frame_period_s > HELD_S:
                yield held.popleft()
    yield from _cut_at(edge, chain(held, frames)) if edge else chain(held, frames)


def begins_within_chirp(frame: NDArray[np.int16], profile: RadarProfile) -> bool:
    """A chirp is a sum of tones, so each word follows from those before it, except where a chirp begins."""
    group, intact = 2 * profile.lanes, frame[~_lost_loops(frame)]
    if not len(intact) or profile.loop_words < 2 * PREDICTED_FROM_WORDS * group:
        return False
    loop = intact.mean(axis=0) - intact.mean()
    errors = np.empty_like(loop)
    for first in range(group):  # I and Q lie in groups of words, and each place in one has its own rule.
        at = np.arange(first, len(loop), group)
        earlier = loop[at[:, None] - np.arange(1, PREDICTED_FROM_WORDS + 1)]
        errors[at] = loop[at] - earlier @ np.linalg.lstsq(earlier, loop[at])[0]
    powers = np.convolve((errors**2).reshape(_blocks_per_loop(profile), -1).sum(axis=0), np.ones(group), "valid")
    return bool(powers.max() > max(BREAK_OVER_START * powers[0], BREAK_OVER_USUAL * np.median(powers)))


class _EdgeFinder:
    """Each frame votes for the block where the near echoes take one step far longer than those beside it."""

    def __init__(self, profile: RadarProfile) -> None:
        self._profile, self._blocks = profile, _blocks_per_loop(profile)
        bins = np.arange(1, min(math.ceil(NEAR_M / profile.range_resolution_m) + 1, profile.samples // 2))
        turns = np.outer(np.arange(profile.samples), bins) / profile.samples * np.sign(profile.slope_hz_per_s)
        self._near = (np.hanning(profile.samples)[:, None] * np.exp(-2j * np.pi * turns)).astype(np.complex64)
        self._before = np.zeros((CONTEXT_LOOPS, profile.loop_words), np.int16)
        self._votes: Counter[int] = Counter()

    def push(self, frame: NDArray[np.int16]) -> int | None:
        """The word at which a frame truly begins, once that is plain."""
        loops, blocks = np.concatenate([self._before, frame]), self._blocks
        self._before = loops[-CONTEXT_LOOPS:]
        if (lost := _lost_loops(loops)).all():
            return None
        echoes = self._profile.decode(loops) @ self._near
        moving = echoes[~lost].var(axis=0).mean(axis=0)  # The other range bins would only add noise.
        echoes[lost] = np.nan
        by_block = (np.abs(np.diff(echoes, axis=0)) ** 2 @ moving).reshape(len(loops) - 1, blocks, -1).sum(axis=2)
        steps = np.convolve(by_block.ravel(), np.ones(blocks), "valid")[:-1]
        neighbours = np.maximum(steps[: -2 * blocks], steps[2 * blocks :])
        ratios = np.nan_to_num(steps[blocks:-blocks] / np.maximum(neighbours, 1))
        if ratios.max() < STEP_OVER_NEIGHBOURS:
            return None
        # The first ratio is that of the step into the third loop of the context.
        self._votes[(int(ratios.argmax()) - (CONTEXT_LOOPS - 2) * blocks) % len(ratios)] += 1
        (block, votes), (_, rival_votes) = [*self._votes.most_common(2), (0, 0)][:2]
        return block * self._profile.loop_words // blocks if votes - rival_votes >= LEAD_VOTES else None


def _blocks_per_loop(profile: RadarProfile) -> int:
    """Two lanes carry one receiver's chirp after another's. Four carry them side by side."""
    return profile.channels if profile.lanes == 2 else profile.chirps_per_loop


def _lost_loops(loops: NDArray[np.int16]) -> NDArray[np.bool_]:
    whole = loops[:, : loops.shape[1] - loops.shape[1] % LOST_RUN_WORDS]
    return np.count_nonzero(whole.reshape(len(loops), -1, LOST_RUN_WORDS), axis=2).min(axis=1) == 0


def _cut_at(edge: int, frames: Iterator[Frames]) -> Iterator[Frames]:
    earlier = next(frames)
    for frame in frames:
        yield np.concatenate([earlier.ravel()[edge:], frame.ravel()[:edge]]).reshape(frame.shape)
        earlier = frame
