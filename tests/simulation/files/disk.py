"""Reads folders, commits and diffs as *facts*: pairs of a path and a line that it holds.

Being a link or an executable counts as a line. Nothing here comes from the product.
"""

import os
import subprocess
import tarfile
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

LINK, EXECUTABLE = "<link>", "<executable>"
_MODES = {"120000": {LINK}, "100755": {EXECUTABLE}, "100644": set()}


def read(folder, skipping=".git"):
    """Each file's lines, by its path."""
    files = {}
    for above, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != skipping]
        for path in (Path(above, name) for name in (*folders, *names)):
            if path.is_symlink():
                files[str(path.relative_to(folder))] = (str(path.readlink()), LINK)
            elif path.is_file():
                files[str(path.relative_to(folder))] = _lines(
                    path.read_bytes(), path.stat().st_mode
                )
    return files


def read_commit(repository, name):
    files = {}
    with tarfile.open(fileobj=BytesIO(git(repository, "archive", name))) as archive:
        for each in archive:
            if each.issym():
                files[each.name] = (each.linkname, LINK)
            elif each.isfile():
                files[each.name] = _lines(archive.extractfile(each).read(), each.mode)
    return files


def git(repository, *arguments):
    command = ["git", "-C", repository, *arguments]
    return subprocess.run(command, check=True, capture_output=True).stdout


def facts(files):
    return {(path, line) for path, lines in files.items() for line in lines}


def _lines(content, mode):
    return (*content.decode("latin-1").splitlines(), *([EXECUTABLE] if mode & 0o100 else []))


class Shown(NamedTuple):
    """What the host read of one file in a proposal."""

    path: str
    old_path: str
    added: set
    removed: set

    @classmethod
    def parse(cls, path, diff):
        header, _, hunks = diff.partition("\n@@")
        old_path, lines = path, hunks.splitlines()[1:]
        added, removed = ({x[1:] for x in lines if x.startswith(sign)} for sign in "+-")
        for line in header.splitlines():
            if line.startswith("rename from "):
                old_path = line.removeprefix("rename from ")
            elif line.startswith(("new mode", "new file mode")):
                added |= _MODES[line[-6:]]
            elif line.startswith(("old mode", "deleted file mode")):
                removed |= _MODES[line[-6:]]
        return cls(path, old_path, added, removed)

    @property
    def kinds(self):
        found = {
            "a rename": self.path != self.old_path,
            "a link": LINK in self.added,
            "an executable": EXECUTABLE in self.added,
            "a removal of the host's line": any(x.startswith("hana") for x in self.removed),
        }
        return [kind for kind in found if found[kind]]


def with_diff(before, shown):
    """The facts that a reader of the diff expects of it."""
    moves = {each.old_path: each.path for each in shown}
    after = {(moves.get(path, path), line) for path, line in before}
    after -= {(each.path, line) for each in shown for line in each.removed}
    return after | {(each.path, line) for each in shown for line in each.added}
