"""Asks the person at the terminal for a provider and its key."""

import sys
import termios
from contextlib import aclosing
from dataclasses import dataclass, field

from moothall.cli import stdin
from moothall.cli.text import visible
from moothall.errors import Invalid

_LOCAL_MODES = 3


@dataclass(frozen=True)
class Reply:
    """What the person answered to one of hostd's questions."""

    text: str = field(default="", repr=False)
    store: bool = False
    """It is a key, to be kept as `moothall login` would keep it."""


async def ask(question: str, *, hidden: bool) -> str:
    """Unlike getpass, this can be cancelled, and then still gives the terminal its echo back."""
    before, during = termios.tcgetattr(0), termios.tcgetattr(0)
    if hidden:
        during[_LOCAL_MODES] &= ~termios.ECHO
    termios.tcsetattr(0, termios.TCSAFLUSH, during)
    try:
        print(visible(question), end=" ", file=sys.stderr, flush=True)
        async with aclosing(stdin.lines()) as lines:
            line = await anext(lines, None)
        # Ctrl-D gives up. Taken for Enter, it would replace a stored key with none.
        if line is None:
            raise Invalid("The input ended with no answer, so nothing was changed.")
        return line.decode("utf-8-sig", errors="replace").strip()
    finally:
        # Flushing drops the rest of a paste, which would otherwise go to the room or the shell.
        termios.tcsetattr(0, termios.TCSAFLUSH, before)
        if hidden:
            print(file=sys.stderr)
