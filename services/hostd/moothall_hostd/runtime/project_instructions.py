"""The project's AGENTS.md, which the model reads and the policy does not."""

from typing import BinaryIO

from moothall.errors import MoothallError
from moothall_hostd.errors import ToolError
from moothall_hostd.models.model import ProjectInstructions
from moothall_hostd.redaction.finders.finder import LONGEST
from moothall_hostd.redaction.redactor import Masker
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.tools.files.text_file import as_utf8, open_file
from moothall_hostd.workspace.ignored import IgnoreError, ignored_among
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.private.files import is_within

MAX_CHARACTERS = 32_000
NAME = "AGENTS.md"


def read_instructions(
    tools: ToolContext, max_characters: int, *, tainted: bool = False
) -> list[ProjectInstructions]:
    """One or none. It blocks."""
    try:
        workspace = (tools.for_tainted_run() if tainted else tools).workspace
        if not (name := _name_in(workspace)):
            return []
        with open_file(real := workspace.resolve(name)) as file:
            return instructions_from(file, tools.masker_for(real), max_characters)
    except (ToolError, OSError) as error:
        return unreadable(error.strerror if isinstance(error, OSError) else error)


def read_unscanned_instructions(
    tools: ToolContext, max_characters: int
) -> list[ProjectInstructions]:
    """For a tainted run, where the latest scan may be too old to say that the file is private."""
    workspace = tools.workspace
    try:
        if name := _name_in(workspace):
            path = workspace.show(workspace.resolve(name))
            is_shared = is_within(path, tools.scan.private_files.project.read().shared)
            if not is_shared and ignored_among(workspace.root, workspace.git, [path]):
                return []
    except (ToolError, OSError, IgnoreError, MoothallError) as error:
        return unreadable(error)
    return read_instructions(tools, max_characters, tainted=True)


def instructions_from(
    file: BinaryIO, masker: Masker, max_characters: int
) -> list[ProjectInstructions]:
    limit = min(max_characters, MAX_CHARACTERS)
    text = as_utf8(file).read(4 * limit + LONGEST).decode("utf-8-sig", errors="replace")
    text = masker.redact(text.replace("\r\n", "\n"))
    if len(text) > limit:
        text = f"{text[:limit]}\n[It goes on. Read the file for the rest.]"
    return [ProjectInstructions(text)] if text.strip() else []


def unreadable(cause: object) -> list[ProjectInstructions]:
    return [ProjectInstructions(f"[{NAME} cannot be read. Tell the host why: {cause}]")]


def _name_in(workspace: Workspace) -> str:
    names = (x.name for x in workspace.root.iterdir() if x.name.lower() == NAME.lower())
    return min(names, default="")
