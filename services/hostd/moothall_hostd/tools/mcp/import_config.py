"""Reads a JSON settings file as people write it, with comments and trailing commas."""

import json
import os
from pathlib import Path
from typing import Any

from moothall.errors import Invalid

MAX_BYTES = 1 << 20


def full_path(path: Path) -> Path:
    # The methods raise for an unknown ~user, and keep "..".
    return Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111


def text_of(path: Path) -> str:
    try:
        if path.exists() and not path.is_file():
            raise Invalid(f"{path} is not a file.")
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise Invalid(f"{path} is over {MAX_BYTES >> 20} MiB. Is it the right file?")
        if not (text := content.decode(json.detect_encoding(content))).strip():
            raise Invalid(f'{path} is empty. It should hold {{"mcpServers": {{...}}}}.')
        return text
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise Invalid(f"{path} is not UTF-8, at byte {error.start}. Save it as UTF-8.") from None


def parsed(text: str, source: str) -> dict[str, Any]:
    def once_each(pairs: Any) -> dict[str, Any]:
        whole: dict[str, Any] = {}
        for key, value in pairs:
            if key in whole:
                raise Invalid(f"{source} has {key[:80]!r} twice in one object. Remove one.")
            whole[key] = value
        return whole

    text = text.removeprefix("\ufeff")
    try:
        try:
            # It is hundreds of times as fast, and most files need no more.
            document = json.loads(text, object_pairs_hook=once_each)
        except ValueError:
            import json5

            document = json5.loads(text, object_pairs_hook=once_each)
    except ValueError as error:
        place = str(error).replace("<string>:", "line ")
        raise Invalid(f"{source} is not JSON: {place}.") from None
    except RecursionError:
        raise Invalid(f"{source} is nested too deeply. Is it the right file?") from None
    if not isinstance(document, dict):
        raise Invalid(f'{source} should hold an object, as in {{"mcpServers": {{...}}}}.')
    return document
