import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_curve
from support import radar

from mmsign.models.evaluation.metrics import error_curve
from mmsign.models.training.augmentation import augment, draw_choices
from mmsign.models.verifiers.paper_inputs import map_canvas, pen_sample
from mmsign.operators import derive
from mmsign.operators.matching.warping import warp_cost, warp_path
from mmsign.operators.simulation.signers import Generated


@given(st.integers(1, 140), st.integers(1, 20), st.integers(1, 5))
def test_warping_equals_the_textbook_recurrence(n, m, channels):
    first, second = (
        np.random.default_rng([n, m, rows]).normal(size=(rows, channels)).astype(np.float32) for rows in (n, m)
    )
    costs, table = np.linalg.norm(first[:, None] - second, axis=2), np.full((n + 1, m + 1), np.inf)
    table[0, 0] = 0
    for i, j in np.ndindex(n, m):
        table[i + 1, j + 1] = costs[i, j] + min(table[i, j], table[i, j + 1], table[i + 1, j])
    assert warp_cost(first, second, True) == pytest.approx(table[-1, -1], rel=1e-4)
    assert costs[tuple(warp_path(first, second, 0.0))].sum() == pytest.approx(table[-1, -1], rel=1e-4)


def test_error_curves_equal_scikit_learns():
    random = np.random.default_rng(0)
    genuine, forged = random.normal(2, 1, 3000).round(1), random.normal(0, 1, 5000).round(1)
    accepts, passes, _ = roc_curve(np.arange(8000) < 3000, np.r_[genuine, forged], drop_intermediate=False)
    curve = error_curve(genuine, forged)
    assert np.allclose(curve.false_accepts[::-1], accepts) and np.allclose(curve.false_rejects[::-1], 1 - passes)
    assert curve.equal_error_rate == pytest.approx(0.1587, abs=0.01)
    assert 0.01 < np.mean(forged >= curve.threshold_for(0.02)) <= 0.02


@pytest.mark.parametrize("kind", ["velocity", "time", "magnitude", "none"])
def test_each_augmentation_changes_some_canvases_and_keeps_their_range(kind):
    canvases = torch.from_numpy(map_canvas(derive(radar(0))[1])).expand(40, -1, -1)
    changed = augment(canvases, torch.from_numpy(draw_choices(np.random.default_rng(0), (40,), [kind])))
    count = int(((changed - canvases).abs().amax(dim=(1, 2)) > 1e-5).sum())
    assert count == 0 if kind == "none" else 10 < count < 30
    assert changed[..., :-1].min() >= 0 and changed[..., :-1].max() <= canvases.max() / 0.7


def test_the_pen_papers_input_fills_all_nine_channels():
    sample = pen_sample(derive(Generated(1, 0, "genuine", 0).trace())[1])
    assert sample.shape == (512, 9) and sample.min() >= 0 and sample.max() <= 1 and sample.std(axis=0).min() > 0


@given(st.integers(1, 90), st.integers(1, 90), st.sampled_from([0.0, 0.1, 0.25]))
def test_a_path_within_a_band_is_the_best_that_stays_in_it(n, m, band):
    first, second = (
        np.random.default_rng([n, m, at]).normal(size=(rows, 2)).astype(np.float32) for at, rows in enumerate((n, m))
    )
    costs, table = np.linalg.norm(first[:, None] - second, axis=2), np.full((n + 1, m + 1), np.inf)
    table[0, 0] = 0
    for i, j in np.ndindex(n, m):
        if abs(i - (i + j) * n // (n + m)) <= int(band * n * m / (n + m)) + 2:
            table[i + 1, j + 1] = costs[i, j] + min(table[i, j], table[i, j + 1], table[i + 1, j])
    assert costs[tuple(warp_path(first, second, 0.0, band))].sum() == pytest.approx(table[-1, -1], rel=1e-4)
