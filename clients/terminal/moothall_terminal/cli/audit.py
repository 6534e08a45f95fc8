"""The commands of `moothall audit`."""

from pathlib import Path

from cyclopts import App

audit = App(name="audit", help="Check, read and export a room's record.")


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
    from moothall_terminal.cli.handlers import audit as audit_handlers

    print(audit_handlers.verdict(source, head, room))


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
    """Verify the log, and tell of each run who proposed and approved, its diff and its cost.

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
    from moothall_terminal.cli.handlers import audit as audit_handlers

    if events:
        audit_handlers.show_events(source, head, room)
    else:
        audit_handlers.show(source, head, room, as_json=json)


@audit.command
def export(room: str, /, *, output: Path | None = None, salvage: bool = False) -> None:
    """Write the log as one file that anyone can verify and read. Private events are withheld.

    Parameters
    ----------
    room
        The room's id, or the start of it. It may be open.
    output
        The file to write. The default is standard output.
    salvage
        Of a damaged log, take the records before the damage.
    """
    from moothall_terminal.cli.handlers import export as export_handlers

    export_handlers.export(room, "json", output, include_private=False, salvage=salvage)
