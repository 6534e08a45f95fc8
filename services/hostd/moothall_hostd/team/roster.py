"""Who is in the team now, as far as the directory has signed for it."""

import asyncio
import math
from contextlib import suppress
from typing import NoReturn

import structlog

from moothall.errors import MoothallError, NotFound
from moothall.team.device import Device
from moothall.v1.team_pb2 import Teammate
from moothall_hostd.live import LiveRoom
from moothall_hostd.room import door, teammates

REFRESH_SECONDS = 30
STALE_SECONDS = 5 * 60
_WAIT_SECONDS = 5
"""How long someone at the door waits for the directory."""
_log = structlog.get_logger()


class Roster:
    def __init__(self, room: LiveRoom, device: Device) -> None:
        self._room = room
        self._device = device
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
            trouble = (
                "The clocks of the host and the directory differ, so the host"
                if self._trouble == "wrong_clock"
                else "The host cannot reach the directory, so"
            )
            raise NotFound(
                f"{trouble} cannot tell who is in the team. "
                "Try again later, or ask for the room's link.",
                reason="roster_stale",
            )
        if not self.holds(who):
            raise door.off_team()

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
            if not self._room.ended:
                self._room.commit(teammates.keep_only(self._room.state, self.holds))
