"""What is remembered of one workspace's private files, for every room that opens in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from moothall.state.home import file_lock, private_folder
from moothall.state.versioned_file import VersionedFile
from moothall_hostd.workspace.host_paths import workspace_digest

FORMAT = 1
FOLDER = "projects"


@dataclass
class Project:
    """The remembered lists of a workspace's private paths, relative and with no final slash."""

    shared: set[str] = field(default_factory=set)
    """The host has opened these to tainted runs."""
    kept_private: set[str] = field(default_factory=set)
    """These stay private although a tainted run has stopped git from ignoring them."""


class ProjectFile:
    """The file in Moothall's home that stores one workspace's `Project`."""

    def __init__(self, home: Path, workspace: Path) -> None:
        self._home, self._workspace = home, workspace
        self.path = home / FOLDER / f"{workspace_digest(workspace)}.json"
        advice = "is damaged. Delete it, and share the private files again."
        self._file = VersionedFile(self.path, FORMAT, advice)

    def read(self) -> Project:
        return self._file.read(_project) or Project()

    @contextmanager
    def changing(self) -> Iterator[Project]:
        """Saves what the caller changes. Two rooms take turns."""
        with file_lock(private_folder(self._home, FOLDER) / "lock"):
            before = self.read()
            yield (project := Project({*before.shared}, {*before.kept_private}))
            if project != before:
                lists = {name: sorted(paths) for name, paths in vars(project).items()}
                self._file.write({"workspace": str(self._workspace), **lists})


def _project(saved: dict[str, Any]) -> Project | None:
    lists = saved["shared"], saved["kept_private"]
    is_sound = all(isinstance(x, list) and all(isinstance(y, str) for y in x) for x in lists)
    return Project(*map(set, lists)) if is_sound else None
