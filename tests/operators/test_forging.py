"""Forgeries made from a signer's own genuine signatures."""

import numpy as np
import pytest
from support import pen, radar

from mmsign.formats import read_dataset
from mmsign.models.evaluation.trials import GENUINE, SKILLED, group_by_signer
from mmsign.models.model import installed_model
from mmsign.operators import derive
from mmsign.operators.features import Features
from mmsign.operators.pen.track import PEN_TRACK
from mmsign.operators.simulation.forging import synthetic_forgery


@pytest.mark.parametrize("recording", [pen, radar])
def test_a_forgery_has_the_originals_form_and_is_mostly_slower(recording):
    original, random = derive(recording(0))[1], np.random.default_rng(0)
    before, forgeries = original.track.copy(), [synthetic_forgery(original, random) for _ in range(40)]
    assert np.array_equal(before, original.track, equal_nan=True)
    assert 1.1 < np.median([len(one.track) for one in forgeries]) / len(before) < 1.5
    for one in forgeries:
        assert one.track.dtype == np.float32 and (np.isfinite(one.track) == np.isfinite(before[0])).all()
        if recording is pen:
            assert np.ptp(one.track[:, :2], axis=0).max() == pytest.approx(1)
            assert set(one.track[:, PEN_TRACK["pen_down"]]) <= {0, 1}
        else:
            assert len(one.time_velocity) == -(-len(one.track) // 10)
    assert np.array_equal(synthetic_forgery(original, np.random.default_rng(0)).track, forgeries[0].track, True)


@pytest.mark.parametrize("rows", [2, 8, 6000])
def test_a_hand_at_rest_and_any_length_give_finite_numbers(rows):
    for velocity in (np.zeros(rows), np.sin(np.arange(rows) / 4)):
        track = np.c_[velocity, np.zeros(rows)].astype(np.float32)
        assert np.isfinite(synthetic_forgery(Features("radar", track), np.random.default_rng(rows)).track).all()


def test_they_score_about_like_real_skilled_forgeries(outside_data):
    model, random, real, made = installed_model("pen", "dtw"), np.random.default_rng(0), [], []
    entries = read_dataset(outside_data / "svc2004/Task1.zip")
    for signer in group_by_signer((e.labels, derive(e.read(), recipe=model.recipe)[1]) for e in entries):
        genuine, skilled = ([one.features for one in signer.samples[kind]] for kind in (GENUINE, SKILLED))
        template = model.enrol([model.prepare(one) for one in genuine[:5]])
        real += [model.decide(template, model.prepare(one)).score for one in skilled[::4]]
        made += [model.decide(template, model.prepare(synthetic_forgery(one, random))).score for one in genuine[5::3]]
    assert 0.35 < np.greater.outer(made, real).mean() < 0.65
