"""One stream, as the relay holds it."""

from collections.abc import Coroutine
from typing import Any, NoReturn

from moothall.cancellation import CancelScope, race
from moothall.clock import Clock
from moothall.errors import MoothallError, Restricted
from moothall.transport.outbox import Outbox
from moothall.transport.pipe import SILENCE_SECONDS, Pipe


def silent() -> Restricted:
    return Restricted("This connection went silent. Connect again.", reason="silent")


class Peer:
    """A host, a guest or another node, with the queue of what it has yet to be sent."""

    def __init__(self, queue_bytes: int, scope: CancelScope) -> None:
        self.outbox = Outbox(queue_bytes)
        self.scope = scope
        self._closing: MoothallError | None = None
        self._spoke = True

    def put(self, message: bytes) -> None:
        """Never waits. A peer that cannot keep up is cut off, so that it slows no one else."""
        if self.scope.error is None and not self.outbox.offer(message):
            behind = "This connection fell too far behind. Connect again to catch up."
            self.scope.cancel(Restricted(behind, reason="too_slow"))

    def disconnect(self, why: MoothallError) -> None:
        """End the stream once it has been sent what is queued, which may be a goodbye."""
        self._closing = why
        self.outbox.close()

    def heard(self) -> None:
        # A peer that is being disconnected cannot stay by sending while it does not read.
        self._spoke = self._closing is None

    async def carry(self, pipe: Pipe, clock: Clock, *jobs: Coroutine[Any, Any, None]) -> None:
        """Write to the pipe until one of the jobs ends, or the peer is dropped or falls silent."""
        await race(*jobs, self.outbox.drain(pipe), self._watch(clock))
        if self._closing:
            raise self._closing

    async def _watch(self, clock: Clock) -> NoReturn:
        while self._spoke:
            self._spoke = False
            await clock.sleep(SILENCE_SECONDS)
        raise silent()
