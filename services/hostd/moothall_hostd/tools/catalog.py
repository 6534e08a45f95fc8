"""The tools as the model knows them. A class's docstring is its description."""

from abc import abstractmethod

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from moothall.v1.events_pb2 import ToolCall
from moothall_hostd.tools import reading, shell, writing
from moothall_hostd.tools.plan import Plan, ToolError
from moothall_hostd.tools.workspace import Workspace


class Tool(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @abstractmethod
    def plan(self, workspace: Workspace) -> Plan: ...


class Read(Tool):
    """Read a text file, a page at a time."""

    path: str = Field(max_length=4096)
    offset: int = Field(1, ge=1, description="The first line.")
    limit: int = Field(2000, ge=1, description="How many lines.")

    def plan(self, workspace: Workspace) -> Plan:
        return reading.read(workspace, self.path, self.offset, self.limit)


class Write(Tool):
    """Make a file, or replace all of it."""

    path: str = Field(max_length=4096)
    content: str

    def plan(self, workspace: Workspace) -> Plan:
        return writing.write(workspace, self.path, self.content)


class Edit(Tool):
    """Replace text in a file. `old` must occur exactly once."""

    path: str = Field(max_length=4096)
    old: str = Field(min_length=1)
    new: str

    def plan(self, workspace: Workspace) -> Plan:
        return writing.edit(workspace, self.path, self.old, self.new)


class Bash(Tool):
    """Run a command in the workspace. It gets no input, and what it leaves running is stopped."""

    command: str = Field(min_length=1, max_length=30_000)
    timeout_seconds: int = Field(120, ge=1, le=1800)

    def plan(self, workspace: Workspace) -> Plan:
        return shell.bash(workspace, self.command, self.timeout_seconds)


class Grep(Tool):
    """Search a file or folder for an RE2 regular expression, but not files that git ignores."""

    pattern: str = Field(max_length=1000)
    path: str = Field(".", max_length=4096)

    def plan(self, workspace: Workspace) -> Plan:
        return reading.grep(workspace, self.pattern, self.path)


class Glob(Tool):
    """List files by a pattern such as src/**/*.py. One with no slash matches at any depth."""

    pattern: str = Field(max_length=1000)

    def plan(self, workspace: Workspace) -> Plan:
        return reading.glob(workspace, self.pattern)


TOOLS: dict[str, type[Tool]] = {tool.__name__.lower(): tool for tool in Tool.__subclasses__()}


def plan(call: ToolCall, workspace: Workspace) -> Plan:
    """Check a call and work out what it would do. It changes nothing."""
    if call.tool not in TOOLS:
        raise ToolError(f"There is no tool {call.tool!r}. There are: {', '.join(TOOLS)}.")
    try:
        tool = TOOLS[call.tool].model_validate_json(call.arguments or "{}")
    except ValidationError as error:
        problems = "; ".join(
            f"{'.'.join(map(str, each['loc']))[:80] or 'arguments'}: {each['msg']}"
            for each in error.errors()[:10]
        )
        raise ToolError(f"Nothing ran, because the arguments are wrong ({problems}).") from None
    return tool.plan(workspace)
