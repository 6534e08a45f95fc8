"""Standard input, line by line, whether it is a terminal, a pipe or a file."""

import asyncio
import os
import threading
from collections.abc import AsyncGenerator
from contextlib import suppress

from moothall.transport.envelope import MAX_ENVELOPE_BYTES


def is_absent() -> bool:
    """Whether the command was started with no input, which is not the same as input that ends."""
    return os.path.samestat(os.fstat(0), os.stat(os.devnull))  # noqa: PTH116


async def lines() -> AsyncGenerator[bytes, None]:
    """A line past the limit comes cut just beyond it, for the reader to refuse."""
    loop = asyncio.get_running_loop()
    ready: asyncio.Queue[bytes] = asyncio.Queue(1)
    wanted = threading.Semaphore()

    def read() -> None:
        # Not sys.stdin, whose lock this thread would still hold when the interpreter exits.
        with open(0, "rb", closefd=False) as source, suppress(RuntimeError):
            while wanted.acquire():
                line = rest = b""
                with suppress(OSError):
                    line = rest = source.readline(MAX_ENVELOPE_BYTES + 1)
                    while len(rest) > MAX_ENVELOPE_BYTES and not rest.endswith(b"\n"):
                        rest = source.readline(MAX_ENVELOPE_BYTES + 1)
                loop.call_soon_threadsafe(ready.put_nowait, line)

    threading.Thread(target=read, daemon=True).start()
    while line := await ready.get():
        yield line
        wanted.release()
