"""What the tools work with: the workspace, its secrets, and the sandbox."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from moothall_hostd.sandbox import Sandbox
from moothall_hostd.secrecy.redactor import Redactor
from moothall_hostd.secrecy.sources import learn_file
from moothall_hostd.tools.workspace import Workspace

MAX_SURVEYED = 100_000
_MAX_LEARNED_FILES = 1000
# Other people's code, whose keys are test fixtures and whose certificates programs need.
_NOT_SURVEYED = frozenset({".git", "node_modules", "site-packages", "__pycache__"})


@dataclass(frozen=True)
class Survey:
    protected: tuple[Path, ...] = ()
    complete: bool = True


@dataclass
class Toolbox:
    workspace: Workspace
    redactor: Redactor
    sandbox: Sandbox
    survey: Survey = field(default_factory=Survey)
    """The latest."""
    _learned: dict[Path, tuple[int, int]] = field(default_factory=dict)

    def look_for_secrets(self) -> Survey:
        """Find the workspace's protected files, and teach the redactor their values. It blocks."""
        protected, seen = [], 0
        # Shallow folders first, since that is where secrets are kept if the limit is reached.
        folders = deque([self.workspace.root])
        while folders and seen < MAX_SURVEYED:
            with suppress(OSError), os.scandir(folders.popleft()) as entries:
                for entry in islice(entries, MAX_SURVEYED - seen):
                    seen += 1
                    path, is_folder = Path(entry.path), entry.is_dir(follow_symlinks=False)
                    if self.workspace.is_protected(path, is_folder=is_folder):
                        protected.append(path)
                    elif is_folder and entry.name not in _NOT_SURVEYED:
                        folders.append(path)
        for file in islice(_files_of(protected), _MAX_LEARNED_FILES):
            with suppress(OSError):
                found = file.stat()
                if self._learned.get(file) != (version := (found.st_ctime_ns, found.st_size)):
                    learn_file(self.redactor, file)
                    self._learned[file] = version
        self.survey = Survey(tuple(protected), complete=seen < MAX_SURVEYED)
        return self.survey


def _files_of(protected: list[Path]) -> Iterator[Path]:
    yield from protected
    for folder in protected:
        for top, _, names in os.walk(folder):
            yield from (Path(top, name) for name in names)
