"""A browser signs with a one-use token, from a listed origin."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient
from signing import enrol, later
from support import pen, refused, upload

from mmsign.formats import PenTrace
from mmsign.formats.signature import signature_bytes
from mmsign.serving.http.app import build_api
from mmsign.serving.http.proxy_limits import ProxyLimits
from mmsign.serving.parameters import checked
from mmsign.serving.schemas import TenantChanges

PAGE = "https://app.bank.example"
VERIFY = "/v1/signers/A/verify"


@pytest.fixture
def api(service, bank):
    assert bank.change_tenant(TenantChanges(origins=["HTTPS://App.Bank.example:443/"])).origins == [PAGE]
    key = bank.create_key("web", "station").key
    with TestClient(ProxyLimits(build_api(service)), headers={"Authorization": f"Bearer {key}"}) as client:
        yield client


def browser(api, **terms):
    token = api.post("/v1/tokens", json={"signer": "A", "transaction": "T"} | terms).json()["token"]
    return {"Authorization": f"Bearer {token}", "Origin": PAGE}


def code(response):
    return response.json().get("reason") or response.json()["error"]["code"]


def test_a_token_gives_one_verdict_and_a_retry_the_same(api):
    page = browser(api, stricter_by=0.25)
    dot = PenTrace(pen(0).t, {"x": 0 * pen(0).t, "y": 0 * pen(0).t})
    empty = {"file": ("a.mmsig", signature_bytes(dot))}
    assert code(api.post(VERIFY, headers=page, files=empty)) == "sign_again"
    first, retried = (api.post(VERIFY, headers=page | {"Idempotency-Key": "1"}, files=upload(pen(6))) for _ in range(2))
    assert first.json() == retried.json() and first.headers["access-control-allow-origin"] == PAGE
    assert first.json()["accepted"] and "score" not in first.json()
    for more, files in (
        ({}, upload(pen(6))),
        ({"Idempotency-Key": "2"}, upload(pen(7))),
        ({"Idempotency-Key": "3"}, empty),
    ):
        used = api.post(VERIFY, headers=page | more, files=files)
        assert (used.status_code, code(used), used.headers["access-control-allow-origin"]) == (401, "token_used", PAGE)
    found = api.get("/v1/verdicts?transaction=T").json()
    assert [(one["reason"], one["stricter_by"], one["station"]) for one in found] == [
        ("match", 0.25, "web"),
        ("sign_again", 0.25, "web"),
    ]


def test_of_simultaneous_uses_one_gets_a_verdict(api):
    page = browser(api)
    with ThreadPoolExecutor(3) as pool:
        answers = pool.map(lambda number: api.post(VERIFY, headers=page, files=upload(pen(number))), (6, 7, 8))
        assert sorted(map(code, answers)) == ["match", "token_used", "token_used"]


def test_a_token_does_nothing_else(api, service, bank, monkeypatch):
    enrol(service, pen(0), name="B")
    page, files = browser(api, stricter_by=2), upload(pen(6))
    for answer in (
        api.post("/v1/signers/B/verify", headers=page, files=files),
        api.post(VERIFY, headers=page | {"Origin": "https://evil.example"}, files=files),
        api.post(VERIFY, headers={"Authorization": page["Authorization"]}, files=files),
        api.post(VERIFY, headers=page, files=files, data={"transaction": "another"}),
        api.post(VERIFY, headers=page, files=files, data={"stricter_by": "1"}),
        api.post("/v1/tokens", headers=page, json={"signer": "A", "transaction": "T"}),
        api.get("/v1/verdicts", headers=page),
    ):
        assert code(answer) == "forbidden"
    assert api.post(VERIFY, headers=page, files={"file": bytes(5 << 20)}).status_code == 413
    lasting = browser(api, lifetime_s=3600)
    later(monkeypatch, 301 / 86400)
    assert code(api.post(VERIFY, headers=page, files=files)) == "bad_key"
    bank.revoke_key(api.get("/v1/me").json()["id"])
    assert code(api.post(VERIFY, headers=lasting, files=files)) == "bad_key"


def test_only_listed_origins_pass_the_preflight_and_none_reads_a_keys_answer(api):
    asking = {"Authorization": "", "Access-Control-Request-Method": "POST"}
    allowed = [
        api.options(VERIFY, headers=asking | {"Origin": origin}).headers.get("access-control-allow-origin")
        for origin in (PAGE, "https://evil.example", "null")
    ]
    assert allowed == [PAGE, None, None]
    assert "access-control-allow-origin" not in api.post(VERIFY, headers={"Origin": PAGE}, files=upload(pen(6))).headers
    for origin in ("*", "https://*.bank.example", "http://bank.example", "https://bank.example/pay", "null"):
        with refused("bad_request", "origin"):
            checked(TenantChanges, origins=[origin])
