"""`moothall rooms list`."""

import shutil
import sys
from dataclasses import asdict
from datetime import datetime

from moothall.cli.text import visible, write_line
from moothall.state.home import moothall_home
from moothall_hostd.offline.overview import Overview, overviews
from moothall_terminal.view.tables import aligned, clipped

_HEADINGS = ("ROOM", "STATE", "LAST ACTIVITY", "MODEL", "WORKSPACE")


def show(*, json: bool) -> None:
    home = moothall_home()
    found = overviews(home)
    if json:
        for overview in found:
            write_line(asdict(overview))
    elif found:
        _print_table(found)
    else:
        print(f"There is no room in {home}. `moothall host` opens one.", file=sys.stderr)


def _print_table(found: list[Overview]) -> None:
    heading, *lines = aligned([_HEADINGS, *map(_cells, found)])
    columns = shutil.get_terminal_size((100, 24)).columns
    print(heading)
    for line, overview in zip(lines, found, strict=True):
        print(line)
        if overview.forked_from:
            print(f"  * a fork of {visible(overview.forked_from)}")
        if overview.first_prompt:
            print(clipped(f"  > {visible(' '.join(overview.first_prompt.split()))}", columns))
        if overview.problem:
            print(f"  ! {visible(overview.problem)}")
    sys.stdout.flush()


def _cells(overview: Overview) -> tuple[str, ...]:
    at = overview.last_activity
    local = f"{datetime.fromisoformat(at).astimezone():%Y-%m-%d %H:%M}" if at else ""
    cells = overview.room, overview.state, local, overview.model, overview.workspace
    return tuple(cell or "-" for cell in cells)
