"""Reads the `mcpServers` JSON that other tools keep, as people write it."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

from moothall.errors import Invalid
from moothall_hostd.mcp_servers.entry import MAX_NAME, Entry, entry_of

MAX_BYTES = 1 << 20
_URL_KEYS = ("url", "serverUrl", "httpUrl")
_TAKEN = ("command", "args", "env", "cwd", "headers", "timeout_seconds")
_UNDERSTOOD = {*_TAKEN, *_URL_KEYS, "type", "transport", "enabled", "disabled", "description"}


def text_of(path: Path) -> str:
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (the method raises for an unknown ~user)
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


def servers_in(text: str, source: str) -> tuple[dict[str, Entry], list[str]]:
    """All switched off, whatever the file says, and notes on what was not taken as it stood."""
    document = parsed(text, source)
    listed = document.get("mcpServers", document.get("servers"))
    if not isinstance(listed, dict) or not listed:
        raise Invalid(f'{source} lists no servers under "mcpServers". Is it the right file?')
    entries: dict[str, Entry] = {}
    notes = []
    for given, fields in listed.items():
        place = f"{source}, server {given[:80]!r}"
        if not isinstance(fields, dict):
            raise Invalid(f"{place}: It must be an object, in braces.")
        if "sse" in (fields.get("type"), fields.get("transport")):
            notes.append(f"{given[:80]!r} is skipped: it uses SSE, and not streamable HTTP.")
            continue
        words = re.sub(r"[^a-z0-9_-]+|[_-]{2,}", " ", given.lower()).split()
        name = "-".join(filter(None, (word.strip("_-") for word in words)))[:MAX_NAME].rstrip("_-")
        if not name or name in entries:
            raise Invalid(f"{place}: Give it a name of its own, in ASCII letters and digits.")
        entries[name] = entry_of(_ours(fields), place)
        if name != given.lower():
            notes.append(f"{given[:80]!r} is named {name}.")
        if ignored := sorted(fields.keys() - _UNDERSTOOD):
            notes.append(f"{name}: ignored {', '.join(repr(key[:40]) for key in ignored[:10])}.")
    return entries, notes


def _ours(fields: dict[str, Any]) -> dict[str, Any]:
    taken = {key: fields[key] for key in _TAKEN if fields.get(key) not in (None, "", [], {})}
    taken["url"] = next(filter(None, map(fields.get, _URL_KEYS)), "")
    command = taken.get("command")
    # Some tools take a whole command line there. A path can have spaces in it.
    if isinstance(command, str) and "args" not in taken and re.match(r"[\w.-]+ ", command):
        try:
            taken["command"], *taken["args"] = shlex.split(command)
        except ValueError:
            return taken
    return taken
