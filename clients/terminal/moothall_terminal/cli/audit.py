"""`moothall audit verify` and `show`, on a room's log or on an export."""

import json
from collections.abc import Callable
from pathlib import Path

from moothall import amounts
from moothall.cli.text import visible
from moothall.errors import Invalid, NotFound
from moothall.state.home import find_room, moothall_home
from moothall.transport.envelope import to_json
from moothall.v1.events_pb2 import Event
from moothall_hostd.storage.export import Proved, verify_export
from moothall_hostd.storage.room_folder import LOG_NAME
from moothall_hostd.storage.run_records import RunRecords
from moothall_hostd.storage.verify import parse_head, verify
from moothall_terminal.ui.json_mode import JsonMode
from moothall_terminal.view import record_text
from moothall_terminal.view.screen import BOLD, Screen

FORMAT = "moothall-record"
VERSION = 3
_MARGIN = "    | "


def verdict(source: str, seen: str | None = None, room: str | None = None) -> str:
    return _verdict(_prove(source, seen, room))


def show_events(source: str, seen: str | None, room: str | None) -> None:
    # Held back, so that nothing is printed from a log that then turns out false.
    events: list[bytes] = []
    _prove(source, seen, room, lambda event: events.append(event.SerializeToString()))
    for encoded in events:
        JsonMode().show(Event.FromString(encoded))


def show(source: str, seen: str | None, room: str | None, *, as_json: bool) -> None:
    chronicle = RunRecords()
    proved = _prove(source, seen, room, chronicle.apply)
    if as_json:
        _print_json(chronicle, proved)
    else:
        _print_text(chronicle, proved)


def _prove(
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


def _verdict(proved: Proved) -> str:
    whole = f"verified: {proved.head.seq:,} records, whole and signed."
    if proved.withheld is None:
        return f"The log is {whole}\nHead: {proved.head}"
    withheld = ", ".join(f"{count:,} {name}" for name, count in sorted(proved.withheld.items()))
    return (
        f"The export is {whole}\nBodies withheld: {visible(withheld) or 'none'}\n"
        f"Room: {proved.room}\nHead: {proved.head}"
    )


def _print_text(chronicle: RunRecords, proved: Proved) -> None:
    screen = Screen()
    print(_verdict(proved), flush=True)
    for run in chronicle.runs.values():
        print(flush=True)
        for place, (sentence, quoted) in enumerate(record_text.told(run)):
            screen.line("  -" if place else "*", sentence, "" if place else BOLD)
            if quoted:
                screen.block(_MARGIN, quoted, exact=place > 0)
    print(flush=True)
    screen.line("*", f"The room spent {amounts.spending(chronicle.total)}.", BOLD)
    for member_id, spent in chronicle.by_member.items():
        who = record_text.person(member_id, chronicle.people[member_id])
        screen.line("  -", f"{amounts.spending(spent)}: {who if member_id else 'briefings'}")


def _print_json(chronicle: RunRecords, proved: Proved) -> None:
    about = {
        "format": FORMAT,
        "format_version": VERSION,
        "room": proved.room,
        "head": str(proved.head),
        "withheld": proved.withheld or {},
        "spent": to_json(chronicle.total),
        "spent_by": {x or "briefings": to_json(spent) for x, spent in chronicle.by_member.items()},
    }
    print(json.dumps(about).removesuffix("}") + ', "runs": [', end="")
    for place, run in enumerate(chronicle.runs.values()):
        print(",\n" if place else "\n", json.dumps(to_json(run)), sep="", end="")
    print("\n]}")
