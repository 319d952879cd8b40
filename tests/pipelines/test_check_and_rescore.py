from dataclasses import replace

from support import disguised, pen_signers

from mmsign.formats.stores.feature_store import FeatureStore, feature_table
from mmsign.formats.stores.records import Record
from mmsign.models.evaluation.trials import group_by_signer
from mmsign.models.model import installed_model
from mmsign.operators import RECIPE, Recipe, derive
from mmsign.operators.simulation.signers import Generated, generated_set
from mmsign.pipelines.check import check_signers
from mmsign.pipelines.feature_rows import feature_cells
from mmsign.pipelines.rescore import rescore
from mmsign.pipelines.samples import Samples


def test_planted_faults_are_found():
    rows = [(sample.labels, sample.features) for signer in pen_signers(8) for sample in signer.every()]
    first, stranger = rows[0][0], derive(Generated(12, 3, "genuine", 9).trace())[1]
    rows += [(replace(first, name="copy", position=999), derive(disguised(Generated(12, 0, "genuine", 1).trace()))[1])]
    rows += [(replace(first, name="stray", position=999), stranger)]
    found = {finding.name: finding for finding in check_signers(group_by_signer(rows), installed_model("pen"))}
    assert found["copy"].kind == "duplicate" and found["copy"].detail.endswith("genuine-1")
    assert found["stray"].kind == "mislabelled" and found["stray"].detail.endswith("generated-12-3")
    assert len(found) <= 5


def test_a_stricter_model_changes_only_accepted_verdicts(tmp_path):
    rows = [
        Record(str(n), one.labels(n)).row() | feature_cells(one.trace(), Recipe())
        for n, one in enumerate(generated_set(2, 8, 2, 0, 12))
    ]
    FeatureStore(tmp_path / "features", create=True).write(RECIPE, feature_table(rows, {}))
    old = installed_model("pen")
    never = replace(old.calibration, levels=tuple(replace(level, threshold=99) for level in old.calibration.levels))
    results = list(rescore(Samples(tmp_path / "features"), old, replace(old, calibration=never), 5))
    assert len(results) == 10 and not any(row.new_accepted for row in results)
    assert {row.label for row in results if row.old_accepted} == {"genuine"}
