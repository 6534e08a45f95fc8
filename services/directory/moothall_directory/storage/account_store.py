"""Queries on the accounts' tables. Each function is part of one transaction."""

import math
from dataclasses import asdict, dataclass

from sqlalchemy import Connection, delete, exists, insert, select, update

from moothall.errors import Conflict, Restricted
from moothall_directory.hashing import Verifier
from moothall_directory.storage import device_store, team_store
from moothall_directory.storage.invites import check_invite
from moothall_directory.storage.tables import accounts, invites, logins

MAX_OPEN_INVITES = 1000
BOOTSTRAP = "bootstrap"
"""Stands for the first account's invite."""


@dataclass(frozen=True)
class Account:
    """A person's account in the directory."""

    id: str
    role: str
    verifier: Verifier
    disabled: bool = False


def find(db: Connection, name: str) -> Account | None:
    row = db.execute(select(accounts).where(accounts.c.id == name.lower())).first()
    if row is None:
        return None
    return Account(row.id, row.role, Verifier(row.salt, row.rounds, row.hash), row.disabled)


def is_used(db: Connection, invite: str) -> bool:
    return db.scalar(select(accounts.c.id).where(accounts.c.invite == invite)) is not None


def check_newcomer(db: Connection, name: str, invite: str, now: float) -> None:
    """The invite comes first, so that a stranger cannot learn which names are taken."""
    used = is_used(db, invite)
    expires_at: float | None
    if invite == BOOTSTRAP:
        expires_at = math.inf
    elif to_team := team_store.find_invite(db, invite):
        used, expires_at = to_team.used, to_team.expires_at
    else:
        expires_at = db.scalar(select(invites.c.expires_at).where(invites.c.id == invite))
    check_invite(expires_at, now, used=used)
    if find(db, name):
        raise Conflict(f"The name {name} is taken. Choose another.", reason="name_taken")


def add_account(db: Connection, account: Account, name: str, invite: str, now: float) -> None:
    check_newcomer(db, name, invite, now)
    row = {"id": account.id, "name": name, "role": account.role, "invite": invite}
    db.execute(insert(accounts).values(**row, **asdict(account.verifier), disabled=False))
    if to_team := team_store.find_invite(db, invite):
        team_store.join(db, to_team.team, account.id, invite, now)


def add_invite(db: Connection, invite: str, made_by: str, expires_at: float, now: float) -> None:
    unused = ~exists().where(accounts.c.invite == invites.c.id)
    if team_store.count(db, invites, invites.c.expires_at > now, unused) >= MAX_OPEN_INVITES:
        raise Restricted(
            f"{MAX_OPEN_INVITES:,} invites are open. Wait until one is used or expires.",
            reason="too_many_invites",
        )
    db.execute(insert(invites).values(id=invite, made_by=made_by, expires_at=expires_at))


def replace_secret(db: Connection, account: Account, verifier: Verifier, token_id: str) -> None:
    """That token is the only one that goes on working."""
    unchanged = (accounts.c.id == account.id) & (accounts.c.salt == account.verifier.salt)
    if not db.execute(update(accounts).where(unchanged).values(**asdict(verifier))).rowcount:
        raise Conflict("The secret was changed meanwhile. Connect with the new one.")
    db.execute(update(logins).where(logins.c.token_id == token_id).values(salt=verifier.salt))
    device_store.end_logins(db, account.id)


def set_disabled(db: Connection, account_id: str, *, disabled: bool) -> None:
    changing = (accounts.c.id == account_id) & (accounts.c.disabled != disabled)
    if db.execute(update(accounts).where(changing).values(disabled=disabled)).rowcount:
        db.execute(delete(logins).where(logins.c.account == account_id))
        device_store.end_logins(db, account_id)
        team_store.withdraw_invites(db, account_id)


def add_login(db: Connection, account: Account, token_id: str, until: float, now: float) -> None:
    db.execute(delete(logins).where(logins.c.expires_at <= now))
    login = {"token_id": token_id, "account": account.id, "salt": account.verifier.salt}
    db.execute(insert(logins).values(**login, expires_at=until))


def end_login(db: Connection, token_id: str) -> None:
    db.execute(delete(logins).where(logins.c.token_id == token_id))


def is_logged_in(db: Connection, token_id: str) -> bool:
    holds = (logins.c.salt == accounts.c.salt) & ~accounts.c.disabled
    query = select(logins.c.token_id).join(accounts).where(logins.c.token_id == token_id, holds)
    return db.scalar(query) is not None
