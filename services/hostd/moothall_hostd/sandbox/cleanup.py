"""What must be put right in the workspace after a command, kept on disk until it is done.

If hostd is killed or the power fails, the next start or the next command finishes the work.
"""

import fcntl
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from moothall.state.home import private_folder, write_private
from moothall_hostd.sandbox.git import planted, skip_worktree
from moothall_hostd.sandbox.locks import locked
from moothall_hostd.workspace.git import Git
from moothall_hostd.workspace.host_paths import HostPaths, children

_FOLDER = "sandbox"
_FILE = "cleanup.json"
_IF_FREE = fcntl.LOCK_EX | fcntl.LOCK_NB


@dataclass(frozen=True)
class Cleanup:
    """The state of git's hooks and settings before a command, to check them against after."""

    workspace: str
    controls: dict[str, str]
    """The config files and hook folders that were there before the command, with stamps."""
    links: dict[str, str]
    """The links that led to hooks and settings, each with its target."""


@contextmanager
def cleaning_up(host: HostPaths, cleanup: Cleanup, notes: list[str]) -> Iterator[Path]:
    """Gives a private folder, which lasts as long. `notes` gets what the room should be told."""
    folder = Path(tempfile.mkdtemp(dir=private_folder(host.state, _FOLDER)))
    with locked(folder, _IF_FREE):
        write_private(folder / _FILE, json.dumps(asdict(cleanup)))
        try:
            yield folder
        finally:
            notes += _finish(host, folder, cleanup)


def finish_abandoned(host: HostPaths) -> list[str]:
    """Finish for this workspace's commands whose hostd is gone. Returns what to tell the room."""
    notes = []
    for file in (folder / _FILE for folder in children(host.state / _FOLDER)):
        with suppress(FileNotFoundError, BlockingIOError):
            cleanup = Cleanup(**json.loads(file.read_text()))
            if cleanup.workspace == str(host.workspace):
                with locked(file.parent, _IF_FREE):
                    notes += _finish(host, file.parent, cleanup)
    return notes + skip_worktree.stop_skipping(host)


def _finish(host: HostPaths, folder: Path, cleanup: Cleanup) -> list[str]:
    git = Git(host.program("git"))
    set_aside: list[Path] = []
    notes = []
    try:
        set_aside += planted.restore_links({Path(x): to for x, to in cleanup.links.items()})
        set_aside += planted.disable_new_controls(git, host.workspace, cleanup.controls)
        shutil.rmtree(folder)
    except OSError as error:
        notes.append(f"The sandbox's clean-up failed, and is tried again at its next use. {error}")
    if set_aside:
        listed = ", ".join(str(path.relative_to(host.workspace)) for path in set_aside)
        notes.append(f"A sandboxed command may not add git hooks or settings. Set aside: {listed}.")
    return notes
