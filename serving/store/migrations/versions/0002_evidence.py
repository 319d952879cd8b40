"""Verdicts as evidence, kept signatures, review, expiring keys and browser tokens."""

import unicodedata

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

VERDICTS_FROM_THE_TRAIL = """
    INSERT INTO verdicts (id, tenant, signer, time, actor, reason, model_version, score, threshold, message)
    SELECT subject, audit.tenant, signers.id, time, actor, outcome, model_version, score, threshold,
      'this verdict is known from the audit trail alone'
    FROM audit JOIN signers ON signers.tenant = audit.tenant AND signers.name = audit.signer
    WHERE action = 'verify' AND time >= signers.created
      AND outcome IN ('match', 'no_match', 'replay', 'sensors_disagree', 'sign_again')
    ON CONFLICT DO NOTHING
"""
"""A verdict from before a signer's enrolment was that of an erased namesake."""


def upgrade() -> None:
    op.add_column("tenants", sa.Column("keep_days", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("tenants", sa.Column("review_band", sa.Double(), nullable=False, server_default="0"))
    op.add_column("api_keys", sa.Column("expires", sa.Double()))
    op.add_column("signers", sa.Column("folded_name", sa.Text(), nullable=False, server_default=""))
    for name, kind in (("published", sa.Double()), ("actor", sa.Text()), ("withdrawn", sa.Double())):
        op.add_column("publications", sa.Column(name, kind))
    _create_tables()
    _fold_names()
    op.execute(VERDICTS_FROM_THE_TRAIL)
    _create_indexes()
    _date_publications()


def _create_tables() -> None:
    op.create_table(
        "origins",
        sa.Column("origin", sa.Text(), primary_key=True),
        sa.Column("tenant", sa.Text(), sa.ForeignKey("tenants.name"), primary_key=True),
    )
    op.create_table(
        "exports",
        sa.Column("tenant", sa.Text(), sa.ForeignKey("tenants.name"), primary_key=True),
        sa.Column("archive", sa.Text(), primary_key=True),
    )
    op.create_table(
        "verdicts",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("tenant", sa.Text(), sa.ForeignKey("tenants.name"), nullable=False),
        sa.Column("signer", sa.Text(), sa.ForeignKey("signers.id", ondelete="CASCADE"), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        *(sa.Column(name, sa.Text()) for name in ("transaction", "document_sha256")),
        *(sa.Column(name, sa.Text()) for name in ("model_version", "calibration", "receipt")),
        *(sa.Column(name, sa.Double()) for name in ("stricter_by", "score", "threshold", "labelled")),
        *(sa.Column(name, sa.JSON()) for name in ("sensors", "references", "drift_references", "signature_sha256")),
        *(sa.Column(name, sa.Text()) for name in ("review", "review_receipt", "label", "labelled_by", "note")),
    )
    op.create_table(
        "questioned",
        sa.Column("verdict", sa.Text(), sa.ForeignKey("verdicts.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("sensor", sa.Text(), primary_key=True),
        sa.Column("tenant", sa.Text(), sa.ForeignKey("tenants.name"), nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("under_review", sa.Boolean(), nullable=False),
        sa.Column("sealed", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "tokens",
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("signer", sa.Text(), sa.ForeignKey("signers.id", ondelete="CASCADE"), nullable=False, index=True),
        sa.Column("issuer", sa.Text(), sa.ForeignKey("api_keys.id", ondelete="CASCADE"), nullable=False),
        sa.Column("terms", sa.Text(), nullable=False),
        sa.Column("expires", sa.Double(), nullable=False, index=True),
        sa.Column("used", sa.Boolean(), nullable=False),
    )


def _create_indexes() -> None:
    op.create_index("signers_by_folded_name", "signers", ["folded_name", "tenant"])
    op.create_index("audit_by_signer", "audit", ["tenant", "signer", "time"])
    op.create_index("audit_by_action", "audit", ["tenant", "action", "time"])
    op.drop_index("audit_by_tenant", "audit")
    op.create_index("audit_by_time", "audit", ["tenant", "time"])
    op.create_index("questioned_by_age", "questioned", ["tenant", "under_review", "created"])
    op.create_index("verdicts_by_signer", "verdicts", ["signer", "time"])
    op.create_index("verdicts_by_time", "verdicts", ["tenant", "time", "reason", "actor", "model_version", "review"])
    for column in ("transaction", "review"):
        is_set = sa.column(column).is_not(None)
        op.create_index(
            f"verdicts_by_{column}",
            "verdicts",
            ["tenant", column, "time"],
            sqlite_where=is_set,
            postgresql_where=is_set,
        )


def _fold_names() -> None:
    connection = op.get_bind()
    folded = [
        {"id": one, "folded": "".join(unicodedata.normalize("NFKC", name).casefold().split())}
        for one, name in connection.execute(sa.text("SELECT id, name FROM signers"))
    ]
    if folded:
        connection.execute(sa.text("UPDATE signers SET folded_name = :folded WHERE id = :id"), folded)


def _date_publications() -> None:
    """Replays the trail. A publication is known by its version, and by the one that was served before it."""
    connection = op.get_bind()
    undated = list(connection.execute(sa.text("SELECT id, tenant, sensor, version, previous FROM publications")))
    changes = "SELECT * FROM audit WHERE action IN ('publish model', 'withdraw model') ORDER BY id"
    served: dict[tuple[str, str], list[str | None]] = {}
    for event in connection.execute(sa.text(changes)).all():
        stack = served.setdefault((event.tenant, event.subject), [None])
        wanted = event.tenant, event.subject, event.model_version, stack[-1]
        if event.action == "withdraw model" and stack[-1]:
            withdrawal = sa.text("UPDATE publications SET withdrawn = :time WHERE id = :id")
            connection.execute(withdrawal, {"time": event.time, "id": stack.pop()})
        elif event.action == "publish model" and (found := next((one for one in undated if one[1:] == wanted), None)):
            undated.remove(found)
            stack.append(found.id)
            dating = sa.text("UPDATE publications SET published = :time, actor = :actor WHERE id = :id")
            connection.execute(dating, {"time": event.time, "actor": event.actor, "id": found.id})
