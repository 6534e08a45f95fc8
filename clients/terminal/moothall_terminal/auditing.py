"""`moothall audit`."""

from pathlib import Path

from moothall.errors import NotFound
from moothall.home import find_room, moothall_home
from moothall_hostd.export import verify_export
from moothall_hostd.folder import LOG_NAME
from moothall_hostd.log import Head
from moothall_hostd.verify import parse_head, verify
from moothall_terminal.json_mode import JsonMode
from moothall_terminal.text import visible


def verdict(room: str, seen: str | None = None) -> str:
    noted = None if seen is None else parse_head(seen)
    try:
        folder = find_room(moothall_home(), room)
    except NotFound:
        # Rooms come first, so that a file in the workspace cannot be verified in a room's place.
        if "/" in room or "." in room or Path(room).is_file():
            return _verdict_on_export(Path(room), noted)
        raise
    head = verify(folder / LOG_NAME, folder.name, noted)
    return f"The log is verified: {head.seq:,} records, whole and signed.\nHead: {head}"


def _verdict_on_export(path: Path, seen: Head | None) -> str:
    proved = verify_export(path, seen)
    withheld = ", ".join(f"{count:,} {name}" for name, count in sorted(proved.withheld.items()))
    return (
        f"The export is verified: {proved.head.seq:,} records, whole and signed.\n"
        f"Bodies withheld: {visible(withheld) or 'none'}\nRoom: {proved.room}\nHead: {proved.head}"
    )


def show(room: str) -> None:
    folder = find_room(moothall_home(), room)
    # Once through first, so that nothing is printed from a log that then turns out false.
    head = verify(folder / LOG_NAME, folder.name)
    verify(folder / LOG_NAME, folder.name, head, each=JsonMode().show)
