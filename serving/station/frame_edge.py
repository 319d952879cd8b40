"""Finds where frames begin, in the stream of a radar that may have been running before the card.

The card counts bytes from its own start and marks no frame, so only the samples tell. Whatever moves, moves further
in the pause between two frames than between two loops. Until something moves, the edge does not matter.
Where the pause is too short to show, the stream passes as it is: its loops follow one another almost evenly, though
its receivers may be in another order.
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
TIED_WITHIN = 1.12
"""A receiver whose echo has faded shows no step, so the blocks before and after it look alike. Both get the vote."""
LEAD_VOTES = 4
SPLIT_LEAD_VOTES = 12
"""A place with this lead over the stream's own start shows that to be wrong, even if others have as many votes."""
LONGEST_SUMMED_PAUSE_S = 8e-3
"""A longer one shows in single frames, which tell it from its neighbouring blocks better than the sums do."""
SUMMED_S = 5.0
"""Older frames fade from the sums, so that a long rest does not drown the first strokes."""
FEWEST_SUMMED_LOOPS = 32
"""Fewer places do not show how far noise spreads the sums."""
SUM_OVER_SPREAD, LEAD_OVER_SPREAD = 10.0, 2.2
"""Over the sums' median size: about 6.7 and 1.5 standard deviations."""
MOST_LOG_RATIO, LEAST_SPREAD = 1.5, 0.4
"""So that it takes three frames, and no single jolt is taken for the edge."""
CONTEXT_LOOPS = 4
"""A step and its two neighbours span so many."""


def aligned(frames: Iterator[Frames], profile: RadarProfile) -> Iterator[Frames]:
    """Cuts the frames anew at their true edge, or refuses a stream that plainly began elsewhere."""
    if (first := next(frames, None)) is None:
        return
    if begins_within_chirp(profile, first[0]):
        raise _already_running("mid_chirp", "within a chirp (or these are not its settings)")
    frames, held, edge = chain([first], frames), deque[Frames](), None
    if profile.loops > 1 and profile.pause_s >= profile.loop_s:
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
    """Seeks the block, one chirp's words, at which the near echoes take a longer step than a loop before and after."""

    def __init__(self, profile: RadarProfile) -> None:
        self._profile, self._blocks = profile, profile.loop_words // chirp_words(profile)
        bins = np.arange(1, min(math.ceil(NEAR_M / profile.range_resolution_m) + 1, profile.samples // 2))
        turns = np.outer(np.arange(profile.samples), bins) / profile.samples * np.sign(profile.slope_hz_per_s)
        self._near = (np.hanning(profile.samples)[:, None] * np.exp(-2j * np.pi * turns)).astype(np.complex64)
        self._before = np.zeros((CONTEXT_LOOPS, profile.loop_words), np.int16)
        self._votes: Counter[int] = Counter()
        self._sums = np.zeros(profile.loops * self._blocks)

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
        # The first step with two neighbours is that into the third loop of the context.
        before, own, after = (
            np.roll(np.maximum(part, 1), -(CONTEXT_LOOPS - 2) * blocks)
            for part in (steps[: -2 * blocks], steps[blocks:-blocks], steps[2 * blocks :])
        )
        block = self._faint_edge(np.nan_to_num(np.log(own / np.sqrt(before * after))))
        if block is None:
            block = self._plain_edge(np.nan_to_num(own / np.maximum(before, after)))
        return None if block is None else block * chirp_words(self._profile)

    def _plain_edge(self, ratios: NDArray[np.float64]) -> int | None:
        """Each frame votes for the block whose step is far longer than those beside it."""
        if ratios.max() < STEP_OVER_NEIGHBOURS:
            return None
        self._votes.update(np.flatnonzero(TIED_WITHIN * ratios > ratios.max()).tolist())
        (block, votes), (_, rival_votes) = [*self._votes.most_common(2), (0, 0)][:2]
        if votes - rival_votes >= LEAD_VOTES:
            return block
        if votes - self._votes[0] >= SPLIT_LEAD_VOTES:
            raise _already_running("mid_frame", "at a place that its samples leave in doubt")
        return None

    def _faint_edge(self, log_ratios: NDArray[np.float64]) -> int | None:
        """A short pause, which noise hides in one frame, stands out in the sum of several."""
        if self._profile.loops < FEWEST_SUMMED_LOOPS or self._profile.pause_s > LONGEST_SUMMED_PAUSE_S:
            return None
        self._sums *= math.exp(-self._profile.frame_period_s / SUMMED_S)
        self._sums += log_ratios.clip(-MOST_LOG_RATIO, MOST_LOG_RATIO)
        spread, (rival, best) = max(np.median(np.abs(self._sums)), LEAST_SPREAD), np.sort(self._sums)[-2:]
        is_plain = best > SUM_OVER_SPREAD * spread and best - rival > LEAD_OVER_SPREAD * spread
        return int(self._sums.argmax()) if is_plain else None


def _cut_at(edge: int, frames: Iterator[Frames]) -> Iterator[Frames]:
    earlier = next(frames)
    for frame in frames:
        yield np.concatenate([earlier.ravel()[edge:], frame.ravel()[:edge]]).reshape(frame.shape)
        earlier = frame
