"""What the service says, for the server and its client alike."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

Role = Literal["station", "admin"]
Reason = Literal["match", "no_match", "replay", "sensors_disagree", "sign_again"]


class Drawing(BaseModel):
    """Points are x, y and 1 where the pen is down; for a radar, seconds, velocity and 1."""

    sensor: str
    questioned: list[list[float]]
    departure: list[float]
    """For each questioned point: 0 where some reference moves alike, up to 1."""
    references: list[list[list[float]]]


class Verdict(BaseModel):
    id: str
    accepted: bool
    reason: Reason
    message: str
    model_version: str | None = None
    calibration: str | None = None
    score: float | None = Field(
        default=None, description="Admins only: the log-likelihood ratio of genuine against forged"
    )
    threshold: float | None = Field(default=None, description="Admins only")
    drawing: Drawing | None = Field(default=None, description="Admins only, when asked for")


class Reference(BaseModel):
    id: str
    sensor: str
    label: str
    origin: Literal["enrolled", "drift"]
    created: datetime


class Quality(BaseModel):
    """Of a signer's template for one sensor, under the model that is served."""

    sensor: str
    references: int = Field(description="The genuine ones that count")
    grade: Literal["unknown", "weak", "fair", "good"]
    margin: float | None = Field(description="By how much a reference clears the threshold when judged by the others")
    add_signature: bool
    advice: str
    left_out: dict[str, str] = Field(description="By a reference's id, why it cannot be used any more")


class Signer(BaseModel):
    id: str
    created: datetime
    references: list[Reference]
    failures: int
    delayed_until: datetime | None = None
    quality: list[Quality] | None = Field(default=None, description="Only in the answer to an enrolment")


class SignerRow(BaseModel):
    id: str
    created: datetime
    references: int


class Deleted(BaseModel):
    deleted: str


class Caller(BaseModel):
    id: str
    tenant: str
    role: Role


class Key(BaseModel):
    id: str
    name: str
    role: Role
    created: datetime
    revoked: bool
    last_used: datetime | None


class TenantChanges(BaseModel, extra="forbid"):
    follow_drift: bool | None = None
    threshold_shift: float | None = Field(default=None, ge=-3, le=20, description="Added to the model's threshold")


class Tenant(BaseModel):
    name: str
    follow_drift: bool
    threshold_shift: float
    pen_model: str | None
    radar_model: str | None
    """None is the installed default."""


class Event(BaseModel):
    id: int
    time: datetime
    actor: str
    action: str
    signer: str | None
    outcome: str | None
    subject: str | None
    """The verdict, reference, key or setting concerned."""
    score: float | None
    threshold: float | None
    model_version: str | None


class Fault(BaseModel):
    code: str
    message: str


class Error(BaseModel):
    error: Fault
