"""HTTP: enrol, verify and manage signers."""

from contextlib import nullcontext
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response

from mmsign.serving.http.authentication import (
    AdminKey,
    AnyKey,
    EnrollerKey,
    Limiter,
    ReviewerKey,
    Service,
    SigningKey,
    StaffKey,
)
from mmsign.serving.http.metrics import REASON_HEADER
from mmsign.serving.http.uploads import SIGNATURE_FIELDS, Uploads, read_form, request_body
from mmsign.serving.parameters import SignerPage, Terms
from mmsign.serving.schemas import Deleted, DrawnReference, Signer, SignerRow, Verdict
from mmsign.serving.service import signers
from mmsign.serving.service.enrolment import MOST_REFERENCES

router = APIRouter(prefix="/v1/signers", tags=["signers"])
RetryKey = Annotated[str | None, Header(max_length=200, description="A retry with the same key gets the first answer")]
MOST_FUSED = 2
VERIFY_FIELDS, ENROL_FIELDS = (*SIGNATURE_FIELDS, *Terms.model_fields), (*SIGNATURE_FIELDS, "label")


@router.post("/{signer}/verify", response_model_exclude_none=True, openapi_extra=request_body(*VERIFY_FIELDS))
async def verify(
    signer: str,
    caller: SigningKey,
    service: Service,
    limiter: Limiter,
    request: Request,
    response: Response,
    idempotency_key: RetryKey = None,
    draw: bool = False,
) -> Verdict:
    """One signature, or a pen's and a radar's record of the same one for a fused verdict."""

    def work(uploads: Uploads) -> Verdict:
        with service.refusals.recorded(caller, "verify", signer):
            terms = uploads.terms()
        return service.verify(caller, signer, partial(uploads.attempts, MOST_FUSED), idempotency_key, draw, terms)

    async with read_form(request, VERIFY_FIELDS) as uploads:
        verdict = await limiter.run(caller, work, uploads)
    response.headers[REASON_HEADER] = verdict.reason
    return verdict


@router.post("/{signer}/signatures", openapi_extra=request_body(*ENROL_FIELDS))
async def enrol(
    signer: str,
    caller: EnrollerKey,
    service: Service,
    limiter: Limiter,
    request: Request,
    idempotency_key: RetryKey = None,
) -> Signer:
    """Adds references: all of them, or none."""

    def work(uploads: Uploads) -> Signer:
        with service.refusals.recorded(caller, "enrol", signer):
            attempts = uploads.attempts(MOST_REFERENCES)
            offered = list(zip(attempts, uploads.labels(len(attempts))))
        return service.enrol(caller, signer, offered, idempotency_key)

    async with read_form(request, ENROL_FIELDS) as uploads:
        return await limiter.run(caller, work, uploads)


@router.get("")
def list_signers(caller: StaffKey, service: Service, page: Annotated[SignerPage, Query()]) -> list[SignerRow]:
    return signers.list_signers(service.store, caller.tenant, page)


@router.get("/{signer}")
def describe(signer: str, caller: AnyKey, service: Service) -> Signer:
    # A station looks its signer up before they sign, so this is where it is refused an unknown one.
    with service.refusals.recorded(caller, "look up", signer) if caller.role == "station" else nullcontext():
        return signers.describe_signer(service.store, caller.tenant, signer)


@router.get("/{signer}/drawings")
def draw_references(signer: str, caller: ReviewerKey, service: Service) -> list[DrawnReference]:
    """Each reference that can still be used, the oldest first."""
    return signers.drawn_references(service.store, caller, signer)


@router.delete("/{signer}")
def delete(signer: str, caller: AdminKey, service: Service) -> Deleted:
    signers.delete_signer(service.store, caller, signer)
    return Deleted(deleted=signer)


@router.delete("/{signer}/signatures/{reference}")
def remove_reference(signer: str, reference: str, caller: AdminKey, service: Service, dry_run: bool = False) -> Signer:
    """`removed` lists what goes with it. Removing a reference whose origin is `drift` undoes that update."""
    return signers.remove_reference(service.store, caller, signer, reference, dry_run=dry_run)


@router.delete("/{signer}/delay")
def lift_delay(signer: str, caller: AdminKey, service: Service) -> Signer:
    return signers.lift_delay(service.store, caller, signer)
