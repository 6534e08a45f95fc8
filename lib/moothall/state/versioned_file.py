"""JSON files that state the version of their format."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from moothall.errors import Conflict, Invalid, Malformed
from moothall.state.home import write_private

T = TypeVar("T")


@dataclass(frozen=True)
class VersionedFile:
    """A private JSON file that opens in this version of its format or an earlier one."""

    path: Path
    version: int
    damaged: str
    """What the error says after the path, such as "is damaged. Delete it, and log in again."."""
    version_key: str = "format"
    reason: str = ""

    def read(self, parse: Callable[[dict[str, Any]], T | None]) -> T | None:
        """None if there is no file. On bad fields, `parse` may return None or simply fail."""
        try:
            content = self.path.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError, Invalid):
            saved = json.loads(content)
            if saved[self.version_key] > self.version:
                raise Conflict(f"{self.path} is from a later Moothall. Upgrade to open it.")
            if (parsed := parse(saved)) is not None:
                return parsed
        raise self.damage()

    def damage(self) -> Malformed:
        return Malformed(f"{self.path} {self.damaged}", reason=self.reason)

    def write(self, fields: dict[str, Any], indent: int | None = 2) -> None:
        saved = {self.version_key: self.version, **fields}
        write_private(self.path, json.dumps(saved, indent=indent) + "\n")
