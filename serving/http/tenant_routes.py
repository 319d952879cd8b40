"""HTTP: a tenant's settings, keys and tokens."""

from fastapi import APIRouter

from mmsign.serving.http.authentication import AdminKey, AnyKey, AuditorKey, Service, SigningKey
from mmsign.serving.parameters import KeyRequest, TokenRequest
from mmsign.serving.schemas import Caller, Deleted, Key, NewKey, Tenant, TenantChanges, Token
from mmsign.serving.service import access, tenants

router = APIRouter(prefix="/v1", tags=["tenant"])


@router.get("/me")
async def who_am_i(caller: AnyKey) -> Caller:
    return caller


@router.get("/tenant")
def describe_tenant(caller: AuditorKey, service: Service) -> Tenant:
    return tenants.describe_tenant(service.store, caller.tenant)


@router.patch("/tenant")
def change_tenant(changes: TenantChanges, caller: AdminKey, service: Service) -> Tenant:
    return tenants.change_tenant(service.store, caller, changes)


@router.get("/keys")
def list_keys(caller: AuditorKey, service: Service) -> list[Key]:
    return access.list_keys(service.store, caller.tenant)


@router.post("/keys")
def create_key(request: KeyRequest, caller: AdminKey, service: Service) -> NewKey:
    return access.issue_key(service.store, caller, request)


@router.delete("/keys/{key_id}")
def revoke_key(key_id: str, caller: AdminKey, service: Service, force: bool = False) -> Deleted:
    """The tenant's last admin key is revoked only with `force`."""
    access.revoke_key(service.store, caller, key_id, force=force)
    return Deleted(deleted=key_id)


@router.post("/tokens")
def issue_token(request: TokenRequest, caller: SigningKey, service: Service) -> Token:
    """For a page at one of the tenant's origins, which sends it to the signer's `verify` in place of a key."""
    return service.issue_token(caller, request)
