"""A two-way stream of encoded messages, whatever carries it."""

from typing import Protocol, TypeVar, runtime_checkable

from google.protobuf.message import DecodeError, Message

from moothall.errors import Malformed

M = TypeVar("M", bound=Message)

MAX_MESSAGE_BYTES = 4 << 20
"""gRPC's own limit. The WebSocket has the same."""

# Both ends of a relay stream speak at least this often, so silence means that it is dead.
HEARTBEAT_SECONDS = 10.0
SILENCE_SECONDS = 35.0


class Pipe(Protocol):
    """A two-way stream of encoded messages."""

    async def send(self, message: bytes) -> None: ...

    async def receive(self) -> bytes | None:
        """The next message, or None once the other end has finished."""


@runtime_checkable
class EagerPipe(Protocol):
    """A pipe that can send at once, with no `await`, while it has room."""

    def send_now(self, message: bytes) -> bool:
        """Send the message if that takes no waiting, and say whether it did."""


def decode(kind: type[M], data: bytes) -> M:
    try:
        return kind.FromString(data)
    except DecodeError:
        raise Malformed(
            f"The bytes are not a {kind.DESCRIPTOR.full_name}. Encode it as proto/ defines it.",
            reason="malformed_frame",
        ) from None
