"""What a user's own operator or method can get wrong, and what it may rely on."""

import importlib
from dataclasses import replace

import numpy as np
import own_work
import pyarrow as pa
from support import pen, pen_signers, radar, refused

from mmsign.formats import Labels, PoorSignature
from mmsign.formats.stores.feature_store import FeatureStore, feature_columns, feature_table
from mmsign.formats.stores.records import Record
from mmsign.models.evaluation import thresholds
from mmsign.models.evaluation.trials import Protocol, run_trials
from mmsign.models.model import installed_model
from mmsign.models.training.plan import TrainingPlan
from mmsign.models.training.settings import Training
from mmsign.models.verifiers.dtw import DtwVerifier
from mmsign.operators import FeatureOperator, Recipe, derive
from mmsign.pipelines import ExtractFeatures
from mmsign.pipelines.evaluate import Candidate, evaluate
from mmsign.pipelines.feature_rows import feature_cells
from mmsign.pipelines.samples import Samples
from mmsign.pipelines.train import run_name


def operator(function, sensor="radar"):
    members = {"name": "own", "sensor": sensor, "__call__": staticmethod(function)}
    return type("Own", (FeatureOperator,), members)()


def stored(folder, make, signers, each):
    rows = [
        Record(f"{signer}/{number}", Labels(f"{signer}/{number}", f"s{signer}", "genuine", position=number)).row()
        | feature_cells(make(number, signer), Recipe())
        for signer in range(signers)
        for number in range(each)
    ]
    FeatureStore(folder, create=True).write("r1", feature_table(rows, {}))
    return Samples(folder)


def test_an_operator_that_works_in_place_changes_nothing_for_others():
    def zeroed(gated):
        gated.samples[:] = 0
        return 1

    power = own_work.EchoPower()
    signature, features = derive(radar(0), recipe=Recipe(operators=(operator(zeroed), power)))
    assert signature.samples.any()
    assert np.array_equal(features.extra["echo_power"], power.values(derive(radar(0))[0]))


def test_an_operators_mistakes_are_named():
    with refused("bad_plugin", "Own gave NaN"):
        derive(pen(0), recipe=Recipe(operators=(operator(lambda _: [1, np.nan], "pen"),)))
    with refused("bad_plugin", "no instance"):
        Recipe(operators=(own_work.EchoPower,))
    with refused("bad_plugin", "own has 1 axes for one signature, and 2"):
        list(feature_columns([{"own": np.ones(2)}, {"own": np.ones((2, 2))}], {"own": 1}))
    with refused("bad_table", "already have a column error"):
        ExtractFeatures(device="cpu")(pa.table({"path": ["none.csv"], "error": ["mine"]}))


def test_no_rate_is_made_of_scores_that_are_no_numbers():
    class Broken(DtwVerifier):
        def score(self, template, questioned):
            return np.full(len(questioned), np.nan)

    with refused("no_score"):
        run_trials(Broken("pen", {}), pen_signers(8), Protocol((1,), 0))


def test_signatures_that_an_operator_refuses_count_against_its_method(tmp_path):
    def picky(trace):
        if len(trace.t) == len(pen(3).t) and np.allclose(trace.t, pen(3).t):
            raise PoorSignature("too_hard", "not this one")
        return 1

    usual = installed_model("pen", "dtw")
    own = replace(usual, recipe=Recipe(operators=(operator(picky, "pen"),)))
    samples, candidates = stored(tmp_path, pen, 2, 4), [Candidate("usual", usual), Candidate("own", own)]
    methods = evaluate(samples, candidates, Protocol((1,), 0)).figures["methods"]
    assert [method["failures_to_acquire"] for method in methods.values()] == [0, 1]


def test_generated_signers_reach_an_operator_on_the_sites_own_radar(tmp_path, monkeypatch):
    seen = set()

    def refusing_strangers(gated):
        seen.add(gated.profile)
        if is_calibrating:
            raise PoorSignature("too_hard", "not this one")
        return 1

    recipe, is_calibrating = Recipe(operators=(operator(refusing_strangers),)), False
    signers, is_calibrating = stored(tmp_path, radar, 2, 2).signers(recipe=recipe), True
    generated_set = thresholds.generated_set
    monkeypatch.setattr(thresholds, "generated_set", lambda *_: generated_set(4, 1, 0, 0, 1))
    with refused("too_few_forgeries", "operators refused 4 of the generated"):
        thresholds.calibrations(DtwVerifier("radar", {}), recipe, signers, 0.02, None)
    assert seen == {radar(0).profile}


def test_a_run_is_not_resumed_once_its_code_has_changed(tmp_path, monkeypatch):
    (tmp_path / "edited").mkdir()
    source = "import own_work\nclass Net(own_work.OutlineVerifier): method = 'edited'\n"
    for name, text in (("__init__", ""), ("helper", ""), ("net", source)):
        (tmp_path / "edited" / f"{name}.py").write_text(text)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        patch.setattr("mmsign.operators.plugins._in_use", set())
        patch.setattr("mmsign.models.methods._own", {})
        samples = stored(tmp_path / "features", pen, 6, 2)
        plan = TrainingPlan.make(samples.labels(), "pen", Training(importlib.import_module("edited.net").Net))
        before = run_name(plan, samples)
        assert run_name(plan, samples) == before
        (tmp_path / "edited/helper.py").write_text("SCALE = 2\n")
        assert run_name(plan, samples) != before
