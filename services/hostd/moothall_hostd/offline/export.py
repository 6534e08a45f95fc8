"""Writes a room's log out, to a file or to standard output."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path

from moothall.errors import Invalid
from moothall.state.home import find_room, moothall_home, replace_file
from moothall_hostd.offline.salvage import salvaged
from moothall_hostd.storage.export import export_json
from moothall_hostd.storage.room_folder import LOG_NAME
from moothall_hostd.storage.verify import Snapshot

_Render = Callable[..., Iterable[str]]


def export(
    room: str,
    output: Path | None,
    render: _Render | None,
    *,
    include_private: bool,
    salvage: bool,
) -> None:
    """`render` takes a `LogReader` and `include_private`. Without it, the export is signed JSON."""
    text_of: _Render = partial(render or export_json, include_private=include_private)
    home = moothall_home()
    folder = find_room(home, room)
    if salvage:
        _deliver(text_of(salvaged(home, room, signed=not render)), output, home)
        return
    with closing(Snapshot(folder / LOG_NAME, folder.name)) as log:
        # Once through first, so that nothing is written from a log that then turns out false.
        log.check()
        _deliver(text_of(log), output, home)


def _deliver(text: Iterable[str], output: Path | None, home: Path) -> None:
    pieces = map(str.encode, text)
    if output is None or str(output) == "-":
        sys.stdout.buffer.writelines(pieces)
        sys.stdout.buffer.flush()
        return
    output = output.expanduser()
    real = Path(os.path.realpath(output))
    if real.is_relative_to(home):
        raise Invalid(f"{output} is among Moothall's own files. Give another --output.")
    try:
        if output.exists() and not output.is_file():
            # A pipe or a device is written to, and not replaced.
            with output.open("wb") as file:
                file.writelines(pieces)
        else:
            replace_file(real, pieces, prefix=".moothall-export-")
    except OSError as error:
        raise Invalid(f"{output} cannot be written: {error.strerror}. Check --output.") from None
