"""The ids of a workspace's secret files in git, by path.

They outlast the room, because a command can record a secret's id under another name.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from moothall.errors import Denied
from moothall.state.home import private_folder, write_private
from moothall_hostd.workspace.host_paths import exists, workspace_digest

FORMAT = 1


def load(state: Path, workspace: Path) -> dict[str, set[str]]:
    if not exists(file := _file(state, workspace)):
        return {}
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        if (stored := json.loads(file.read_text()))["format"] == FORMAT:
            return {name: set(ids) for name, ids in stored["files"].items()}
    raise Denied(f"{file} is damaged, or is from a newer Moothall. The host can delete it.")


def save(state: Path, workspace: Path, known: Mapping[str, set[str]]) -> None:
    files = {name: sorted(ids) for name, ids in known.items()}
    write_private(_file(state, workspace), json.dumps({"format": FORMAT, "files": files}))


def _file(state: Path, workspace: Path) -> Path:
    name = workspace_digest(workspace)
    return private_folder(state, "withheld") / f"{name}.json"
