"""Disables hooks and settings that a command left for the host's git to obey.

Nothing is deleted: what is taken out of use gets a new name beside its old one.
"""

import os
import re
import secrets
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from moothall_hostd.sandbox.git.settings import config_text
from moothall_hostd.workspace.git import Git
from moothall_hostd.workspace.host_paths import children, is_folder, real
from moothall_hostd.workspace.repositories import Layout, control_files

# What `git init`, `git clone` and `git submodule` write. None of it names a program.
_HARMLESS = re.compile(
    r"""core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|worktree
              |precomposeunicode|autocrlf|eol|sparsecheckout|sparsecheckoutcone)
      | (extensions|user)\.\w+ | branch\..+\.(remote|merge) | submodule\.(.+\.)?(url|active)
      | remote\..+\.(url|fetch|tagopt|mirror|promisor|partialclonefilter)
      | lfs\.repositoryformatversion""",
    re.VERBOSE,
).fullmatch


def stamp(path: Path) -> str:
    """It stays the same if the host moves the repository, and a command cannot forge it."""
    found = path.lstat()
    return f"{found.st_ino} {found.st_ctime_ns}"


def disable_new_controls(git: Git, workspace: Path, known: Mapping[str, str]) -> Iterator[Path]:
    """Yields the new name of each that is set aside.

    `known` is the control files that were read-only, each with its stamp.
    """
    stamps = set(known.values())
    folders = (x for x in Layout.under([workspace]).folders if x.is_relative_to(workspace))
    for path in sorted(path for folder in folders for path in control_files(folder)):
        if str(path) in known or not os.path.lexists(path) or stamp(path) in stamps:
            continue
        if path.name == "hooks":
            if path.is_symlink() or any(hook.suffix != ".sample" for hook in children(path)):
                yield _set_aside(path)
            continue
        settings = git.file_settings(path)
        harmless = [setting for setting in settings or () if _HARMLESS(setting.key)]
        # Through a second name, a later command could change the file.
        if harmless != settings or path.is_symlink() or path.stat().st_nlink > 1:
            yield _set_aside(path)
            path.write_bytes(config_text(harmless))


def restore_links(links: Mapping[Path, str]) -> Iterator[Path]:
    """Put back the links that led to hooks and settings. Yields as the function above does."""
    for link, target in links.items():
        is_intact = link.is_symlink() and link.readlink() == Path(target)
        if is_intact or real(link.parent) != link.parent or not is_folder(link.parent):
            continue
        if os.path.lexists(link):
            yield _set_aside(link)
        link.symlink_to(target)


def _set_aside(path: Path) -> Path:
    path.parent.chmod(path.parent.stat().st_mode | stat.S_IRWXU)
    return path.rename(path.with_name(f"{path.name}.disabled-{secrets.token_hex(3)}"))
