"""Notices when a model sends nothing, tells the room, and gives up at a deadline."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from moothall.clock import Clock, Timer
from moothall.errors import Internal
from moothall_hostd.models.model import RetryableError

NOTICE_SECONDS = (30, 120, 480, 960)
DEADLINE_SECONDS = (300, 600, 1200)
"""For each try. They grow, since a model can think, or read a long prompt, without a sign."""


@asynccontextmanager
async def watching_silence(
    clock: Clock, deadline: float, on_silence: Callable[[int], None]
) -> AsyncIterator[Callable[[], None]]:
    """Gives a function to call at each sign of progress. `on_silence` gets the seconds so far."""
    heard_at = clock.now()
    timer: Timer

    def heard() -> None:
        nonlocal heard_at, timer
        # Only after a notice is the timer set further off than the first one is due.
        if clock.now() - heard_at >= NOTICE_SECONDS[0]:
            timer.cancel()
            timer = clock.call_later(NOTICE_SECONDS[0], check)
        heard_at = clock.now()

    def check() -> None:
        nonlocal timer
        silent = clock.now() - heard_at
        if silent >= deadline:
            timeout.reschedule(0)
            return
        if silent >= NOTICE_SECONDS[0]:
            on_silence(int(silent))
        next_notice = min((x for x in NOTICE_SECONDS if x > silent), default=deadline)
        timer = clock.call_later(min(next_notice, deadline) - silent, check)

    timer = clock.call_later(NOTICE_SECONDS[0], check)
    try:
        async with asyncio.timeout(None) as timeout:
            yield heard
    except TimeoutError:
        if not timeout.expired():
            raise
        error = Internal(
            f"The model sent nothing for {deadline / 60:g} minutes.", reason="model_silent"
        )
        raise RetryableError(error, len(DEADLINE_SECONDS) - 1) from None
    finally:
        timer.cancel()
