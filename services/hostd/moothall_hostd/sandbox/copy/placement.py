"""Turns a view of the workspace into a view of a copy, by what the mechanism can mount."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from moothall.errors import Denied
from moothall_hostd.sandbox.copy import installing
from moothall_hostd.sandbox.copy.dependencies import has_links, has_mount_point, provide, usable
from moothall_hostd.sandbox.copy.editable import python_path
from moothall_hostd.sandbox.copy.kinds import is_virtualenv
from moothall_hostd.sandbox.git import settings
from moothall_hostd.sandbox.redirect import Redirect
from moothall_hostd.sandbox.view import Access, View
from moothall_hostd.workspace.copy_layout import CopyLayout
from moothall_hostd.workspace.git import Setting
from moothall_hostd.workspace.host_paths import children, exists, is_folder, real
from moothall_hostd.workspace.replace import open_folder
from moothall_hostd.workspace.repositories import Layout, outer_repositories
from moothall_hostd.workspace.walk import hard_links

_UNLINK_COMMAND = "copy-dependencies"
_REFUSED = re.compile("Permission denied|EACCES|Read-only file system|EROFS|outside environment")
_TMP_REFUSED = re.compile(
    r"(?<![\w.])/tmp/[^/\s]+: Permission denied|[Pp]ermission denied[:,] (?:\w+ )?'/tmp/[^/\s]+'"
)
_PYTHON = str(Path(sys.executable).resolve())
_INSTALLING = Path(installing.__file__).read_text(encoding="utf-8")
_STAND_IN = (Setting("user.name", "Moothall"), Setting("user.email", "thread@moothall.invalid"))
# The keys are hidden, and a copy's commits never leave it.
_UNSIGNED = (Setting("commit.gpgsign", "false"), Setting("tag.gpgsign", "false"))


class Mounting(Enum):
    """What a mechanism can mount."""

    NONE = auto()
    BINDS = auto()
    OVERLAYS = auto()


def enter_copy(
    view: View,
    layout: CopyLayout,
    masked: Sequence[Path],
    mounting: Mounting,
    environment: Mapping[str, str],
) -> list[str]:
    """Returns what the room should be told."""
    workspace = layout.workspace
    if real(layout.files) != layout.files or not is_folder(layout.files):
        raise Denied("A command has removed or replaced the copy's own folder. Start a new thread.")
    layout.sandbox_folder.mkdir(exist_ok=True)
    view.hide(masked)
    view.hide(hard_links(workspace, view.hidden_in_workspace()))
    view.hide([*outer_repositories(view.host), *(folder / ".git" for folder in workspace.parents)])
    # A package that was installed from a repository may have a login in that one's config.
    view.hide(Layout.under(workspace / name for name in usable(layout, ())).markers)
    hidden = view.hidden_in_workspace()
    overlays = mounting is Mounting.OVERLAYS and not has_links(layout)
    dependencies = provide(layout, hidden, overlays=overlays)

    close_workspace(view)
    if overlays:
        _mount_copy(view, layout)
        view.sources |= dependencies.overlays
        view.rules |= dict.fromkeys(dependencies.overlays, Access.WRITE)
        _ready_package_managers(view, Redirect(workspace, workspace), environment)
    else:
        linked = dependencies.linked
        _link_rest_of_monorepo(view, layout)
        if mounting is not Mounting.NONE:
            # A path that was not rewritten then still leads to the copy's sources.
            view.sources[workspace], view.rules[workspace] = layout.files, Access.WRITE
            names = (str(path.relative_to(workspace)) for path in linked if path.is_dir())
            linked = [workspace / name for name in names if has_mount_point(layout, name)]
        view.rules[layout.top] = Access.WRITE
        open_linked(view, linked, hidden)
        work_elsewhere(view, Redirect(workspace, layout.files), environment)
    view.rules |= dict.fromkeys(filter(exists, layout.readable), Access.READ)
    return dependencies.notes


def close_workspace(view: View) -> None:
    """Even under a readable folder, so that a test fails rather than run the workspace's code."""
    workspace = view.host.workspace
    view.in_place = set()
    for path in [path for path in view.rules if path.is_relative_to(workspace)]:
        del view.rules[path]
    if view.access(workspace) is not Access.HIDDEN:
        view.rules[workspace] = Access.HIDDEN


def open_linked(view: View, linked: Collection[Path], hidden: Collection[Path]) -> None:
    """Lets the command read the folders that its links lead into, but for what is hidden there."""
    view.rules |= dict.fromkeys(linked, Access.READ)
    view.hide(path for path in hidden if view.access(path) is Access.READ)


def work_elsewhere(view: View, redirect: Redirect, environment: Mapping[str, str]) -> None:
    """For a copy that is not at the workspace's path, and whose packages are links."""
    view.start, view.redirect = redirect.new, redirect
    if first := python_path(view, redirect, environment.get("PATH", "")):
        given = redirect.text(environment.get("PYTHONPATH", ""))
        view.variables["PYTHONPATH"] = os.pathsep.join(filter(None, [given, *first]))
    _ready_package_managers(view, redirect, environment)


def _ready_package_managers(view: View, redirect: Redirect, environment: Mapping[str, str]) -> None:
    if any(is_virtualenv(path) for path in view.rules if path.is_relative_to(redirect.old)):
        # `uv run` would need the network: it does not see linked packages, and it builds the
        # project again because the copy's pyproject.toml is newer.
        view.variables["UV_NO_SYNC"] = "1"
    programs = view.scratch / "bin"
    programs.mkdir()
    view.programs.append(programs)
    (script := view.scratch / "installing.py").write_text(_INSTALLING, encoding="utf-8")
    start = [_PYTHON, "-I", "-S", str(script), str(redirect.old), str(redirect.new)]
    commands = {_UNLINK_COMMAND: shlex.join(start)}
    for name in installing.PACKAGE_MANAGERS:
        if found := shutil.which(name, path=environment.get("PATH")):
            commands[name] = f'{shlex.join([*start, redirect.text(found)])} "$@"'
    for name, command in commands.items():
        (programs / name).write_text(f"#!/bin/sh\nexec {command}\n", errors="surrogateescape")
        (programs / name).chmod(0o755)


def as_if_in_workspace(output: str, redirect: Redirect) -> str:
    """The output of a command that worked elsewhere, with advice if a link may have stopped it."""
    output = redirect.reversed().text(output)
    if _TMP_REFUSED.search(output):
        return f"{output}\n[This sandbox has no /tmp. Use $TMPDIR, or $HOME for what must last.]"
    if not _REFUSED.search(output):
        return output
    return (
        f"{output}\n[It ran in a copy, where installed packages are read-only links to the host's. "
        f"If those are the trouble, run `{_UNLINK_COMMAND}` once.]"
    )


def lasting_home(view: View, layout: CopyLayout, user: Sequence[Setting]) -> None:
    """`user` is the host's git settings. They are written once, as a command may change them."""
    view.home = layout.sandbox_folder / "home"
    if not exists(view.home):
        config = settings.user_config(view.host, [*_STAND_IN, *user, *_UNSIGNED], [])
        (made := view.home.with_suffix(".new")).mkdir(exist_ok=True)
        (made / ".gitconfig").write_bytes(config)
        made.rename(view.home)
    view.rules[view.home] = Access.WRITE
    view.pinned |= {view.home / ".gitconfig", layout.top / ".git"}


def _link_rest_of_monorepo(view: View, layout: CopyLayout) -> None:
    """The folders there that the host has opened, such as a `node_modules` at its top."""
    inner = layout.files.relative_to(layout.top)
    for own, hosts in zip(inner.parents, layout.workspace.parents, strict=False):
        opened = (x for x in children(hosts) if view.access(x) is Access.READ and is_folder(x))
        with open_folder(layout.top / own) as folder:
            for path in opened:
                with suppress(FileExistsError):
                    os.symlink(path, path.name, dir_fd=folder)


def _mount_copy(view: View, layout: CopyLayout) -> None:
    """At the workspace's path. `top` is above that for a package of a monorepo."""
    depth = len(layout.files.relative_to(layout.top).parts)
    top = (layout.workspace, *layout.workspace.parents)[depth]
    if view.access(top) is Access.READ:
        # The host has opened the rest of the monorepo, which the copy must not cover.
        mounts = {layout.workspace: layout.files}
        if is_folder(top / ".git") and is_folder(own := layout.top / ".git") and real(own) == own:
            mounts[top / ".git"] = own
    else:
        mounts = {top: layout.top}
        view.rules.pop(layout.workspace, None)
        for path in [path for path in view.rules if top in path.parents]:
            # Bubblewrap would make a mount point wherever a command's link leads.
            if real(place := layout.top / path.relative_to(top)) != place:
                del view.rules[path]
    view.sources |= mounts
    view.rules |= dict.fromkeys(mounts, Access.WRITE)
