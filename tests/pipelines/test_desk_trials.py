import json
from pathlib import Path

from support import extracted


def test_evaluate_reports_what_a_desk_and_a_cheap_forger_change(mmsign):
    mmsign("simulate generated site --sensor pen --signers 2 --genuine 8 --skilled 3 --imitative 0")
    mmsign("ingest site archive")
    extracted("archive", "features")
    status, text = mmsign("evaluate features --model meta --model dtw --references 5 --draws 0")
    assert (
        status == 0
        and "sped up, without pressure" in text
        and "y downwards" in Path("mmsign-report/report.html").read_text()
    )
    methods = json.loads(Path("mmsign-report/report.json").read_text())["methods"]
    ours, plain = ({row["case"]: row for row in methods[f"{name}, as installed"]["desk"]} for name in ("meta", "dtw"))
    assert ours["y downwards"]["false_rejects"] == ours["unchanged"]["false_rejects"] < 0.5
    assert plain["y downwards"]["false_rejects"] == 1
    assert ours["unchanged"]["false_rejects"] == methods["meta, as installed"]["results"][0]["false_rejects"]
    assert ours["sped up to the references' duration"]["false_rejects"] is None
