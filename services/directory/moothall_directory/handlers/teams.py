"""Founding, joining and leaving a team, and its roster."""

import secrets
from datetime import UTC, datetime

from sqlalchemy import Connection

from moothall.checkpoint.caller import Caller
from moothall.link import short_name
from moothall.team.keys import Key
from moothall.v1 import directory_pb2 as rpc
from moothall.v1.team_pb2 import Signed
from moothall_directory.handlers.base import Handlers
from moothall_directory.roles import Actor
from moothall_directory.storage import team_store
from moothall_directory.storage.invites import digest
from moothall_directory.storage.listing_store import owned_by
from moothall_directory.storage.team_store import Team


class Teams(Handlers):
    """Handles the `teams.*` operations."""

    async def create_team(
        self, caller: Caller, request: rpc.CreateTeamRequest
    ) -> rpc.CreateTeamResponse:
        key = Key()
        team = Team(key.fingerprint, request.name, key.public, self.team_keys.lock(key))

        def create(db: Connection) -> None:
            # Replicas that began with different secrets must not each lock some of the teams.
            if other := team_store.any_team(db):
                self.team_keys.unlock(other)
            team_store.add_team(db, team, caller.id)

        await self.sql.write(create)
        return rpc.CreateTeamResponse(team=_to_proto(team))

    async def invite_to_team(
        self, caller: Caller, request: rpc.InviteToTeamRequest
    ) -> rpc.InviteToTeamResponse:
        actor, now = Actor.named(caller.id), self.clock.now()
        code = short_name(secrets.token_bytes(16))
        until = await self.sql.write(team_store.add_invite, request.team, actor, digest(code), now)
        return rpc.InviteToTeamResponse(invite=code, expires_at=datetime.fromtimestamp(until, UTC))

    async def join_team(self, caller: Caller, request: rpc.JoinTeamRequest) -> rpc.JoinTeamResponse:
        def join(db: Connection) -> Team:
            if request.invite:
                team_store.join(
                    db, request.team, caller.id, digest(request.invite), self.clock.now()
                )
            team_store.check_member(db, request.team, Actor(caller.id))
            return team_store.get(db, request.team)

        return rpc.JoinTeamResponse(team=_to_proto(await self.sql.write(join)))

    async def get_roster(
        self, caller: Caller, request: rpc.GetRosterRequest
    ) -> rpc.GetRosterResponse:
        def signed(db: Connection) -> Signed:
            now = self.clock.now()
            team_store.check_member(db, request.team, Actor.named(caller.id))
            roster = team_store.roster(db, request.team, now)
            roster.issued_at.FromDatetime(datetime.fromtimestamp(now, UTC))
            return self.team_keys.unlock(team_store.get(db, request.team)).sign(roster)

        return rpc.GetRosterResponse(roster=await self.sql.read(signed))

    async def remove_from_team(self, caller: Caller, request: rpc.RemoveFromTeamRequest) -> None:
        await self.sql.write(team_store.remove, request.team, Actor.named(caller.id), request.name)
        await self.listings.drop(request.team, owned_by(request.name))

    async def leave_team(self, caller: Caller, request: rpc.LeaveTeamRequest) -> None:
        actor = Actor.named(caller.id)
        await self.sql.write(team_store.leave, request.team, actor, request.successor)
        await self.listings.drop(request.team, owned_by(actor.account))


def _to_proto(team: Team) -> rpc.Team:
    return rpc.Team(team=team.id, name=team.name, key=team.public_key)
