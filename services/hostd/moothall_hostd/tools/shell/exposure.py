"""Whether a command that reads whole folders would reach a protected file."""

import os
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from moothall_hostd.policy.shell.recursion import Reads, Recursion, recursion_of
from moothall_hostd.policy.shell.syntax import shown
from moothall_hostd.workspace.git import Git, GitFailed
from moothall_hostd.workspace.host_paths import is_folder, real
from moothall_hostd.workspace.ignored import folders_of
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.secret_scan import ScanResult
from moothall_hostd.workspace.walk import walk

_MAX_FOLLOWED = 100


def exposure(workspace: Workspace, command: str, scan: Callable[[], ScanResult]) -> str:
    """Why an allow rule should not pass the command, or nothing. It blocks."""
    recursion = recursion_of(command)
    # A thread's copy holds no protected file, and hostd must not run git in it.
    if recursion is None or workspace.root != workspace.origin:
        return ""
    found = scan()
    if not (closed := [*found.protected, *found.unscanned]):
        return ""
    if recursion.reads in (Reads.TRACKED, Reads.CHANGES):
        reached = _through_git(workspace, recursion, closed)
    else:
        reached = _through_folders(workspace, recursion, closed)
    if not reached:
        return ""
    why = "was not checked for secrets" if reached[0] in found.unscanned else "is protected"
    return f"It may read {shown(workspace.show(reached[0]))}, which {why}."


def _through_folders(
    workspace: Workspace, recursion: Recursion, closed: Sequence[Path]
) -> list[Path]:
    named = (
        workspace.root / (Path.home() / x[2:] if x[:2] == "~/" else x) for x in recursion.folders
    )
    tops = {real(x) for x in named if is_folder(x) and real(x).is_relative_to(workspace.root)}
    if recursion.follows_links:
        tops = _with_link_targets(workspace.root, tops)
    if recursion.reads is Reads.NAMES:
        # That there is a `.env` is no secret. What a protected folder holds may be.
        closed = [
            x for x in closed if is_folder(x) or workspace.is_named_by_host(x, is_folder=False)
        ]

    def reaches(top: Path, path: Path) -> bool:
        if not path.is_relative_to(top):
            return top.is_relative_to(path)
        is_dotted = any(name.startswith(".") for name in path.relative_to(top).parts)
        return not (is_dotted and recursion.skips_dot_files)

    return [path for path in closed if any(reaches(top, path) for top in tops)]


def _with_link_targets(root: Path, tops: set[Path]) -> set[Path]:
    ahead, found = list(tops), set(tops)
    while ahead and root not in found:
        entries = walk(ahead.pop())
        links = islice((entry for entry in entries if entry.is_symlink()), _MAX_FOLLOWED + 1)
        targets = [real(Path(link)) for link in links]
        if len(targets) > _MAX_FOLLOWED or any(root.is_relative_to(x) for x in targets):
            found.add(root)
        new = {target for target in targets if target.is_relative_to(root)} - found
        found |= new
        ahead += new
    return found


def _through_git(workspace: Workspace, recursion: Recursion, closed: Sequence[Path]) -> list[Path]:
    root, git = workspace.root, Git(workspace.git)
    try:
        tracked = _among(
            root, closed, git.in_worktree(root, "ls-files", "-z", "--recurse-submodules")
        )
        if recursion.reads is Reads.TRACKED or not tracked:
            return tracked
        # Otherwise `git diff` would ask in every project that has committed an `.npmrc`.
        listing = "diff-index", "-z", "--name-only", "--relative", "--ignore-submodules", "HEAD"
        changed = _among(root, tracked, git.in_worktree(root, *listing))
    except GitFailed:
        return list(closed)
    return changed + [x for x in tracked if workspace.is_named_by_host(x, is_folder=is_folder(x))]


def _among(root: Path, closed: Sequence[Path], names: Sequence[str]) -> list[Path]:
    """The closed paths that are among the named files, or that hold one."""
    listed = {folder[:-1] for name in names for folder in folders_of(f"{name}/")}
    return [path for path in closed if os.path.relpath(path, root) in listed]
