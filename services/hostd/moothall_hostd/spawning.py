"""Keeps a cancellation out of the start of a child process."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, TypeVar

_T = TypeVar("_T")


@asynccontextmanager
async def uninterrupted(process: AbstractAsyncContextManager[_T]) -> AsyncIterator[_T]:
    """Enters and leaves it in a task of its own, which the caller's cancellation does not reach.

    asyncio, if cancelled while it connects a new process's pipes, kills that process alone and
    waits for the pipes to close. They never do if it has had time to start another.
    """
    started: asyncio.Future[_T] = asyncio.get_running_loop().create_future()
    unwanted = asyncio.Event()

    async def hold() -> None:
        async with process as running:
            started.set_result(running)
            await unwanted.wait()

    holding = asyncio.create_task(hold())
    either: list[asyncio.Future[Any]] = [started, holding]
    try:
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not started.done():
            holding.result()
        yield started.result()
    finally:
        unwanted.set()
        # Its error must not take the place of a cancellation.
        await asyncio.shield(asyncio.gather(holding, return_exceptions=True))
    holding.result()
