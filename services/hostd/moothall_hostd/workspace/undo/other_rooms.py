"""Tells the host's rooms what the others are changing, so that none takes it for its own work.

While a room changes files, it holds a lock on the file `call` in its snapshots' folder. The first
line there says what it may change. Each later line says the same of another room's call that
overlapped it in time. Everything here blocks.
"""

import fcntl
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from moothall_hostd.workspace.git_objects import Change


class OtherRooms:
    """Exchanges claims with the host's other rooms.

    A claim is a `Change` with an absolute path. For a whole folder, its sides are empty.
    """

    def __init__(self, snapshots: Path, name: str = "call") -> None:
        """With another name that begins alike, a room's own calls hear of these claims too."""
        self._path = snapshots / name
        self._everyones = snapshots.parent.parent, f"*/{snapshots.name}/call*"
        self._locked: BinaryIO | None = None

    def begin(self, claim: Change, exactly: Sequence[Change] = ()) -> None:
        """Each room claims before it looks, so of two rooms at least one finds the other.

        Calls that are under way are told the `exactly` claims in its place, if there are any.
        """
        self.end()
        mine = self._locked = self._path.open("ab", buffering=0)
        fcntl.flock(mine, fcntl.LOCK_EX)
        mine.write(_lines([claim]))
        rooms, pattern = self._everyones
        for path in set(rooms.glob(pattern)) - {self._path}:
            with suppress(FileNotFoundError), _open_existing(path) as theirs:
                if _is_locked(theirs) and (their_claim := theirs.readline()).endswith(b"\n"):
                    theirs.write(_lines(exactly or [claim]))
                    mine.write(their_claim)

    def claims(self) -> list[Change]:
        """The other rooms', since `begin`. They are still there after a crash."""
        try:
            lines = self._path.read_bytes().split(b"\n")[1:-1]
        except FileNotFoundError:
            return []
        return [Change(*json.loads(line)) for line in lines]

    def end(self) -> None:
        with suppress(OSError):
            self._path.unlink()
        if self._locked:
            self._locked.close()
            self._locked = None


def _lines(claims: Sequence[Change]) -> bytes:
    return "".join(f"{json.dumps(claim)}\n" for claim in claims).encode()


def _open_existing(path: Path) -> BinaryIO:
    return os.fdopen(os.open(path, os.O_RDWR | os.O_APPEND), "r+b", buffering=0)


def _is_locked(file: BinaryIO) -> bool:
    """If not, its room has crashed, or has yet to look for the others."""
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False
