"""The commands of `moothall rooms`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

rooms = App(name="rooms", help="See your team's rooms; list, fork and export those that you host.")

RoomId = Annotated[str, Parameter(help="The room's id, or the start of it. It may be open.")]
Salvage = Annotated[bool, Parameter(help="Of a damaged log, take the records before the damage.")]
Output = Annotated[
    Path | None, Parameter(help="The file to write. The default is standard output.")
]
JsonEach = Annotated[bool, Parameter(help="Print a line of JSON for each.")]


@rooms.command(name="list")
def list_rooms(*, json: JsonEach = False) -> None:
    """List your rooms, the latest first."""
    from moothall_terminal.cli import room_list

    room_list.show(json=json)


@rooms.command
def fork(room: RoomId, /, *, salvage: Salvage = False) -> None:
    """Make a room with this one's history, rules and settings, and no guests. Print its id."""
    from moothall_hostd.offline.salvage import fork

    new = fork(room, salvage=salvage)
    print(new, flush=True)
    print(f"To open the fork: moothall host --resume {new}", file=sys.stderr)


@rooms.command
def export(
    room: RoomId,
    /,
    *,
    format: Literal["markdown", "json"] | None = None,
    output: Output = None,
    include_private: bool = False,
    salvage: Salvage = False,
) -> None:
    """Write a room out as a transcript, or as JSON that `moothall audit verify` can check.

    Parameters
    ----------
    format
        The default is markdown, or json if --output ends in .json.
    include_private
        Also write private chat, and in JSON every other event that not all members saw.
    """
    from moothall_hostd.offline.export import export
    from moothall_terminal.view.markdown import export_markdown

    is_json = format == "json" if format else output and output.suffix.lower() == ".json"
    render = None if is_json else export_markdown
    export(room, output, render, include_private=include_private, salvage=salvage)
