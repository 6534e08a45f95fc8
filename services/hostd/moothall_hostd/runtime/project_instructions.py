"""The project's AGENTS.md, which the model reads and the policy does not."""

from moothall_hostd.errors import ToolError
from moothall_hostd.models.model import ProjectInstructions
from moothall_hostd.redaction.finders.finder import LONGEST
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.tools.files.text_file import as_utf8, open_file

MAX_CHARACTERS = 32_000
_NAME = "AGENTS.md"


def read_instructions(
    tools: ToolContext, max_characters: int, *, tainted: bool = False
) -> list[ProjectInstructions]:
    """One or none. It blocks."""
    limit = min(max_characters, MAX_CHARACTERS)
    try:
        workspace = (tools.for_tainted_run() if tainted else tools).workspace
        names = sorted(x.name for x in workspace.root.iterdir() if x.name.lower() == _NAME.lower())
        if not names:
            return []
        with open_file(workspace.resolve(names[0])) as file:
            text = as_utf8(file).read(4 * limit + LONGEST).decode("utf-8-sig", errors="replace")
    except (ToolError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        return [ProjectInstructions(f"[{_NAME} cannot be read. Tell the host why: {cause}]")]
    text = tools.redactor.redact(text.replace("\r\n", "\n"))
    if len(text) > limit:
        text = f"{text[:limit]}\n[It goes on. Read the file for the rest.]"
    return [ProjectInstructions(text)] if text.strip() else []
