"""A typed client of the service. It needs neither Ray nor torch."""

import ssl
import time
import uuid
from base64 import b64decode
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import count
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx

from mmsign.formats.errors import InputError, MmsignError, Unavailable
from mmsign.formats.radar.capture import Capture
from mmsign.formats.recording import Given, named_recordings
from mmsign.formats.signature import Sensor, signature_bytes
from mmsign.serving.schemas import (
    Band,
    Caller,
    Drawing,
    Error,
    Event,
    Fault,
    Key,
    NewKey,
    Publication,
    Rates,
    Signer,
    SignerRow,
    SignerSamples,
    Tenant,
    TenantChanges,
    Token,
    Verdict,
    VerdictRecord,
)

Row = TypeVar("Row")
PASSING_CODES = ("delayed", "rate_limited", "overloaded", "unavailable", "no_keyring")
PAUSES_S = (0.2, 0.5, 1, 2, 4, 8)


class ServiceError(InputError):
    """The service refused the request itself, with this code and message. Outages and waits raise `Unavailable`."""


class Client:
    def __init__(
        self, url: str, key: str, *, authority: Path | None = None, pauses_s: Sequence[float] = PAUSES_S
    ) -> None:
        """`authority` is the certificate to trust, where the system does not."""
        if not url.startswith(("http://", "https://")) or not (key.isascii() and key.isprintable() and key.strip()):
            raise InputError("bad_setting", "the service needs a URL that starts with http:// or https://, and a key")
        self.url, self.headers, self._pauses_s = url.rstrip("/"), {"Authorization": f"Bearer {key.strip()}"}, pauses_s
        self.tls = ssl.create_default_context(cafile=authority) if url.startswith("https") else None
        # Keys and signatures go to this URL and nowhere else, whatever proxy the environment names.
        self._http = httpx.Client(
            headers=self.headers,
            timeout=60,
            verify=self.tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=False,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def enrol(self, signer: str, *signatures: Given, forgeries: Sequence[Given] = ()) -> Signer:
        """All of them, or none."""
        labels = ["genuine"] * len(signatures) + ["skilled"] * len(forgeries)
        path = f"{signer_path(signer)}/signatures"
        return Signer(**self._call("POST", path, files=_files([*signatures, *forgeries]), data={"label": labels}))

    def verify(
        self,
        signer: str,
        *signatures: Given,
        transaction: str | None = None,
        document_sha256: str | None = None,
        stricter_by: float | None = None,
    ) -> Verdict:
        """One signature, or a pen's and a radar's record of the same one."""
        terms = _given(transaction=transaction, document_sha256=document_sha256, stricter_by=stricter_by)
        return Verdict(**self._call("POST", f"{signer_path(signer)}/verify", files=_files(signatures), data=terms))

    def token(self, signer: str, transaction: str, **terms: Any) -> Token:
        """For a browser. The further terms are those of `TokenRequest`."""
        return Token(**self._call("POST", "/v1/tokens", json=_given(signer=signer, transaction=transaction, **terms)))

    def verdict(self, verdict: str) -> VerdictRecord:
        return VerdictRecord(**self._call("GET", _verdict_path(verdict)))

    def verdicts(self, **filters: Any) -> list[VerdictRecord]:
        """The newest first. The filters are those of `VerdictPage`, such as `transaction`."""
        return self._listed(VerdictRecord, "/v1/verdicts", **filters)

    def reviews(self, after: str = "", limit: int = 100) -> list[VerdictRecord]:
        """The open ones, the oldest first."""
        return self._listed(VerdictRecord, "/v1/reviews", after=after, limit=limit)

    def drawing(self, verdict: str, sensor: Sensor | None = None) -> Drawing:
        return Drawing(**self._call("GET", f"{_verdict_path(verdict)}/drawing", params=_given(sensor=sensor)))

    def kept_signature(self, verdict: str, sensor: Sensor | None = None) -> bytes:
        """A .mmsig file's content."""
        return self._send("GET", f"{_verdict_path(verdict)}/signature", params=_given(sensor=sensor)).content

    def label(self, verdict: str, label: str, note: str | None = None) -> VerdictRecord:
        return VerdictRecord(
            **self._call("PUT", f"{_verdict_path(verdict)}/label", json=_given(label=label, note=note))
        )

    def receipt_keys(self) -> dict[str, Any]:
        """For `mmsign.serving.receipts.check_receipt`."""
        return self._call("GET", "/.well-known/jwks.json")

    def signer(self, signer: str) -> Signer:
        return Signer(**self._call("GET", signer_path(signer)))

    def signers(
        self, after: str = "", limit: int = 100, *, search: str = "", only: str | None = None
    ) -> list[SignerRow]:
        """`only` is `delayed` or `failing`."""
        return self._listed(SignerRow, "/v1/signers", after=after, limit=limit, search=search, only=only)

    def delete(self, signer: str) -> None:
        # If a try was lost and the signer is then unknown, that try went through.
        self._send("DELETE", signer_path(signer), done_if_retry_gets="unknown_signer")

    def remove_reference(self, signer: str, reference: str, *, dry_run: bool = False) -> Signer:
        """The answer's `removed` lists all that goes with it."""
        path = f"{signer_path(signer)}/signatures/{_segment(reference)}"
        return Signer(**self._call("DELETE", path, params={"dry_run": dry_run}))

    def lift_delay(self, signer: str) -> Signer:
        return Signer(**self._call("DELETE", f"{signer_path(signer)}/delay"))

    def me(self) -> Caller:
        return Caller(**self._call("GET", "/v1/me"))

    def tenant(self) -> Tenant:
        return Tenant(**self._call("GET", "/v1/tenant"))

    def change_tenant(self, changes: TenantChanges) -> Tenant:
        return Tenant(**self._call("PATCH", "/v1/tenant", json=changes.model_dump(exclude_none=True)))

    def keys(self) -> list[Key]:
        return self._listed(Key, "/v1/keys")

    def create_key(self, name: str, role: str, expires: date | str | None = None) -> NewKey:
        return NewKey(**self._call("POST", "/v1/keys", once=True, json=_given(name=name, role=role, expires=expires)))

    def revoke_key(self, key_id: str, *, force: bool = False) -> None:
        self._send("DELETE", f"/v1/keys/{_segment(key_id)}", params={"force": force})

    def audit(self, limit: int = 100, **filters: Any) -> list[Event]:
        """The newest first. The filters are those of `AuditPage`, such as `signer`, `since` and `before`."""
        return self._listed(Event, "/v1/audit", limit=limit, **filters)

    def audit_csv(self, **filters: Any) -> Iterator[str]:
        """In pieces, since it may be long."""
        try:
            with self._http.stream("GET", f"{self.url}/v1/audit.csv", params=_given(**filters)) as response:
                if not response.is_success:
                    raise refusal(response.read(), response.status_code)
                yield from response.iter_text()
        except (httpx.TransportError, httpx.InvalidURL) as cause:
            raise self._unreachable(cause) from cause

    def rates(self, **query: Any) -> list[Rates]:
        """The query is that of `RateQuery`, such as `by="station"` and `since`."""
        return self._listed(Rates, "/v1/rates", **query)

    def bands(self, **period: Any) -> list[Band]:
        return self._listed(Band, "/v1/rates/bands", **period)

    def models(self) -> list[Publication]:
        return self._listed(Publication, "/v1/models")

    def model_file(self, version: str) -> bytes:
        """`pen` and `radar` name the one that is served."""
        return self._send("GET", f"/v1/models/{_segment(version)}").content

    def publish(self, model: str | Path) -> Tenant:
        return Tenant(**self._call("POST", "/v1/models", once=True, files={"model": Path(model).read_bytes()}))

    def roll_back(self, sensor: Sensor) -> Tenant:
        return Tenant(**self._call("DELETE", f"/v1/tenant/models/{_segment(sensor)}", once=True))

    def samples(self, after: str = "", limit: int = 100) -> list[SignerSamples]:
        return self._listed(SignerSamples, "/v1/samples", after=after, limit=limit)

    def sample_files(self, ids: Sequence[str]) -> dict[str, bytes]:
        found = self._call("POST", "/v1/samples/files", json={"ids": list(ids)})
        return {one: b64decode(text) for one, text in found.items()}

    def deleted_samples(self, ids: Sequence[str]) -> list[str]:
        return self._call("POST", "/v1/samples/deleted", json={"ids": list(ids)})

    def _listed(self, kind: type[Row], path: str, **query: Any) -> list[Row]:
        return [kind(**row) for row in self._call("GET", path, params=_given(**query))]

    def _call(self, method: str, path: str, **options: Any) -> Any:
        response = self._send(method, path, **options)
        try:
            return response.json()
        except ValueError as cause:  # Something else answers at this URL.
            raise self._unreachable(cause) from None

    def _send(
        self, method: str, path: str, done_if_retry_gets: str = "", once: bool = False, **content: Any
    ) -> httpx.Response:
        """Tries again when the service is away or busy. One idempotency key makes that safe.

        What would be done twice if only its answer had been lost, such as a rollback, is sent `once`.
        """
        headers, pauses_s = {"Idempotency-Key": uuid.uuid4().hex}, () if once else self._pauses_s
        for earlier_tries in count():
            try:
                response = self._http.request(method, self.url + path, headers=headers, **content)
                if response.is_success:
                    break
                error = refusal(response.content, response.status_code, response.headers.get("retry-after", ""))
            except (httpx.TransportError, httpx.InvalidURL, ValueError) as cause:
                error = self._unreachable(cause)
            if earlier_tries and error.code == done_if_retry_gets:
                break
            # A signer's delay is longer than anyone should be kept waiting unawares.
            if earlier_tries == len(pauses_s) or not isinstance(error, Unavailable) or error.code == "delayed":
                raise error
            time.sleep(pauses_s[earlier_tries])
        return response

    def _unreachable(self, cause: Exception) -> MmsignError:
        return Unavailable("unreachable", f"{self.url} cannot be reached ({cause})")


def _given(**values: Any) -> dict[str, Any]:
    """As the service reads them."""
    return {
        name: value.isoformat() if isinstance(value, date) else value
        for name, value in values.items()
        if value is not None
    }


def _verdict_path(verdict: str) -> str:
    return f"/v1/verdicts/{_segment(verdict)}"


def signer_path(signer: str) -> str:
    return f"/v1/signers/{_segment(signer)}"


def _segment(name: str) -> str:
    # The server decodes a path before it routes it, so no escape keeps these within one segment.
    if "/" in name or name in ("", ".", ".."):
        raise InputError("bad_name", f"{name!r} is not a usable name")
    return quote(name, safe="")


def refusal(body: str | bytes, status: int | None = None, retry_after: str = "") -> MmsignError:
    """The error that an answer of the service stands for. One on a stream has no status."""
    try:
        fault = Error.model_validate_json(body).error
    except ValueError:
        fault = Fault(code="unavailable", message=f"the service answered {status}")
    if fault.code in PASSING_CODES if status is None else status >= 500 or status in (408, 429):
        return Unavailable(fault.code, fault.message, int(retry_after) if retry_after.isdecimal() else 1)
    return ServiceError(fault.code, fault.message)


def _files(signatures: Sequence[Given]) -> list[tuple[str, tuple[str, bytes]]]:
    """A raw capture is gated here, which leaves a fiftieth of it to send."""
    files = []
    for name, recording in named_recordings(signatures):
        if isinstance(recording, Capture):
            from mmsign.operators.radar.front_end import gate_capture

            recording = gate_capture(recording)
        files.append(("file", (name, signature_bytes(recording))))
    return files
