"""Who is in the team now, as far as the directory has signed for it."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import structlog

from moothall.clock import Timer
from moothall.errors import MoothallError, NotFound
from moothall.team.device import Device
from moothall.v1 import events_pb2 as ev
from moothall.v1.team_pb2 import Teammate
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.room.members import door, teammates
from moothall_hostd.room.state.people import teammate_of

REFRESH_SECONDS = 30
STALE_SECONDS = 5 * 60
_WAIT_SECONDS = 5
"""How long someone at the door waits for the directory."""
_log = structlog.get_logger()

Disconnect = Callable[[set[bytes], MoothallError], None]
"""Ends the connections of the guests with these Noise keys, and tells them why."""


class Roster:
    """The team's current members and devices, read from the directory and kept fresh."""

    def __init__(self, room: LiveRoom, device: Device, disconnect: Disconnect) -> None:
        self._room = room
        self._device = device
        self._disconnect = disconnect
        self._expiry: Timer | None = None
        self._members: set[tuple[str, str]] = set()
        """Each device's name and fingerprint."""
        self._read_at = -math.inf
        self._trouble = ""
        """Why the latest reading failed."""
        self._looked_for: set[str] = set()
        """Devices that have had their one early refresh, so that none can make us poll."""
        self._reading = asyncio.Lock()

    async def keep_fresh(self) -> NoReturn:
        while True:
            await self._refresh()
            self._looked_for.clear()
            await self._room.clock.sleep(REFRESH_SECONDS)

    async def check(self, who: Teammate) -> None:
        is_new = not self.holds(who) and who.device not in self._looked_for
        if is_new or self._age() > REFRESH_SECONDS:
            self._looked_for.add(who.device)
            with suppress(TimeoutError):
                async with asyncio.timeout(_WAIT_SECONDS):
                    await self._refresh()
        if self._age() > STALE_SECONDS:
            self._expire()
            raise self._stale()
        if not self.holds(who):
            raise door.off_team()

    def _stale(self) -> NotFound:
        trouble = (
            "The clocks of the host and the directory differ, so the host"
            if self._trouble == "wrong_clock"
            else "The host cannot reach the directory, so"
        )
        return NotFound(
            f"{trouble} cannot tell who is in the team. "
            "Try again later, or ask for the room's link.",
            reason="roster_stale",
        )

    def _expire(self) -> None:
        """Forget the roster and disconnect every teammate, since any may have been removed.

        A teammate's token fits one connection, and a new connection must pass `check`.
        """
        if self._members:
            self._members, self._read_at = set(), -math.inf
            state = self._room.state
            seated = {each.key for each in state.people.members.values() if teammate_of(each)}
            knocking = {each.key for each in state.cards.of(ev.JoinRequested) if teammate_of(each)}
            self._disconnect(seated | knocking, self._stale())

    def _age(self) -> float:
        return abs(self._room.clock.now() - self._read_at)

    def holds(self, who: Teammate) -> bool:
        return (who.name, who.device) in self._members

    async def _refresh(self) -> None:
        async with self._reading:
            try:
                members = list((await self._device.roster()).members)
            except MoothallError as error:
                if error.reason != "not_a_member":
                    if error.reason != self._trouble:
                        _log.warning("the roster was not read", reason=error.reason[:64])
                    self._trouble = error.reason
                    return
                members = []
            self._members = {(each.name, device) for each in members for device in each.devices}
            self._read_at, self._trouble = self._room.clock.now(), ""
            if self._expiry:
                self._expiry.cancel()
            self._expiry = self._room.clock.call_later(STALE_SECONDS, self._expire)
            if not self._room.ended:
                self._room.commit(teammates.keep_only(self._room.state, self.holds))
