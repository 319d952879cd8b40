import httpx
import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from support import SMALL, pen, plain_server, radar, refused, upload, words

from mmsign.formats.radar.settings import cli_text
from mmsign.serving.http import proxy_limits
from mmsign.serving.http.app import build_api
from mmsign.serving.server import Listening
from mmsign.serving.service import access
from mmsign.serving.service.service import VerificationService
from mmsign.serving.store.store import Store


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


def test_every_route_needs_a_key_and_most_an_admins(api):
    station, opened = key(role="station"), set()
    for path, methods in api.get("/openapi.json").json()["paths"].items():
        for method in methods if path != "/healthz" else ():
            url = path.format(signer="A", reference="r", sensor="pen", key_id="k")
            assert fault(api.request(method, url, headers={"Authorization": "Bearer wrong"})) == (401, "bad_key")
            opened |= (
                {f"{method} {url}"} if api.request(method, url, headers=station, json={}).status_code != 403 else set()
            )
    assert opened == {"get /v1/me", "get /v1/signers/A", "post /v1/signers/A/verify"}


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
    api.delete(f"/v1/keys/{api.get('/v1/me').json()['id']}")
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
    monkeypatch.setenv("MMSIGN_REQUESTS_PER_S", "0.5")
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
    names = ("signer", "reference", "sensor", "key_id")
    url = path.format(**{name: "".join(f"%{b:02x}" for b in data.draw(text | st.just("A")).encode()) for name in names})
    fields = st.dictionaries(st.sampled_from(["file", "config", "layout", "label"]), text | st.binary(max_size=30))
    body = data.draw(st.sampled_from(["files", "data", "json"]))
    content = data.draw(st.dictionaries(st.just("threshold_shift"), text | st.integers()) if body == "json" else fields)
    query = data.draw(st.dictionaries(st.sampled_from(["after", "before", "limit", "draw"]), text | st.integers()))
    response = api.request(method, url, params=query, **{body: content})
    assert response.status_code < 500 and '"accepted":true' not in response.text
    assert response.is_success or set(response.json()["error"]) == {"code", "message"}
