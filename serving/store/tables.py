"""The store's tables. Times are seconds since 1970. Every `sealed` column is encrypted under its signer's key."""

from sqlalchemy import (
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
)

SCHEMA_REVISION = "0001"
metadata = MetaData()
Serial = BigInteger().with_variant(Integer, "sqlite")


def _required(name: str, kind: type, **options: bool) -> Column:
    return Column(name, kind, nullable=False, **options)  # type: ignore[arg-type]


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
    Index("signers_by_name", "tenant", "name", unique=True),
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
    Index("audit_by_tenant", "tenant", "id"),
    Index("audit_by_actor", "actor", "time"),
)
