"""Finds a rare outcome in the audit trail without reading all of it."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_index("audit_by_outcome", "audit", ["tenant", "outcome", "time"])
