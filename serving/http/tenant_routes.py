"""HTTP: a tenant's settings, models, keys and audit trail."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from mmsign.formats.signature import Sensor
from mmsign.serving.http.authentication import AdminKey, AnyKey, Service
from mmsign.serving.schemas import Caller, Deleted, Event, Key, Tenant, TenantChanges
from mmsign.serving.service import access, tenants
from mmsign.serving.store import audit

router = APIRouter(prefix="/v1", tags=["tenant"])


@router.get("/me")
async def who_am_i(caller: AnyKey) -> Caller:
    return caller


@router.get("/tenant")
def describe_tenant(caller: AdminKey, service: Service) -> Tenant:
    return tenants.describe_tenant(service.store, caller.tenant)


@router.patch("/tenant")
def change_tenant(changes: TenantChanges, caller: AdminKey, service: Service) -> Tenant:
    return tenants.change_tenant(service.store, caller, changes)


@router.delete("/tenant/models/{sensor}")
def roll_back(sensor: Sensor, caller: AdminKey, service: Service) -> Tenant:
    """Withdraws the current model, and serves the one before it."""
    return tenants.roll_back(service.store, caller, sensor)


@router.get("/keys")
def list_keys(caller: AdminKey, service: Service) -> list[Key]:
    return access.list_keys(service.store, caller.tenant)


@router.delete("/keys/{key_id}")
def revoke_key(key_id: str, caller: AdminKey, service: Service) -> Deleted:
    access.revoke_key(service.store, caller, key_id)
    return Deleted(deleted=key_id)


@router.get("/audit")
def audit_events(
    caller: AdminKey,
    service: Service,
    before: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
    limit: Annotated[int, Query(ge=1, le=audit.PAGE)] = 100,
) -> list[Event]:
    return audit.events(service.store, caller.tenant, before, limit)


@router.get("/audit.csv", response_class=StreamingResponse)
async def audit_export(caller: AdminKey, service: Service) -> StreamingResponse:
    headers = {"Content-Disposition": 'attachment; filename="audit.csv"'}
    return StreamingResponse(audit.export(service.store, caller.tenant), media_type="text/csv", headers=headers)
