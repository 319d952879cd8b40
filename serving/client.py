"""A typed client of the service. It needs neither Ray nor torch."""

import ssl
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx

from mmsign.formats.errors import InputError, MmsignError, Unavailable
from mmsign.formats.radar.capture import Capture
from mmsign.formats.recording import Recording, read_recording
from mmsign.formats.signature import signature_bytes
from mmsign.serving.schemas import Caller, Error, Event, Fault, Key, Signer, SignerRow, Tenant, TenantChanges, Verdict

Given = str | Path | Recording | tuple[str, Recording]
"""A file, or a recording already read, perhaps with a name for messages."""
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

    def verify(self, signer: str, *signatures: Given) -> Verdict:
        """One signature, or a pen's and a radar's record of the same one."""
        return Verdict(**self._call("POST", f"{signer_path(signer)}/verify", files=_files(signatures)))

    def signer(self, signer: str) -> Signer:
        return Signer(**self._call("GET", signer_path(signer)))

    def signers(self, after: str = "", limit: int = 100) -> list[SignerRow]:
        return [SignerRow(**row) for row in self._call("GET", "/v1/signers", params={"after": after, "limit": limit})]

    def delete(self, signer: str) -> None:
        # If a try was lost and the signer is then unknown, that try went through.
        self._call("DELETE", signer_path(signer), done_if_retry_gets="unknown_signer")

    def remove_reference(self, signer: str, reference: str) -> Signer:
        return Signer(**self._call("DELETE", f"{signer_path(signer)}/signatures/{_segment(reference)}"))

    def me(self) -> Caller:
        return Caller(**self._call("GET", "/v1/me"))

    def change_tenant(self, changes: TenantChanges) -> Tenant:
        return Tenant(**self._call("PATCH", "/v1/tenant", json=changes.model_dump()))

    def keys(self) -> list[Key]:
        return [Key(**row) for row in self._call("GET", "/v1/keys")]

    def audit(self, limit: int = 100) -> list[Event]:
        return [Event(**row) for row in self._call("GET", "/v1/audit", params={"limit": limit})]

    def _call(self, method: str, path: str, done_if_retry_gets: str = "", **content: Any) -> Any:
        """Tries again when the service is away or busy. One idempotency key makes that safe."""
        headers = {"Idempotency-Key": uuid.uuid4().hex}
        for earlier_tries, pause in enumerate((*self._pauses_s, None)):
            try:
                response = self._http.request(method, self.url + path, headers=headers, **content)
                if response.is_success:
                    return response.json()
                error = refusal(response.content, response.status_code, response.headers.get("retry-after", ""))
            except (httpx.TransportError, httpx.InvalidURL, ValueError) as cause:
                error = Unavailable("unreachable", f"{self.url} cannot be reached ({cause})")
            if earlier_tries and error.code == done_if_retry_gets:
                return None
            # A signer's delay is longer than anyone should be kept waiting unawares.
            if pause is None or not isinstance(error, Unavailable) or error.code == "delayed":
                raise error
            time.sleep(pause)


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
    for number, given in enumerate(signatures, 1):
        if isinstance(given, str | Path):
            given = (Path(given).name, read_recording(given))
        name, recording = given if isinstance(given, tuple) else (f"signature {number}", given)
        if isinstance(recording, Capture):
            from mmsign.operators.radar.front_end import gate_capture

            recording = gate_capture(recording)
        files.append(("file", (name, signature_bytes(recording))))
    return files
