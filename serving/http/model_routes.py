"""HTTP: a tenant's models, and the samples that a better one is trained on."""

from base64 import b64encode
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.datastructures import UploadFile

from mmsign.formats.errors import InputError
from mmsign.formats.signature import Sensor
from mmsign.serving.http.authentication import AdminKey, AuditorKey, Limiter, Service
from mmsign.serving.http.uploads import read_form, request_body
from mmsign.serving.parameters import Ids, QueuePage
from mmsign.serving.schemas import Publication, SignerSamples, Tenant
from mmsign.serving.service import publications, samples

router = APIRouter(prefix="/v1", tags=["models"])


@router.get("/models")
def list_models(caller: AuditorKey, service: Service) -> list[Publication]:
    """Every publication, the newest first, and then the installed models."""
    return publications.list_models(service.store, caller.tenant)


@router.get("/models/{version}", response_class=Response)
def download_model(version: str, caller: AdminKey, service: Service) -> Response:
    """A .safetensors file. `pen` and `radar` name the one that is served."""
    return Response(publications.model_file(service.store, caller, version), media_type="application/octet-stream")


@router.post("/models", openapi_extra=request_body("model"))
async def publish_model(caller: AdminKey, service: Service, limiter: Limiter, request: Request) -> Tenant:
    """Serves it at once."""
    async with read_form(request, ["model"], most_files=1) as uploads:
        if not isinstance(file := uploads.form.get("model"), UploadFile):
            raise InputError("bad_request", "send the model as a multipart file named model")
        data = await file.read(publications.LARGEST_UPLOAD_BYTES + 1)
    return await limiter.run(caller, publications.publish_upload, service.store, caller, data)


@router.delete("/tenant/models/{sensor}")
def roll_back(sensor: Sensor, caller: AdminKey, service: Service, version: str | None = None) -> Tenant:
    """Withdraws the current model, and serves the one before it. With `version`, only if that is the current one."""
    return publications.roll_back(service.store, caller, sensor, version)


@router.get("/samples")
def list_samples(caller: AdminKey, service: Service, page: Annotated[QueuePage, Query()]) -> list[SignerSamples]:
    """Each signer's references and labelled signatures."""
    return samples.list_samples(service.store, caller.tenant, page)


@router.post("/samples/files")
def sample_files(asked: Ids, caller: AdminKey, service: Service) -> dict[str, str]:
    """By id, each sample's .mmsig file in base64."""
    return {
        one: b64encode(data).decode() for one, data in samples.sample_files(service.store, caller, asked.ids).items()
    }


@router.post("/samples/deleted")
def deleted_samples(asked: Ids, _caller: AdminKey, service: Service) -> list[str]:
    """Those of these enrolments and references that were deleted, and so must leave an export."""
    return samples.deleted(service.store, asked.ids)
