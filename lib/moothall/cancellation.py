"""Ways to end concurrent work with one plain error."""

import asyncio
import random
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from types import TracebackType
from typing import Any, NoReturn, Self, TypeVar

from moothall.clock import Clock, Timer
from moothall.errors import MoothallError

_T = TypeVar("_T")


class CancelScope:
    """An `async with` block that can be stopped from outside, and then raises the given error."""

    def __init__(self) -> None:
        self.error: MoothallError | None = None
        self._timeout = asyncio.timeout(None)
        self._timers: list[Timer] = []
        self._inside = False

    def cancel(self, error: MoothallError) -> None:
        if self._inside and self.error is None:
            self.error = error
            self._timeout.reschedule(0)

    def cancel_after(self, seconds: float, error: MoothallError, clock: Clock) -> Timer:
        self._timers.append(clock.call_later(seconds, lambda: self.cancel(error)))
        return self._timers[-1]

    async def __aenter__(self) -> Self:
        await self._timeout.__aenter__()
        self._inside = True
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        raised: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._inside = False
        for timer in self._timers:
            timer.cancel()
        try:
            await self._timeout.__aexit__(kind, raised, trace)
        except TimeoutError:
            assert self.error is not None
            raise self.error from None


async def race(*jobs: Coroutine[Any, Any, object]) -> None:
    """Run the jobs until one ends, stop the rest, and raise that one's error if it had one."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in tasks:
        if task in done:
            task.result()


@asynccontextmanager
async def in_background(job: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run the job during the block. On the way out, cancel it and wait until it has stopped."""
    task = asyncio.create_task(job)
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def outlasting_caller(task: asyncio.Task[_T]) -> _T:
    """Wait for a task that goes on if the caller is cancelled. Only a fault is then reported."""

    def drop_refusal(_: object) -> None:
        if not task.cancelled() and not isinstance(task.exception(), MoothallError | None):
            task.result()

    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        task.add_done_callback(drop_refusal)
        raise


async def forever() -> NoReturn:
    while True:
        await asyncio.Event().wait()


def backoff(failures: int) -> float:
    """Seconds before the next try. The jitter spreads out those who were dropped together."""
    return min(0.2 * 2.0 ** min(failures, 10), 5.0) * random.uniform(0.5, 1.0)
