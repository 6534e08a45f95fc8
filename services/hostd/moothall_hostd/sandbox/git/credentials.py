"""Keeps the credentials in a repository's own data from a command."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from moothall_hostd.sandbox.git.controls import included_file
from moothall_hostd.sandbox.git.settings import (
    config_text,
    copied,
    is_credential,
    without_credentials,
)
from moothall_hostd.sandbox.view import Copy, View
from moothall_hostd.workspace.git import Setting
from moothall_hostd.workspace.host_paths import children, exists, real
from moothall_hostd.workspace.repositories import Repository, worktree_folders
from moothall_hostd.workspace.walk import walk

# What git itself needs. Other tools keep keys and logins beside it, so the rest is hidden.
_GITS_OWN = re.compile(
    r"[A-Z_]+|config|config\.worktree|commondir|gitdir|locked|description|hooks|info|logs|objects"
    r"|refs|reftable|packed-refs|shallow|(?!config).*\.lock|index|sharedindex\..*|gc\.pid|lfs"
    r"|modules|worktrees|rebase-apply|rebase-merge|rr-cache|sequencer"
).fullmatch
_MAX_SCRIPT_BYTES = 1 << 20


def hide_credentials(view: View, repository: Repository, user_settings: Sequence[Setting]) -> None:
    """`user_settings` is those that the command already has, in its own `~/.gitconfig`."""
    for file, settings in repository.configs.items():
        if settings is None:
            view.hide([file])
            continue
        own = repository.user_settings
        first = own if file.name == "config" and own != user_settings else []
        text = config_text(copied(view.host, [*first, *settings]))
        view.substitute(file, Copy(text, hides_secret=any(map(is_credential, settings))))

    # The copies above already hold what git needs from included files.
    settings = [*repository.user_settings, *repository.settings]
    secret = {real(setting.origin) for setting in settings if is_credential(setting)}
    included = {real(path) for setting in settings if (path := included_file(view.host, setting))}
    for file in included - view.copies.keys():
        if file.is_relative_to(repository.folder):
            view.substitute(file, Copy(b"", hides_secret=file in secret))
        elif file in secret and file.is_relative_to(view.host.workspace):
            view.hide([file])

    for folder in worktree_folders(repository.folder):
        unknown = [path for path in children(folder) if not _GITS_OWN(path.name)]
        view.hide(path for path in (*unknown, folder / "lfs/logs") if _is_worth_hiding(path, view))
        for file in _records(folder):
            _scrub(view, file, is_record=True)
    for hook in children(repository.folder / "hooks"):
        if hook.suffix != ".sample":
            _scrub(view, hook, is_record=False)


def _is_worth_hiding(path: Path, view: View) -> bool:
    if path in view.copies or path.is_symlink() or not exists(path):
        return False
    # A worktree can be kept inside the repository's folder.
    return bool(children(path)) and not exists(path / ".git") if path.is_dir() else True


def _records(folder: Path) -> Iterator[Path]:
    """The files in which git notes the URLs that it was given."""
    yield folder / "FETCH_HEAD"
    yield from map(Path, walk(folder / "logs"))


def _scrub(view: View, file: Path, *, is_record: bool) -> None:
    with suppress(OSError):
        if file.is_symlink() or not file.is_file():
            return
        if not is_record and file.stat().st_size > _MAX_SCRIPT_BYTES:
            return
        text = file.read_bytes().decode(errors="replace")
        if ("://" in text or not is_record) and (clean := without_credentials(text)) != text:
            view.substitute(file, Copy(os.fsencode(clean), hides_secret=True, writable=is_record))
