"""The radar paper's tables, with their jobs run in this process and a quick method in place of each that learns."""

import json
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import extracted, radar, refused

from mmsign.formats import Labels
from mmsign.formats.signature import signature_bytes
from mmsign.formats.stores.dataset import write_manifest
from mmsign.models.evaluation.summary import summarise
from mmsign.models.evaluation.trials import GENUINE, SKILLED, TRIAL
from mmsign.models.model import installed_model
from mmsign.operators import derive
from mmsign.pipelines.evaluate import Candidate, Scored
from mmsign.pipelines.reports import paper_tables as tables


@pytest.fixture(autouse=True)
def without_ray(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tables, "ray_running", nullcontext)
    monkeypatch.setattr(tables, "build_features", lambda archive, place, **_: extracted(archive, place))
    quick = [Candidate(name, installed_model("radar", "dtw")) for name in (tables.PAPER, tables.DEFAULT)]
    monkeypatch.setattr(tables, "_candidates", lambda _: quick)


def write_captures(folder, forgery, simulated=False):
    Path(folder).mkdir()
    listed = []
    for signer in range(2):
        for label, number in (("genuine", 0), ("genuine", 1), (forgery, 2)):
            name = f"{signer}-{label}-{number}.mmsig"
            Path(folder, name).write_bytes(signature_bytes(derive(radar(number, signer, label))[0]))
            listed.append(Labels(name, f"{folder}-{signer}", label, simulated=simulated))
    Path(folder, "broken.mmsig").write_bytes(b"no signature")
    write_manifest(Path(folder), [replace(listed[0], name="broken.mmsig"), *listed])


def test_recorded_captures_give_the_rows_that_they_allow_and_none_that_is_simulated():
    write_captures("site", "imitative")
    text = tables.paper_tables("site", Path("out"), "trial")
    assert text.startswith("Recorded radar captures of site, not simulated, 2 unseen signers")
    assert "1 files that were set aside" in text and "against imitative forgeries" in text
    assert text.count("| MAML | imitative |") == text.count("| MAML | random |") == 2
    assert not any(left_out in text for left_out in ("| MAML | skilled |", "generated", "as trained"))
    assert json.loads(Path("out/tables.json").read_text())["simulated"] is False

    write_captures("made", "genuine", simulated=True)
    text = tables.paper_tables("made", Path("out"), "trial")
    assert text.startswith("Simulated radar captures of made, 2 unseen signers") and "against random forgeries" in text


def test_captures_of_which_none_can_be_read_are_refused_with_the_cause():
    Path("site").mkdir()
    Path("site/a.bin").write_bytes(bytes(4096))
    write_manifest(Path("site"), [Labels("a.bin", "A", "genuine")])
    with refused("no_settings", "a.bin"):
        tables.paper_tables("site", Path("out"), "trial")


def test_the_papers_operating_point_is_even_odds_whatever_the_threshold():
    trials = np.zeros(9, TRIAL)
    trials["references"], trials["draw"], trials["kind"] = 1, 1, [GENUINE] * 4 + [SKILLED] * 5
    trials["score"] = [-1, 0.5, 1, 5, -3, -2, -0.1, 0.2, 2]
    scored = Scored(trials, trials["score"] >= 3, installed_model("radar", "dtw"), [0], 1, 0)
    (row,) = tables._with_even_odds(summarise(trials, scored.accepted, 1), scored)
    assert (row["false_accepts"], row["false_rejects"]) == (0, 0.75)
    assert (row["false_accepts_at_even_odds"], row["false_rejects_at_even_odds"]) == (0.4, 0.25)
