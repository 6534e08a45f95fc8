"""Finds a file whose name looks like the one that was typed, but is made of other characters.

macOS often stores an accent apart from its letter, and puts a narrow space in a screenshot's name.
"""

import os
import re
import unicodedata
from pathlib import Path

from moothall_hostd.errors import ToolError
from moothall_hostd.workspace.paths import Workspace

_SPACES = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")


def as_typed(name: str) -> str:
    """With composed accents, plain spaces and straight apostrophes."""
    return _SPACES.sub(" ", unicodedata.normalize("NFC", name)).replace("\u2019", "'")


def find_path(workspace: Workspace, given: str, *, writing: bool = False) -> Path:
    """`Workspace.resolve`, of the path as it is spelled on the disk."""
    parts, folder = given.split("/"), Path("/") if given.startswith("/") else workspace.root
    for place, part in enumerate(parts):
        if place == 0 and part == "~":
            folder = Path.home()
        elif (name := _stored_name(folder, part)) is not None:
            parts[place], folder = name, folder / name
        else:
            break
    return workspace.resolve("/".join(parts), writing=writing)


def _stored_name(folder: Path, typed: str) -> str | None:
    if os.path.lexists(folder / typed):
        return typed
    try:
        wanted = as_typed(typed)
        alike = [each.name for each in folder.iterdir() if as_typed(each.name) == wanted]
    except OSError:
        return None
    if len(alike) > 1:
        raise ToolError(
            f"Several names look like {typed}, and differ in their accents or spaces. "
            "List them with glob, and copy one exactly."
        )
    return alike[0] if alike else None
