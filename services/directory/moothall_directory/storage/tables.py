"""The schema as the code sees it. A change here needs a migration, as a test checks."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)

accounts = Table(
    "accounts",
    metadata,
    # The name in lower case.
    Column("id", String(32), primary_key=True),
    Column("name", String(32), nullable=False),
    Column("role", String(16), nullable=False),
    Column("salt", String(32), nullable=False),
    Column("rounds", Integer, nullable=False),
    Column("hash", String(96), nullable=False),
    Column("disabled", Boolean, nullable=False),
    # Being unique here is what lets an invite work once, however many replicas race for it.
    Column("invite", String(64), nullable=False, unique=True),
)

invites = Table(
    "invites",
    metadata,
    # The SHA-256 of its code.
    Column("id", String(64), primary_key=True),
    Column("made_by", ForeignKey("accounts.id"), nullable=False),
    Column("expires_at", Double, nullable=False),
)

logins = Table(
    "logins",
    metadata,
    Column("token_id", String(32), primary_key=True),
    Column("account", ForeignKey("accounts.id"), nullable=False, index=True),
    # A login holds only while this is its account's salt, so it cannot outlive its secret.
    Column("salt", String(32), nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
)

teams = Table(
    "teams",
    metadata,
    # The fingerprint of its key.
    Column("id", String(26), primary_key=True),
    Column("name", String(32), nullable=False),
    Column("public_key", LargeBinary, nullable=False),
    Column("locked_key", LargeBinary, nullable=False),
)

members = Table(
    "members",
    metadata,
    Column("team", ForeignKey("teams.id", ondelete="CASCADE"), primary_key=True),
    Column("account", ForeignKey("accounts.id"), primary_key=True, index=True),
    Column("owner", Boolean, nullable=False),
)

team_invites = Table(
    "team_invites",
    metadata,
    # The SHA-256 of its code.
    Column("id", String(64), primary_key=True),
    Column("team", ForeignKey("teams.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("made_by", ForeignKey("accounts.id"), nullable=False),
    Column("expires_at", Double, nullable=False),
    Column("used", Boolean, nullable=False),
)

devices = Table(
    "devices",
    metadata,
    Column("team", String(26), primary_key=True),
    # The fingerprint of its key.
    Column("id", String(26), primary_key=True),
    Column("account", String(32), nullable=False),
    Column("public_key", LargeBinary, nullable=False),
    # That of its latest certificate.
    Column("expires_at", Double, nullable=False),
    ForeignKeyConstraint(
        ["team", "account"], ["members.team", "members.account"], ondelete="CASCADE"
    ),
    Index("ix_devices_account", "account", "team"),
)

device_logins = Table(
    "device_logins",
    metadata,
    Column("token_id", String(32), primary_key=True),
    Column("team", String(26), nullable=False),
    Column("device", String(26), nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
    ForeignKeyConstraint(["team", "device"], ["devices.team", "devices.id"], ondelete="CASCADE"),
    Index("ix_device_logins_team", "team", "device"),
)

used_challenges = Table(
    "used_challenges",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("expires_at", Double, nullable=False, index=True),
)

audit = Table(
    "audit",
    metadata,
    # Only SQLite's INTEGER counts up by itself, and it has 64 bits.
    Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("id", String(32), nullable=False, unique=True),
    # As on standard output: JSON, with its format's version.
    Column("record", Text, nullable=False),
)
