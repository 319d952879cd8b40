"""HTTP: enrol, verify and manage signers."""

from contextlib import nullcontext
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response

from mmsign.serving.http.authentication import AdminKey, AnyKey, Limiter, Service
from mmsign.serving.http.metrics import REASON_HEADER
from mmsign.serving.http.uploads import Uploads, read_form, request_body
from mmsign.serving.schemas import Deleted, Signer, SignerRow, Verdict
from mmsign.serving.service import signers
from mmsign.serving.service.enrolment import MOST_REFERENCES

router = APIRouter(prefix="/v1/signers", tags=["signers"])
RetryKey = Annotated[str | None, Header(max_length=200, description="A retry with the same key gets the first answer")]


@router.post("/{signer}/verify", response_model_exclude_none=True, openapi_extra=request_body())
async def verify(
    signer: str,
    caller: AnyKey,
    service: Service,
    limiter: Limiter,
    request: Request,
    response: Response,
    idempotency_key: RetryKey = None,
    draw: bool = False,
) -> Verdict:
    """One signature, or a pen's and a radar's record of the same one for a fused verdict."""
    async with read_form(request, files=3, fields=4) as form:
        verdict = await limiter.run(
            caller, service.verify, caller, signer, Uploads(form).attempts, idempotency_key, draw
        )
    response.headers[REASON_HEADER] = verdict.reason
    return verdict


@router.post("/{signer}/signatures", openapi_extra=request_body("label"))
async def enrol(
    signer: str,
    caller: AdminKey,
    service: Service,
    limiter: Limiter,
    request: Request,
    idempotency_key: RetryKey = None,
) -> Signer:
    """Adds references: all of them, or none."""

    def work(uploads: Uploads) -> Signer:
        with service.refusals.recorded(caller, "enrol", signer):
            attempts = uploads.attempts()
            offered = list(zip(attempts, uploads.labels(len(attempts))))
        return service.enrol(caller, signer, offered, idempotency_key)

    async with read_form(request, files=MOST_REFERENCES + 1, fields=MOST_REFERENCES + 2) as form:
        return await limiter.run(caller, work, Uploads(form))


@router.get("")
def list_signers(
    caller: AdminKey, service: Service, after: str = "", limit: Annotated[int, Query(ge=1, le=1000)] = 100
) -> list[SignerRow]:
    return signers.list_signers(service.store, caller.tenant, after, limit)


@router.get("/{signer}")
def describe(signer: str, caller: AnyKey, service: Service) -> Signer:
    # A station looks its signer up before they sign, so this is where it is refused an unknown one.
    with nullcontext() if caller.role == "admin" else service.refusals.recorded(caller, "look up", signer):
        return signers.describe_signer(service.store, caller.tenant, signer)


@router.delete("/{signer}")
def delete(signer: str, caller: AdminKey, service: Service) -> Deleted:
    signers.delete_signer(service.store, caller, signer)
    return Deleted(deleted=signer)


@router.delete("/{signer}/signatures/{reference}")
def remove_reference(signer: str, reference: str, caller: AdminKey, service: Service) -> Signer:
    """Removing a reference whose origin is `drift` undoes that update."""
    return signers.remove_reference(service.store, caller, signer, reference)


@router.delete("/{signer}/delay")
def lift_delay(signer: str, caller: AdminKey, service: Service) -> Signer:
    return signers.lift_delay(service.store, caller, signer)
