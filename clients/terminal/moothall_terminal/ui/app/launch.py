"""Runs the app on this terminal, and leaves what matters on the screen when it ends."""

import asyncio
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from moothall.cli.text import visible
from moothall_terminal.ui.app.room_app import RoomApp, Visit
from moothall_terminal.view.screen import YELLOW

_LAST_BYTES = 8192
_SHOWN_AT_ONCE = 5


async def run_app(visit: Visit, *, owns_room: bool = False) -> None:
    """It raises what the visit raised, once the terminal is itself again."""
    app = RoomApp(visit, owns_room=owns_room)
    with _kept_errors() as errors:
        reporting = asyncio.create_task(_report(errors, app))
        try:
            await app.run_async()
        finally:
            reporting.cancel()
            await app.wind_up()
    if app.failure:
        raise app.failure
    if app.farewell:
        print(app.farewell, file=sys.stderr)


@contextmanager
def _kept_errors() -> Iterator[int]:
    """Standard error, ours and so hostd's, goes to a file. Its end is printed afterwards."""
    original = os.dup(2)
    with tempfile.TemporaryFile() as kept:
        os.dup2(kept.fileno(), 2)
        try:
            yield kept.fileno()
        finally:
            sys.stderr.flush()
            os.dup2(original, 2)
            os.close(original)
            with suppress(OSError):
                for line in _lines(kept.fileno(), 0)[0]:
                    print(visible(line), file=sys.stderr)


async def _report(errors: int, app: RoomApp) -> NoReturn:
    read_to = 0
    while True:
        await asyncio.sleep(0.5)
        lines, read_to = _lines(errors, read_to)
        for line in list(filter(None, map(_trouble_in, lines)))[-_SHOWN_AT_ONCE:]:
            app.main.note(f"Logged: {line[:500]}", YELLOW)


def _lines(file: int, after: int) -> tuple[list[str], int]:
    """The last of the whole lines after that place, and where they end."""
    start = max(os.fstat(file).st_size - _LAST_BYTES, after)
    whole, end, _ = os.pread(file, _LAST_BYTES, start).rpartition(b"\n")
    return whole.decode(errors="replace").splitlines(), start + len(whole + end)


def _trouble_in(line: str) -> str:
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        record = json.loads(line)
        details = (
            f"{k}: {v}" for k, v in record.items() if k not in ("event", "level", "timestamp")
        )
        return "" if record["level"] == "info" else "; ".join([record["event"], *details])
    return line.strip()
