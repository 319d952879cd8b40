"""What callers may say to the service. Anything else is refused, since a misspelt field must not pass unnoticed."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Annotated, Any, Literal, Self, TypeVar
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, PlainValidator, ValidationError, model_validator

from mmsign.formats.errors import InputError
from mmsign.formats.stores.dataset import normal_name

Role = Literal["station", "enroller", "reviewer", "auditor", "admin"]
SIGNING_ROLES: tuple[Role, ...] = ("station", "enroller", "admin")
Reason = Literal["match", "no_match", "replay", "sensors_disagree", "sign_again", "review"]
ReviewState = Literal["open", "approved", "declined"]
Label = Literal["genuine", "skilled", "imitative"]
Action = Literal[
    "verify", "enrol", "label", "review", "leave out", "look up", "request",
    "follow drift", "remove reference", "delete signer", "lift delay", "view signature", "view references",
    "export", "forget export",
    "create key", "revoke key", "issue token", "change setting",
    "publish model", "withdraw model", "download model", "rotate key", "restore",
]  # fmt: skip
"""Of the audit trail."""
LONGEST_PAGE, MOST_ORIGINS, MOST_IDS = 1000, 100, 1000
YEARS = range(1970, 3000)
TICK_S = 1e-6
"""Times are shown to the microsecond, and one that was shown must lie within its own bounds."""
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
DEFAULT_PORTS = {"https": 443, "http": 80}
NOT_JSON = "send a JSON object, with Content-Type: application/json"
PLAIN_CAUSES = {"extra_forbidden": "it is not known here", "model_attributes_type": NOT_JSON}
Checked = TypeVar("Checked", bound=BaseModel)


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it must be printable text on one line")
    return normal_name(text)


def _unless_blank(value: Any) -> Any:
    """A form sends the fields that were left empty too."""
    return None if value == "" else value


def _not_boolean(value: Any) -> Any:
    """Else `false` would pass for 0, and as `keep_days` delete every kept signature."""
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    return value


def _matching(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


def _moment(given: Any) -> datetime | date | None:
    if given in ("", None):
        return None
    text = given.isoformat() if isinstance(given, date) else str(given)
    try:
        if text.isdigit():  # Seconds since 1970 would be read as a day.
            raise ValueError
        found = date.fromisoformat(text) if len(text) <= len("2027-01-31") else datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("write a day as 2027-01-31, or a time as 2027-01-31T09:30:00Z; in a URL, + is %2B") from None
    if found.year not in YEARS:
        raise ValueError(f"the year is from {YEARS[0]} to {YEARS[-1]}")
    return found


def _time_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError("name a time zone such as UTC or Europe/Berlin") from None


def _origin(text: str) -> str:
    """As a browser writes it in its Origin header."""
    parts = urlsplit(text.strip().lower())
    host = parts.hostname or ""
    is_secure = parts.scheme == "https" or (parts.scheme == "http" and host in LOOPBACK_HOSTS)
    if (
        not (is_secure and re.fullmatch(r"[\w.:-]+", host))
        or "@" in parts.netloc
        or parts.path.strip("/")
        or parts.query
    ):
        raise ValueError("an origin is such as https://app.bank.example, with no path or *; http is for loopback only")
    port = "" if parts.port in (None, DEFAULT_PORTS[parts.scheme]) else f":{parts.port}"
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host.encode('idna').decode()}{port}"


Text = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_printable)]
OptionalText = Annotated[Text | None, BeforeValidator(_unless_blank)]
Sha256 = Annotated[str, _matching("[0-9a-fA-F]{64}", "a SHA-256 digest is 64 hex digits"), AfterValidator(str.lower)]
Grouping = Annotated[
    str,
    _matching("((day|station|model)(,(day|station|model)){0,2})?", "list any of day, station and model, with commas"),
]
Whole = Annotated[int, BeforeValidator(_not_boolean)]
Number = Annotated[float, BeforeValidator(_not_boolean)]
Moment = Annotated[datetime | date | None, PlainValidator(_moment, json_schema_input_type=str)]
Origin = Annotated[Text, AfterValidator(_origin)]
Limit = Annotated[int, Field(ge=1, le=LONGEST_PAGE)]


def start_of(moment: datetime | date, zone: tzinfo = UTC) -> float:
    """In seconds since 1970. A time with no offset of its own is in the zone."""
    if not isinstance(moment, datetime):
        return datetime.combine(moment, time(), zone).timestamp()
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp() - TICK_S


def end_of(moment: datetime | date, zone: tzinfo = UTC) -> float:
    if not isinstance(moment, datetime):
        return start_of(moment + timedelta(days=1), zone)
    return start_of(moment, zone) + 2 * TICK_S


def checked(kind: type[Checked], **values: Any) -> Checked:
    """As `kind(**values)`, but with mmsign's own error. None stands for a value that was not given."""
    try:
        return kind(**{name: value for name, value in values.items() if value is not None})
    except ValidationError as error:
        raise InputError("bad_request", first_fault(error.errors())) from None


def first_fault(errors: Any) -> str:
    first = errors[0]
    if first["type"] == "json_invalid":
        return f"the body is not valid JSON: {first['ctx']['error']}, at character {first['loc'][-1]}"
    cause = PLAIN_CAUSES.get(first["type"]) or first["msg"].removeprefix("Value error, ")
    return f"{'.'.join(map(str, first['loc']))[:200]}: {cause}".removeprefix(": ")


class Parameters(BaseModel, extra="forbid", allow_inf_nan=False):
    pass


class Terms(Parameters):
    """What a verdict is bound to."""

    transaction: OptionalText = Field(default=None, description="The caller's own name for what is signed")
    document_sha256: Annotated[Sha256 | None, BeforeValidator(_unless_blank)] = None
    stricter_by: Number = Field(default=0, ge=0, le=20, description="Added to the threshold, for this verdict alone")


class TokenRequest(Terms):
    signer: Text
    transaction: Text
    lifetime_s: Whole = Field(default=300, ge=1, le=3600)


class KeyRequest(Parameters):
    name: str = Field(default="", max_length=200)
    role: Role
    expires: Moment = Field(default=None, description="A time, or the last day on which it works, in UTC")


class Labelling(Parameters):
    label: Annotated[Label, BeforeValidator(lambda given: given.lower() if isinstance(given, str) else given)]
    note: Annotated[str, Field(max_length=2000, pattern=r"^[^\x00]*$")] | None = None


class Period(Parameters):
    since: Moment = None
    until: Moment = Field(default=None, description="A day is included whole")
    time_zone: Annotated[Text, AfterValidator(_time_zone)] = Field(default="UTC", description="Of days, and of the CSV")

    @model_validator(mode="after")
    def _runs_forwards(self) -> Self:
        if self.since and self.until and start_of(self.since, self.zone) >= end_of(self.until, self.zone):
            raise ValueError("since is later than until")
        return self

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone)

    def conditions(self, column: Any) -> list[Any]:
        """That a column of seconds since 1970 lies within it."""
        since = [column >= start_of(self.since, self.zone)] if self.since else []
        return since + ([column < end_of(self.until, self.zone)] if self.until else [])


class AuditFilter(Period):
    signer: Text | None = None  # A blank one must not select everyone.
    station: OptionalText = Field(default=None, description="A key's name or id")
    action: Annotated[Action | None, BeforeValidator(_unless_blank)] = None
    outcome: OptionalText = None


class AuditPage(AuditFilter):
    before: int | None = Field(default=None, ge=0, lt=2**63, description="The last `id` of the page before")
    limit: Limit = 100


class VerdictPage(Period):
    # A blank one must not list everyone's verdicts to a caller who takes the first for its own.
    transaction: Text | None = None
    signer: Text | None = None
    station: OptionalText = Field(default=None, description="A key's name or id")
    reason: Reason | None = None
    review: ReviewState | None = None
    before: Text | None = Field(default=None, description="The last `id` of the page before")
    limit: Limit = 100


class QueuePage(Parameters):
    after: OptionalText = Field(default=None, description="The last `id` of the page before")
    limit: Limit = 100


class SignerPage(QueuePage):
    search: OptionalText = Field(default=None, description="A part of the name, in any case and spacing")
    only: Literal["delayed", "failing"] | None = None


class RateQuery(Period):
    by: Grouping = Field(default="day,station,model", description="Any of these")


class Ids(Parameters):
    ids: list[Text] = Field(max_length=MOST_IDS)
