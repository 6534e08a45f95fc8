"""The sealed channel as a way to the checkpoint: the host's end of one guest's connection."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

from google.protobuf.message import Message

from moothall.checkpoint.caller import Origin
from moothall.checkpoint.steps import Checkpoint
from moothall.errors import MoothallError, Restricted
from moothall.sealed.noise import Noise
from moothall.transport.pipe import decode
from moothall.v1.sealed_pb2 import Call, GuestMessage, Heartbeat, HostMessage, Reply

MAX_CALLS = 32
"""In flight on one connection."""


class Carrier(Protocol):
    """What takes a sealed session's frames to the relay."""

    def transmit(self, connection: int, frame: bytes) -> None: ...

    async def wait_for_space(self) -> None: ...


@dataclass(eq=False, repr=False)
class SealedSession:
    """The host's end of one guest's connection: it opens frames and makes the calls in them."""

    _checkpoint: Checkpoint
    _noise: Noise
    origin: Origin
    _carrier: Carrier
    _tasks: asyncio.TaskGroup

    def __post_init__(self) -> None:
        self.last_batch: Callable[[], int] | None = None
        """Set while the guest follows the room, to order our messages among the batches."""
        self._calls: dict[int, asyncio.Task[None]] = {}

    def receive(self, frame: bytes) -> None:
        """Take one frame. After an error the connection is of no further use."""
        try:
            if not self._noise.established:
                if answer := self._noise.handshake(frame):
                    self._carrier.transmit(self.origin.connection, answer)
                noise = self._noise
                self.origin = replace(self.origin, key=noise.peer_key, handshake=noise.hash)
            elif (plain := self._noise.open(frame)) is not None:
                self._dispatch(decode(GuestMessage, plain))
        except MoothallError as error:
            self._checkpoint.refuse(self.origin, error)
            raise

    def send(self, message: HostMessage) -> None:
        if self.last_batch:
            message.after_batch = self.last_batch()
        for frame in self._noise.seal(message.SerializeToString()):
            self._carrier.transmit(self.origin.connection, frame)

    def close(self, why: MoothallError | None) -> None:
        if why and self._noise.established:
            self.send(HostMessage(goodbye=why.to_proto()))
        for task in self._calls.values():
            task.cancel()

    def _dispatch(self, message: GuestMessage) -> None:
        match message.WhichOneof("kind"):
            case "call":
                number = message.call.number
                if len(self._calls) >= MAX_CALLS or number in self._calls:
                    raise Restricted(
                        f"A connection may have {MAX_CALLS} calls open, each with its own number.",
                        reason="too_many_calls",
                    )
                task = self._calls[number] = self._tasks.create_task(self._answer(message.call))
                task.add_done_callback(lambda _: self._calls.pop(number))
            case "cancel" if message.cancel in self._calls:
                self._calls[message.cancel].cancel()
            case "heartbeat":
                self.send(HostMessage(heartbeat=Heartbeat()))

    async def _answer(self, call: Call) -> None:
        async def send(output: Message) -> None:
            reply = Reply(number=call.number, output=output.SerializeToString())
            self.send(HostMessage(reply=reply))

        origin = replace(self.origin, token=call.token, retry_id=call.retry_id)
        operation = self._checkpoint.operations.get(call.op)
        await self._carrier.wait_for_space()
        try:
            if operation and operation.shape == "stream":
                await self._checkpoint.stream(call.op, call.input, origin, send)
                self.send(HostMessage(reply=Reply(number=call.number)))
            else:
                await send(await self._checkpoint.unary(call.op, call.input, origin))
        except MoothallError as error:
            self.send(HostMessage(reply=Reply(number=call.number, error=error.to_proto())))
