"""Reads the signatures of a multipart request."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request

from mmsign.formats.errors import InputError
from mmsign.formats.radar.capture import Capture, open_capture
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.radar.settings import MAX_SETTINGS_BYTES, SHIPPED_PROFILES, parse_profile, read_profile
from mmsign.formats.recording import Recording, read_open_file
from mmsign.serving.http.queries import require_known
from mmsign.serving.parameters import Terms, checked
from mmsign.serving.service.attempts import Attempt

LONGEST_FILE_NAME = 100
SPARE_FIELDS = 8
SIGNATURE_FIELDS = ("file", "config", "layout")
NO_FILE = "send the signature as a multipart file named file"


def request_body(*names: str) -> dict:
    """For OpenAPI. The form is read by hand, so that a caller without a key has no upload read at all."""
    binary = {"type": "string", "format": "binary"}
    fields = Terms.model_json_schema()["properties"] | {
        "file": {"type": "array", "items": binary, "description": "Pen files, .mmsig files or raw captures"},
        "model": binary | {"description": "A .safetensors file"},
        "config": binary | {"description": "A raw capture's .cfg, .mmwave.json or _LogFile.txt"},
        "layout": {"type": "string", "description": "Overrides a capture's layout, such as `reordered`"},
        "label": {"type": "string", "enum": ["genuine", "skilled", "imitative"], "default": "genuine"},
    }
    schema = {"type": "object", "required": names[:1], "properties": {name: fields[name] for name in names}}
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}}


@asynccontextmanager
async def read_form(request: Request, names: Sequence[str], most_files: int) -> AsyncIterator["Uploads"]:
    """Only as multipart, whose files go to disk as they arrive. Any other body would be held in memory whole."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise InputError("bad_request", f"send a multipart form with a file named {names[0]}")
    async with request.form(max_files=most_files, max_fields=most_files + SPARE_FIELDS) as form:
        require_known("form field", (name for name, _ in form.multi_items()), names, repeatable=("file", "label"))
        yield Uploads(form)


def named_or_written(config: str) -> RadarProfile:
    """Only a shipped profile is ever looked up: a caller's text is never a path."""
    return (
        read_profile(SHIPPED_PROFILES[config])
        if config in SHIPPED_PROFILES
        else parse_profile("config", config.encode())
    )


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

    def attempts(self) -> list[Attempt]:
        files = self.form.getlist("file")
        if not files or not all(isinstance(file, UploadFile) for file in files):
            raise InputError("bad_request", NO_FILE)
        return [Attempt.of(_name(file), self._recording(file)) for file in files if isinstance(file, UploadFile)]

    def _recording(self, upload: UploadFile) -> Recording:
        return read_open_file(_name(upload), upload.file, partial(self._capture, upload), "config" in self.form)

    def _capture(self, upload: UploadFile) -> Capture:
        name, file = _name(upload), upload.file
        if not (config := self.form.get("config")):
            raise InputError("no_settings", f"{name} is a raw capture; send its radar settings as config")
        if isinstance(config, str):
            profile = named_or_written(config)
        else:
            config.file.seek(0)
            profile = parse_profile(_name(config), config.file.read(MAX_SETTINGS_BYTES + 1))
        file.fileno()  # A small upload is in memory until this puts it on disk, where it can be mapped.
        file.flush()
        return open_capture(name, [file], profile.with_layout(self.text("layout")))


def _name(upload: UploadFile) -> str:
    return (upload.filename or "file")[-LONGEST_FILE_NAME:]
