"""HTTP: look verdicts up, review and label them."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from mmsign.formats.signature import Sensor
from mmsign.serving.http.authentication import AnyKey, ReviewerKey, Service
from mmsign.serving.parameters import Labelling, QueuePage, VerdictPage
from mmsign.serving.schemas import Drawing, VerdictRecord
from mmsign.serving.service import review, verdicts

router = APIRouter(prefix="/v1", tags=["verdicts"])


@router.get("/verdicts")
def list_verdicts(caller: AnyKey, service: Service, page: Annotated[VerdictPage, Query()]) -> list[VerdictRecord]:
    """The newest first. A station or an enroller sees those that its own key asked for."""
    return verdicts.list_verdicts(service.store, caller, page)


@router.get("/verdicts/{verdict}")
def find_verdict(verdict: str, caller: AnyKey, service: Service) -> VerdictRecord:
    return verdicts.find_verdict(service.store, caller, verdict)


@router.get("/reviews")
def review_queue(caller: ReviewerKey, service: Service, page: Annotated[QueuePage, Query()]) -> list[VerdictRecord]:
    """The open reviews, the oldest first."""
    return verdicts.review_queue(service.store, caller, page)


@router.get("/verdicts/{verdict}/drawing")
def verdict_drawing(verdict: str, caller: ReviewerKey, service: Service, sensor: Sensor | None = None) -> Drawing:
    """The kept signature beside its references."""
    return verdicts.verdict_drawing(service.store, caller, verdict, sensor)


@router.get("/verdicts/{verdict}/signature", response_class=Response)
def kept_signature(verdict: str, caller: ReviewerKey, service: Service, sensor: Sensor | None = None) -> Response:
    """The kept signature as a .mmsig file, whose SHA-256 is in the receipt."""
    return Response(
        verdicts.kept_signature(service.store, caller, verdict, sensor), media_type="application/octet-stream"
    )


@router.put("/verdicts/{verdict}/label")
def label_verdict(verdict: str, labelling: Labelling, caller: ReviewerKey, service: Service) -> VerdictRecord:
    """`genuine` approves an open review, and a forgery's label declines it."""
    return review.label_verdict(service.store, caller, verdict, labelling)
