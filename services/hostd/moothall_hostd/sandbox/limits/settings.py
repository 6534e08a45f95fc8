"""How much a command may use: what the host set, or else a share of the machine."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ByteSize, ConfigDict, Field

from moothall_hostd.sandbox.limits import machine

MIB, GIB = 1 << 20, 1 << 30
RAISE = "The host can raise it under [limits] in config.toml."
_SIZE = re.compile(r"\d*\.?\d+\s*[KMGT](i?B)?", re.IGNORECASE)


def _size(written: object) -> object:
    # Pydantic stops at what it cannot read, and would take "1 GB 500 MB" for 1 GB.
    if not (isinstance(written, str) and _SIZE.fullmatch(written.strip())):
        raise ValueError('It must be a size with its unit, such as "4 GiB" or "1.5 GB"')
    return written


_Size = Annotated[ByteSize, BeforeValidator(_size), Field(ge=MIB, le=1 << 60)]


class LimitSettings(BaseModel):
    """The `[limits]` table of `config.toml`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    memory: _Size | None = None
    processes: Annotated[int, Field(ge=16, le=1 << 22, strict=True)] | None = None
    disk: _Size | None = None
    free_disk: _Size | None = None


@dataclass(frozen=True)
class Limits:
    """The limits of one room. Sizes are in bytes."""

    memory: int
    """For one command, with all that it starts."""
    processes: int
    """Likewise. Each of a process's threads counts as one."""
    disk: int
    """For one copy's folder."""
    free_disk: int
    """What must stay free on the disk that holds `state`."""
    state: Path
    """The room's folder, with its log and its copies."""

    @classmethod
    def of(cls, settings: LimitSettings, state: Path) -> "Limits":
        disk = shutil.disk_usage(state).total
        processes = min(max(1024, 128 * (os.cpu_count() or 1)), machine.most_tasks() // 4)
        return cls(
            memory=settings.memory or machine.memory().total // 4,
            processes=settings.processes or processes,
            disk=settings.disk or min(10 * GIB, disk // 4),
            free_disk=settings.free_disk or min(2 * GIB, disk // 10),
            state=state,
        )


def in_words(size: int) -> str:
    return f"{size / GIB:.1f} GiB" if size >= GIB else f"{size / MIB:.0f} MiB"
