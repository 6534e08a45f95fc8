"""The commands of `moothall audit`."""

from collections.abc import Iterable
from itertools import chain
from json import dumps

from cyclopts import App
from google.protobuf.message import Message

from moothall import amounts
from moothall.cli.text import write_line
from moothall.transport.envelope import event_json, to_json
from moothall.v1.events_pb2 import Event
from moothall_hostd.offline import export as exports
from moothall_hostd.offline.audit import prove, read_runs, verdict
from moothall_terminal.cli.rooms import Output, RoomId, Salvage
from moothall_terminal.view import record_text
from moothall_terminal.view.screen import BOLD, Screen

audit = App(name="audit")

FORMAT = "moothall-record"
VERSION = 4
_MARGIN = "    | "


@audit.command
def verify(source: str = "", /, *, head: str | None = None, room: str | None = None) -> None:
    """Exit with 0 only if the log is whole, and print its signed head.

    Parameters
    ----------
    source
        The room's id, or the start of it; or a file from `audit export`.
    head
        A head printed earlier. It catches a log that was swapped for an older copy.
    room
        The whole id of the room that a file must be from.
    """
    print(verdict(prove(source, head, room)))


@audit.command
def show(
    source: str = "",
    /,
    *,
    json: bool = False,
    events: bool = False,
    head: str | None = None,
    room: str | None = None,
) -> None:
    """Verify the log, and tell of each run and proposal who asked and approved, and its diff.

    Parameters
    ----------
    source
        The room's id, or the start of it; or a file from `audit export`.
    json
        Print the same as one JSON document.
    events
        Print every event as a line of JSON instead.
    head
        A head printed earlier, which the log must still hold.
    room
        The whole id of the room that a file must be from.
    """
    if events:
        # Held back, so that nothing is printed from a log that then turns out false.
        held: list[bytes] = []
        prove(source, head, room, lambda event: held.append(event.SerializeToString()))
        for encoded in held:
            write_line(event_json(Event.FromString(encoded)))
    else:
        (_show_json if json else _show_text)(source, head, room)


@audit.command
def export(room: RoomId, /, *, output: Output = None, salvage: Salvage = False) -> None:
    """Write the log as one file that anyone can verify and read. Private events are withheld."""
    exports.export(room, output, None, include_private=False, salvage=salvage)


def _show_text(source: str, seen: str | None, room: str | None) -> None:
    proved, records = read_runs(source, seen, room)
    screen = Screen()
    print(verdict(proved), flush=True)
    accounts = chain(
        map(record_text.told, records.runs.values()),
        map(record_text.told_of_thread, records.of_threads.threads.values()),
        map(record_text.told_of_leave, records.of_threads.leaves),
        map(record_text.told_of_proposal, records.of_threads.proposals.values()),
    )
    for account in accounts:
        print(flush=True)
        for place, (sentence, quoted) in enumerate(account):
            screen.line("  -" if place else "*", sentence, "" if place else BOLD)
            if quoted:
                screen.block(_MARGIN, quoted, exact=place > 0)
    print(flush=True)
    screen.line("*", f"The room spent {amounts.spending(records.total)}.", BOLD)
    for member_id, spent in records.by_member.items():
        who = record_text.person(member_id, records.people[member_id])
        screen.line("  -", f"{amounts.spending(spent)}: {who if member_id else 'briefings'}")


def _show_json(source: str, seen: str | None, room: str | None) -> None:
    proved, records = read_runs(source, seen, room)
    about = {
        "format": FORMAT,
        "format_version": VERSION,
        "room": proved.room,
        "head": str(proved.head),
        "withheld": proved.withheld or {},
        "spent": to_json(records.total),
        "spent_by": {x or "briefings": to_json(spent) for x, spent in records.by_member.items()},
    }
    print(dumps(about).removesuffix("}"), end="")
    _print_list("runs", records.runs.values())
    _print_list("threads", records.of_threads.threads.values())
    _print_list("leaves", records.of_threads.leaves)
    _print_list("proposals", records.of_threads.proposals.values())
    print("}")


def _print_list(name: str, records: Iterable[Message]) -> None:
    """One more field of the document, a record at a time, since the whole can be large."""
    print(f', "{name}": [', end="")
    for place, record in enumerate(records):
        print(",\n" if place else "\n", dumps(to_json(record)), sep="", end="")
    print("\n]", end="")
