"""Where the parts of one copy of the project are, for the code that makes it and the sandbox."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class CopyLayout:
    """One copy of the project on disk. Every path is absolute and real."""

    workspace: Path
    """The host's, which the copy stands for."""
    folder: Path
    """It holds all that the copy has on disk, and is deleted with it."""
    top: Path
    """The folder with the copy's own `.git`. It is above `files` for a package of a monorepo."""
    files: Path
    """The copy of the workspace."""
    dependencies: tuple[str, ...] = ()
    """The workspace's dependency and build folders, relative to it. They are not in `files`."""
    readable: tuple[Path, ...] = ()
    """What commands need to read besides, such as git's history."""

    @property
    def sandbox_folder(self) -> Path:
        """For what the sandbox keeps between commands: a home, caches and changed dependencies."""
        return self.folder / "sandbox"
