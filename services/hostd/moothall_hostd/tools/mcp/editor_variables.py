"""Fills in the variables that only the tool behind an imported file would know.

They are filled once, at the import. Filled when a server starts, `${workspaceFolder}/server.js`
would run whatever has that name in the workspace of each later room.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from moothall.errors import storable
from moothall.v1.mcp_pb2 import McpInput
from moothall_hostd.tools.mcp.entry import substituted

# opencode writes {env:NAME} and {file:PATH}, with no dollar sign.
_VARIABLE = re.compile(r"\$\{([^${}]+)\}|\{((?:env|file):[\w~./ -]+)\}")
_PROJECT = ("workspaceFolder", "workspaceRoot", "cwd", "CLAUDE_PROJECT_DIR")
_ASKED = ("input:", "user_config.", "config:", "command:", "file:", "workspaceFolder")
_SETTINGS_FOLDERS = (".claude-plugin", ".cursor", ".gemini", ".opencode", ".roo", ".vscode", ".zed")


class EditorVariables:
    """The values of an editor's variables, such as `${workspaceFolder}`, for one import."""

    def __init__(
        self, source: Path, workspace: Path | None, declared: object, answers: Mapping[str, str]
    ) -> None:
        """`declared` is the file's list of `inputs`, and `answers` has the host's values by id."""
        self._answers = answers
        self._declared: dict[str, dict[str, Any]] = {
            str(each.get("id")): each
            for each in (declared if isinstance(declared, list) else [])
            if isinstance(each, dict)
        }
        home = Path.home()
        folder = source.parent if source.is_absolute() else None
        if folder and folder.name in _SETTINGS_FOLDERS and folder.parent != home:
            folder = workspace = folder.parent
        self._known = {"userHome": str(home), "pathSeparator": os.sep, "/": os.sep}
        if workspace:
            self._known |= dict.fromkeys(_PROJECT, str(workspace))
            self._known["workspaceFolderBasename"] = workspace.name
        if folder:
            self._known["CLAUDE_PLUGIN_ROOT"] = str(folder)

    def fill(self, value: object, missing: dict[str, McpInput]) -> object:
        """Fills in a text, a list or an object. A variable with no value joins `missing`."""

        def replace(found: re.Match[str]) -> str:
            name = found[1] or found[2]
            if name in self._known:
                return self._known[name]
            if not (name.startswith(_ASKED) or name in (*_PROJECT, "CLAUDE_PLUGIN_ROOT")):
                # One of the host's environment, which is filled when the server starts.
                return found[0] if found[1] else f"${{{name.removeprefix('env:')}}}"
            wanted = self._question(name)
            if wanted.id not in self._answers:
                missing[wanted.id] = wanted
            return self._answers.get(wanted.id, "")

        return substituted(_VARIABLE, replace, value)

    def _question(self, name: str) -> McpInput:
        input_id = name.removeprefix("input:").removeprefix("user_config.")
        declared = self._declared.get(input_id)
        if declared is None:
            is_folder = name.startswith("workspace") or name in (*_PROJECT, "CLAUDE_PLUGIN_ROOT")
            return McpInput(id=storable(input_id), secret=not is_folder)
        return McpInput(
            id=storable(input_id),
            description=storable(str(declared.get("description") or ""))[:200],
            secret=bool(declared.get("password")),
            default_value=storable(str(declared.get("default") or ""))[:1000],
        )
