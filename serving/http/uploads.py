"""Reads the signatures of a multipart request."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request

from mmsign.formats.errors import InputError
from mmsign.serving.http.queries import require_known
from mmsign.serving.http.uploaded_recordings import UploadedRecordings
from mmsign.serving.parameters import Terms, checked
from mmsign.serving.service.attempts import Attempt

MOST_FILES = 200
"""Of one request. A capture may come in parts, and with its settings."""
SPARE_FIELDS = 8
SIGNATURE_FIELDS = ("file", "config", "layout")
FILE_KINDS = "Pen files, .mmsig files or raw captures, and those captures' further parts and settings"
NO_FILE = "send the signature as a multipart file named file"


def request_body(*names: str) -> dict:
    """For OpenAPI. The form is read by hand, so that a caller without a key has no upload read at all."""
    binary = {"type": "string", "format": "binary"}
    fields = Terms.model_json_schema()["properties"] | {
        "file": {"type": "array", "items": binary, "description": FILE_KINDS},
        "model": binary | {"description": "A .safetensors file"},
        "config": binary | {"description": "A raw capture's .cfg, .mmwave.json or _LogFile.txt"},
        "layout": {"type": "string", "description": "Overrides a capture's layout, such as `reordered`"},
        "label": {"type": "string", "enum": ["genuine", "skilled", "imitative"], "default": "genuine"},
    }
    schema = {"type": "object", "required": names[:1], "properties": {name: fields[name] for name in names}}
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}}


@asynccontextmanager
async def read_form(request: Request, names: Sequence[str], most_files: int = MOST_FILES) -> AsyncIterator["Uploads"]:
    """Only as multipart, whose files go to disk as they arrive. Any other body would be held in memory whole."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise InputError("bad_request", f"send a multipart form with a file named {names[0]}")
    async with request.form(max_files=most_files, max_fields=most_files + SPARE_FIELDS) as form:
        require_known("form field", (name for name, _ in form.multi_items()), names, repeatable=("file", "label"))
        yield Uploads(form)


@dataclass(frozen=True)
class Uploads:
    form: FormData

    def text(self, name: str) -> str:
        if not isinstance(value := self.form.get(name, ""), str):
            raise InputError("bad_request", f"{name} must be a text field")
        return value

    def terms(self) -> Terms:
        return checked(Terms, **{name: self.text(name) or None for name in Terms.model_fields})

    def labels(self, count: int) -> list[str]:
        """One for all the files, or one for each."""
        given = [
            str(label).lower().replace("forgery", "skilled") or "genuine"
            for label in self.form.getlist("label") or [""]
        ]
        if len(given) not in (1, count):
            raise InputError("bad_request", "give one label for all the files, or one for each")
        return given * (count // len(given))

    def attempts(self, most: int) -> list[Attempt]:
        given = self.form.getlist("file")
        files = [file for file in given if isinstance(file, UploadFile)]
        if not files or len(files) < len(given):
            raise InputError("bad_request", NO_FILE)
        uploaded = UploadedRecordings(files, self.form.get("config"), self.text("layout"))
        return [Attempt.of(name, recording) for name, recording in uploaded.read(most)]
