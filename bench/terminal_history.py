"""How the terminal app opens and scrolls a long room: `python -m bench.terminal_history`.

It runs the real command on a pseudo-terminal, against a real hostd, and times what it writes.
"""

import argparse
import asyncio
import os
import pty
import statistics
import sys
import termios
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from bench.big_room import LAST_WORDS, BigRoom, big_room

_PAGE_UP, _WHEEL_UP, _CTRL_HOME = b"\x1b[5~", b"\x1b[<64;10;5M", b"\x1b[1;5H"
_PRESSES = 200
_REPEAT_SECONDS = 1 / 30
"""A key that is held down."""
_PATIENCE_SECONDS = 120


class _Terminal:
    def __init__(self, master: int, pid: int, rows: int) -> None:
        self._master, self._pid = master, pid
        # A frame ends by putting the cursor back in the composer, on the third row from the end.
        self.frame_end = f"\x1b[{rows - 2};3H".encode()
        self._written = b""
        self._news = asyncio.Event()

    def read(self) -> None:
        self._written += os.read(self._master, 1 << 16)
        self._news.set()

    async def seconds_until(self, wanted: bytes, keys: bytes = b"") -> float:
        self._written, began = b"", time.perf_counter()
        os.write(self._master, keys)
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while wanted not in self._written:
                self._news.clear()
                await self._news.wait()
        return time.perf_counter() - began

    async def frames(self, key: bytes) -> str:
        times = []
        for _ in range(_PRESSES):
            times.append(await self.seconds_until(self.frame_end, key))
            await asyncio.sleep(_REPEAT_SECONDS)
        slow = statistics.quantiles(times, n=20)[-1]
        return f"{1000 * statistics.median(times):.0f} / {1000 * slow:.0f} ms"

    async def memory(self) -> str:
        ps = await asyncio.create_subprocess_exec(
            "ps", "-o", "rss=", "-p", str(self._pid), stdout=asyncio.subprocess.PIPE
        )
        return f"{int((await ps.communicate())[0]) / 1024:.0f} MiB"


@asynccontextmanager
async def _client(room: BigRoom, command: str, columns: int, rows: int) -> AsyncIterator[_Terminal]:
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, (rows, columns))
    size = {"COLUMNS": str(columns), "LINES": str(rows)}
    arguments = [room.link, "--name", f"guest-{columns}"] if command == "join" else []
    client = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "moothall_terminal", command, *arguments),
        stdin=slave,
        stdout=slave,
        env=os.environ | size | {"MOOTHALL_HOME": str(room.home), "TERM": "xterm-256color"},
    )
    terminal, loop = _Terminal(master, client.pid, rows), asyncio.get_running_loop()
    loop.add_reader(master, terminal.read)
    try:
        yield terminal
    finally:
        client.terminate()
        await client.wait()
        loop.remove_reader(master)
        os.close(master)
        os.close(slave)


async def main(events: int) -> None:
    async with big_room(0) as empty, _client(empty, "attach", 80, 24) as terminal:
        opened = await terminal.seconds_until(LAST_WORDS.encode())
        print(f"An empty room opens in {opened:.1f} s, and takes {await terminal.memory()}.")
    print(f"With {events:,} events. A frame is from the key to its last byte: median / p95.\n")
    print("| Command | Size | Open | PgUp frame | Wheel frame | To the start | Memory |")
    print("|---|---|---|---|---|---|---|")
    async with big_room(events) as room:
        for command, columns, rows in (("attach", 80, 24), ("attach", 160, 50), ("join", 80, 24)):
            async with _client(room, command, columns, rows) as terminal:
                opened = await terminal.seconds_until(LAST_WORDS.encode())
                await asyncio.sleep(1)
                pages, wheel = await terminal.frames(_PAGE_UP), await terminal.frames(_WHEEL_UP)
                start = await terminal.seconds_until(b"You are", _CTRL_HOME)
                print(
                    f"| `{command}` | {columns}x{rows} | {opened:.1f} s | {pages} | {wheel} "
                    f"| {1000 * start:.0f} ms | {await terminal.memory()} |"
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000)
    asyncio.run(main(parser.parse_args().events))
