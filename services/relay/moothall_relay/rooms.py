"""The rooms on this node, and where each frame goes."""

import itertools
from dataclasses import dataclass, field

from moothall.errors import MoothallError, NotFound, Restricted
from moothall.outbox import Outbox
from moothall.tasks import Cutoff
from moothall.v1.relay_pb2 import FromHost, HostResponse, JoinResponse, RoomKeys, ToGuest, ToHost


@dataclass
class Peer:
    """One stream: what waits to be written to it, and the means to end it."""

    outbox: Outbox
    cutoff: Cutoff = field(default_factory=Cutoff)
    parting: MoothallError | None = None
    spoke: bool = True
    """Whether it has sent anything since it was last looked at."""

    def put(self, message: bytes) -> None:
        """Never waits. A peer that cannot keep up is cut off, so that it slows no one else."""
        if self.cutoff.error is None and not self.outbox.offer(message):
            self.cutoff.trip(
                Restricted(
                    "This connection fell too far behind. Connect again to catch up.",
                    reason="too_slow",
                )
            )

    def part(self, why: MoothallError) -> None:
        """End the stream once it has been sent what is queued, which may be a goodbye."""
        self.parting = why
        self.outbox.close()


def to_guest(frame: ToGuest) -> bytes:
    return JoinResponse(frames=[frame]).SerializeToString()


def to_host(frame: ToHost) -> bytes:
    return HostResponse(frames=[frame]).SerializeToString()


class Room:
    def __init__(self, keys: RoomKeys, host: Peer) -> None:
        self.keys = keys
        self.host = host
        self.guests: dict[int, Peer] = {}
        self._listening: dict[int, Peer] = {}
        self._numbers = itertools.count(1)

    def arrive(self, guest: Peer, address: str) -> int:
        number = next(self._numbers)
        self.guests[number] = guest
        guest.put(to_guest(ToGuest(keys=self.keys)))
        self.host.put(to_host(ToHost(guest=number, arrived=address)))
        return number

    def leave(self, number: int) -> None:
        if self._remove(number):
            self.host.put(to_host(ToHost(guest=number, left=True)))

    def from_guest(self, number: int, frame: bytes) -> None:
        if number in self.guests:
            self.host.put(to_host(ToHost(guest=number, noise=frame)))

    def from_host(self, frame: FromHost) -> None:
        guest = self.guests.get(frame.guest)
        match frame.WhichOneof("kind"):
            case "batch":
                message = to_guest(ToGuest(batch=frame.batch))
                for listener in self._listening.values():
                    listener.put(message)
            case "noise" if guest:
                guest.put(to_guest(ToGuest(noise=frame.noise)))
            case "listen" if guest and frame.listen:
                self._listening[frame.guest] = guest
            case "listen":
                self._listening.pop(frame.guest, None)
            case "drop" if guest:
                self._remove(frame.guest)
                guest.part(NotFound("The host ended this connection.", reason="dropped"))
            case "ping":
                self.host.put(to_host(ToHost(ping=True)))

    def close(self) -> None:
        self.host.outbox.close()
        for number in list(self.guests):
            guest = self._remove(number)
            assert guest
            guest.part(NotFound("The host has left the relay. Try again.", reason="host_left"))

    def _remove(self, number: int) -> Peer | None:
        self._listening.pop(number, None)
        return self.guests.pop(number, None)
