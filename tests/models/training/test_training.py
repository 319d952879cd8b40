import numpy as np
import pytest
import torch
from support import pen_signers, refused

from mmsign.models.training.fitting import fit
from mmsign.models.training.loop import TrainingLoop
from mmsign.models.training.maml_learner import task_loss
from mmsign.models.training.settings import Training
from mmsign.models.training.tasks import SampleIndex, draw_tasks
from mmsign.models.verifiers.network import Batch
from mmsign.models.verifiers.paper_inputs import CANVAS_COLUMNS, CANVAS_ROWS
from mmsign.models.verifiers.transformer import Transformer
from mmsign.models.verifiers.triplet import TripletVerifier, semi_hard_loss

CPU = torch.device("cpu")


class WithDropout(TripletVerifier):
    method, replays_as_graph = "with dropout", False

    @classmethod
    def new_module(cls, sensor, sizes):
        return torch.nn.Sequential(torch.nn.Dropout(0.1), torch.nn.BatchNorm1d(512), super().new_module(sensor, sizes))


def learner(method, groups=(0, 1), steps=None):
    shares = {group: pen_signers(8)[group::2] for group in groups}
    return (training := Training(method, steps, tasks=2)).verifier_class.learner()(training, "pen", shares, CPU)


def test_support_and_query_share_no_signature_and_a_task_has_one_kind_of_forgery():
    index = SampleIndex(pen_signers(8))
    tasks = draw_tasks(index, 200, np.random.default_rng(0))
    for rows, shares in zip(*tasks):
        assert len(set(rows[shares != 0])) == np.count_nonzero(shares)
        assert len({index.samples[row].labels.label for row in rows[shares < 0]}) == 1
        assert len({index.samples[row].labels.signer for row in rows[shares > 0]}) == 1


def test_the_second_order_gradient_matches_finite_differences_and_the_first_order_one_does_not():
    generator = torch.manual_seed(0)
    module = Transformer(width=32, heads=4, layers=2).double()
    canvases = torch.rand(2, 4, CANVAS_ROWS, CANVAS_COLUMNS + 1, generator=generator).double()
    signed_weights = torch.tensor([[0.25, 0.25, -0.25, -0.25]] * 2).double()
    direction, head = torch.randn(module.head.shape, generator=generator).double(), module.head.detach().clone()

    def loss(variant, moved=0.0):
        module.head.data = head + moved * direction
        return task_loss(module, canvases, signed_weights, variant)

    above, below = (loss("second-order", size).item() for size in (1e-5, -1e-5))
    second, first = (
        (torch.autograd.grad(loss(variant), module.head)[0] * direction).sum().item()
        for variant in ("second-order", "first-order")
    )
    assert second == pytest.approx((above - below) / 2e-5, rel=1e-4)
    assert first != pytest.approx(second, rel=1e-3)


@pytest.mark.parametrize("method", ["maml", "triplet", "aligned", "meta", WithDropout])
def test_two_workers_gradients_add_up_to_one_workers(method):
    whole, *halves = (
        torch.cat([part.flatten() for part in learner(method, groups).gradient(3)[1]])
        for groups in ((0, 1), (0,), (1,))
    )
    assert whole.norm() > 0
    assert (whole - sum(halves)).norm() < 1e-4 * whole.norm()


def test_the_first_workers_batch_statistics_are_those_of_a_lone_worker():
    lone, first = learner(WithDropout), learner(WithDropout, (0,))
    for one in (lone, first):
        one.gradient(3)
    assert lone.arrays()["1.running_mean"].any()
    assert all(np.allclose(values, first.arrays()[name]) for name, values in lone.arrays().items())


def test_a_resumed_run_ends_where_an_unbroken_one_does():
    unbroken, resumed = (TrainingLoop(learner("triplet", steps=8), 2, []) for _ in range(2))
    saved = [unbroken.to_bytes() for _ in unbroken.run()]
    resumed.restore(saved[3])
    assert len(list(resumed.run())) == 4
    assert all(np.array_equal(values, resumed.best[name]) for name, values in unbroken.best.items())


@pytest.mark.parametrize(("method", "steps"), [("maml", 96), ("aligned", 24)])
def test_training_lowers_the_loss(method, steps):
    points = list(TrainingLoop(learner(method, steps=steps), 2, []).run())
    assert points[-1].loss + points[-2].loss < 0.9 * (points[0].loss + points[1].loss)


def test_only_semi_hard_triplets_count():
    angles = torch.tensor([0.0, 0.2, -0.4, 3.0, 0.1])
    points, distance = torch.stack([angles.cos(), angles.sin()], dim=1), lambda angle: 2 - 2 * np.cos(angle)
    loss = semi_hard_loss(points, Batch(points, torch.zeros(5), torch.arange(5) < 2, torch.arange(5)))
    assert loss.item() == pytest.approx(distance(0.2) - distance(0.4) + 0.25, abs=1e-5)


def test_too_few_signers_are_refused():
    with refused("too_few_signers"):
        fit(pen_signers(8)[:3], "pen", Training())
