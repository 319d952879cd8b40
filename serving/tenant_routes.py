"""HTTP: a tenant's settings, models, keys and audit trail."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from mmsign.formats.signature import Sensor
from mmsign.serving import access, audit, tenants
from mmsign.serving.guards import AdminKey, AnyKey, TheDesk
from mmsign.serving.schemas import Caller, Deleted, Event, Key, Tenant, TenantChanges

router = APIRouter(prefix="/v1", tags=["tenant"])


@router.get("/me")
async def who_am_i(caller: AnyKey) -> Caller:
    return caller


@router.get("/tenant")
def describe_tenant(caller: AdminKey, desk: TheDesk) -> Tenant:
    return tenants.describe_tenant(desk.store, caller.tenant)


@router.patch("/tenant")
def change_tenant(changes: TenantChanges, caller: AdminKey, desk: TheDesk) -> Tenant:
    return tenants.change_tenant(desk.store, caller, changes)


@router.delete("/tenant/models/{sensor}")
def roll_back(sensor: Sensor, caller: AdminKey, desk: TheDesk) -> Tenant:
    """Withdraws the current model, and serves the one before it."""
    return tenants.roll_back(desk.store, caller, sensor)


@router.get("/keys")
def list_keys(caller: AdminKey, desk: TheDesk) -> list[Key]:
    return access.list_keys(desk.store, caller.tenant)


@router.delete("/keys/{key_id}")
def revoke_key(key_id: str, caller: AdminKey, desk: TheDesk) -> Deleted:
    access.revoke_key(desk.store, caller, key_id)
    return Deleted(deleted=key_id)


@router.get("/audit")
def audit_events(
    caller: AdminKey,
    desk: TheDesk,
    before: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
    limit: Annotated[int, Query(ge=1, le=audit.PAGE)] = 100,
) -> list[Event]:
    return audit.events(desk.store, caller.tenant, before, limit)


@router.get("/audit.csv", response_class=StreamingResponse)
async def audit_export(caller: AdminKey, desk: TheDesk) -> StreamingResponse:
    headers = {"Content-Disposition": 'attachment; filename="audit.csv"'}
    return StreamingResponse(audit.export(desk.store, caller.tenant), media_type="text/csv", headers=headers)
