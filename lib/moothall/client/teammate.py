"""Entering a listed room with a team's certificate, in place of a link."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass

from moothall.client.connection import SealedConnection
from moothall.client.guest import Guest
from moothall.clock import SYSTEM_CLOCK, Clock
from moothall.errors import MoothallError
from moothall.link import Link, relay_url
from moothall.team.device import Device
from moothall.team.trust import Channel
from moothall.v1.team_pb2 import Listing, Proof

_RENEWAL_SECONDS = 2
"""Well within the time for which a host keeps a connection that has not knocked."""


def enter(
    listing: Listing,
    device: Device,
    *,
    knock: bool = True,
    on_waiting: Callable[[], None] = lambda: None,
    clock: Clock = SYSTEM_CLOCK,
) -> AbstractAsyncContextManager[Guest]:
    """Take a viewer's seat, or return to this device's. `on_waiting` is called if it must knock.

    With `knock=False`, a device that has no seat is refused.
    """
    link, mine = Link(relay_url(listing.relay), listing.room, ""), device.membership
    key = mine.key.derive(f"seat {link.room}")
    return _Teammate(link, mine.name, key, knock, on_waiting, clock, device).seated()


@dataclass(eq=False, repr=False)
class _Teammate(Guest):
    """A guest that proves its membership on every connection."""

    _device: Device

    async def _prove(self, op: str, connection: SealedConnection) -> Proof:
        # The present certificate may serve for weeks yet.
        with suppress(MoothallError, OSError, TimeoutError):
            async with asyncio.timeout(_RENEWAL_SECONDS):
                await self._device.renew_if_due()
        return self._device.prove(
            op, Channel(self._link.room, self._link.relay, connection.handshake)
        )
