"""A day at a bank by command, on the local store and through a service alike."""

import json
import re
from pathlib import Path

import pytest
from support import pen, plain_server

from mmsign.formats import read_recording, write_pen
from mmsign.models.model import installed_model, load_model
from mmsign.serving.service import access
from mmsign.serving.store.store import Store


@pytest.fixture(params=["store", "service"])
def run(request, mmsign, monkeypatch):
    monkeypatch.setenv("MMSIGN_KEY", access.create_key(Store(), access.local_caller("bank"), "admin", "head office"))
    monkeypatch.setenv("MMSIGN_TENANT", "bank")
    with plain_server(Store()) as url:

        def command(line, status=0):
            found, text = mmsign(f"{line} --url {url}" if request.param == "service" else line)
            assert found == status, text
            return text

        yield command


def test_from_a_verdict_to_a_label_and_another_model(run, mmsign):
    for number in range(7):
        write_pen(Path(f"{number}.csv"), pen(number))
    run("enroll Ann 0.csv 1.csv 2.csv 3.csv 4.csv")
    assert "Ann is enrolled too" in run("enroll ann 0.csv")
    assert "https://bank.example" in run("tenant bank --keep-days 30 --review-band 20 --origin https://bank.example")
    assert "under review" in run("verify Ann 6.csv --transaction T-1 --stricter-by 15", status=2)
    (waiting,) = json.loads(run("verdicts queue --json"))
    assert "T-1" in run(f"verdicts show {waiting['id']} --plot case.png --signature kept.mmsig")
    assert Path("case.png").read_bytes()[1:4] == b"PNG" and len(read_recording("kept.mmsig").t) == len(pen(6).t)
    assert "approved" in run(f"verdicts label {waiting['id']} genuine")
    assert re.search(r"\+05:30 .* approved", run("verdicts list --transaction T-1 --time-zone Asia/Kolkata"))
    Path("keys.json").write_text(run("verdicts receipt-keys"))
    status, text = mmsign(f"verdicts check-receipt {waiting['receipt']} --keys keys.json")
    assert (
        status == 0
        and "T-1" in text
        and mmsign(f"verdicts check-receipt {waiting['receipt']}x --keys keys.json")[0] == 2
    )
    assert run("rates --by day,model").splitlines()[1].split()[2:] == ["1", "0.0%", "0.0%", "0.0%", "100.0%", "1", "0"]
    assert len(run("rates --bands").splitlines()) == 6 and "delayed" in run("signers list --search ANN")
    run("audit --signer Ann --action review --out trail.csv")
    assert Path("trail.csv").read_text().count("approved") == 1 and "--before" in run("audit --limit 2")
    assert "7 exported" in run("export archive") and "0 exported" in run("export archive")
    installed_model("pen", "dtw").save(Path("dtw.safetensors"))
    run("models publish dtw.safetensors")
    run("models download pen served.safetensors")
    assert load_model("served.safetensors").version in run("models list").splitlines()[1]
    run("models rollback pen")
    key = run("keys create bank --role enroller --name branch --expires 2099-12-31").strip()
    run(f"keys revoke bank {key}")
    assert [(one["role"], one["revoked"]) for one in json.loads(run("keys list bank --json"))][1] == ("enroller", True)
    assert "notary" in run("keys list notary", status=2) and "until" in run("audit --until yesterday", status=2)


def test_a_key_is_never_used_for_a_command_that_names_another_tenant(mmsign, monkeypatch):
    monkeypatch.setenv("MMSIGN_KEY", access.create_key(Store(), access.local_caller("bank"), "admin"))
    write_pen(Path("0.csv"), pen(0))
    lines = ("tenant default --keep-days 0", "keys create default", "signers list --tenant default")
    with plain_server(Store()) as url:
        for line in (*lines, "enroll A 0.csv --tenant notary", "verify A 0.csv --tenant notary"):
            status, text = mmsign(f"{line} --url {url}")
            assert status == 2 and "the key is one of the tenant bank" in text
        assert mmsign(f"enroll A 0.csv --url {url}")[0] == mmsign(f"signers show A --url {url}")[0] == 0
