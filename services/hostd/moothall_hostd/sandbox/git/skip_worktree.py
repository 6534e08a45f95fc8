"""Has git pass over the tracked files that a command cannot see.

Otherwise `git add -A` fails at a masked file, and `git commit -a` records every file in a masked
folder as deleted. Git's skip-worktree bit prevents both. It is set in the host's own index, where
it also hides the host's edits to those files, so it must never outlast the commands that need it.

Each use of the bit is recorded on disk first. Running commands share a lock on the folder of
records, and the last one to end clears them all.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from time import sleep

from moothall.state.home import private_folder, replace_file
from moothall_hostd.sandbox.locks import locked
from moothall_hostd.sandbox.watchdog import if_killed
from moothall_hostd.workspace.git import Git, GitFailed
from moothall_hostd.workspace.host_paths import (
    HostPaths,
    children,
    exists,
    names_below,
    workspace_digest,
)

_FOLDER = "skipped"
_SKIPPED_TAGS, _ORDINARY_TAGS = "Ss", "Hh"
_SET = ("update-index", "--skip-worktree", "-z", "--stdin")
_CLEAR = ("update-index", "--no-skip-worktree", "-z", "--stdin")
# An editor's `git status` locks the index for a moment.
_PAUSES_WHILE_LOCKED = (0.05, 0.2, 0.5, 1, 2)
# Runs the rest of its words on the file that is named first, once the sweeper has finished.
_LATER_WITH_INPUT = ("/bin/sh", "-c", 'sleep 2; exec "$@" <"$0"')


@contextmanager
def skipping(
    host: HostPaths, worktrees: Iterable[Path], hidden: Collection[Path], notes: list[str]
) -> Iterator[None]:
    """Afterwards, `notes` gets what the room should be told."""
    git, records = Git(host.program("git")), _records(host)
    private_folder(host.state, _FOLDER, records.name)
    with ExitStack() as watchdogs:
        try:
            with locked(records, fcntl.LOCK_SH):
                for top in worktrees:
                    if names := tracked(git, top, hidden):
                        record = Path(tempfile.mkdtemp(dir=records))
                        replace_file(record / "names", [os.fsencode("\0".join([*names, ""]))])
                        replace_file(record / "worktree", [bytes(top)])
                        command, environment = git.worktree_command(top, *_CLEAR)
                        later = [*_LATER_WITH_INPUT, str(record / "names"), *command]
                        watchdogs.enter_context(if_killed(later, environment))
                        _update(git, top, _SET, names)
                yield
        finally:
            notes += stop_skipping(host)


def stop_skipping(host: HostPaths) -> list[str]:
    """Unless a command is still running in the workspace. Returns what to tell the room."""
    git, records, notes = Git(host.program("git")), _records(host), list[str]()
    if not exists(records):
        return notes
    with suppress(BlockingIOError), locked(records, fcntl.LOCK_EX | fcntl.LOCK_NB):
        for record in children(records):
            try:
                _clear(git, record)
            except (GitFailed, OSError) as error:
                notes.append(
                    "Until the sandbox is next used, git overlooks edits to tracked files that "
                    f"were hidden from a command: their skip-worktree bit is still set. {error}"
                )
    return notes


def _records(host: HostPaths) -> Path:
    name = workspace_digest(host.workspace)
    return host.state / _FOLDER / name


def _clear(git: Git, record: Path) -> None:
    if exists(record / "worktree"):
        top = Path(os.fsdecode((record / "worktree").read_bytes()))
        names = set(os.fsdecode((record / "names").read_bytes()).split("\0"))
        if top.is_dir() and (still := names.intersection(_index(git, top, _SKIPPED_TAGS))):
            _update(git, top, _CLEAR, still)
    shutil.rmtree(record)


def tracked(git: Git, top: Path, hidden: Collection[Path]) -> list[str]:
    """The hidden files that git tracks in this worktree, and does not skip already."""
    names = set(names_below(top, hidden))
    folders = tuple(f"{name}/" for name in names if (top / name).is_dir())
    if not names or not git.program:
        return []
    listed = _index(git, top, _ORDINARY_TAGS)
    return [name for name in listed if name in names or name.startswith(folders)]


def _update(git: Git, top: Path, arguments: Iterable[str], names: Iterable[str]) -> None:
    listed = "\0".join([*names, ""])
    for pause in (*_PAUSES_WHILE_LOCKED, None):
        try:
            git.in_worktree(top, *arguments, stdin=listed)
            return
        except GitFailed as error:
            if pause is None or "index.lock': File exists" not in error.message:
                raise
            sleep(pause)


def _index(git: Git, top: Path, tags: str) -> list[str]:
    try:
        entries = git.in_worktree(top, "ls-files", "-z", "-v")
    except GitFailed as error:
        if "not a git repository" in error.message:
            return []
        raise
    return [entry[2:] for entry in entries if entry[0] in tags]
