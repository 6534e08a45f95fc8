"""Takes the room's events to the guests who follow it."""

import asyncio
from collections.abc import Callable, Sequence

from moothall.checkpoint.over_sealed import SealedSession
from moothall.checkpoint.schema import checked_output
from moothall.sealed.batches import BatchSealer
from moothall.sealed.identity import RoomIdentity
from moothall.v1.events_pb2 import Event, MemberJoined
from moothall.v1.relay_pb2 import FromHost
from moothall.v1.sealed_pb2 import Batch, HostMessage
from moothall_hostd.room.people import may_see

_BATCH_BYTES = 128 << 10


def _hold_seconds(followers: int) -> float:
    """A batch costs the relay one write for each follower, so a larger room gets fewer."""
    return min(0.002 + 0.0004 * followers, 0.08)


class Audience:
    def __init__(self, identity: RoomIdentity, send: Callable[[FromHost], None]) -> None:
        self._sealer = BatchSealer(identity)
        self._send = send
        self._followers: dict[SealedSession, MemberJoined] = {}
        self._pending = Batch()
        self._pending_bytes = 0
        self._holding: asyncio.TimerHandle | None = None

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
                self._whisper(event)
                continue
            self._pending.events.append(event)
            self._pending_bytes += event.ByteSize()
            if self._pending_bytes > _BATCH_BYTES:
                self.flush()
        if events[-1].seq:
            self.flush()
        elif self._holding is None:
            self._release()

    def flush(self) -> None:
        batch, self._pending, self._pending_bytes = self._pending, Batch(), 0
        if batch.events:
            self._send(FromHost(batch=self._sealer.seal(checked_output(Batch, batch))))

    def _release(self) -> None:
        """The first delta after a pause leaves at once. Those behind it wait to leave together."""
        self._holding = None
        if self._pending.events:
            self.flush()
            hold = _hold_seconds(len(self._followers))
            self._holding = asyncio.get_running_loop().call_later(hold, self._release)

    def _whisper(self, event: Event) -> None:
        for session, member in self._followers.items():
            if may_see(member, event):
                self.flush()
                session.send(checked_output(HostMessage, HostMessage(event=event)))
