"""Forks a room, and reads what is left of a damaged log for `--salvage`."""

import sys
from pathlib import Path

from moothall.clock import SYSTEM_CLOCK
from moothall.errors import Malformed
from moothall.state.home import find_room, moothall_home
from moothall_hostd.flags import RoomFlags
from moothall_hostd.storage.fork import fork_history, fork_room
from moothall_hostd.storage.room_folder import LOG_NAME, RoomFolder
from moothall_hostd.storage.salvage import SignedPart, WholePart


def salvaged(home: Path, room: str, *, signed: bool = False) -> WholePart:
    """The records before the damage. With `signed`, the room's key signs them anew."""
    if signed:
        opened = RoomFolder.open(home, room)
        part: WholePart = SignedPart(opened.log, opened.identity)
    else:
        folder = find_room(home, room)
        part = WholePart(folder / LOG_NAME, folder.name)
    _warn(f"Salvaged records 1 to {part.head.seq:,}. Whatever came after them is left out.")
    return part


def fork(room: str, *, salvage: bool) -> str:
    """The id of a new room with this one's history."""
    home, now = moothall_home(), SYSTEM_CLOCK.now()
    if not salvage:
        return fork_room(home, room, now)
    part = salvaged(home, room)
    try:
        flags = RoomFolder.open(home, room).flags
    except Malformed:
        flags = RoomFlags()
        _warn("The room's settings are lost. Give --workspace, --model and any --protect again.")
    new = fork_history(home, part, flags, now)
    _warn("Rules, mode and bans are as they were at that record. Check them before you invite.")
    return new


def _warn(text: str) -> None:
    print(text, file=sys.stderr)
