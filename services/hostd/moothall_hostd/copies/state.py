"""What is stored about one copy, in its `copy.json`."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from moothall.state.versioned_file import VersionedFile
from moothall_hostd.copies.history import Head

FORMAT = 1
NAME = "copy.json"


@dataclass
class CopyState:
    """All that hostd knows of a copy after a restart. Paths are relative to the workspace."""

    base: str
    """The tree that the thread's changes are measured against."""
    head: Head
    dependencies: list[str]
    links: list[str]
    """Those that git ignores, which are not private."""
    warnings: list[str]
    size: int = 0
    """About how much disk the files will take."""
    is_checked_out: bool = False
    packs: list[str] = field(default_factory=list)
    """The history folders that its own git reads."""
    kept: list[str] = field(default_factory=list)
    """The trees of its proposals."""
    brought: dict[str, str] = field(default_factory=dict)
    """The ignored files that were brought in from the workspace, with their stamps there."""
    typed: list[str] = field(default_factory=list)
    """The files that the file tools wrote with no card, and that may hold a guest's guesses."""

    @classmethod
    def read(cls, folder: Path) -> "CopyState | None":
        def parse(saved: dict[str, Any]) -> CopyState:
            del saved["format"]
            return cls(head=Head(**saved.pop("head")), **saved)

        return _file(folder).read(parse)

    def write(self, folder: Path) -> None:
        _file(folder).write(asdict(self), indent=None)


def _file(folder: Path) -> VersionedFile:
    return VersionedFile(folder / NAME, FORMAT, "is damaged. Close the thread, and start another.")
