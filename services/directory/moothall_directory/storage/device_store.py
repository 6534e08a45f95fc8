"""Queries on the devices' tables. Each function is part of one transaction."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, delete, insert, select, tuple_, update

from moothall.errors import Conflict, NotFound, Restricted, Unauthenticated
from moothall.team.keys import fingerprint
from moothall.team.trust import CERTIFICATE_SECONDS, SKEW_SECONDS
from moothall.v1.token_pb2 import Claims
from moothall_directory.roles import Actor
from moothall_directory.storage.tables import accounts, device_logins, devices, used_challenges
from moothall_directory.storage.team_store import check_member, check_owner, count

MAX_DEVICES = 8
"""The most devices that one member can have in one team."""
MAX_LOGINS = 100
"""The most logins that one device can have. A further one ends the oldest."""


def not_a_member() -> Unauthenticated:
    return Unauthenticated(
        "This device is not in the team, or no longer. Ask the team's owner for an invite.",
        reason="not_a_member",
    )


def stale_challenge() -> Unauthenticated:
    return Unauthenticated(
        "The challenge is used, over a minute old, or not this directory's. Get a new one.",
        reason="bad_challenge",
    )


def enrol(db: Connection, team: str, account: str, key: bytes, now: float) -> None:
    theirs = (devices.c.team == team) & (devices.c.account == account)
    db.execute(delete(devices).where(theirs, devices.c.expires_at <= now))
    holder = db.scalar(select(devices.c.account).where(_is(team, fingerprint(key))))
    if holder == account:
        renew(db, Actor(account, team, fingerprint(key)), now)
    elif holder:
        raise Conflict("That key is another member's. Make a new one.", reason="key_taken")
    elif count(db, devices, theirs) >= MAX_DEVICES:
        raise Restricted(
            f"You have {MAX_DEVICES} devices in this team. Remove one, or ask the owner to.",
            reason="too_many_devices",
        )
    else:
        row = {"team": team, "id": fingerprint(key), "account": account, "public_key": key}
        db.execute(insert(devices).values(**row, expires_at=now + CERTIFICATE_SECONDS))


def renew(db: Connection, actor: Actor, now: float) -> bytes:
    """Gives the device's key."""
    check_enrolled(db, actor)
    it = _is(actor.team, actor.device)
    db.execute(update(devices).where(it).values(expires_at=now + CERTIFICATE_SECONDS))
    key: bytes = db.execute(select(devices.c.public_key).where(it)).scalar_one()
    return key


def remove(db: Connection, team: str, actor: Actor, device: str) -> None:
    check_member(db, team, actor)
    holder = db.scalar(select(devices.c.account).where(_is(team, device)))
    if holder is None:
        raise NotFound("The team has no such device. Check the roster.", reason="no_device")
    if holder != actor.account:
        check_owner(db, team, actor)
    db.execute(delete(devices).where(_is(team, device)))


def holders(db: Connection, team: str, among: Collection[str]) -> dict[str, str]:
    """Those of the devices that are in the team, each with its account."""
    query = select(devices.c.id, accounts.c.id).join(accounts, accounts.c.id == devices.c.account)
    found = query.where(devices.c.team == team, devices.c.id.in_(among), ~accounts.c.disabled)
    return dict(db.execute(found).all())


def check_enrolled(db: Connection, actor: Actor) -> None:
    if holders(db, actor.team, [actor.device]).get(actor.device) != actor.account:
        raise not_a_member()


def add_login(db: Connection, token: Claims, challenge: Claims, now: float) -> None:
    actor, logins = Actor.named(token.subject), device_logins.c
    check_enrolled(db, actor)
    # Kept past its end, for a replica whose clock is behind.
    db.execute(delete(used_challenges).where(used_challenges.c.expires_at < now - SKEW_SECONDS))
    if count(db, used_challenges, used_challenges.c.id == challenge.token_id):
        raise stale_challenge()
    db.execute(
        insert(used_challenges).values(id=challenge.token_id, expires_at=challenge.expires_at)
    )

    its = select(logins.token_id).where(logins.team == actor.team, logins.device == actor.device)
    oldest = its.order_by(logins.expires_at.desc()).offset(MAX_LOGINS - 1)
    db.execute(delete(device_logins).where(logins.expires_at <= now))
    db.execute(delete(device_logins).where(logins.token_id.in_(oldest)))
    row = {"token_id": token.token_id, "team": actor.team, "device": actor.device}
    db.execute(insert(device_logins).values(**row, expires_at=token.expires_at))


def logged_in(db: Connection, token_ids: Collection[str]) -> set[str]:
    """Those of the tokens that still hold."""
    token_id = device_logins.c.token_id
    return set(db.scalars(select(token_id).where(token_id.in_(token_ids))))


def end_logins(db: Connection, account: str) -> None:
    theirs = select(devices.c.team, devices.c.id).where(devices.c.account == account)
    whose = tuple_(device_logins.c.team, device_logins.c.device)
    db.execute(delete(device_logins).where(whose.in_(theirs)))


def _is(team: str, device: str) -> ColumnElement[bool]:
    return (devices.c.team == team) & (devices.c.id == device)
