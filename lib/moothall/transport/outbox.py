"""The queue in front of every stream write."""

import asyncio
from collections import deque

from moothall.transport.pipe import EagerPipe, Pipe


class Outbox:
    """Encoded messages on their way to a pipe, bounded in bytes.

    A write costs about the same whatever its size, so all that waits leaves in one. Joining the
    bytes is sound because protobuf reads a concatenation as the merge of its parts.
    """

    def __init__(self, capacity: int, write_bytes: int = 1 << 20) -> None:
        self.size = 0
        self._capacity = capacity
        self._write_bytes = write_bytes
        self._messages: deque[bytes] = deque()
        self._filled = asyncio.Event()
        self._spacious = asyncio.Event()
        self._closed = False
        self._eager: EagerPipe | None = None

    def offer(self, message: bytes) -> bool:
        """Queue the message, unless that would pass the bound."""
        if self.size + len(message) > self._capacity:
            return False
        # Waking `drain` for each guest would add half to what a broadcast costs.
        if self._eager and not self.size and self._eager.send_now(message):
            return True
        self._messages.append(message)
        self.size += len(message)
        self._filled.set()
        return True

    async def wait_for_space(self) -> None:
        """Wait until half is free. The other half is kept for senders that cannot wait."""
        while self.size > self._capacity // 2 and not self._closed:
            self._spacious.clear()
            await self._spacious.wait()

    def close(self) -> None:
        """Make `drain` return once it has written what is queued."""
        self._closed = True
        self._filled.set()
        self._spacious.set()

    async def drain(self, pipe: Pipe) -> None:
        self._eager = pipe if isinstance(pipe, EagerPipe) else None
        try:
            while self._messages or not self._closed:
                if not self._messages:
                    self._filled.clear()
                    await self._filled.wait()
                    continue
                taken, size = [], 0
                while self._messages and size < self._write_bytes:
                    taken.append(self._messages.popleft())
                    size += len(taken[-1])
                await pipe.send(b"".join(taken))
                self.size -= size
                self._spacious.set()
        finally:
            self._eager = None
