"""The provider keys that `moothall login` stores, each with the one address that it is for."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from moothall.errors import Conflict, Denied, Malformed
from moothall.state.home import private_folder, write_private

FORMAT = 1
FILE_NAME = "credentials.json"

Keys = dict[tuple[str, str], str]
"""By provider and address. An empty key says that the server there needs none."""


def read_credentials(home: Path) -> Keys:
    path = home / FILE_NAME
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_mode & 0o077:
                raise Denied(f"Others have access to the keys in {path}. Run `chmod 600` on it.")
            content = file.read()
    except FileNotFoundError:
        return {}
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        saved = json.loads(content.decode("utf-8-sig"))
        if saved["format"] > FORMAT:
            raise Conflict(f"{path} is from a later Moothall. Upgrade to use it.")
        rows = [(each["provider"], each["address"], each["key"]) for each in saved["keys"]]
        if all(isinstance(cell, str) and cell.isprintable() for row in rows for cell in row):
            return {(provider, address): key for provider, address, key in rows}
    raise Malformed(f"{path} is damaged. Delete it, and run `moothall login` again.")


@contextmanager
def changing_credentials(home: Path) -> Iterator[Keys]:
    """Saves what the caller leaves in the mapping. Two at once take turns."""
    with (private_folder(home) / "credentials.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        keys = read_credentials(home)
        yield keys
        rows = [
            {"provider": provider, "address": address, "key": key}
            for (provider, address), key in keys.items()
        ]
        text = json.dumps({"format": FORMAT, "keys": rows}, indent=2)
        write_private(home / FILE_NAME, text + "\n")
