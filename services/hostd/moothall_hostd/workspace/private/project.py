"""What is remembered of one workspace's private files, for every room that opens in it."""

import fcntl
import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from moothall.errors import Conflict, Malformed
from moothall.state.home import private_folder, write_private

FORMAT = 1
FOLDER = "projects"


@dataclass
class Project:
    """Paths are relative to the workspace, with no slash at the end."""

    shared: set[str] = field(default_factory=set)
    """The host has opened these to tainted runs."""
    kept_private: set[str] = field(default_factory=set)
    """These stay private although a tainted run has stopped git from ignoring them."""


class ProjectFile:
    def __init__(self, home: Path, workspace: Path) -> None:
        self._home, self._workspace = home, workspace
        self.path = home / FOLDER / f"{hashlib.sha256(bytes(workspace)).hexdigest()[:32]}.json"

    def read(self) -> Project:
        try:
            content = self.path.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return Project()
        with suppress(ValueError, KeyError, TypeError):
            saved = json.loads(content)
            if saved["format"] > FORMAT:
                raise Conflict(f"{self.path} is from a later Moothall. Upgrade to use it.")
            lists = saved["shared"], saved["kept_private"]
            if all(isinstance(x, list) and all(isinstance(y, str) for y in x) for x in lists):
                return Project(*map(set, lists))
        raise Malformed(f"{self.path} is damaged. Delete it, and share the private files again.")

    @contextmanager
    def changing(self) -> Iterator[Project]:
        """Saves what the caller changes. Two rooms take turns."""
        with (private_folder(self._home, FOLDER) / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            before = self.read()
            yield (project := Project({*before.shared}, {*before.kept_private}))
            if project != before:
                saved = {
                    "format": FORMAT,
                    "workspace": str(self._workspace),
                    "shared": sorted(project.shared),
                    "kept_private": sorted(project.kept_private),
                }
                write_private(self.path, json.dumps(saved, indent=2) + "\n")
