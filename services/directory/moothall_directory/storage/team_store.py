"""Queries on the teams' tables. Each function is part of one transaction."""

from dataclasses import asdict, dataclass

from sqlalchemy import ColumnElement, Connection, Table, delete, func, insert, select, update

from moothall.checkpoint.tokens import DAY
from moothall.errors import Conflict, Denied, NotFound, Restricted
from moothall.v1.team_pb2 import Roster
from moothall_directory.roles import Actor
from moothall_directory.storage.invites import INVITE_SECONDS, check_invite
from moothall_directory.storage.tables import accounts, devices, members, team_invites, teams

MAX_TEAMS = 16
"""The most teams that one account can be in."""
MAX_MEMBERS = 2000
"""With all their devices, their roster still fits one JSON envelope."""
MAX_OPEN_INVITES = 100
_OLD_INVITE_SECONDS = 30 * DAY
"""How long an expired invite is kept, so that its refusal can say why."""


@dataclass(frozen=True)
class Team:
    """A team, with its private key encrypted."""

    id: str
    name: str
    public_key: bytes
    locked_key: bytes


@dataclass(frozen=True)
class Member:
    """An account's place in a team."""

    name: str
    owner: bool


@dataclass(frozen=True)
class Invite:
    """An invite to a team, as it is stored."""

    team: str
    expires_at: float
    used: bool


def count(db: Connection, table: Table, *where: ColumnElement[bool]) -> int:
    return db.execute(select(func.count()).select_from(table).where(*where)).scalar_one()


def find(db: Connection, team: str) -> Team | None:
    row = db.execute(select(teams).where(teams.c.id == team)).first()
    return Team(*row) if row else None


def get(db: Connection, team: str) -> Team:
    if found := find(db, team):
        return found
    raise _outsider()


def any_team(db: Connection) -> Team | None:
    row = db.execute(select(teams).limit(1)).first()
    return Team(*row) if row else None


def teams_of(db: Connection, account: str) -> list[str]:
    return sorted(db.scalars(select(members.c.team).where(members.c.account == account)))


def find_member(db: Connection, team: str, account: str) -> Member | None:
    query = select(accounts.c.name, members.c.owner).join(members)
    row = db.execute(query.where(_is(team, account), ~accounts.c.disabled)).first()
    return Member(*row) if row else None


def check_member(db: Connection, team: str, actor: Actor) -> Member:
    """A team that is not the caller's reads just like one that does not exist."""
    if actor.team in ("", team) and (member := find_member(db, team, actor.account)):
        return member
    raise _outsider()


def check_owner(db: Connection, team: str, actor: Actor) -> None:
    if not check_member(db, team, actor).owner:
        raise Denied("Only the team's owner can do that. Ask them.", reason="not_the_owner")


def add_team(db: Connection, team: Team, owner: str) -> None:
    db.execute(insert(teams).values(**asdict(team)))
    _add_member(db, team.id, owner, owner=True)


def add_invite(db: Connection, team: str, actor: Actor, invite: str, now: float) -> float:
    """Returns when it expires."""
    check_owner(db, team, actor)
    ours, ends = team_invites.c.team == team, team_invites.c.expires_at
    db.execute(delete(team_invites).where(ours, ends <= now - _OLD_INVITE_SECONDS))
    if count(db, team_invites, ours, ends > now, ~team_invites.c.used) >= MAX_OPEN_INVITES:
        raise Restricted(
            f"The team has {MAX_OPEN_INVITES} open invites. Wait until one is used or expires.",
            reason="too_many_invites",
        )
    row = {"id": invite, "team": team, "made_by": actor.account, "used": False}
    db.execute(insert(team_invites).values(**row, expires_at=now + INVITE_SECONDS))
    return now + INVITE_SECONDS


def find_invite(db: Connection, invite: str) -> Invite | None:
    query = select(team_invites.c.team, team_invites.c.expires_at, team_invites.c.used)
    row = db.execute(query.where(team_invites.c.id == invite)).first()
    return Invite(*row) if row else None


def withdraw_invites(db: Connection, account: str, team: str = "") -> None:
    """Delete an account's unused invites, with which it could otherwise let itself back in."""
    theirs = delete(team_invites).where(team_invites.c.made_by == account, ~team_invites.c.used)
    db.execute(theirs.where(team_invites.c.team == team) if team else theirs)


def join(db: Connection, team: str, account: str, invite: str, now: float) -> None:
    if find_member(db, team, account):
        return
    found = find_invite(db, invite)
    if found and found.team == team:
        check_invite(found.expires_at, now, used=found.used)
    else:
        check_invite(None, now, used=False)
    db.execute(update(team_invites).where(team_invites.c.id == invite).values(used=True))
    _add_member(db, team, account, owner=False)


def roster(db: Connection, team: str, now: float) -> Roster:
    of_theirs = (devices.c.team == members.c.team) & (devices.c.account == members.c.account)
    query = (
        select(accounts.c.name, members.c.owner, devices.c.id)
        .select_from(
            members.join(accounts).outerjoin(devices, of_theirs & (devices.c.expires_at > now))
        )
        .where(members.c.team == team, ~accounts.c.disabled)
    )
    listed = Roster(team=team)
    # Sorted here, since databases differ in how they order punctuation.
    for name, owner, device in sorted(
        db.execute(query), key=lambda row: (row.name.lower(), row.id)
    ):
        if not listed.members or listed.members[-1].name != name:
            listed.members.add(name=name, owner=owner)
        if device:
            listed.members[-1].devices.append(device)
    return listed


def remove(db: Connection, team: str, actor: Actor, name: str) -> None:
    """Their devices go too, and with those the devices' logins."""
    check_owner(db, team, actor)
    if name.lower() == actor.account:
        raise Conflict("You own this team. To go, leave it and name a successor.")
    if not db.execute(delete(members).where(_is(team, name.lower()))).rowcount:
        raise _no_member(name)


def leave(db: Connection, team: str, actor: Actor, successor: str) -> None:
    me = check_member(db, team, actor)
    if successor:
        check_owner(db, team, actor)
    db.execute(delete(members).where(_is(team, actor.account)))
    withdraw_invites(db, actor.account, team)
    if successor:
        if not find_member(db, team, successor.lower()):
            raise _no_member(successor)
        db.execute(update(members).where(_is(team, successor.lower())).values(owner=True))
    elif me.owner:
        others = select(members.c.account).join(accounts).where(members.c.team == team)
        if db.scalar(others.where(~accounts.c.disabled).limit(1)):
            raise Conflict(
                "You own this team, and others are in it. Name one of them as your successor.",
                reason="successor_needed",
            )
        db.execute(delete(teams).where(teams.c.id == team))


def _add_member(db: Connection, team: str, account: str, *, owner: bool) -> None:
    if count(db, members, members.c.account == account) >= MAX_TEAMS:
        raise Restricted(f"You are in {MAX_TEAMS} teams. Leave one first.", reason="too_many_teams")
    if count(db, members, members.c.team == team) >= MAX_MEMBERS:
        raise Restricted(
            f"The team has {MAX_MEMBERS:,} members. Ask its owner to remove one.",
            reason="team_full",
        )
    db.execute(insert(members).values(team=team, account=account, owner=owner))


def _is(team: str, account: str) -> ColumnElement[bool]:
    return (members.c.team == team) & (members.c.account == account)


def _outsider() -> Denied:
    return Denied("You are in no such team. Ask its owner for an invite.", reason="not_a_member")


def _no_member(name: str) -> NotFound:
    return NotFound(
        f"Nobody else in the team is named {name}. Check the roster.", reason="no_member"
    )
