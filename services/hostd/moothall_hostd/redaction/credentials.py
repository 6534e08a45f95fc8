"""The provider keys that `moothall login` stores, each with the one address that it is for."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from moothall.errors import Denied
from moothall.state.home import file_lock, private_folder
from moothall.state.versioned_file import VersionedFile

FORMAT = 1
FILE_NAME = "credentials.json"

Keys = dict[tuple[str, str], str]
"""By provider and address. An empty key says that the server there needs none."""


def read_credentials(home: Path) -> Keys:
    file = _file(home)
    with suppress(FileNotFoundError):
        if file.path.stat().st_mode & 0o077:
            raise Denied(f"Others have access to the keys in {file.path}. Run `chmod 600` on it.")
    return file.read(_keys) or {}


@contextmanager
def changing_credentials(home: Path) -> Iterator[Keys]:
    """Saves what the caller leaves in the mapping. Two at once take turns."""
    with file_lock(private_folder(home) / "credentials.lock"):
        keys = read_credentials(home)
        yield keys
        rows = [
            {"provider": provider, "address": address, "key": key}
            for (provider, address), key in keys.items()
        ]
        _file(home).write({"keys": rows})


def _file(home: Path) -> VersionedFile:
    advice = "is damaged. Delete it, and run `moothall login` again."
    return VersionedFile(home / FILE_NAME, FORMAT, advice)


def _keys(saved: dict[str, Any]) -> Keys | None:
    rows = [(each["provider"], each["address"], each["key"]) for each in saved["keys"]]
    is_sound = all(isinstance(cell, str) and cell.isprintable() for row in rows for cell in row)
    return {(provider, address): key for provider, address, key in rows} if is_sound else None
