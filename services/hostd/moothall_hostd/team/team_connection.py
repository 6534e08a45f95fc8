"""The room's side of a team: it is listed there, and checks those who say they are of it."""

from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import structlog

from moothall.cancellation import race
from moothall.checkpoint.caller import Origin
from moothall.errors import Denied, MoothallError
from moothall.team.device import Device
from moothall.team.trust import Channel, ProofReader
from moothall.v1.team_pb2 import Proof, Teammate
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.room.members import teammates
from moothall_hostd.team.listing import Lister
from moothall_hostd.team.roster import Disconnect, Roster
from moothall_hostd.workspace.host_paths import HostPaths

RENEWAL_SECONDS = 60 * 60
"""How often the certificate's end is looked at."""
_log = structlog.get_logger()


def not_shared() -> Denied:
    return Denied("This room is not listed in a team. Ask for its link.", reason="not_listed")


class TeamConnection:
    """All that a room needs of its host's team: the listing, the roster and proofs."""

    def __init__(
        self,
        room: LiveRoom,
        device: Device,
        workspace: Path,
        relay: Callable[[], str],
        disconnect: Disconnect,
    ) -> None:
        self.device = device
        self.paths = HostPaths.at(workspace, device.membership.home)
        self.lister = Lister(room, device, self.paths, relay)
        self.roster = Roster(room, device, disconnect)
        self.proofs = ProofReader(device.membership.team_key)
        self._room = room
        self._relay = relay

    async def run(self) -> None:
        shared = (
            ()
            if self._room.state.options.private
            else (self.lister.run(), self.roster.keep_fresh())
        )
        await race(self._keep_certified(), *shared)

    def channel(self, origin: Origin) -> Channel:
        return Channel(self._room.identity.room, self._relay(), origin.handshake)

    async def identify(self, proof: Proof, op: str, origin: Origin) -> Teammate:
        """The teammate who is calling, if they are one now and are welcome here."""
        # A seat outlasts a restart, after which the room is not listed for a moment.
        if self._room.state.options.private or not (self.lister.was_listed or op == "seat.resume"):
            raise not_shared()
        if not origin.handshake:
            raise Denied("Teammates come in through the relay. Use `moothall rooms`.")
        who = self.proofs.read(proof, op, self.channel(origin), self._room.clock.now())
        await self.roster.check(who)
        teammates.check_welcome(self._room.state, who)
        return who

    async def _keep_certified(self) -> NoReturn:
        while True:
            try:
                await self.device.renew_if_due()
            except (MoothallError, OSError) as error:
                _log.warning("the team certificate was not renewed", cause=str(error))
            await self._room.clock.sleep(RENEWAL_SECONDS)
