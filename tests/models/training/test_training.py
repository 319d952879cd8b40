import numpy as np
import pytest
import torch
from support import pen_signers, refused

from mmsign.models.training.fitting import fit, split_signers
from mmsign.models.training.loop import Optimisation, learner_class
from mmsign.models.training.maml_learner import task_loss
from mmsign.models.training.settings import Training
from mmsign.models.training.tasks import SampleIndex, draw_tasks
from mmsign.models.training.triplet_learner import semi_hard_loss
from mmsign.models.verifiers.transformer import fresh_transformer

CPU = torch.device("cpu")


def learner(method, groups=(0, 1), steps=None):
    shares = {group: pen_signers(8)[group::2] for group in groups}
    return learner_class(method)(Training(method, steps, tasks=2), "pen", shares, CPU)


def test_support_and_query_share_no_signature_and_a_task_has_one_kind_of_forgery():
    bank = SampleIndex(pen_signers(8))
    tasks = draw_tasks(bank, 200, np.random.default_rng(0))
    for rows, shares in zip(*tasks):
        assert len(set(rows[shares != 0])) == np.count_nonzero(shares)
        assert len({bank.samples[row].labels.label for row in rows[shares < 0]}) == 1
        assert len({bank.samples[row].labels.signer for row in rows[shares > 0]}) == 1


def test_the_second_order_gradient_matches_finite_differences_and_the_first_order_one_does_not():
    generator = torch.Generator().manual_seed(0)
    weights = {name: values.double().requires_grad_() for name, values in fresh_transformer(generator).items()}
    canvases = torch.rand(2, 4, 80, 33, generator=generator).double()
    shares = torch.tensor([[0.25, 0.25, -0.25, -0.25]] * 2).double()
    direction = torch.randn(weights["head"].shape, generator=generator).double()
    above, below = (
        task_loss(weights | {"head": weights["head"] + size * direction}, canvases, shares, "second-order").item()
        for size in (1e-5, -1e-5)
    )
    second, first = (
        (torch.autograd.grad(task_loss(weights, canvases, shares, variant), weights["head"])[0] * direction)
        .sum()
        .item()
        for variant in ("second-order", "first-order")
    )
    assert second == pytest.approx((above - below) / 2e-5, rel=1e-4)
    assert first != pytest.approx(second, rel=1e-3)


@pytest.mark.parametrize("method", ["maml", "triplet", "aligned"])
def test_two_workers_gradients_add_up_to_one_workers(method):
    whole, *halves = (
        torch.cat([part.flatten() for part in learner(method, groups).gradient(3)[1]])
        for groups in ((0, 1), (0,), (1,))
    )
    assert whole.norm() > 0
    assert (whole - sum(halves)).norm() < 1e-4 * whole.norm()


def test_a_resumed_run_ends_where_an_unbroken_one_does():
    unbroken, resumed = (Optimisation(learner("triplet", steps=8), 2, []) for _ in range(2))
    saved = [unbroken.to_bytes() for _ in unbroken.run()]
    resumed.restore(saved[3])
    assert len(list(resumed.run())) == 4
    assert all(np.array_equal(values, resumed.best[name]) for name, values in unbroken.best.items())


@pytest.mark.parametrize(("method", "steps"), [("maml", 96), ("aligned", 24)])
def test_training_lowers_the_loss(method, steps):
    points = list(Optimisation(learner(method, steps=steps), 2, []).run())
    assert points[-1].loss + points[-2].loss < 0.9 * (points[0].loss + points[1].loss)


def test_only_semi_hard_triplets_count():
    angles = torch.tensor([0.0, 0.2, -0.4, 3.0, 0.1])
    points, distance = torch.stack([angles.cos(), angles.sin()], dim=1), lambda angle: 2 - 2 * np.cos(angle)
    loss = semi_hard_loss(points, torch.tensor([0, 0, -1, -1, -1]), torch.arange(5))
    assert loss.item() == pytest.approx(distance(0.2) - distance(0.4) + 0.25, abs=1e-5)


def test_validation_signers_do_not_train():
    split = split_signers((sample.labels for signer in pen_signers(8) for sample in signer.every()), 0)
    assert len(split.validation) == 2 and len({*split.training, *split.validation}) == 8 == len(split.training) + 2


def test_too_few_signers_are_refused():
    with refused("too_few_signers"):
        fit(pen_signers(8)[:3], "pen", Training())
