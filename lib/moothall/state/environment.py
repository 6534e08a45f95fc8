"""Settings and secrets from the environment."""

import getpass
import os
from contextlib import suppress
from pathlib import Path


def read_variable(name: str) -> str:
    """Its value, or else the contents of the file that `NAME_FILE` names. Empty means unset."""
    value, file = os.environ.get(name, "").strip(), os.environ.get(f"{name}_FILE", "").strip()
    if value or not file:
        return value
    try:
        return Path(file).read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        from moothall.errors import Invalid  # Loads protobuf, which `--help` must not wait for.

        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise Invalid(f"{name}_FILE names {file}, which cannot be read: {cause}.") from None


def login_name() -> str:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return "someone"
