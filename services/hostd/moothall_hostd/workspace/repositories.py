"""Finds the repositories that a command can reach, and reads their settings."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from moothall_hostd.workspace.git import Git, Setting
from moothall_hostd.workspace.host_paths import HostPaths, children, exists, is_folder, real
from moothall_hostd.workspace.walk import find

_MAX_POINTER_BYTES = 4096
_SIGNS_OF_GIT = frozenset({".git", "head", "commondir", "objects", "refs"})


@dataclass
class Layout:
    """Where git keeps its data under some folders."""

    folders: set[Path] = field(default_factory=set)
    """All that git would take for a repository: also submodules', worktrees' and bare ones."""
    markers: set[Path] = field(default_factory=set)
    """Each `.git`, whether it is a folder, a link or a file that points to a folder."""

    @classmethod
    def under(cls, roots: Iterable[Path]) -> "Layout":
        found = cls()
        for root in roots:
            if root.name == ".git" and exists(root):
                found.markers.add(root)
            for folder, names in find(root, _SIGNS_OF_GIT):
                if ".git" in names:
                    found.markers.add(Path(folder, ".git"))
                if "head" in names and ("commondir" in names or {"objects", "refs"} <= names):
                    found.folders |= {Path(folder), common_folder(Path(folder))}
        found.folders |= {real(marker) for marker in found.markers if is_folder(marker)}
        return found


@dataclass(frozen=True)
class Repository:
    """A git repository that a command can reach, with its settings."""

    folder: Path
    """The git directory."""
    worktrees: list[Path]
    """The folders whose `.git` leads here."""
    user_settings: list[Setting]
    """They can differ from one repository to the next, by `includeIf`."""
    configs: dict[Path, list[Setting] | None]
    """Each config file, with its settings, or with none if git cannot read it."""

    @property
    def settings(self) -> list[Setting]:
        return [setting for each in self.configs.values() for setting in each or ()]


def repositories_in_use(git: Git, layout: Layout) -> list[Repository]:
    """Those that a `.git` leads to, and those inside them. Any other may be a test's fixture."""
    worktrees: dict[Path, list[Path]] = {}
    for marker in sorted(layout.markers):
        worktrees.setdefault(common_folder(git_folder(marker)), []).append(marker.parent)
    found = []
    for folder in sorted(layout.folders):
        if common_folder(folder) != folder or worktrees.keys().isdisjoint(
            [folder, *folder.parents]
        ):
            continue
        user = git.user_settings(folder)
        files = [folder / "config", *(x / "config.worktree" for x in worktree_folders(folder))]
        configs = {file: git.file_settings(file) for file in files if exists(file)}
        found.append(Repository(folder, worktrees.get(folder, []), user, configs))
    return found


def control_files(folder: Path) -> list[Path]:
    """What tells git which programs to run, in one git directory."""
    return [folder / "config", folder / "config.worktree", folder / "hooks"]


def worktree_folders(folder: Path) -> list[Path]:
    """The folders in which a repository keeps each worktree's HEAD and index."""
    return [folder, *filter(is_folder, children(folder / "worktrees"))]


def git_folder(marker: Path) -> Path:
    """Where a `.git` leads."""
    target = pointer_in(marker).removeprefix("gitdir: ")
    return real(marker.parent / target if target else marker)


def common_folder(folder: Path) -> Path:
    """Where a git directory's config and hooks are."""
    return real(folder / pointer_in(folder / "commondir"))


def linked_repository(workspace: Path) -> list[Path]:
    """The repository of a linked worktree. It must point back, as a command can forge `.git`."""
    own = git_folder(workspace / ".git")
    points_back = real(own / pointer_in(own / "gitdir")) == workspace / ".git"
    if points_back and own.parent.name == "worktrees" and not own.is_relative_to(workspace):
        return [own.parent.parent]
    return []


def outer_repositories(host: HostPaths) -> Iterator[Path]:
    """Git's data outside the workspace that a command may be able to read."""
    yield from linked_repository(host.workspace)
    for opened in map(real, host.readable):
        yield opened if opened.name == ".git" else opened / ".git"
        yield from (x / ".git" for x in host.workspace.parents if x.is_relative_to(opened))


def pointer_in(file: Path) -> str:
    with suppress(OSError):
        if file.is_file() and file.stat().st_size < _MAX_POINTER_BYTES:
            return os.fsdecode(file.read_bytes()).replace("\0", "").strip()
    return ""
