"""Cuts long work on many signers into jobs, for whatever runs them: this process, its helpers, or Ray."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from mmsign.models.evaluation.trials import TRIAL, Mode, Protocol, Signer, Trials, run_modes
from mmsign.models.verifier import Verifier

Runner = Callable[[Callable[[Any], Any], Sequence[Any], str], list[Any]]
"""Given work, its jobs and the stage's name for a progress bar, it gives each job's result in order."""
MOST_JOBS = 32
"""Each job is sent the signers, and prepares its strangers' signatures again."""
FEWEST_SIGNERS_A_JOB = 2


def in_process(work: Callable[[Any], Any], jobs: Sequence[Any], _stage: str) -> list[Any]:
    return [work(job) for job in jobs]


def runs_of(count: int, shortest: int) -> list[range]:
    """So many items, as at most MOST_JOBS runs."""
    size = max(math.ceil(count / MOST_JOBS), shortest)
    return [range(first, min(first + size, count)) for first in range(0, count, size)]


def spread_trials(verifier: Verifier, signers: Sequence[Signer], protocol: Protocol, run: Runner, stage: str) -> Trials:
    """What `run_trials` gives, a few signers to a job."""
    return spread_modes([(verifier, protocol)], signers, run, stage)[0]


def spread_modes(
    modes: Sequence[Mode],
    signers: Sequence[Signer],
    run: Runner,
    stage: str,
    questioned: Sequence[Signer] | None = None,
    enrolled: int | None = None,
) -> list[Trials]:
    """What `run_modes` gives for all signers, or for the first so many `enrolled`."""
    jobs = runs_of(len(signers) if enrolled is None else enrolled, FEWEST_SIGNERS_A_JOB)
    found = run(partial(run_modes, modes, signers, questioned), jobs, stage)
    return [np.concatenate([np.empty(0, TRIAL), *(job[place] for job in found)]) for place in range(len(modes))]
