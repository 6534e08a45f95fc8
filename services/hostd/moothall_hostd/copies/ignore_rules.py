"""Which of a copy's new files are ignored: by its own .gitignore files, or by the workspace's."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import re2
from pathspec import GitIgnoreSpec

from moothall_hostd.copies import disk
from moothall_hostd.copies.store import CopyError
from moothall_hostd.workspace.git_objects import LINK
from moothall_hostd.workspace.ignored import IgnoreError, folders_of, ignored_among, tracked_files
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.private.files import is_within
from moothall_hostd.workspace.private.project import ProjectFile

_MAX_RULES_BYTES = 256 << 10
_in_generated_folder = re.compile(r"(?s)(.*?/)??(node_modules|__pycache__)/").match
_VENV_FILE = "pyvenv.cfg"


class IgnoreRules:
    """A copy's .gitignore files. Git is not asked, as it would wait for ever on a FIFO there."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._specs: dict[str, GitIgnoreSpec | None] = {}

    def ignores(self, path: str) -> bool:
        """A folder's path ends with a slash. The folders above it are the caller's to check."""
        for folder in reversed(["", *folders_of(path.rstrip("/"))]):
            if folder not in self._specs:
                self._specs[folder] = self._read(folder)
            if spec := self._specs[folder]:
                verdict = spec.check_file(_as_text(path.removeprefix(folder))).include
                if verdict is not None:
                    return verdict
        return False

    def _read(self, folder: str) -> GitIgnoreSpec | None:
        file = disk.read(self._root / folder / ".gitignore", _MAX_RULES_BYTES)
        if not file or file[0] == LINK:
            return None
        lines = file[1].decode("utf-8-sig", errors="replace").splitlines()
        # Git passes over a line that is no pattern.
        return _spec(lines) or _spec([line for line in lines if _spec([line])])


def ignored_by_workspace(workspace: Workspace, files: Collection[str]) -> set[str]:
    """By rules that no thread can edit. A file that is being kept private counts too."""
    if not files:
        return set()
    try:
        ignored = ignored_among(workspace.root, workspace.git, files)
    except IgnoreError as error:
        raise CopyError(f"Git cannot say which files it ignores: {error}.") from None
    kept_private = ProjectFile(workspace.home, workspace.root).read().kept_private
    return ignored | {path for path in files if is_within(path, kept_private)}


def unignored_dependencies(workspace: Workspace, files: Collection[str]) -> set[str]:
    """The installed packages and bytecode among these files, as folders with their slashes.

    They are nobody's source unless they are tracked, even where no rule ignores them.
    """
    folders = {found[0] for found in map(_in_generated_folder, files) if found}
    folders |= {x.removesuffix(_VENV_FILE) for x in files if x.endswith(f"/{_VENV_FILE}")}
    if not folders:
        return folders
    tracked = {path[: path.rfind("/") + 1] for path in tracked_files(workspace.root, workspace.git)}
    return folders - {folder for each in tracked for folder in folders_of(each)}


def is_generated(root: Path, folder: str) -> bool:
    """Whether a new folder in a copy is of that kind."""
    found = _in_generated_folder(folder.rstrip("/").rpartition("/")[2] + "/")
    return bool(found or disk.status(root / folder / _VENV_FILE))


def _spec(lines: list[str]) -> GitIgnoreSpec | None:
    with suppress(ValueError, re.error, re2.error):
        return GitIgnoreSpec.from_lines(lines, backend="re2")
    return None


def _as_text(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")
