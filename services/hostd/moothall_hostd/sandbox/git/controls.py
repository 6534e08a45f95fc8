"""The files through which a command could have the host's git run its code: hooks and settings."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from moothall.errors import Denied
from moothall.state.home import replace_file
from moothall_hostd.sandbox.git.settings import expanded
from moothall_hostd.sandbox.view import Access, View
from moothall_hostd.workspace.git import Setting
from moothall_hostd.workspace.host_paths import (
    HostPaths,
    children,
    exists,
    is_folder,
    links_along,
    real,
)
from moothall_hostd.workspace.repositories import (
    Layout,
    Repository,
    common_folder,
    control_files,
    pointer_in,
    worktree_folders,
)


def freeze_controls(
    view: View, layout: Layout, repositories: Sequence[Repository]
) -> dict[Path, str]:
    """Make them read-only. Missing ones are made empty first, so that a command cannot make them.

    A link cannot be made read-only, so this returns those on the way, to be put back afterwards.
    """
    hooks = [folder for each in repositories for folder in _hook_folders(view.host, each)]
    if view.host.workspace in map(real, hooks):
        raise Denied("core.hooksPath names the whole workspace, so git's hooks cannot be guarded.")
    files = [file for each in repositories for file in _settings_files(view.host, each)]
    files += [hook for folder in hooks for hook in children(folder) if hook.is_symlink()]
    for path in (*hooks, *files):
        if view.access(target := real(path)) is Access.WRITE and not exists(target):
            with suppress(OSError):
                target.parent.mkdir(parents=True, exist_ok=True)
                target.mkdir() if path in hooks else target.touch(exist_ok=False)
    in_use = {repository.folder / "commondir" for repository in repositories}
    for pointer in in_use.intersection(redirections(layout)):
        if view.access(pointer) is Access.WRITE and not exists(pointer):
            with suppress(OSError):
                # It leads back to its own folder, so it is harmless if a power cut leaves it.
                replace_file(pointer, [b"./\n"])
                pointer.chmod(0o644)

    paths = [*hooks, *files, *(marker for marker in layout.markers if not is_folder(marker))]
    for folder in layout.folders:
        paths += [*control_files(folder), folder / "commondir"]
        # Git would prune a worktree that it cannot see, and what is staged there.
        marker = pointer_in(folder / "gitdir")
        if marker and view.access(real(folder / marker).parent) is not Access.WRITE:
            paths += [folder / "HEAD", folder / "index", folder / "gitdir"]
    view.freeze(filter(exists, paths))
    links = {x: to for path in (*paths, *layout.markers) for x, to in links_along(path).items()}
    links = {link: to for link, to in links.items() if view.access(link) is Access.WRITE}
    view.pinned.update(links)
    return links


def redirections(layout: Layout) -> list[Path]:
    """Where a `commondir` file would send git elsewhere for its hooks and settings."""
    return [folder / "commondir" for folder in layout.folders if common_folder(folder) == folder]


def included_file(host: HostPaths, setting: Setting) -> Path | None:
    if setting.key.startswith(("include.", "includeif.")) and setting.name == "path":
        return setting.origin.parent / expanded(host, setting.value) if setting.value else None
    return None


def _hook_folders(host: HostPaths, repository: Repository) -> Iterator[Path]:
    yield repository.folder / "hooks"
    for setting in (*repository.user_settings, *repository.settings):
        if setting.key == "core.hookspath" and setting.value:
            yield from (top / expanded(host, setting.value) for top in repository.worktrees)


def _settings_files(host: HostPaths, repository: Repository) -> Iterator[Path]:
    yield repository.folder / "config"
    for setting in (*repository.user_settings, *repository.settings):
        yield setting.origin
        if included := included_file(host, setting):
            yield included
        if setting.key == "extensions.worktreeconfig":
            yield from (each / "config.worktree" for each in worktree_folders(repository.folder))
