"""Shows a command's output as it runs, but only after a look for secrets that it has just made."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from moothall.cancellation import in_background
from moothall_hostd.tools.context import ToolContext

_SHORTEST_PAUSE_SECONDS = 0.1
"""Time for a command such as `tee` to save what it has printed."""
_PAUSE_TO_SCAN_RATIO = 4


@asynccontextmanager
async def shown_after_scans(
    context: ToolContext, show: Callable[[str], None]
) -> AsyncIterator[Callable[[str], None]]:
    """Gives a function that takes the output. It scans once more at the end, output or none."""
    loop, waiting = asyncio.get_running_loop(), list[str]()
    has_output = asyncio.Event()

    def take(text: str) -> None:
        waiting.append(text)
        has_output.set()

    async def scan_and_show() -> None:
        has_output.clear()
        count = len(waiting)
        await asyncio.to_thread(context.look_for_secrets)
        if count:
            show(context.redactor.redact("".join(waiting[:count])))
            del waiting[:count]

    async def keep_showing() -> None:
        scan_seconds = 0.0
        while await has_output.wait():
            await asyncio.sleep(max(_SHORTEST_PAUSE_SECONDS, _PAUSE_TO_SCAN_RATIO * scan_seconds))
            began = loop.time()
            await scan_and_show()
            scan_seconds = loop.time() - began

    async with in_background(keep_showing()):
        yield take
    await scan_and_show()
