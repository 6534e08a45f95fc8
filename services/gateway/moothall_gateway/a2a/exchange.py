"""The checks and the calls to the checkpoint that all of A2A's bindings share."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import islice
from typing import Any, ClassVar, NoReturn, Self

from a2a.utils.errors import A2AError
from google.protobuf.message import Message

from moothall.checkpoint.caller import Origin
from moothall.checkpoint.steps import Checkpoint
from moothall.errors import Malformed, MoothallError, Restricted
from moothall.passes import bad_pass
from moothall.transport.envelope import MAX_ENVELOPE_BYTES
from moothall.v1.task_pb2 import Task, WatchTaskRequest
from moothall_gateway.a2a.errors import Refusal, refusal_of

_MAX_VALUES = 2000
"""The SDK converts each in Python, and a megabyte of them would hold every caller for seconds."""


class Exchange:
    """One A2A request's calls to the checkpoint, inside an `async with` block.

    Its methods raise the SDK's errors. `refusal` keeps the status that the SDK would lose.
    """

    current: ClassVar[ContextVar["Exchange"]] = ContextVar("exchange")
    """That of the request which the SDK is handling."""

    def __init__(self, checkpoint: Checkpoint, origin: Origin) -> None:
        self.refusal: Refusal | None = None
        self._checkpoint = checkpoint
        self._origin = origin
        self._recorded = False
        self._watches: list[asyncio.Task[None]] = []

    async def check_pass(self, handle: str | None = None) -> None:
        """Keeps a stranger's bytes from the SDK's parsers. Each operation checks the pass again."""
        with suppress(MoothallError):
            if handle in (None, self._checkpoint.tokens.open(self._origin.token).subject):
                return
        await self.refuse(bad_pass())

    async def check_size(self, body: bytes) -> None:
        if len(body) > MAX_ENVELOPE_BYTES:
            large = f"A request holds at most {MAX_ENVELOPE_BYTES:,} bytes. Send less."
            await self.refuse(Restricted(large, reason="body_too_large"))

    async def check_values(self, request: object) -> None:
        """`request` is parsed JSON or a message."""
        found = [request]
        for value in found:
            found += islice(_within(value), _MAX_VALUES)
            if len(found) > _MAX_VALUES:
                many = f"A request holds at most {_MAX_VALUES:,} values. Send fewer parts."
                await self.refuse(Restricted(many, reason="body_too_large"))

    async def refuse(self, error: MoothallError) -> NoReturn:
        with self._translated():
            await self._checkpoint.unreadable(self._origin, error)

    async def record_if_unused(self) -> None:
        """A request that became no operation is recorded, and costs a call, all the same."""
        if not self._recorded:
            with suppress(A2AError):
                await self.refuse(Malformed("It became no operation.", reason="unsupported"))
            if self.refusal and self.refusal.http != 429:
                self.refusal = None

    async def call(self, op: str, request: Message) -> Any:
        with self._translated():
            return await self._checkpoint.unary(op, request.SerializeToString(), self._origin)

    async def watch(self, task_id: str) -> AsyncIterator[Task]:
        request = WatchTaskRequest(task_id=task_id).SerializeToString()
        items: asyncio.Queue[Any] = asyncio.Queue(1)

        async def pump() -> None:
            try:
                await self._checkpoint.stream("task.watch", request, self._origin, items.put)
            except MoothallError as error:
                await items.put(error)
            else:
                await items.put(None)

        self._watches.append(asyncio.create_task(pump()))
        with self._translated():
            while (item := await items.get()) is not None:
                if isinstance(item, MoothallError):
                    raise item
                yield item.task

    async def __aenter__(self) -> Self:
        self.current.set(self)
        return self

    async def __aexit__(self, *_: object) -> None:
        """The SDK drops a stream without closing it, so the request owns its watches."""
        for watch in self._watches:
            watch.cancel()
        await asyncio.gather(*self._watches, return_exceptions=True)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        self._recorded = True
        try:
            yield
        except MoothallError as error:
            self.refusal = refusal_of(error)
            raise self.refusal.error from None


def _within(value: object) -> Iterator[object]:
    if isinstance(value, Message):
        yield from (each for _, each in value.ListFields())
    elif isinstance(value, Mapping):
        yield from value.values()
    elif isinstance(value, Sequence) and not isinstance(value, str | bytes):
        yield from value
