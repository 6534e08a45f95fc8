"""Has git ignore the untracked files that a command cannot see, or `git add -A` fails at them."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from moothall_hostd.sandbox.view import Access, Copy, View
from moothall_hostd.workspace.host_paths import exists, names_below
from moothall_hostd.workspace.repositories import Repository


def exclude(view: View, repository: Repository, hidden: Collection[Path]) -> None:
    """They are added to a read-only copy of `info/exclude`."""
    names = [name for top in repository.worktrees for name in names_below(top, hidden)]
    if not names:
        return
    file = repository.folder / "info/exclude"
    # Any character but a line end can be escaped in a pattern.
    patterns = ("/" + re.sub(r"[\r\n]", "?", re.sub(r"[\\*?[ ]", r"\\\g<0>", x)) for x in names)
    with suppress(OSError):
        if file == file.resolve() and view.access(file) is Access.WRITE and not exists(file):
            file.parent.mkdir(exist_ok=True)
            file.touch()
        if file == file.resolve() and file.is_file():
            added = os.fsencode("\n".join(["", *patterns, ""]))
            view.substitute(file, Copy(file.read_bytes() + added, hides_secret=False))
