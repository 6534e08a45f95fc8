"""A room on one node, and where each of its frames goes.

The node that the host dialled reaches other nodes' guests by one stream for each node. Each of
those nodes has a `Room` as well, in which that stream stands for the host.
"""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from moothall.errors import NotFound, Restricted
from moothall.v1.relay_pb2 import (
    ForwardResponse,
    FromHost,
    HostResponse,
    JoinResponse,
    RoomKeys,
    ToGuest,
    ToHost,
)
from moothall_relay.peer import Peer


def to_guest(frame: ToGuest) -> bytes:
    return JoinResponse(frames=[frame]).SerializeToString()


def to_host(frame: ToHost) -> bytes:
    return HostResponse(frames=[frame]).SerializeToString()


def to_node(frame: FromHost) -> bytes:
    return ForwardResponse(frames=[frame]).SerializeToString()


def no_room() -> NotFound:
    return NotFound(
        "No such room is open on this relay. Check the link with the host.", reason="no_room"
    )


def _full() -> Restricted:
    return Restricted("The room is full. Try again later.", reason="room_full")


class Room:
    """Passes frames between one room's host and its guests."""

    def __init__(self, keys: RoomKeys, host: Peer, capacity: int) -> None:
        self.keys = keys
        self.host = host
        self.guests: dict[int, Peer] = {}
        self._capacity = capacity
        self._listening: dict[int, Peer] = {}
        self._nodes: dict[Peer, dict[int, int]] = {}
        """For each other node, our numbers for its guests by its own."""
        self._remote: dict[int, tuple[Peer, int]] = {}
        """For each guest on another node, by our number: that node, and its number for them."""
        self._numbers = itertools.count(1)
        self._closed = False

    @property
    def size(self) -> int:
        """How many guests it has, on all nodes."""
        return len(self.guests) + len(self._remote)

    def arrive(self, guest: Peer, address: str) -> int:
        if self._closed:
            raise no_room()
        if self._is_full():
            raise _full()
        number = self._announce(address)
        self.guests[number] = guest
        guest.put(to_guest(ToGuest(keys=self.keys)))
        return number

    def leave(self, number: int) -> None:
        if self._remove(number):
            self.host.put(to_host(ToHost(guest=number, left=True)))

    def from_guest(self, number: int, frame: bytes) -> None:
        if number in self.guests or number in self._remote:
            self.host.put(to_host(ToHost(guest=number, noise=frame)))

    @contextmanager
    def forwarding_to(self, node: Peer) -> Iterator[None]:
        numbers = self._nodes[node] = {}
        node.put(ForwardResponse(keys=self.keys).SerializeToString())
        try:
            yield
        finally:
            for number in list(numbers.values()):
                self.leave(number)
            del self._nodes[node]

    def from_node(self, node: Peer, frame: ToHost) -> None:
        number = self._nodes[node].get(frame.guest)
        match frame.WhichOneof("kind"):
            case "arrived" if self._is_full():
                node.put(to_node(FromHost(guest=frame.guest, full=True)))
            case "arrived" if number is None:
                number = self._nodes[node][frame.guest] = self._announce(frame.arrived)
                self._remote[number] = node, frame.guest
            case "noise" if number:
                self.from_guest(number, frame.noise)
            case "left" if number:
                self.leave(number)

    def from_host(self, frame: FromHost) -> None:
        number, guest = frame.guest, self.guests.get(frame.guest)
        match frame.WhichOneof("kind"):
            case "batch":
                self._broadcast(frame)
            case "ping":
                self.host.put(to_host(ToHost(ping=True)))
            case kind if number in self._remote:
                node, frame.guest = self._remote[number]
                node.put(to_node(frame))
                if kind in ("drop", "full"):
                    self._remove(number)
            case "noise" if guest:
                guest.put(to_guest(ToGuest(noise=frame.noise)))
            case "listen" if guest and frame.listen:
                self._listening[number] = guest
            case "listen":
                self._listening.pop(number, None)
            case "drop" | "full" if guest:
                self._remove(number)
                dropped = NotFound("The host ended this connection.", reason="dropped")
                guest.disconnect(_full() if frame.full else dropped)

    def close(self) -> None:
        self._closed = True
        self.host.outbox.close()
        for peer in (*self.guests.values(), *self._nodes):
            peer.disconnect(NotFound("The host has left the relay.", reason="host_left"))
        for number in (*self.guests, *self._remote):
            self._remove(number)

    def _is_full(self) -> bool:
        return self.size >= self._capacity

    def _announce(self, address: str) -> int:
        number = next(self._numbers)
        self.host.put(to_host(ToHost(guest=number, arrived=address)))
        return number

    def _broadcast(self, frame: FromHost) -> None:
        """Encoded once for all guests here, and sent once to each other node."""
        message = to_guest(ToGuest(batch=frame.batch))
        for guest in self._listening.values():
            guest.put(message)
        message = to_node(frame) if self._nodes else b""
        for node in self._nodes:
            node.put(message)

    def _remove(self, number: int) -> bool:
        self._listening.pop(number, None)
        if remote := self._remote.pop(number, None):
            del self._nodes[remote[0]][remote[1]]
        return bool(remote or self.guests.pop(number, None))
