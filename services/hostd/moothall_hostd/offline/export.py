"""`moothall rooms export`."""

import os
import sys
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from moothall.errors import Invalid
from moothall.state.home import find_room, moothall_home, replace_file
from moothall_hostd.storage.export import export_json
from moothall_hostd.storage.room_folder import LOG_NAME
from moothall_hostd.storage.verify import Snapshot
from moothall_terminal.cli.handlers import salvage as salvage_handlers
from moothall_terminal.view.markdown import export_markdown


def export(
    room: str, form: str | None, output: Path | None, *, include_private: bool, salvage: bool
) -> None:
    home = moothall_home()
    folder = find_room(home, room)
    is_json = form == "json" if form else output is not None and output.suffix.lower() == ".json"
    if salvage and is_json:
        text = export_json(
            salvage_handlers.signed_part(home, room), include_private=include_private
        )
        _deliver(text, output, home)
    elif salvage:
        text = export_markdown(
            salvage_handlers.whole_part(home, room), include_private=include_private
        )
        _deliver(text, output, home)
    else:
        render = export_json if is_json else export_markdown
        with closing(Snapshot(folder / LOG_NAME, folder.name)) as log:
            # Once through first, so that nothing is written from a log that then turns out false.
            log.check()
            _deliver(render(log, include_private=include_private), output, home)


def _deliver(text: Iterable[str], output: Path | None, home: Path) -> None:
    pieces = map(str.encode, text)
    if output is None or str(output) == "-":
        sys.stdout.buffer.writelines(pieces)
        sys.stdout.buffer.flush()
    else:
        _write(output.expanduser(), pieces, home)


def _write(output: Path, pieces: Iterable[bytes], home: Path) -> None:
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
