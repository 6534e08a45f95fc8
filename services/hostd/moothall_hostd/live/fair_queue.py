"""Keeps readers of the history from holding up the room, or each other."""

import asyncio
from weakref import WeakValueDictionary

_GAP_SECONDS = 0.002


class FairQueue:
    """Lets members read the history one page at a time, in fair turns.

    A page is made on the event loop, so a gap between two leaves time for everything else. A member
    who asks for many waits behind all who ask for one.
    """

    def __init__(self) -> None:
        self._shared = asyncio.Lock()
        self._own: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._free_at = 0.0

    async def take(self, member_id: str) -> None:
        """The turn lasts until the caller next waits, so it covers checking and sealing too."""
        loop = asyncio.get_running_loop()
        async with self._own.setdefault(member_id, asyncio.Lock()):
            await self._shared.acquire()
            try:
                await asyncio.sleep(self._free_at - loop.time())
            finally:
                loop.call_soon(self._end)

    def _end(self) -> None:
        self._free_at = asyncio.get_running_loop().time() + _GAP_SECONDS
        self._shared.release()
