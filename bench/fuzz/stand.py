"""What a parser stands on while it is fuzzed: fixed keys and time, and pipes in memory."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import cache
from random import Random
from types import SimpleNamespace
from typing import Any
from unittest import mock

from google.protobuf.message import Message
from prometheus_client import CollectorRegistry

from moothall.checkpoint.caller import Caller
from moothall.checkpoint.rate_limits import Rates
from moothall.checkpoint.steps import Checkpoint, Roles
from moothall.checkpoint.tokens import Keyring, Tokens
from moothall.clock import Clock, Timer
from moothall.errors import Conflict, NotFound
from moothall.sealed.identity import RoomIdentity
from moothall.transport.client_pipes import RelayPipe
from moothall.transport.operations import Operation, Operations

NOW = 1_800_000_000.0
IDENTITY = RoomIdentity(b"r" * 32)
REACHED = "reached"
"""The reason with which every recording handler answers."""


class _StoppedClock(Clock):
    def now(self) -> float:
        return NOW

    def call_later(self, seconds: float, callback: Callable[[], None]) -> Timer:
        return self

    def cancel(self) -> None:
        """No timer of this clock is ever due."""


CLOCK = _StoppedClock()


def tokens_for(audience: str) -> Tokens:
    return Tokens(audience, CLOCK, Keyring({"old": b"o" * 32, "new": b"n" * 32}))


def issue(tokens: Tokens, subject: str, role: str, **options: Any) -> str:
    """The same token in each run, so that a kept input means the same when it is replayed."""
    with mock.patch("secrets.token_bytes", Random(f"{subject} {role} {options}").randbytes):
        return tokens.issue(subject, role, **options)


def checkpoint_for(operations: Operations, roles: Roles, tokens: Tokens) -> Checkpoint:
    return Checkpoint(
        operations,
        roles,
        tokens=tokens,
        audit=str.encode,
        registry=CollectorRegistry(),
        clock=CLOCK,
        rates=Rates(address=10**12, identity=10**12),
    )


class Recorder:
    """A real checkpoint, with handlers that only note what reached them."""

    def __init__(self, operations: Operations, roles: Roles, tokens: Tokens) -> None:
        self.calls: list[tuple[str, Caller, Message]] = []
        self.checkpoint = checkpoint_for(operations, roles, tokens)
        handlers = {each.handler_name: self._handler(each) for each in operations.values()}
        self.checkpoint.bind(SimpleNamespace(**handlers))

    def _handler(self, operation: Operation) -> Callable[..., object]:
        async def unary(caller: Caller, request: Message, *pipe: object) -> Message:
            self.calls.append((operation.name, caller, request))
            raise Conflict("The handler was reached.", reason=REACHED)

        async def stream(caller: Caller, request: Message) -> AsyncIterator[Message]:
            yield await unary(caller, request)

        return stream if operation.shape == "stream" else unary


class MemoryPipe(RelayPipe):
    def __init__(self) -> None:
        self.sent: list[bytes] = []
        self._coming: asyncio.Queue[bytes | None] = asyncio.Queue()

    async def feed(self, message: bytes | None) -> None:
        """Give the reader a message, or with None the end, and let it act on that."""
        self._coming.put_nowait(message)
        await settle()

    async def send(self, message: bytes) -> None:
        self.sent.append(message)

    async def receive(self) -> bytes:
        if (message := await self._coming.get()) is None:
            raise NotFound("The connection was lost.", reason="hung_up")
        return message

    async def finish(self) -> None:
        """Nobody reads the other end."""


async def settle() -> None:
    """With no socket and no timer, a few turns of the loop do all that there is to do."""
    for _ in range(12):
        await asyncio.sleep(0)


def run(work: Coroutine[Any, Any, None]) -> None:
    _loop().run_until_complete(work)


@cache
def _loop() -> asyncio.AbstractEventLoop:
    return asyncio.new_event_loop()
