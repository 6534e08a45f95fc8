"""Keeps readers of the history from holding up the room, or each other."""

import asyncio
from weakref import WeakValueDictionary

_GAP_SECONDS = 0.002


class Turns:
    """A page is made on the event loop. So pages go one at a time, with a gap between them for
    everything else, and a member who asks for many waits behind all who ask for one."""

    def __init__(self) -> None:
        self._shared = asyncio.Lock()
        self._own: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def take(self, member_id: str) -> None:
        async with self._own.setdefault(member_id, asyncio.Lock()), self._shared:
            await asyncio.sleep(_GAP_SECONDS)
