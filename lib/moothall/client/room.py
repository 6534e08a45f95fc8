"""A room as any client sees it."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Mapping
from typing import Any

from google.protobuf.message import Message

from moothall.errors import Invalid
from moothall.transport.envelope import from_json
from moothall.transport.operations import Operation, Operations
from moothall.transport.pipe import decode
from moothall.v1 import room_pb2
from moothall.v1.events_pb2 import Event

ROOM = Operations(room_pb2.DESCRIPTOR.services_by_name["RoomService"])
CALL_SECONDS = 20.0
"""How long a call keeps trying."""


class Room(ABC):
    """A client of a room, with which to call operations and read events."""

    async def call(
        self, op: str, request: Message | Mapping[str, Any] | None = None, /, **fields: Any
    ) -> Any:
        """Call an operation by its dotted name, and get its response message.

        The request is a message, or its fields as proto3 JSON has them. It takes effect once,
        however often a broken connection makes it be sent.
        """
        operation = ROOM[op]
        if operation.shape != "unary":
            raise Invalid(f"{op} is a stream, which the client opens by itself. Read the events.")
        if not isinstance(request, Message):
            request = from_json(operation.request, {**(request or {}), **fields})
        elif fields or not isinstance(request, operation.request):
            raise TypeError(f"{op} takes one {operation.request.__name__}, or its fields")
        return await self.retriable(operation, request, "")

    async def retriable(self, operation: Operation, request: Message, retry_id: str) -> Message:
        """A call that the caller may itself repeat, with the same id, to no further effect."""
        encoded = request.SerializeToString()
        operation.check_size(len(encoded))
        output = await self._send(operation, encoded, retry_id or secrets.token_hex(16))
        return decode(operation.response, output)

    @abstractmethod
    def events(
        self, after_seq: int = 0, *, all_threads: bool = False
    ) -> AsyncGenerator[Event, None]:
        """`room.joined`, the history, and then what happens, with nothing lost or doubled.

        It ends when the room closes, and raises if the client is put out. Events that are not
        stored, such as `text.delta`, are the main thread's alone unless `all_threads` is set.
        """

    @abstractmethod
    async def _send(self, operation: Operation, request: bytes, retry_id: str) -> bytes: ...
