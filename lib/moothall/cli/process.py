"""Runs a command as a process: its event loop, signals, logs and exit status."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

import uvloop

from moothall.cancellation import race
from moothall.cli.text import visible, write_line
from moothall.errors import Internal, MoothallError
from moothall.server.logs import log_to_stderr
from moothall.transport.envelope import error_json

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def discard_output() -> None:
    """Whoever read our output has gone. Python would complain again as it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def reporting(*, json: bool) -> Iterator[None]:
    """Turns a failure into one line and status 1."""
    try:
        try:
            yield
        except BrokenPipeError:
            discard_output()
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise Internal(
                f"{place}{error.strerror or error}. Put that right, and retry."
            ) from None
    except MoothallError as error:
        if json:
            write_line(error_json(None, error))
        else:
            print(f"moothall: {error.type}: {visible(error.message)}", file=sys.stderr)
        sys.exit(1)


def run(command: Coroutine[Any, Any, None], *, json: bool, signals: bool = True) -> None:
    """With `signals`, Ctrl-C and its kin cancel the command, which cleans up and exits with 0."""

    async def until_signalled() -> None:
        stop = asyncio.Event()
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await race(command, stop.wait())

    log_to_stderr()
    # What has been imported is never garbage, and a collection that looks at it stalls the loop.
    gc.freeze()
    with reporting(json=json):
        uvloop.run(until_signalled() if signals else command)
