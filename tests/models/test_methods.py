import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import own_work
import pytest
from support import MMSIGN, pen, pen_signers, refused

from mmsign.formats import write_pen
from mmsign.models import methods, model_file
from mmsign.models.model import installed_model, load_model, parse_model
from mmsign.models.training.fitting import fit
from mmsign.models.training.settings import Training
from mmsign.models.verifiers.dtw import DtwVerifier
from mmsign.operators import FrontEndSettings, Recipe
from mmsign.serving.service import access, publications
from mmsign.serving.store.store import Store


@pytest.fixture
def own_model(mmsign):
    for number in range(7):
        write_pen(Path(f"g{number}.csv"), pen(number))
    Path("trials.csv").write_text("references,questioned\ng0.csv|g1.csv|g2.csv,g6.csv\n")
    replace(installed_model("pen", "dtw"), verifier=own_work.Warping("pen", {})).save(Path("own.safetensors"))


def in_new_process(line, **environment):
    environment = os.environ | {"PYTHONPATH": f"{Path(own_work.__file__).parent}{os.pathsep}packages"} | environment
    result = subprocess.run([*MMSIGN, *line.split()], env=environment, capture_output=True, text=True)
    return result.stdout + result.stderr


def test_a_model_of_ones_own_opens_once_its_method_is_named_or_declared(own_model):
    line = "score trials.csv --out scores.csv --model own.safetensors"
    assert "--method package.module:Class" in in_new_process(line)
    assert "1 accepted" in in_new_process(f"{line} --method own_work:Warping")
    assert "1 accepted" in in_new_process(line, MMSIGN_METHODS="own_work:Warping")
    (declared := Path("packages/own-1.dist-info")).mkdir(parents=True)
    (declared / "METADATA").write_text("Metadata-Version: 2.1\nName: own\nVersion: 1\n")
    (declared / "entry_points.txt").write_text("[mmsign.methods]\nwarping = own_work:Warping\n")
    assert "1 accepted" in in_new_process(line)
    (declared / "entry_points.txt").write_text("[mmsign.methods]\nwarping = own_work:OutlineVerifier\n")
    assert "must have its method's name, outline" in in_new_process(line)


def test_a_model_file_causes_no_import_and_is_described_all_the_same(mmsign, monkeypatch):
    Path("planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(Path.cwd())
    weights, about = model_file.unpack(installed_model("pen").to_bytes())
    Path("m").write_bytes(model_file.pack(weights, about | {"method": "planted:Class"}))
    with refused("bad_method"):
        load_model("m")
    status, text = mmsign("inspect m")
    assert status == 0 and "planted:Class" in text and "generated signers" in text and "planted" not in sys.modules


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("nowhere:Class", "cannot be loaded"),
        ("own_work:Outline", "not a subclass of Verifier"),
        (type("Nameless", (DtwVerifier,), {}), "name of its own"),
        (type("Empty", (own_work.NetworkVerifier,), {"method": "empty"}), "must define loss, model_input, new_module"),
    ],
)
def test_what_is_no_method_is_named(given, cause):
    with refused("bad_plugin", cause):
        methods.find_method(given)


@pytest.mark.parametrize(
    ("method", "sizes"), [("aligned", {"hidden": 8, "encoded": 12}), ("triplet", {"channels": 16, "embedding": 8})]
)
def test_other_sizes_train_and_come_back_from_the_file(method, sizes):
    training = Training(method, 2, false_accept_rate=0.2, learning_rate=0.01, sizes=tuple(sizes.items()))
    trained = fit(pen_signers(26, 3, 2), "pen", training)
    loaded = parse_model(trained.to_bytes())
    assert loaded.verifier.sizes == sizes and model_file.unpack(trained.to_bytes())[1]["version"] == 2
    assert loaded.verify([pen(0)], pen(1)) == trained.verify([pen(0)], pen(1))
    with refused("bad_setting", "has no size 'depth'"):
        Training(method, sizes=(("depth", 3),))


def test_a_model_is_refused_once_its_operator_has_changed(monkeypatch):
    verifier = methods.find_method(own_work.OutlineVerifier)("pen", {})
    data = replace(installed_model("pen"), verifier=verifier, recipe=Recipe(operators=verifier.operators)).to_bytes()
    assert parse_model(data).recipe.operator_versions == {"outline": 1}
    monkeypatch.setattr(own_work.Outline, "version", 2)
    with refused("other_recipe", "train it again"):
        parse_model(data)


def test_a_model_of_another_front_end_keeps_it_and_is_not_served():
    model = replace(installed_model("radar"), recipe=Recipe(front_end=FrontEndSettings(reach_m=1.2)))
    assert parse_model(model.to_bytes()).recipe.front_end.reach_m == 1.2
    with refused("other_recipe", "stations"):
        publications.publish(Store(), access.local_caller("default"), model)
