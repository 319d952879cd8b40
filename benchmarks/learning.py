"""The warping kernel beside dtaidistance, and batched MAML beside a loop over tasks."""

import numpy as np
import torch

from benchmarks.inputs import pen
from benchmarks.timing import heading, median, ms, row
from mmsign.models.evaluation.trials import group_by_signer
from mmsign.models.training.augmentation import augment
from mmsign.models.training.maml_learner import MamlLearner, task_loss
from mmsign.models.training.settings import Training
from mmsign.operators import derive
from mmsign.operators.matching.time_functions import plain_functions
from mmsign.operators.matching.warping import warp_cost
from mmsign.operators.simulation.signers import generated_set


def warping(seconds, distance_fast):
    pair = [plain_functions(derive(pen(number, seconds))[1]) for number in range(2)]
    doubles = [one.astype(float) for one in pair]
    assert np.isclose(np.sqrt(warp_cost(*pair, False)), distance_fast(*doubles), rtol=1e-3)
    ours, theirs = median(lambda: warp_cost(*pair, False), 51), median(lambda: distance_fast(*doubles), 21)
    row(len(pair[0]), f"{ours * 1e3:.3f} ms", f"{theirs * 1e3:.3f} ms", f"{theirs / ours:.1f}x")


def meta_gradient(signers, device, tasks):
    learner = MamlLearner(Training("maml", 1, tasks=tasks), "pen", {0: signers}, torch.device(device))

    def looped():
        drawn, signed_weights, choices = map(learner.tensor, learner.draw(0))
        for canvases, own in zip(augment(drawn, choices), signed_weights):
            loss, _ = learner.differentiated(task_loss(learner.module, canvases, own, "second-order"))
        return loss.item()

    ours, theirs = median(lambda: learner.gradient(0)[0].item(), 11), median(looped, 3)
    row(device, tasks, ms(ours), ms(theirs), f"{theirs / ours:.1f}x")


def run(_scratch):
    try:
        from dtaidistance.dtw_ndim import distance_fast
    except ImportError:
        print("\ndtaidistance is not installed, so warping is not timed")
    else:
        heading("Warping one pair of 8-channel signatures", "rows", "mmsign", "dtaidistance", "ratio")
        for seconds in (0.6, 2.5, 20):
            warping(seconds, distance_fast)
    signers = group_by_signer(
        (one.labels(n), derive(one.trace())[1]) for n, one in enumerate(generated_set(8, 10, 10, 0, 1))
    )
    heading("One second-order meta-gradient", "device", "tasks", "batched", "loop over tasks", "ratio")
    for device in ("cpu", "cuda") if torch.cuda.is_available() else ("cpu",):
        for tasks in (4, 12, 48):
            meta_gradient(signers, device, tasks)
