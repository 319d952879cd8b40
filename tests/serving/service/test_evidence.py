"""A verdict as evidence: its record, its receipt and its kept signature."""

import base64
import hashlib
import json

import pytest
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from signing import BANK, NOTARY, counts, enrol, later, verify
from support import pen, refused

from mmsign.formats import PenTrace, Unavailable
from mmsign.formats.signature import signature_bytes
from mmsign.serving.local_client import LocalClient
from mmsign.serving.parameters import TokenRequest
from mmsign.serving.receipts import check_receipt
from mmsign.serving.schemas import TenantChanges
from mmsign.serving.service import access, retention, verdicts
from mmsign.serving.service.service import VerificationService
from mmsign.serving.store import backup, tables
from mmsign.serving.store.restore import restore
from mmsign.serving.store.store import Store, StoreConfig

DOCUMENT = hashlib.sha256(b"contract").hexdigest()
EVIDENCE = (tables.verdicts, tables.questioned)


def unpadded(text):
    return base64.urlsafe_b64decode(text + "==")


def by_rfc_7515(receipt, keys):
    """With no JOSE library, as anyone else might."""
    header, payload, signature = receipt.split(".")
    about, signature = json.loads(unpadded(header)), unpadded(signature)
    key = next(key for key in keys["keys"] if key["kid"] == about["kid"])
    assert (about["alg"], key["kty"], key["crv"], len(signature)) == ("ES256", "EC", "P-256", 64) and "d" not in key
    public = ec.EllipticCurvePublicNumbers(*(int.from_bytes(unpadded(key[axis])) for axis in "xy"), ec.SECP256R1())
    der = encode_dss_signature(int.from_bytes(signature[:32]), int.from_bytes(signature[32:]))
    public.public_key().verify(der, f"{header}.{payload}".encode(), ec.ECDSA(hashes.SHA256()))
    return json.loads(unpadded(payload))


def test_a_verdict_is_found_with_all_that_made_it(service, bank):
    desk, other = (access.authenticate(bank.store, bank.create_key(name, "station").key) for name in ("desk 1", ""))
    verdict = verify(service, pen(6), caller=desk, transaction="T-1", document_sha256=DOCUMENT.upper())
    again = verify(service, PenTrace(pen(0).t, {"x": 0 * pen(0).t, "y": 0 * pen(0).t}), caller=desk, transaction="T-1")
    verify(service, pen(7), transaction="T-2")
    found = bank.verdict(verdict.id)
    assert (found.transaction, found.document_sha256, found.station, found.accepted) == (
        "T-1",
        DOCUMENT,
        "desk 1",
        True,
    )
    assert found.references == [one.id for one in bank.signer("A").references] and not found.kept
    assert found.score > found.threshold and found.model_version == verdict.model_version
    assert [one.id for one in bank.verdicts(transaction="T-1")] == [again.id, verdict.id]
    assert [one.id for one in bank.verdicts(station="desk 1", before=again.id)] == [verdict.id]
    own = verdicts.find_verdict(bank.store, desk, verdict.id)
    assert own.receipt == verdict.receipt and own.score is None and own.threshold is None
    successor = access.authenticate(bank.store, bank.create_key("desk 1", "station").key)
    assert verdicts.find_verdict(bank.store, successor, verdict.id) == own
    verify(service, pen(8), caller=access.authenticate(bank.store, bank.create_key("", "station").key))
    namesake = access.authenticate(bank.store, access.create_key(bank.store, NOTARY, "station", "desk 1"))
    for stranger in (other, NOTARY, namesake):
        assert not verdicts.list_verdicts(bank.store, stranger)
        with refused("not_found"):
            verdicts.find_verdict(bank.store, stranger, verdict.id)


def test_a_retry_for_another_transaction_gets_no_earlier_accept(service):
    first = verify(service, pen(6), key="k", transaction="small")
    assert verify(service, pen(6), key="k", transaction="small") == first
    for terms in ({"transaction": "large"}, {"transaction": "small", "stricter_by": 2}, {}):
        with refused("key_reused"):
            verify(service, pen(6), key="k", **terms)


def test_a_receipt_holds_after_a_rotation_and_not_once_altered(service, bank):
    before = verify(service, pen(0, label="skilled"), transaction="T-1", document_sha256=DOCUMENT)
    old_keys = bank.receipt_keys()
    backup.rotate_key(Store(bank.store.config), drop_old=True)
    after, keys = verify(service, pen(6)), bank.receipt_keys()
    claims = by_rfc_7515(before.receipt, keys)
    assert claims == check_receipt(before.receipt, keys) and not {"score", "threshold"} & set(claims)
    said = [claims[name] for name in ("id", "tenant", "sub", "accepted", "transaction", "document_sha256")]
    assert said == [before.id, "bank", "A", False, "T-1", DOCUMENT] and by_rfc_7515(after.receipt, keys)["accepted"]
    header, _, signature = before.receipt.split(".")
    payload = base64.urlsafe_b64encode(json.dumps(claims | {"accepted": True}).encode()).decode().rstrip("=")
    with pytest.raises(InvalidSignature):
        by_rfc_7515(f"{header}.{payload}.{signature}", keys)
    for receipt, held in (
        (f"{header}.{payload}.{signature}", keys),
        (after.receipt, old_keys),
        ("x", keys),
        (after.receipt, []),
    ):
        with refused("bad_receipt"):
            check_receipt(receipt, held)


def test_a_signature_is_kept_for_its_days_and_no_longer(service, bank, monkeypatch):
    unkept = verify(service, pen(6))
    bank.change_tenant(TenantChanges(keep_days=10))
    kept = verify(service, pen(7))
    assert bank.kept_signature(kept.id) == signature_bytes(pen(7)) and counts(bank.store, EVIDENCE) == [2, 1]
    assert check_receipt(kept.receipt, bank.receipt_keys())["signature_sha256"] == [
        hashlib.sha256(signature_bytes(pen(7))).hexdigest()
    ]
    assert bank.audit(1)[0].action == "view signature"
    later(monkeypatch, 9)
    retention.expire(bank.store)
    assert bank.verdict(kept.id).kept
    later(monkeypatch, 2)
    for verdict in (unkept, kept):
        with refused("not_kept"):
            bank.kept_signature(verdict.id)
    bank.change_tenant(TenantChanges(keep_days=100))
    assert counts(bank.store, EVIDENCE) == [2, 0]


def test_fewer_days_and_an_erasure_leave_no_bytes(home):
    enrol(service := VerificationService(Store(StoreConfig(home))), *map(pen, range(3)))
    bank = LocalClient(service.store, "bank")
    for number, remove in enumerate((lambda: bank.change_tenant(TenantChanges(keep_days=0)), lambda: bank.delete("A"))):
        bank.change_tenant(TenantChanges(keep_days=10))
        verify(service, pen(6 + number), transaction="loan 0815")
        with bank.store.database.reading() as connection:
            sealed = connection.execute(tables.questioned.select()).one().sealed
        assert b"about" not in sealed and any(sealed[:40] in path.read_bytes() for path in home.glob("store.db*"))
        remove()
        assert not any(sealed[:40] in path.read_bytes() for path in home.glob("store.db*"))
    assert not any(b"loan 0815" in path.read_bytes() for path in home.glob("store.db*"))
    assert counts(bank.store, EVIDENCE) == [0, 0]


def test_a_restore_loses_no_verdict_and_brings_back_no_expired_signature(service, bank, tmp_path):
    bank.change_tenant(TenantChanges(keep_days=10, review_band=1, origins=["https://bank.example"]))
    older = verify(service, pen(6))
    backup.back_up(bank.store, tmp_path / "backup")
    newer = verify(service, pen(7), caller=access.authenticate(bank.store, bank.create_key("new desk", "station").key))
    lost = Store(StoreConfig(bank.store.config.home, f"sqlite:///{tmp_path}/fresh.db"))
    access.create_key(lost, BANK, "admin")
    restore(lost, tmp_path / "backup", replace=True)
    assert LocalClient(lost, "bank").tenant() == bank.tenant() and LocalClient(lost, "bank").kept_signature(older.id)
    bank.label(older.id, "skilled")
    bank.change_tenant(TenantChanges(keep_days=0, origins=[]))
    restore(bank.store, tmp_path / "backup", replace=True)
    assert (bank.verdict(older.id).label, bank.verdict(newer.id).station) == ("skilled", "new desk")
    assert counts(bank.store, EVIDENCE) == [2, 0] and not bank.tenant().origins


def test_a_replica_sweeps_while_nobody_signs(service, bank, monkeypatch):
    bank.change_tenant(TenantChanges(keep_days=1, origins=["https://bank.example"]))
    desk = access.authenticate(bank.store, bank.create_key("desk", "station").key)
    service.issue_token(desk, TokenRequest(signer="A", transaction="T"))
    for number in (6, 7, 8):
        verify(service, pen(number))
    held = []

    def next_day(_seconds):
        held.append(counts(bank.store, (tables.questioned, tables.tokens)))
        if len(held) == 2:
            raise SystemExit
        later(monkeypatch, 1)

    monkeypatch.setattr(retention, "DELETED_AT_ONCE", 2)
    monkeypatch.setattr(retention.time, "sleep", next_day)
    with pytest.raises(SystemExit):
        retention.keep_expiring(bank.store)
    assert held == [[3, 1], [0, 0]]


def test_lost_receipt_keys_are_not_replaced_unasked(service, bank):
    verify(service, pen(6))
    (bank.store.config.home / "keys/receipt-keys.json").unlink()
    reopened = VerificationService(Store(bank.store.config))
    with pytest.raises(Unavailable, match=r"bring back keys/receipt-keys\.json"):
        verify(reopened, pen(7))
    backup.rotate_key(reopened.store)
    assert check_receipt(verify(reopened, pen(7)).receipt, bank.receipt_keys())["accepted"]
