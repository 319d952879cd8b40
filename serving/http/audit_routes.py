"""HTTP: the audit trail, and the rates of verdicts."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from mmsign.serving.http.authentication import AuditorKey, Service
from mmsign.serving.parameters import AuditFilter, AuditPage, Period, RateQuery
from mmsign.serving.schemas import Band, Event, Rates
from mmsign.serving.service import rates
from mmsign.serving.store import audit

router = APIRouter(prefix="/v1", tags=["audit"])


@router.get("/audit")
def audit_events(caller: AuditorKey, service: Service, page: Annotated[AuditPage, Query()]) -> list[Event]:
    """The newest first."""
    return audit.events(service.store, caller.tenant, page)


@router.get("/audit.csv", response_class=StreamingResponse)
async def audit_export(
    caller: AuditorKey, service: Service, chosen: Annotated[AuditFilter, Query()]
) -> StreamingResponse:
    headers = {"Content-Disposition": 'attachment; filename="audit.csv"'}
    return StreamingResponse(audit.export(service.store, caller.tenant, chosen), media_type="text/csv", headers=headers)


@router.get("/rates")
def verdict_rates(caller: AuditorKey, service: Service, query: Annotated[RateQuery, Query()]) -> list[Rates]:
    """By default, of the last 30 days."""
    return rates.rates(service.store, caller.tenant, query)


@router.get("/rates/bands")
def review_bands(caller: AuditorKey, service: Service, period: Annotated[Period, Query()]) -> list[Band]:
    """What review bands of some widths would have done, by default in the last 30 days."""
    return rates.bands(service.store, caller.tenant, period)
