"""Who takes which part in a run, and that the workers' number changes nothing."""

from collections import Counter

import numpy as np
import pytest
import torch
from support import pen_signers, refused

from mmsign.formats import Labels
from mmsign.models.training import shards
from mmsign.models.training.loop import start_loop
from mmsign.models.training.plan import TrainingPlan
from mmsign.models.training.settings import Training
from mmsign.models.training.shards import GROUPS, task_shards, turns
from mmsign.models.training.split import split_signers


def labels(count):
    return [Labels(f"{signer}/{n}", str(signer), "genuine", position=signer) for signer in range(count) for n in (0, 1)]


def loop_of(signers, groups, steps=32, saved=None):
    training = Training("aligned", steps, from_scratch=True)
    plan = TrainingPlan.make((one.labels for signer in signers for one in signer.every()), "pen", training)
    named = {signer.name: signer for signer in signers}

    def stream(needed):
        return ({shard: [named[name] for name in plan.split.shards[shard]] for shard in turn} for turn in needed)

    return start_loop(plan, groups, stream, [], torch.device("cpu"), saved=saved)


@pytest.mark.parametrize(("count", "checked", "calibrating"), [(6, 2, 2), (25, 2, 10), (480, 48, 96), (5000, 60, 300)])
def test_each_signer_has_one_part_whatever_the_order_of_the_rows(count, checked, calibrating):
    split = split_signers(labels(count), 0)
    assert (len(split.checked), len(split.calibrating)) == (checked, calibrating)
    assert sorted(split.training + split.checked + split.calibrating, key=int) == list(map(str, range(count)))
    assert sorted(name for shard in split.shards for name in shard) == sorted(split.training)
    assert split_signers(reversed(labels(count)), 0) == split


@pytest.mark.parametrize(("asked", "count"), [(0.25, 10), (12, 12), (0.001, 2)])
def test_held_out_signers_are_new_to_the_earlier_model_and_have_no_other_part(asked, count):
    split = split_signers(labels(40), 0, asked, is_seen=lambda name: int(name) % 2 == 1)
    assert len(split.held_out) == count and all(int(name) % 2 == 0 for name in split.held_out)
    assert not {*split.held_out} & {*split.training, *split.checked, *split.calibrating}


def test_holding_out_what_cannot_be_is_refused():
    with refused("too_few_signers", "beside the 36 held out"):
        split_signers(labels(40), 0, 0.9)
    with refused("all_seen"):
        split_signers(labels(40), 0, 0.2, is_seen=lambda _: True)
    for bad in (-0.1, 1, 2.5, float("nan"), float("inf")):
        with refused("bad_setting"):
            Training(hold_out=bad)


@pytest.mark.parametrize(
    ("signers", "steps", "passes"), [(13, 3000, 1), (70, 600, 1), (300, 320, 1), (1640, 3000, 2), (19_640, 50_000, 3)]
)
def test_every_signer_is_held_equally_long(signers, steps, passes):
    dealt = task_shards(list(map(str, range(signers))), 0)
    assert max(map(len, dealt)) <= min(32, min(map(len, dealt)) + 1)
    planned, held = turns(len(dealt), steps), Counter()
    for turn, end in zip(planned, [*(turn.first_step for turn in planned[1:]), steps]):
        for shard in turn.shards:
            held[shard] += end - turn.first_step
    assert len(planned) == passes * max(len(dealt) // GROUPS, 1)
    assert len(held) == len(dealt) and max(held.values()) - min(held.values()) <= passes


def test_a_short_run_on_many_signers_does_not_read_at_every_step():
    assert [turn.first_step for turn in turns(616, 64)] == [0, 16, 32, 48]


@pytest.mark.parametrize("workers", [3, 8])
def test_the_workers_gradients_on_twenty_five_signers_add_up_to_one_processes(workers):
    def gradient(groups):
        return torch.cat([part.flatten() for part in loop_of(pen_signers(25, 3, 2), groups).learner.gradient(3)[1]])

    whole = gradient(range(GROUPS))
    assert (whole - sum(gradient(range(rank, GROUPS, workers)) for rank in range(workers))).norm() < 1e-4 * whole.norm()


def test_groups_that_share_a_shard_prepare_it_once():
    assert len(loop_of(pen_signers(25, 3, 2), range(GROUPS)).learner.inputs) == 13 * 5


def test_a_run_takes_its_next_shards_and_resumes_in_any_turn(monkeypatch):
    monkeypatch.setattr(shards, "MOST_A_SHARD", 2)
    unbroken, saved, held = loop_of(signers := pen_signers(47, 3, 1), [0]), [], []
    for _ in unbroken.run():
        saved.append(unbroken.to_bytes())
        held.append(unbroken.learner.groups[0][0].name)
    assert held[0] == held[3] != held[4] == held[7]
    for state in (saved[2], saved[3], saved[5], saved[7]):
        list((resumed := loop_of(signers, [0], saved=state)).run())
        assert all(np.array_equal(values, resumed.best[name]) for name, values in unbroken.best.items())
