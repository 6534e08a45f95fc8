"""Teams, with their members, invites and devices."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.create_table(
        "teams",
        sa.Column("id", sa.String(26)),
        sa.Column("name", sa.String(32), nullable=False),
        sa.Column("public_key", sa.LargeBinary, nullable=False),
        sa.Column("locked_key", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_teams"),
    )
    op.create_table(
        "members",
        sa.Column("team", sa.String(26)),
        sa.Column("account", sa.String(32)),
        sa.Column("owner", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("team", "account", name="pk_members"),
        sa.ForeignKeyConstraint(["team"], ["teams.id"], name="fk_members_team", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["account"], ["accounts.id"], name="fk_members_account"),
    )
    op.create_index("ix_members_account", "members", ["account"])
    op.create_table(
        "team_invites",
        sa.Column("id", sa.String(64)),
        sa.Column("team", sa.String(26), nullable=False),
        sa.Column("made_by", sa.String(32), nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.Column("used", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_team_invites"),
        sa.ForeignKeyConstraint(
            ["team"], ["teams.id"], name="fk_team_invites_team", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["made_by"], ["accounts.id"], name="fk_team_invites_made_by"),
    )
    op.create_index("ix_team_invites_team", "team_invites", ["team"])
    op.create_table(
        "devices",
        sa.Column("team", sa.String(26)),
        sa.Column("id", sa.String(26)),
        sa.Column("account", sa.String(32), nullable=False),
        sa.Column("public_key", sa.LargeBinary, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("team", "id", name="pk_devices"),
        sa.ForeignKeyConstraint(
            ["team", "account"],
            ["members.team", "members.account"],
            name="fk_devices_team",
            ondelete="CASCADE",
        ),
    )
    op.create_index("ix_devices_account", "devices", ["account", "team"])
    op.create_table(
        "device_logins",
        sa.Column("token_id", sa.String(32)),
        sa.Column("team", sa.String(26), nullable=False),
        sa.Column("device", sa.String(26), nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("token_id", name="pk_device_logins"),
        sa.ForeignKeyConstraint(
            ["team", "device"],
            ["devices.team", "devices.id"],
            name="fk_device_logins_team",
            ondelete="CASCADE",
        ),
    )
    op.create_index("ix_device_logins_team", "device_logins", ["team", "device"])
    op.create_index("ix_device_logins_expires_at", "device_logins", ["expires_at"])
    op.create_table(
        "used_challenges",
        sa.Column("id", sa.String(32)),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_used_challenges"),
    )
    op.create_index("ix_used_challenges_expires_at", "used_challenges", ["expires_at"])
