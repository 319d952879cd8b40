"""What the service says, for the server and its client alike."""

from datetime import date, datetime
from typing import Literal

from pydantic import BaseModel, Field, computed_field

from mmsign.serving.parameters import MOST_ORIGINS, Label, Number, Origin, Parameters, Reason, ReviewState, Role, Whole

REJECTIONS = ("no_match", "replay", "sensors_disagree")
LARGEST_DOWNLOAD_BYTES = 16 << 20
"""Of the samples that are asked for at once."""
TOKEN_PREFIX = "mmt_"
"""Tells a browser's one-use token from a key."""


class Drawing(BaseModel):
    """Points are x, y and 1 where the pen is down; for a radar, seconds, velocity in m/s and 1."""

    sensor: str
    questioned: list[list[float]]
    departure: list[float]
    """For each questioned point: 0 where some reference moves alike, up to 1."""
    references: list[list[list[float]]]
    questioned_times_s: list[float]
    """For each point, from the first. Pauses have their true length, and fewer points."""
    reference_times_s: list[list[float]]


class DrawnReference(BaseModel):
    """Its points and times are as a `Drawing`'s."""

    id: str
    points: list[list[float]]
    times_s: list[float]


class Verdict(BaseModel):
    id: str
    accepted: bool
    reason: Reason
    message: str
    signer: str | None = None
    time: datetime | None = None
    transaction: str | None = None
    document_sha256: str | None = None
    stricter_by: float | None = None
    receipt: str | None = Field(default=None, description="A JWS, which /.well-known/jwks.json checks")
    model_version: str | None = None
    calibration: str | None = None
    score: float | None = Field(
        default=None, description="Not for stations or enrollers: the log-likelihood ratio of genuine against forged"
    )
    threshold: float | None = Field(default=None, description="Not for stations or enrollers")
    drawing: Drawing | None = Field(default=None, description="Admins only, when asked for")


class VerdictRecord(Verdict):
    """A verdict as it is looked up: what made it, and what became of it. `accepted` never changes."""

    actor: str = Field(description="The id of the key that asked")
    station: str | None = Field(description="That key's name")
    sensors: list[str] | None
    references: list[str] | None = Field(description="The ids of those that it was judged against")
    drift_references: list[str] | None = Field(description="The ids under which the template took the signature in")
    signature_sha256: list[str] | None = Field(description="Of the questioned signature as a .mmsig, for each sensor")
    kept: bool = Field(description="Whether the store still holds the questioned signature")
    review: ReviewState | None
    review_receipt: str | None
    label: Label | None
    labelled: datetime | None
    labelled_by: str | None = Field(description="A key's id")
    note: str | None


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
    similar: list[str] = Field(default=[], description="Other signers, whose names differ only in case or spacing")
    quality: list[Quality] | None = Field(default=None, description="Only in the answer to an enrolment")
    removed: list[Reference] | None = Field(default=None, description="Only in the answer to a removal: all that goes")


class SignerRow(BaseModel):
    id: str
    created: datetime
    references: int
    failures: int = Field(description="In a row")
    delayed_until: datetime | None


class Deleted(BaseModel):
    deleted: str


class Caller(BaseModel):
    id: str
    tenant: str
    role: Role

    @property
    def account(self) -> str:
        """Whose rate and share of the node its requests use up."""
        return self.id

    @property
    def sees_scores(self) -> bool:
        """A forger at a desk could tune by them."""
        return self.role not in ("station", "enroller")


class Key(BaseModel):
    id: str
    name: str
    role: Role
    created: datetime
    revoked: bool
    last_used: datetime | None
    expires: datetime | None


class NewKey(Key):
    key: str = Field(description="It is shown only now")


class Token(BaseModel):
    token: str
    expires: datetime


class TenantChanges(Parameters):
    follow_drift: bool | None = None
    threshold_shift: Number | None = Field(default=None, ge=-3, le=20, description="Added to the model's threshold")
    keep_days: Whole | None = Field(default=None, ge=0, le=36500, description="For questioned signatures")
    review_band: Number | None = Field(default=None, ge=0, le=20, description="How far under the threshold it reaches")
    origins: list[Origin] | None = Field(default=None, max_length=MOST_ORIGINS)


class Tenant(BaseModel):
    name: str
    follow_drift: bool
    threshold_shift: float
    pen_model: str | None
    radar_model: str | None
    """None is the installed default."""
    keep_days: int
    review_band: float
    origins: list[str]


class Publication(BaseModel):
    version: str
    sensor: Literal["pen", "radar"]
    served: bool
    published: datetime | None = Field(description="None for an installed model")
    published_by: str | None = Field(description="A key's id")
    withdrawn: datetime | None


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
    station: str | None = Field(description="The name of the key whose id is `actor`")
    transaction: str | None


class Rates(BaseModel):
    """Counts of verdicts. Whatever they are not grouped by is None."""

    day: date | None = None
    actor: str | None = None
    station: str | None = None
    model_version: str | None = None
    verdicts: int = 0
    accepted: int = 0
    rejected: int = 0
    sign_again: int = 0
    review: int = 0
    approved: int = Field(default=0, description="Of those reviewed: the rejections that the band saved")
    declined: int = 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def rates(self) -> dict[str, float]:
        kinds = ("accepted", "rejected", "sign_again", "review")
        return {kind: getattr(self, kind) / max(self.verdicts, 1) for kind in kinds}


class Band(BaseModel):
    """What a review band of this width would have done with past verdicts."""

    review_band: float
    reviewed: int
    share_of_verdicts: float
    share_of_misses: float = Field(description="Of those under the threshold")
    labelled_genuine: int = Field(description="Of those reviewed: rejections that are known to be saved")
    labelled_forged: int


class Sample(BaseModel):
    """An enrolled reference, or a questioned signature that a person has labelled."""

    id: str
    origin: Literal["enrolled", "labelled"]
    sensor: Literal["pen", "radar"]
    label: Label
    created: datetime
    size: int | None = Field(description="In bytes. None once the signature has expired")


class SignerSamples(BaseModel):
    id: str
    enrolment: str = Field(description="Tells this signer from an erased one of the same name")
    samples: list[Sample]


class Fault(BaseModel):
    code: str
    message: str


class Error(BaseModel):
    error: Fault
