"""The network names that the host has allowed for one workspace, in every room that opens in it."""

import asyncio
import hashlib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from moothall.state.home import file_lock, private_folder
from moothall.state.versioned_file import VersionedFile

FORMAT = 1
FOLDER = "network"


class ProjectNames:
    """A file in Moothall's home. It is read at each use, because another room may change it."""

    def __init__(self, home: Path, workspace: Path) -> None:
        self._home, self._workspace = home, workspace
        self.path = home / FOLDER / f"{hashlib.sha256(bytes(workspace)).hexdigest()[:32]}.json"
        advice = "is damaged. Delete it, and allow the network names again."
        self._file = VersionedFile(self.path, FORMAT, advice)
        # So that a read sees each change that was asked for before it.
        self._in_order = asyncio.Lock()

    async def read(self) -> set[str]:
        async with self._in_order:
            return await asyncio.to_thread(self._read)

    async def add(self, name: str) -> None:
        async with self._in_order:
            await asyncio.to_thread(self._change, lambda names: names | {name})

    async def remove(self, gone: Collection[str]) -> None:
        async with self._in_order:
            await asyncio.to_thread(self._change, lambda names: names.difference(gone))

    def _read(self) -> set[str]:
        return self._file.read(_names) or set()

    def _change(self, change: Callable[[set[str]], set[str]]) -> None:
        with file_lock(private_folder(self._home, FOLDER) / "lock"):
            before = self._read()
            if (after := change(before)) != before:
                self._file.write({"workspace": str(self._workspace), "names": sorted(after)})


def _names(saved: dict[str, Any]) -> set[str] | None:
    names = saved["names"]
    is_sound = isinstance(names, list) and all(isinstance(name, str) for name in names)
    return set(names) if is_sound else None
