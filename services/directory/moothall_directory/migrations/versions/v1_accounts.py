"""Accounts, their invites and their logins."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "accounts",
        sa.Column("id", sa.String(32)),
        sa.Column("name", sa.String(32), nullable=False),
        sa.Column("role", sa.String(16), nullable=False),
        sa.Column("salt", sa.String(32), nullable=False),
        sa.Column("rounds", sa.Integer, nullable=False),
        sa.Column("hash", sa.String(96), nullable=False),
        sa.Column("disabled", sa.Boolean, nullable=False),
        sa.Column("invite", sa.String(64), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_accounts"),
        sa.UniqueConstraint("invite", name="uq_accounts_invite"),
    )
    op.create_table(
        "invites",
        sa.Column("id", sa.String(64)),
        sa.Column("made_by", sa.String(32), nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_invites"),
        sa.ForeignKeyConstraint(["made_by"], ["accounts.id"], name="fk_invites_made_by"),
    )
    op.create_table(
        "logins",
        sa.Column("token_id", sa.String(32)),
        sa.Column("account", sa.String(32), nullable=False),
        sa.Column("salt", sa.String(32), nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("token_id", name="pk_logins"),
        sa.ForeignKeyConstraint(["account"], ["accounts.id"], name="fk_logins_account"),
    )
    op.create_index("ix_logins_account", "logins", ["account"])
    op.create_index("ix_logins_expires_at", "logins", ["expires_at"])
