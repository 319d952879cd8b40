"""Finds where frames begin, in the stream of a radar that may have been running before the card.

The card counts bytes from its own start and marks no frame, so only the samples tell. Whatever moves, moves further
in the pause between two frames than between two loops. Until something moves, the edge does not matter.
Nor does it where the pause is too short to show, since the loops then follow one another evenly.
"""

import math
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.radar.capture import Frames
from mmsign.formats.radar.chirp_edges import begins_within_chirp, chirp_words, has_zero_fill
from mmsign.formats.radar.profile import RadarProfile
from mmsign.serving.station.dca1000 import CardError

HELD_S = 3.0
"""Frames wait so long for the edge to show, so that a signature's first strokes are cut rightly too."""
REMEMBERED_S = 3.5
"""Of the frames that were passed on. Longer than the longest pause within a signature."""
NEAR_M = 0.8
"""Farther movers, such as passers-by, are too fast for one loop's step to be smaller than the pause's."""
STEP_OVER_NEIGHBOURS = 3.0
"""In power. A pause of one loop's length makes it 4."""
LEAD_VOTES = 4
SPLIT_LEAD_VOTES = 8
"""A place with this lead over the stream's own start shows that to be wrong, even if others have as many votes."""
CONTEXT_LOOPS = 4
"""A step and its two neighbours span so many."""


def aligned(frames: Iterator[Frames], profile: RadarProfile) -> Iterator[Frames]:
    """Cuts the frames anew at their true edge, or refuses a stream that plainly began elsewhere."""
    if (first := next(frames, None)) is None:
        return
    if begins_within_chirp(profile, first[0]):
        raise _already_running("mid_chirp", "within a chirp")
    frames, held, edge = chain([first], frames), deque[Frames](), None
    if profile.loops > 1 and profile.frame_period_s >= (profile.loops + 1) * profile.loop_s:
        finder, most_held = _EdgeFinder(profile), round(HELD_S / profile.frame_period_s)
        passed_on = deque[Frames](maxlen=round(REMEMBERED_S / profile.frame_period_s))
        for frame in frames:
            held.append(frame)
            if (edge := finder.push(frame[0])) is not None:
                break
            if len(held) > most_held:
                passed_on.append(held.popleft())
                yield passed_on[-1]
        if edge and passed_on and _may_begin_a_signature(passed_on, held, profile):
            raise _already_running("mid_frame", "and the frame's edge showed only after the hand had begun to move")
    yield from _cut_at(edge, chain(held, frames)) if edge else chain(held, frames)


def _already_running(code: str, detail: str) -> CardError:
    message = f"the radar was already running, and the stream began in mid-frame, {detail}"
    return CardError(code, f"{message}; stop the radar, and start it after the card")


def _may_begin_a_signature(passed_on: Sequence[Frames], held: Sequence[Frames], profile: RadarProfile) -> bool:
    """Frames that are cut in two ways must not meet in one signature, nor in the rest that is kept before it."""
    # Imported here, since a thin station otherwise loads no kernels.
    from mmsign.operators.radar.placement import locate_hand
    from mmsign.operators.radar.segmenter import MARGIN_S

    margin = islice(held, math.ceil(MARGIN_S / profile.frame_period_s) + 1)
    return locate_hand(np.concatenate([*passed_on, *margin]), profile) is not None


class _EdgeFinder:
    """Each frame votes for the block where the near echoes take one step far longer than those beside it."""

    def __init__(self, profile: RadarProfile) -> None:
        self._profile, self._blocks = profile, profile.loop_words // chirp_words(profile)
        bins = np.arange(1, min(math.ceil(NEAR_M / profile.range_resolution_m) + 1, profile.samples // 2))
        turns = np.outer(np.arange(profile.samples), bins) / profile.samples * np.sign(profile.slope_hz_per_s)
        self._near = (np.hanning(profile.samples)[:, None] * np.exp(-2j * np.pi * turns)).astype(np.complex64)
        self._before = np.zeros((CONTEXT_LOOPS, profile.loop_words), np.int16)
        self._votes: Counter[int] = Counter()

    def push(self, frame: NDArray[np.int16]) -> int | None:
        """The word at which a frame truly begins, once that is plain."""
        loops, blocks = np.concatenate([self._before, frame]), self._blocks
        self._before = loops[-CONTEXT_LOOPS:]
        if (lost := has_zero_fill(loops)).all():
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
        if votes - rival_votes >= LEAD_VOTES:
            return block * chirp_words(self._profile)
        if votes - self._votes[0] >= SPLIT_LEAD_VOTES:
            raise _already_running("mid_frame", "at a place that its samples leave in doubt")
        return None


def _cut_at(edge: int, frames: Iterator[Frames]) -> Iterator[Frames]:
    earlier = next(frames)
    for frame in frames:
        yield np.concatenate([earlier.ravel()[edge:], frame.ravel()[:edge]]).reshape(frame.shape)
        earlier = frame
