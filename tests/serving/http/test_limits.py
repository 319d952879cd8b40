"""No caller can stall the others, or fill the audit trail."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import pytest
from support import crowd, pen, plain_server, refused, stalled, status_on, until, upload
from websockets.sync.client import connect

from mmsign.formats import MmsignError
from mmsign.serving.client import Client
from mmsign.serving.http import proxy_limits
from mmsign.serving.http.rate_limits import ConcurrencyLimiter
from mmsign.serving.http.shares import Shares
from mmsign.serving.schemas import Caller
from mmsign.serving.service import access, refusals
from mmsign.serving.store import audit
from mmsign.serving.store.store import Store


def key(tenant="bank", role="admin"):
    return access.create_key(Store(), access.local_caller(tenant), role)


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def first_message(url, signer, key, seconds=30):
    address = f"ws{url.removeprefix('http')}/v1/signers/{signer}/stream"
    with connect(address, additional_headers=bearer(key), proxy=None) as stream:
        with suppress(TimeoutError):
            return json.loads(stream.recv(seconds))["error"]["code"]
        return "waiting"


def trail():
    return [(event.action, event.signer, event.outcome) for event in audit.events(Store(), "bank")]


@pytest.fixture
def url():
    with plain_server(Store()) as url:
        yield url


@pytest.mark.parametrize("given", ["", "wrong"])
def test_a_request_without_a_key_is_answered_before_its_body_comes(url, given):
    for method, path in (("PATCH", "/v1/tenant"), ("POST", "/v1/signers/A/verify")):
        with stalled(url, method, path, given, length=30 << 20) as connection:
            assert status_on(connection) == 401


def test_only_an_upload_may_be_large(url):
    with stalled(url, "PATCH", "/v1/tenant", key(), length=1 << 20) as connection:
        assert status_on(connection) == 413


def test_a_body_that_falls_behind_is_given_up(url, monkeypatch):
    monkeypatch.setattr(proxy_limits, "PATIENCE_S", 0.5)
    with stalled(url, "POST", "/v1/signers/A/verify", key()) as connection:
        connection.sendall(b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n')
        connection.settimeout(0.1)
        for _ in range(50):  # A byte now and then buys no time.
            with suppress(TimeoutError):
                assert status_on(connection) == 408
                return
            connection.sendall(b"x")
    pytest.fail("the trickle was never given up")


def test_a_key_that_the_proxy_met_through_another_still_ends_with_its_revocation(url, monkeypatch):
    monkeypatch.setattr(proxy_limits, "PATIENCE_S", 0.2)
    first, stalling, honest, lapsed = (key(role="station") for _ in range(4))
    access.revoke_key(Store(), admin := access.local_caller("bank"), lapsed.split("_")[1])
    # A caller cannot ask for what the proxy is told.
    assert "others" not in httpx.get(f"{url}/v1/me", headers=bearer(first) | {proxy_limits.KEY_CHECK: "1"}).json()
    for one in (stalling, honest):
        access.revoke_key(Store(), admin, one.split("_")[1])
    assert httpx.post(f"{url}/v1/signers/A/verify", headers=bearer(honest), files=upload(pen(0))).status_code == 401
    # The proxy waits for a small body, and after one that never came, it asks about the key again.
    for given, status in ((stalling, 408), (stalling, 401), (lapsed, 401)):
        with stalled(url, "POST", "/v1/signers/A/verify", given, length=1000) as connection:
            assert status_on(connection) == status


def test_a_greedy_key_leaves_room_for_its_own_tenant_and_for_others(url):
    with crowd(url, key(), uploads=proxy_limits.MOST_REQUESTS + 1, streams=proxy_limits.MOST_STREAMS + 1) as statuses:
        assert statuses == {429}
        for other in (key(), key("notary")):
            with Client(url, other, pauses_s=[]) as client:
                client.enrol("A", *map(pen, range(5)))
                assert client.verify("A", pen(6)).accepted and first_message(url, "A", other, 0.5) == "waiting"


def test_a_full_node_answers_a_stream_with_503(monkeypatch):
    monkeypatch.setattr(proxy_limits, "MOST_STREAMS", 0)
    with plain_server(Store()) as url, crowd(url, key(), streams=1) as statuses:
        assert statuses == {503}


def test_promised_bytes_hold_no_room_and_a_keys_own_are_bounded(monkeypatch):
    monkeypatch.setenv("MMSIGN_MAX_UPLOAD_MB", "8")
    with plain_server(Store()) as url, ExitStack() as stack:
        keys = [key(tenant) for tenant in ("a", "b", "c")]
        held = [stack.enter_context(stalled(url, "POST", "/v1/signers/A/verify", one, 8 << 20)) for one in keys]

        def large_upload(given):
            files = {"file": bytes(5 << 20)}
            return httpx.post(f"{url}/v1/signers/A/verify", headers=bearer(given), files=files).status_code

        assert large_upload(keys[0]) == 404
        held[0].sendall(b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + bytes(7 << 20))
        until(lambda: large_upload(keys[0]) == 429, 5)
        assert large_upload(keys[1]) == 404 and first_message(url, "A", keys[1]) == "unknown_signer"


def test_slow_requests_on_any_route_leave_threads_for_others(url, monkeypatch):
    release, greedy = threading.Event(), bearer(key())
    monkeypatch.setattr(audit, "events", lambda *_: release.wait(20) and [])
    with httpx.Client(headers=greedy, timeout=30) as client, ThreadPoolExecutor(60) as pool:
        slow = [pool.submit(client.get, f"{url}/v1/audit") for _ in range(60)]
        until(lambda: "in_flight 60" in httpx.get(f"{url}/metrics").text, 10)
        try:
            assert httpx.get(f"{url}/v1/signers", headers=bearer(key("notary")), timeout=5).is_success
        finally:
            release.set()
    assert all(one.result().is_success for one in slow)


def test_no_number_of_keys_gives_a_tenant_the_whole_node():
    shares = Shares(100, "places")
    for number in range(1000):
        with suppress(MmsignError):
            shares.take(Caller(id=str(number), tenant="bank", role="admin"))
    assert shares.used == 75
    with refused("overloaded"):
        shares.take(Caller(id="other", tenant="notary", role="admin"), 26)


def test_a_callers_slow_work_holds_up_nobody_else():
    limiter, release = ConcurrencyLimiter(), threading.Event()
    greedy, other = (Caller(id=name, tenant=name, role="admin") for name in ("bank", "notary"))

    async def race():
        slow = asyncio.gather(*(limiter.run(greedy, release.wait, 20) for _ in range(100)))
        await asyncio.sleep(0.1)
        try:
            return await asyncio.wait_for(limiter.run(other, str, 1), 10)
        finally:
            release.set()
            await slow

    assert asyncio.run(race()) == "1"


def test_refused_tries_are_in_the_trail(url):
    admin, station, revoked = key(), key(role="station"), key()
    access.revoke_key(Store(), access.local_caller("bank"), revoked.split("_")[1])
    Client(url, admin).enrol("A", pen(0))
    for number in range(5):
        Client(url, station).verify("A", pen(number, signer=1))
    for given, path in ((revoked, "A/verify"), (station, "B/verify"), (station, "A/signatures")):
        httpx.post(f"{url}/v1/signers/{path}", headers=bearer(given), files=upload(pen(6)))
    httpx.get(f"{url}/v1/signers/C", headers=bearer(station))
    assert [first_message(url, "A", given) for given in (station, revoked)] == ["delayed", "bad_key"]
    assert trail()[:6][::-1] == [
        ("verify", "A", "revoked_key"),
        ("verify", "B", "unknown_signer"),
        ("enrol", "A", "forbidden"),
        ("look up", "C", "unknown_signer"),
        ("verify", "A", "delayed"),
        ("verify", "A", "revoked_key"),
    ]


def test_a_flood_of_refusals_writes_few_rows_and_hides_no_other_kind(url):
    with httpx.Client(base_url=url, headers=bearer(key(role="station"))) as client:
        for number in range(3 * refusals.ROWS_EACH_WINDOW):
            assert client.get(f"/v1/signers/{number}").status_code == 404
        client.get(f"/v1/signers/{'x' * 5000}")
    assert len(trail()) == 1 + refusals.ROWS_EACH_WINDOW + 1 and trail()[0] == ("look up", None, "bad_name")
    assert audit.events(Store(), "bank")[1].subject == refusals.LAST_ROW
