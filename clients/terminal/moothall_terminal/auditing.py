"""`moothall audit`."""

from moothall.home import find_room, moothall_home
from moothall_hostd.folder import LOG_NAME
from moothall_hostd.verify import parse_head, verify
from moothall_terminal.json_mode import JsonMode


def verdict(room: str, seen: str | None = None) -> str:
    folder = find_room(moothall_home(), room)
    head = verify(folder / LOG_NAME, folder.name, None if seen is None else parse_head(seen))
    return f"The log is verified: {head.seq:,} records, whole and signed.\nHead: {head}"


def show(room: str) -> None:
    folder = find_room(moothall_home(), room)
    # Once through first, so that nothing is printed from a log that then turns out false.
    head = verify(folder / LOG_NAME, folder.name)
    verify(folder / LOG_NAME, folder.name, head, each=JsonMode().show)
