"""The network names that the host has allowed for one workspace, in every room that opens in it."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import structlog

from moothall.errors import MoothallError
from moothall.state.home import file_lock, private_folder
from moothall.state.versioned_file import VersionedFile
from moothall.v1.events_pb2 import Event
from moothall_hostd.workspace.host_paths import workspace_digest

FORMAT = 1
FOLDER = "network"
_log = structlog.get_logger()


class ProjectNames:
    """A file in Moothall's home. It is read at each use, because another room may change it."""

    def __init__(self, home: Path, workspace: Path) -> None:
        self._home, self._workspace = home, workspace
        self.path = home / FOLDER / f"{workspace_digest(workspace)}.json"
        advice = "is damaged. Delete it, and allow the network names again."
        self._file = VersionedFile(self.path, FORMAT, advice)
        # One thread, so that a read sees each change that was asked for before it.
        self._in_order = ThreadPoolExecutor(1, "network-names")

    async def read(self) -> set[str]:
        return await asyncio.wrap_future(self._in_order.submit(self._read))

    def hear(self, events: Sequence[Event]) -> None:
        """Saves what the host allows for the project."""
        for allowed in (event.network_allowed for event in events):
            if allowed.project:
                self._in_order.submit(self._add, allowed.name)

    async def remove(self, gone: Collection[str]) -> None:
        removal = self._in_order.submit(self._change, lambda names: names.difference(gone))
        await asyncio.wrap_future(removal)

    def close(self) -> None:
        self._in_order.shutdown()

    def _add(self, name: str) -> None:
        try:
            self._change(lambda names: names | {name})
        except (MoothallError, OSError) as error:
            _log.error("an allowed network name was not saved", name=name, error=str(error))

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
