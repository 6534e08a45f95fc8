"""Takes the room's events to the guests who follow it."""

import asyncio
import math
from collections.abc import Callable, Sequence

from moothall.checkpoint.over_sealed import SealedSession
from moothall.checkpoint.schema import checked_output
from moothall.sealed.batches import BatchSealer
from moothall.sealed.identity import RoomIdentity
from moothall.v1.events_pb2 import Event, MemberJoined
from moothall.v1.relay_pb2 import FromHost
from moothall.v1.sealed_pb2 import Batch, HostMessage
from moothall_hostd.room.cards.kinds import may_see

_BATCH_BYTES = 128 << 10


def _hold_seconds(followers: int) -> float:
    """A batch costs the relay one write for each follower, so a larger room gets fewer."""
    return min(0.00035 * followers, 0.08)


class Broadcast:
    """Sends public events to all followers in sealed batches, and private ones to each alone."""

    def __init__(self, identity: RoomIdentity, send: Callable[[FromHost], None]) -> None:
        self._sealer = BatchSealer(identity)
        self._send = send
        self._followers: dict[SealedSession, MemberJoined] = {}
        self._pending = Batch()
        self._pending_bytes = 0
        self._holding: asyncio.TimerHandle | None = None
        self._flushed_at = -math.inf

    def add(self, session: SealedSession, member: MemberJoined) -> None:
        """From here on the session gets every event that its member may see, and none before."""
        self.flush()
        self._followers[session] = member
        self._send(FromHost(guest=session.origin.connection, listen=True))
        session.send(HostMessage(epoch=self._sealer.epoch))
        session.last_batch = lambda: self._sealer.epoch.counter

    def remove(self, session: SealedSession) -> None:
        if self._followers.pop(session, None):
            session.last_batch = None
            self._send(FromHost(guest=session.origin.connection, listen=False))

    def rekey(self) -> None:
        self._sealer.rekey()
        for session in self._followers:
            session.send(HostMessage(epoch=self._sealer.epoch))

    def publish(self, events: Sequence[Event]) -> None:
        for event in events if self._followers else ():
            if event.only_for:
                self._send_privately(event)
            else:
                self._add(event)
        if not self._pending_bytes:
            return
        # The first delta after a pause leaves at once. One that is close behind waits, and leaves
        # with the first that comes after the hold, or when it has itself waited that long.
        loop, hold = asyncio.get_running_loop(), _hold_seconds(len(self._followers))
        if events[-1].seq or loop.time() >= self._flushed_at + hold:
            self.flush()
        elif self._holding is None:
            self._holding = loop.call_later(hold, self.flush)

    def flush(self) -> None:
        if self._holding:
            self._holding.cancel()
        batch, self._pending, self._pending_bytes, self._holding = self._pending, Batch(), 0, None
        if batch.events:
            # Only what is held counts, or the reply to a prompt would wait behind the prompt.
            if not batch.events[-1].seq:
                self._flushed_at = asyncio.get_running_loop().time()
            self._send(FromHost(batch=self._sealer.seal(checked_output(Batch, batch))))

    def _add(self, event: Event) -> None:
        pending, delta = self._pending.events, event.text_delta
        last = pending[-1].text_delta if delta.draft and pending else None
        if last and (last.draft, last.run_id) == (delta.draft, delta.run_id):
            last.text += delta.text
        else:
            pending.append(event)
        self._pending_bytes += event.ByteSize()
        if self._pending_bytes > _BATCH_BYTES:
            self.flush()

    def _send_privately(self, event: Event) -> None:
        for session, member in self._followers.items():
            if may_see(member, event):
                self.flush()
                session.send(checked_output(HostMessage, HostMessage(event=event)))
