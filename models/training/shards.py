"""Signers fall into fixed task shards, and each step draws from eight of them, however many workers share the work."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

GROUPS = 8
"""A step adds up so many gradients, each from the shard that its group holds. It is also the most workers."""
MOST_A_SHARD = 32
"""Signers. A worker holds at most GROUPS shards, whatever the size of the data."""
USUAL_TURN_STEPS = 200
"""Shards are held this long where the run allows it, so that taking in new ones is a small share of the time."""
SHORTEST_TURN_STEPS = 16
"""At two tasks a step, each of a shard's signers is then drawn about once. Changing sooner would show no more."""


class Turn(NamedTuple):
    first_step: int
    shards: list[int]
    """The one that each group holds from that step on."""


def task_shards(names: Sequence[str], seed: int) -> list[list[str]]:
    """Runs of consecutive signers, in a random order. Their number divides GROUPS or is a multiple of it.

    So every signer has the same share of a run, and with few signers several groups hold the same shard.
    """
    needed = math.ceil(len(names) / MOST_A_SHARD)
    count = GROUPS * math.ceil(needed / GROUPS) if needed > GROUPS else 2 ** math.ceil(math.log2(needed))
    order = np.random.default_rng(seed).permutation(count).tolist()
    return [list(names[len(names) * shard // count : len(names) * (shard + 1) // count]) for shard in order]


def turns(shard_count: int, steps: int) -> list[Turn]:
    """Whole passes over the shards, as many as the steps allow. A run too short for one pass ends part of the way."""
    each_pass = math.ceil(shard_count / GROUPS)
    passes = max(steps // (each_pass * USUAL_TURN_STEPS), 1) if each_pass > 1 else 1
    count = min(passes * each_pass, max(steps // SHORTEST_TURN_STEPS, 1))
    return [
        Turn(steps * turn // count, [(turn * GROUPS + group) % shard_count for group in range(GROUPS)])
        for turn in range(count)
    ]
