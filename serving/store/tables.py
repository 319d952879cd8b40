"""The store's tables. Times are seconds since 1970. Every `sealed` column is encrypted under its signer's key."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

SCHEMA_REVISION = "0003"
metadata = MetaData()
Serial = BigInteger().with_variant(Integer, "sqlite")
Words = JSON(none_as_null=True)
"""A list of text."""


def _required(name: str, kind: type, **options: bool) -> Column:
    return Column(name, kind, nullable=False, **options)  # type: ignore[arg-type]


def _index_where(name: str, condition: str, *columns: str) -> Index:
    return Index(name, *columns, sqlite_where=text(condition), postgresql_where=text(condition))


def _tenant() -> Column:
    return Column("tenant", Text, ForeignKey("tenants.name"), nullable=False)


def _signer(*, key: bool = False) -> Column:
    return Column(
        "signer", Text, ForeignKey("signers.id", ondelete="CASCADE"), nullable=False, primary_key=key, index=not key
    )


tenants = Table(
    "tenants",
    metadata,
    Column("name", Text, primary_key=True),
    _required("follow_drift", Boolean),
    _required("threshold_shift", Double),
    Column("pen_model", Text),
    Column("radar_model", Text),
    _required("keep_days", Integer),
    _required("review_band", Double),
)
origins = Table(
    "origins",
    metadata,
    Column("origin", Text, primary_key=True),
    Column("tenant", Text, ForeignKey("tenants.name"), primary_key=True),
)
exports = Table(
    "exports",
    metadata,
    Column("tenant", Text, ForeignKey("tenants.name"), primary_key=True),
    Column("archive", Text, primary_key=True),
)
publications = Table(
    "publications",
    metadata,
    Column("id", Text, primary_key=True),
    _tenant(),
    _required("sensor", Text),
    _required("version", Text),
    Column("previous", Text),
    _required("model", LargeBinary),
    Column("published", Double),
    Column("actor", Text),
    Column("withdrawn", Double),
)
keys = Table(
    "api_keys",
    metadata,
    Column("id", Text, primary_key=True),
    _tenant(),
    _required("digest", Text, unique=True),
    _required("name", Text),
    _required("role", Text),
    _required("created", Double),
    _required("revoked", Boolean),
    Column("expires", Double),
)
signers = Table(
    "signers",
    metadata,
    Column("id", Text, primary_key=True),
    _tenant(),
    _required("name", Text),
    _required("master_key", Text),
    _required("wrapped_key", LargeBinary),
    _required("revision", Text),
    _required("failures", Integer),
    _required("delayed_until", Double),
    _required("created", Double),
    _required("folded_name", Text),
    Index("signers_by_name", "tenant", "name", unique=True),
    Index("signers_by_folded_name", "folded_name", "tenant"),
)
references = Table(
    "signatures",
    metadata,
    Column("id", Text, primary_key=True),
    _signer(),
    _required("sensor", Text),
    _required("label", Text),
    _required("origin", Text),
    _required("created", Double),
    _required("sealed", LargeBinary),
)
templates = Table(
    "templates",
    metadata,
    _signer(key=True),
    Column("sensor", Text, primary_key=True),
    _required("stamp", Text),
    _required("sealed", LargeBinary),
)
history = Table(
    "history",
    metadata,
    Column("id", Text, primary_key=True),
    _signer(),
    _required("sensor", Text),
    _required("kind", Text),
    _required("created", Double),
    _required("sealed", LargeBinary),
)
answers = Table(
    "answers",
    metadata,
    _signer(key=True),
    Column("key", Text, primary_key=True),
    _required("request", Text),
    _required("created", Double),
    _required("answer", Text),
)
verdicts = Table(
    "verdicts",
    metadata,
    Column("id", Text, primary_key=True),
    _tenant(),
    Column("signer", Text, ForeignKey("signers.id", ondelete="CASCADE"), nullable=False),
    _required("time", Double),
    _required("actor", Text),
    _required("reason", Text),
    _required("message", Text),
    Column("transaction", Text),
    Column("document_sha256", Text),
    Column("stricter_by", Double),
    Column("model_version", Text),
    Column("calibration", Text),
    Column("score", Double),
    Column("threshold", Double),
    Column("sensors", Words),
    Column("references", Words),
    Column("drift_references", Words),
    Column("signature_sha256", Words),
    Column("receipt", Text),
    Column("review", Text),
    Column("review_receipt", Text),
    Column("label", Text),
    Column("labelled", Double),
    Column("labelled_by", Text),
    Column("note", Text),
    Index("verdicts_by_signer", "signer", "time"),
    # It holds all that the rates need, so that they read no rows.
    Index("verdicts_by_time", "tenant", "time", "reason", "actor", "model_version", "review"),
    _index_where("verdicts_by_transaction", '"transaction" IS NOT NULL', "tenant", "transaction", "time"),
    _index_where("verdicts_by_review", "review IS NOT NULL", "tenant", "review", "time"),
)
questioned = Table(
    "questioned",
    metadata,
    Column("verdict", Text, ForeignKey("verdicts.id", ondelete="CASCADE"), primary_key=True),
    Column("sensor", Text, primary_key=True),
    _tenant(),
    _required("created", Double),
    _required("under_review", Boolean),
    _required("sealed", LargeBinary),
    Index("questioned_by_age", "tenant", "under_review", "created"),
)
tokens = Table(
    "tokens",
    metadata,
    Column("digest", Text, primary_key=True),
    _signer(),
    Column("issuer", Text, ForeignKey("api_keys.id", ondelete="CASCADE"), nullable=False),
    _required("terms", Text),
    _required("expires", Double, index=True),
    _required("used", Boolean),
)
audit = Table(
    "audit",
    metadata,
    Column("id", Serial, primary_key=True),
    _tenant(),
    _required("time", Double),
    _required("actor", Text),
    _required("action", Text),
    Column("signer", Text),
    Column("outcome", Text),
    Column("subject", Text),
    Column("score", Double),
    Column("threshold", Double),
    Column("model_version", Text),
    Index("audit_by_actor", "actor", "time"),
    Index("audit_by_signer", "tenant", "signer", "time"),
    Index("audit_by_action", "tenant", "action", "time"),
    Index("audit_by_outcome", "tenant", "outcome", "time"),
    Index("audit_by_time", "tenant", "time"),
)
