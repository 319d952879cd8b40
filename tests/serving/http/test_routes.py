from collections import defaultdict

import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from support import SMALL, pen, plain_server, radar, refused, upload, words

from mmsign.formats import PenTrace
from mmsign.formats.radar.settings import cli_text
from mmsign.models.model import installed_model
from mmsign.serving.http import proxy_limits
from mmsign.serving.http.app import build_api
from mmsign.serving.server import Listening
from mmsign.serving.service import access
from mmsign.serving.service.service import VerificationService
from mmsign.serving.store.store import Store

JSON_NAMES = ("threshold_shift", "keep_days", "origins", "role", "expires", "label", "note", "signer", "ids")
PATH_NAMES = ("signer", "reference", "sensor", "key_id", "verdict", "version")


def key(tenant="bank", role="admin"):
    return {"Authorization": f"Bearer {access.create_key(Store(), access.local_caller(tenant), role)}"}


@pytest.fixture
def api():
    client = TestClient(proxy_limits.ProxyLimits(build_api(VerificationService())), headers=key())
    files = [("file", upload(pen(number))["file"]) for number in range(5)]
    assert len(client.post("/v1/signers/A/signatures", files=files).json()["references"]) == 5
    return client


def fault(response):
    return response.status_code, response.json()["error"]["code"]


def test_every_route_needs_a_key_and_each_role_has_its_own(api):
    keys, opened = {role: key(role=role) for role in ("station", "enroller", "reviewer", "auditor")}, defaultdict(set)
    for path, methods in api.get("/openapi.json").json()["paths"].items():
        for method in methods if path.startswith("/v1/") else ():
            url = path.format(**dict.fromkeys(PATH_NAMES, "A"))
            assert fault(api.request(method, url, headers={"Authorization": "Bearer wrong"})) == (401, "bad_key")
            for role, headers in keys.items():
                if api.request(method, url, headers=headers, json={}).status_code != 403:
                    opened[role].add(f"{method} {url.removeprefix('/v1/')}")
    anyone = {"get me", "get signers/A", "get verdicts", "get verdicts/A"}
    station = anyone | {"post signers/A/verify", "post tokens"}
    reviewing = {"get reviews", "get verdicts/A/drawing", "get verdicts/A/signature", "put verdicts/A/label"}
    reviewing |= {"get signers/A/drawings"}
    reading = {f"get {name}" for name in ("audit", "audit.csv", "rates", "rates/bands", "tenant", "keys", "models")}
    assert opened == {
        "station": station,
        "enroller": station | {"get signers", "post signers/A/signatures"},
        "reviewer": anyone | {"get signers"} | reviewing,
        "auditor": anyone | {"get signers"} | reading,
    }


def test_a_reviewer_cannot_verify_through_a_stream(api):
    with api.websocket_connect("/v1/signers/A/stream", headers=key(role="reviewer")) as stream:
        assert stream.receive_json()["error"]["code"] == "forbidden"


def test_a_stream_binds_its_verdict_too(api):
    with api.websocket_connect("/v1/signers/A/stream?transactoin=7") as stream:
        assert "transactoin" in stream.receive_json()["error"]["message"]
    with api.websocket_connect("/v1/signers/A/stream?transaction=7") as stream:
        stream.send_text("reference")
        stream.send_text("end")
        assert stream.receive_json()["transaction"] == "7"


def test_what_is_not_known_is_refused_and_named(api):
    for path, methods in api.get("/openapi.json").json()["paths"].items():
        for method in methods if path.startswith("/v1/") else ():
            answer = api.request(method, path.format(**dict.fromkeys(PATH_NAMES, "A")), params={"singer": "A"})
            assert fault(answer) == (422, "bad_request") and "singer" in answer.text
    for answer, named in (
        (api.get("/v1/audit?signer=A&signer=B"), "2 times"),
        (api.get("/v1/verdicts?transaction="), "transaction"),
        (api.post("/v1/signers/A/verify", files=upload(pen(6)), data={"transaction_id": "7"}), "transaction_id"),
        (api.post("/v1/signers/A/verify", files=upload(pen(6)), data={"document_sha256": "ab"}), "document_sha256"),
        (api.post("/v1/signers/A/verify", files=upload(pen(6)), data={"stricter_by": "-1"}), "stricter_by"),
        (api.post("/v1/signers/A/verify", files=upload(pen(6)), data={"stricter_by": "nan"}), "stricter_by"),
        (api.post("/v1/signers/A/signatures", files=upload(pen(6)), data={"lable": "skilled"}), "lable"),
        (api.post("/v1/keys", json={"role": "station", "expiry": "2030-01-01"}), "expiry"),
        (api.get("/v1/audit?signer="), "signer"),
        (api.get("/v1/audit?action=enroll"), "'enrol'"),
        (api.get("/v1/audit?since=2027-01-02&until=2027-01-01"), "later than until"),
        (api.get("/v1/audit?since=1799072419"), "write a day"),
        (api.get("/v1/rates?by=desk"), "day, station and model"),
        (api.patch("/v1/tenant", json={"keep_days": False}), "must be a number"),
        (api.patch("/v1/tenant", json={"origins": ["https://a b"]}), "an origin is"),
        (api.post("/v1/keys", data={"role": "station"}), "Content-Type: application/json"),
        (api.post("/v1/keys", content='{"role":', headers={"Content-Type": "application/json"}), "not valid JSON"),
    ):
        assert fault(answer) == (422, "bad_request") and named in answer.text
    assert api.get("/v1/verdicts").json() == []
    assert [one["outcome"] for one in api.get("/v1/audit?action=verify").json()] == ["bad_request"] * 3


def test_a_station_sees_no_score(api):
    verdict = api.post("/v1/signers/A/verify?draw=true", files=upload(pen(6)), headers=key(role="station")).json()
    assert verdict["accepted"] and not {"score", "threshold", "drawing"} & set(verdict)
    verdict = api.post("/v1/signers/A/verify?draw=true", files=upload(pen(6))).json()
    assert (verdict["accepted"], verdict["reason"]) == (False, "replay") and verdict["score"] > verdict["threshold"]
    assert len(verdict["drawing"]["departure"]) == len(verdict["drawing"]["questioned"])


def test_tenants_never_see_each_other(api):
    other = key("notary")
    for method, path in (("GET", ""), ("DELETE", ""), ("POST", "/verify")):
        assert fault(api.request(method, f"/v1/signers/A{path}", headers=other, files=upload(pen(6)))) == (
            404,
            "unknown_signer",
        )
    assert api.get("/v1/signers", headers=other).json() == []
    assert [event["outcome"] for event in api.get("/v1/audit", headers=other).json()] == ["unknown_signer", "admin"]
    assert fault(api.delete(f"/v1/keys/{api.get('/v1/me').json()['id']}", headers=other)) == (404, "not_found")


def test_a_revoked_key_stops_at_once(api):
    api.delete(f"/v1/keys/{api.get('/v1/me').json()['id']}?force=true")
    assert api.get("/v1/me").status_code == 401


def test_a_raw_capture_needs_its_settings_and_they_are_never_a_path(api, tmp_path):
    raw = {"file": ("a.bin", words(radar(0)).tobytes())}
    (tmp_path / "a.cfg").write_text(cli_text(SMALL))
    assert fault(api.post("/v1/signers/R/signatures", files=raw)) == (422, "no_settings")
    assert (
        fault(api.post("/v1/signers/R/signatures", files=raw, data={"config": str(tmp_path / "a.cfg")}))[1]
        == "bad_settings"
    )
    assert api.post("/v1/signers/R/signatures", files=raw, data={"config": cli_text(SMALL)}).is_success


def test_a_delayed_signer_is_told_how_long(api):
    answers = [api.post("/v1/signers/A/verify", files=upload(pen(number, signer=1))) for number in range(6)]
    assert fault(answers[-1]) == (429, "delayed") and 25 < int(answers[-1].headers["retry-after"]) <= 30


def test_the_audit_export_runs_no_formula(api):
    api.post("/v1/signers/=1+1/signatures", files=upload(pen(0)))
    assert ",'=1+1," in api.get("/v1/audit.csv").text


def test_a_key_over_its_rate_is_slowed(monkeypatch):
    monkeypatch.setenv("MMSIGN_REQUESTS_PER_S", "0.005")
    monkeypatch.setattr("mmsign.serving.http.rate_limits.BURST_S", 500)  # So that a stall refills nothing.
    client = TestClient(build_api(VerificationService()), headers=key())
    assert [client.get("/v1/me").status_code for _ in range(4)] == [200, 200, 429, 429]


def test_large_bodies_and_crowds_are_refused_early(monkeypatch):
    monkeypatch.setenv("MMSIGN_MAX_UPLOAD_MB", "5")
    with plain_server(Store()) as url, httpx.Client(base_url=url, headers=key()) as client:
        assert fault(client.post("/v1/signers/A/verify", files={"file": bytes(6 << 20)})) == (413, "too_large")
        head = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
        endless = {
            "content": iter([head, *[bytes(1 << 20)] * 6]),
            "headers": {"Content-Type": "multipart/form-data; boundary=b"},
        }
        assert fault(client.post("/v1/signers/A/verify", **endless)) == (413, "too_large")
        monkeypatch.setattr(proxy_limits, "MOST_KEYLESS", 0)
        assert fault(client.get("/healthz")) == (503, "overloaded")


def test_beyond_loopback_needs_tls():
    Listening("::1").check()
    with refused("needs_tls"):
        Listening("0.0.0.0").check()


@given(data=st.data())
def test_no_request_gets_a_traceback_or_an_accept(api, data):
    paths = api.get("/openapi.json").json()["paths"]
    method = data.draw(st.sampled_from(sorted(paths[path := data.draw(st.sampled_from(sorted(paths)))])))
    text = st.text(st.characters(codec="utf-8"), max_size=8)
    value = text | st.integers() | st.dates().map(str)
    url = path.format(
        **{name: "".join(f"%{b:02x}" for b in data.draw(text | st.just("A")).encode()) for name in PATH_NAMES}
    )
    fields = st.dictionaries(
        st.sampled_from(["file", "config", "layout", "label", "transaction", "model"]), text | st.binary(max_size=30)
    )
    body = data.draw(st.sampled_from(["files", "data", "json"]))
    content = data.draw(
        st.dictionaries(st.sampled_from(JSON_NAMES), value | st.lists(text)) if body == "json" else fields
    )
    known = [one["name"] for one in paths[path][method].get("parameters", ()) if one["in"] == "query"]
    query = data.draw(st.dictionaries(st.sampled_from(known), value) if known else st.just({}))
    response = api.request(method, url, params=query, **{body: content})
    assert response.status_code < 500 and '"accepted":true' not in response.text
    assert response.is_success or set(response.json()["error"]) == {"code", "message"}


def test_references_are_drawn_with_their_true_times_and_the_look_is_audited(api):
    trace = pen(7)
    lift = np.argmax(np.diff(trace.t))
    paused = PenTrace(trace.t + 3 * (np.arange(len(trace.t)) > lift), trace.channels)
    (reference,) = api.post("/v1/signers/P/signatures", files=upload(paused)).json()["references"]
    (drawn,) = api.get("/v1/signers/P/drawings").json()
    assert drawn["id"] == reference["id"] and len(drawn["points"]) == len(drawn["times_s"])
    assert drawn["times_s"][-1] == pytest.approx(np.ptp(paused.t), abs=0.05) and min(np.diff(drawn["times_s"])) > 0
    assert [one["signer"] for one in api.get("/v1/audit?action=view references").json()] == ["P"]


def test_a_rollback_that_names_its_model_withdraws_no_other(api):
    models = [installed_model("pen", method) for method in ("dtw", "aligned")]
    for model in models:
        assert api.post("/v1/models", files={"model": model.to_bytes()}).is_success
    withdraw = f"/v1/tenant/models/pen?version={models[1].version}"
    assert api.delete(withdraw).json()["pen_model"] == models[0].version
    assert fault(api.delete(withdraw)) == (409, "not_served")
    assert api.get("/v1/tenant").json()["pen_model"] == models[0].version
