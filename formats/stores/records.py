"""How archives and feature stores name and select a signature."""

import json
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, fields
from typing import Any

import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from mmsign.formats.stores.dataset import RESERVED_COLUMNS, Labels, normal_name

LABEL_FIELDS = [
    pa.field(field.name, {str: pa.string(), int: pa.int64(), bool: pa.bool_()}[field.type])  # type: ignore[index]
    for field in fields(Labels)
    if field.name != "extra"
]
RECORD_FIELDS = [pa.field("id", pa.string()), pa.field("content", pa.string()), *LABEL_FIELDS]


def text_fields(names: Iterable[str]) -> list[pa.Field]:
    return [pa.field(name, pa.string()) for name in names]


def digest(*parts: object) -> str:
    return xxh3_128_hexdigest(json.dumps(parts).encode())


@dataclass(frozen=True)
class Record:
    content: str
    """A digest of its tenant, name and samples; then, after a dot, one of its settings and stated date."""
    labels: Labels

    @property
    def recording(self) -> str:
        """Under corrected labels or settings, a recording keeps this and gets a new id."""
        return self.content.partition(".")[0]

    @property
    def id(self) -> str:
        return digest(self.content, self.labels.signer, self.labels.label, self.labels.session, *self.labels.extra)

    def row(self) -> dict[str, Any]:
        """With each of the manifest's own columns as a column."""
        labels = {field.name: getattr(self.labels, field.name) for field in LABEL_FIELDS}
        return {"id": self.id, "content": self.content, **labels, **dict(self.labels.extra)}

    @staticmethod
    def from_row(row: dict[str, Any]) -> "Record":
        extra = sorted((name, row[name]) for name in row.keys() - RESERVED_COLUMNS if isinstance(row[name], str))
        return Record(
            row["content"], Labels(**{field.name: row[field.name] for field in LABEL_FIELDS}, extra=tuple(extra))
        )


def with_ids(ids: Collection[str]) -> Callable[[Record], bool]:
    return lambda record: record.id in ids


@dataclass(frozen=True)
class Selection:
    tenant: str | None = None
    signer: str | None = None
    since: str = ""
    until: str = ""
    """Both days are included."""

    def admits(self, labels: Labels) -> bool:
        tenant, signer = labels.identity
        return (
            (self.tenant is None or normal_name(self.tenant) == tenant)
            and (self.signer is None or normal_name(self.signer) == signer)
            and self.since <= labels.date <= (self.until or "9999")
        )


@dataclass(frozen=True)
class SetAside:
    name: str
    code: str
    reason: str
    tenant: str = ""
    signer: str = ""
    """So that an erasure finds the line. A damaged shard has none."""
    origin: str = ""
    """A digest of a source file's place, size and time, by which an erased signer's is known again."""

    @staticmethod
    def of(labels: Labels, code: str, reason: str, origin: str = "") -> "SetAside":
        return SetAside(labels.name, code, reason, *labels.identity, origin)
