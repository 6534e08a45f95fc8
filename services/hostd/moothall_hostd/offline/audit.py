"""Proves that a room's log, or an export of it, is whole."""

from collections.abc import Callable
from pathlib import Path

from moothall.cli.text import visible
from moothall.errors import Invalid, NotFound
from moothall.state.home import find_room, moothall_home
from moothall.v1.events_pb2 import Event
from moothall_hostd.storage.export import Proved, verify_export
from moothall_hostd.storage.room_folder import LOG_NAME
from moothall_hostd.storage.run_records import RunRecords
from moothall_hostd.storage.verify import parse_head, verify


def prove(
    source: str, seen: str | None, room: str | None, each: Callable[[Event], None] | None = None
) -> Proved:
    if not source:
        if not room:
            raise Invalid("Name a room, or a file from `moothall audit export`.")
        source, room = room, None
    noted = None if seen is None else parse_head(seen)
    try:
        folder = find_room(moothall_home(), source)
    except NotFound:
        # Rooms come first, so that a file in the workspace cannot be verified in a room's place.
        if not ("/" in source or "." in source or Path(source).is_file()):
            raise
        proved = verify_export(Path(source), noted, each)
    else:
        proved = Proved(folder.name, verify(folder / LOG_NAME, folder.name, noted, each), None)
    if room is not None and room.strip().lower() != proved.room:
        raise Invalid(
            f"That is the log of the room {proved.room}. Check that --room has the whole id, "
            "and if so, ask for the right file.",
            reason="wrong_room",
        )
    return proved


def read_runs(source: str, seen: str | None, room: str | None) -> tuple[Proved, RunRecords]:
    records = RunRecords()
    return prove(source, seen, room, records.apply), records


def verdict(proved: Proved) -> str:
    whole = f"verified: {proved.head.seq:,} records, whole and signed."
    if proved.withheld is None:
        return f"The log is {whole}\nHead: {proved.head}"
    withheld = ", ".join(f"{count:,} {name}" for name, count in sorted(proved.withheld.items()))
    return (
        f"The export is {whole}\nBodies withheld: {visible(withheld) or 'none'}\n"
        f"Room: {proved.room}\nHead: {proved.head}"
    )
