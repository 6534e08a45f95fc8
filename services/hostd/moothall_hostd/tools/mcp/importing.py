"""Finds the MCP servers in another tool's settings, and turns each into an entry of ours."""

import re
import shlex
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from moothall.errors import Invalid
from moothall.v1.mcp_pb2 import McpInput
from moothall_hostd.tools.mcp.editor_variables import EditorVariables
from moothall_hostd.tools.mcp.entry import MAX_NAME, ServerEntry, entry_of
from moothall_hostd.tools.mcp.import_config import parsed

_SECTIONS = (
    ("mcpServers",),  # Claude, Cursor, Gemini CLI and most others
    ("servers",),  # VS Code's mcp.json
    ("mcp", "servers"),  # VS Code's settings.json
    ("mcp",),  # opencode
    ("context_servers",),  # Zed
    ("amp.mcpServers",),
)
_OUR_NAMES = {"serverUrl": "url", "httpUrl": "url", "environment": "env"}
_KEYS = {
    "command": ("command", "args", "env", "cwd", "timeout_seconds"),
    "url": ("url", "headers", "timeout_seconds"),
}
_NEEDLESS = ("type", "transport", "enabled", "disabled", "description")
_OTHER_TRANSPORTS = {"sse": "SSE", "ws": "WebSocket"}


@dataclass
class Imported:
    """The MCP servers that were found in another tool's settings."""

    entries: dict[str, ServerEntry] = field(default_factory=dict)
    """All are switched off, whatever the file says."""
    notes: list[str] = field(default_factory=list)
    """What was skipped, renamed or ignored."""
    missing: dict[str, McpInput] = field(default_factory=dict)
    """By id: the values for lack of which a server was skipped."""


def servers_in(
    text: str,
    source: str,
    workspace: Path | None,
    answers: Mapping[str, str],
    taken: Collection[str],
) -> Imported:
    """`source` is the file's path, or a name for the text. A server in `taken` is skipped."""
    document = parsed(text, source)
    if not (listed := _listed(document, workspace)):
        raise Invalid(f'{source} lists no servers, as under "mcpServers". Is it the right file?')
    declared = document.get("inputs") or _at(document, ("mcp",)).get("inputs")
    variables = EditorVariables(Path(source), workspace, declared, answers)
    found, names = Imported(), set()
    for given, theirs in listed.items():
        quoted = repr(given[:80])
        place = f"{source}, server {quoted}"
        if not isinstance(theirs, dict):
            raise Invalid(f"{place}: It must be an object, in braces.")
        fields = _with_our_keys(theirs)
        if why := _unusable(fields):
            found.notes.append(f"{quoted} is skipped: {why}.")
            continue
        if not (name := _name_for(given)) or name in names:
            raise Invalid(f"{place}: Give it a name of its own, in ASCII letters and digits.")
        names.add(name)
        if name in taken:
            found.notes.append(f"{name} is skipped: a server has that name.")
            continue
        # With both a command and a url, all is kept, and the entry is refused.
        keys = {key for kind, taken_keys in _KEYS.items() if kind in fields for key in taken_keys}
        missing: dict[str, McpInput] = {}
        kept = {key: variables.fill(each, missing) for key, each in fields.items() if key in keys}
        if missing:
            found.missing |= missing
            found.notes.append(f"{name} is skipped: it needs a value for {_some(missing)}.")
            continue
        found.entries[name] = entry_of(kept, place)
        if name != given.lower():
            found.notes.append(f"{quoted} is named {name}.")
        if ignored := fields.keys() - {*keys, *_NEEDLESS}:
            found.notes.append(f"{name}: ignored {_some(ignored)}.")
    return found


def _listed(document: dict[str, Any], workspace: Path | None) -> dict[str, Any]:
    """The servers by name, as they are written."""
    listed = next(filter(None, (_at(document, path) for path in _SECTIONS)), {})
    # ~/.claude.json also has servers for each project.
    listed = listed | _at(document, ("projects", str(workspace), "mcpServers"))
    if listed:
        return _without_comments(listed)
    # A plugin's .mcp.json has its servers at the top, and nothing else.
    bare = _without_comments(document)
    if all(isinstance(each, dict) for each in bare.values()) and any(
        _with_our_keys(each).keys() & _KEYS for each in bare.values()
    ):
        return bare
    return {}


def _without_comments(listed: dict[str, Any]) -> dict[str, Any]:
    return {
        name: each
        for name, each in listed.items()
        if isinstance(each, dict) or not name.startswith(("_", "$", "//"))
    }


def _at(document: Any, path: tuple[str, ...]) -> dict[str, Any]:
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def _with_our_keys(theirs: dict[str, Any]) -> dict[str, Any]:
    if isinstance(zeds := theirs.get("command"), dict):
        theirs = theirs | {"command": zeds.get("path"), "args": zeds.get("args")}
        theirs["env"] = zeds.get("env")
    fields = {
        _OUR_NAMES.get(key, key): each.strip() if isinstance(each, str) else each
        for key, each in theirs.items()
        if each not in (None, "", [], {})
    }
    match fields.get("command"), fields.get("args", []):
        case [program, *arguments], list(more):
            fields |= {"command": program, "args": [*arguments, *more]}
        # Some tools take a whole command line there. A path can have spaces in it.
        case str(line), [] if re.match(r"[\w.-]+ ", line):
            with suppress(ValueError):
                fields["command"], *fields["args"] = shlex.split(line)
    if isinstance(cwd := fields.get("cwd"), str) and not cwd.startswith(("/", "~", "${", "{")):
        fields["cwd"] = f"${{workspaceFolder}}/{cwd}".removesuffix("/.")
    return fields


def _unusable(fields: dict[str, Any]) -> str:
    for key in ("type", "transport"):
        if other := _OTHER_TRANSPORTS.get(str(fields.get(key)).lower()):
            return f"it uses {other}, and not streamable HTTP"
    return "" if fields.keys() & _KEYS else "it has neither a command nor a url"


def _name_for(given: str) -> str:
    words = re.sub(r"[^a-z0-9_-]+|[_-]{2,}", " ", given.lower()).split()
    return "-".join(filter(None, (word.strip("_-") for word in words)))[:MAX_NAME].rstrip("_-")


def _some(names: Collection[str]) -> str:
    return ", ".join(repr(name[:80]) for name in sorted(names)[:10])
