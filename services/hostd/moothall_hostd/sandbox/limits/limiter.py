"""Applies a room's limits to its commands and its file tools."""

from pathlib import Path

from moothall.errors import Restricted
from moothall_hostd.sandbox.limits.disk import CommandDisk, DiskMeter, check_free_space, too_large
from moothall_hostd.sandbox.limits.settings import Limits
from moothall_hostd.sandbox.limits.watcher import Watcher
from moothall_hostd.workspace.copy_layout import CopyLayout


class Limiter:
    """It remembers how much disk each copy takes from one call to the next."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._meters: dict[Path, DiskMeter] = {}

    def watcher(self, layout: CopyLayout | None, workspace: Path, scratch: Path | None) -> Watcher:
        """For one command, in a copy or else in the workspace. It blocks."""
        if layout:
            return Watcher(self.limits, CommandDisk(self.limits, scratch, copy=self._meter(layout)))
        return Watcher(self.limits, CommandDisk(self.limits, scratch, workspace=workspace))

    def check_write(self, layout: CopyLayout, growth: int) -> None:
        """Refuse a write that would make the copy larger than it may be. It blocks."""
        if growth <= 0:
            return
        check_free_space(self.limits, self.limits.free_disk + growth)
        meter, room = self._meter(layout), self.limits.disk - growth
        if (used := meter.used(room)) > room:
            raise Restricted(too_large(self.limits, used), reason="disk_limit")
        meter.add(growth)

    def check_new_copy(self) -> None:
        check_free_space(self.limits, self.limits.free_disk)

    def check_snapshot(self) -> None:
        """It may use half of the space that is kept, so that work can still be proposed."""
        check_free_space(self.limits, self.limits.free_disk // 2)

    def forget_deleted_copies(self) -> None:
        for folder in list(self._meters):
            if not folder.exists():
                self._meters.pop(folder, None)

    def _meter(self, layout: CopyLayout) -> DiskMeter:
        if layout.folder not in self._meters:
            self.forget_deleted_copies()
        return self._meters.setdefault(layout.folder, DiskMeter(layout.folder))
