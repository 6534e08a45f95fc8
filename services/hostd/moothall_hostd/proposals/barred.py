"""The paths that no proposal may carry. They are judged when it is made, and again when taken."""

import re
import stat
from collections.abc import Collection
from functools import cache

from moothall_hostd.copies.ignore_rules import ignored_by_workspace
from moothall_hostd.policy.protected import folded
from moothall_hostd.policy.rules import Glob, parse
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.workspace.ignored import folders_of
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.private.files import is_within
from moothall_hostd.workspace.undo.scan import lstat

MAX_PATH_BYTES = 1024
# What some disk takes for `.git`: Windows drops dots and spaces, and has short names and streams.
_GIT_ON_SOME_DISK = re.compile(r"(^|[/\\])(\.git|git~\d)[. ]*($|[/\\:])")


def deny_globs(state: RoomState) -> list[Glob]:
    """Of the rules `write:GLOB` that deny."""
    rules = (parse(rule.text) for rule in state.settings.rules.values() if rule.effect == "deny")
    return [rule for rule in rules if isinstance(rule, Glob)]


def barred_paths(
    paths: Collection[str], workspace: Workspace, denied: Collection[Glob], redactor: Redactor
) -> dict[str, str]:
    """The reason for each that is barred, by the workspace as it is now. It blocks."""
    is_closed, root = workspace.closed_paths(), workspace.root
    globs = [glob.within(str(root)) for glob in denied]

    @cache
    def is_link(folder: str) -> bool:
        found = lstat(root, folder)
        return found is not None and stat.S_ISLNK(found.st_mode)

    def reason_for(path: str) -> str:
        is_plain = path.isprintable() and len(path.encode()) <= MAX_PATH_BYTES
        if not is_plain or redactor.for_model.redact(path) != path:
            return "its name cannot be shown"
        if {"", ".", ".."} & set(path.split("/")):
            return "outside the workspace"
        if _GIT_ON_SOME_DISK.search(folded(path)) or is_within(folded(path), workspace.git_folders):
            return "git's own data"
        if is_closed(path):
            return "protected"
        if any(map(is_link, folders_of(path))):
            return "beyond a link"
        return "denied by a rule" if any(glob.may_match(path) for glob in globs) else ""

    barred = {path: reason for path in paths if (reason := reason_for(path))}
    rest = [path for path in paths if path not in barred]
    return barred | dict.fromkeys(ignored_by_workspace(workspace, rest), "ignored")
