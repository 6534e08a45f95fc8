"""The tools that every room has. A class's docstring is its description."""

import asyncio
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from pydantic import Field

from moothall_hostd.errors import ToolError
from moothall_hostd.policy import actions
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.tools.files import reading, writing
from moothall_hostd.tools.files.spelling import find_path
from moothall_hostd.tools.plan import Permit, Plan, Result
from moothall_hostd.tools.shell import bash
from moothall_hostd.tools.spec import Arguments, ToolSpec, spec_of
from moothall_hostd.workspace.paths import Outside, Private
from moothall_hostd.workspace.private.files import is_within

_SHOWN_TO_ALL = "All that is read here is shown to everyone in the room."


class Tool(Arguments):
    """A built-in tool and the arguments of one call. Each subclass is offered by its own name."""

    @abstractmethod
    def plan(self, context: ToolContext) -> Plan: ...

    def on_closed_file(self, name: str) -> tuple[actions.FileAction, str]:
        """What it would do to a file that only the host can open, and a warning for the card."""
        return actions.Read(name), _SHOWN_TO_ALL


class Read(Tool):
    """Read a text file, a page at a time."""

    path: str = Field(max_length=4096)
    offset: int = Field(1, ge=1, description="The first line.")
    limit: int = Field(2000, ge=1, description="How many lines.")

    def plan(self, context: ToolContext) -> Plan:
        context.scan.learn_if_private(real := find_path(context.workspace, self.path))
        name = context.workspace.show(real)
        return reading.page_of(real, name, context.masker_for(real), self.offset, self.limit)


class Write(Tool):
    """Make a file, or replace one that you have read whole in an earlier turn."""

    path: str = Field(max_length=4096)
    content: str

    def plan(self, context: ToolContext) -> Plan:
        return writing.write(context, self.path, self.content)

    def on_closed_file(self, name: str) -> tuple[actions.FileAction, str]:
        diff = writing.reviewable_diff(name, None, self.content.encode())
        return actions.Write(name, diff), "If the file exists, this replaces all of it."


class Edit(Tool):
    """Replace text in a file. `old` must occur exactly once."""

    path: str = Field(max_length=4096)
    old: str = Field(min_length=1)
    new: str

    def plan(self, context: ToolContext) -> Plan:
        context.scan.learn_if_private(find_path(context.workspace, self.path, writing=True))
        return writing.edit(context, self.path, self.old, self.new)

    def on_closed_file(self, name: str) -> tuple[actions.FileAction, str]:
        diff = writing.reviewable_diff(name, f"{self.old}\n".encode(), f"{self.new}\n".encode())
        return actions.Write(name, diff), "The diff shows the replaced text alone, not its place."


class Bash(Tool):
    """Run a command in the workspace. It gets no input, and what it leaves running is stopped."""

    command: str = Field(min_length=1, max_length=30_000)
    timeout_seconds: int = Field(120, ge=1, le=1800)
    network: bool = Field(
        False,
        description="Whether it needs more than HTTP and HTTPS, such as SSH or the host's ports. "
        "A sandbox has those two through a proxy, which asks the host for each name. "
        "In a copy of the project it never has more.",
    )
    private_files: list[str] = Field(
        [],
        max_length=20,
        description="Files or folders that git ignores and it needs. A sandbox may hide them.",
    )

    def plan(self, context: ToolContext) -> Plan:
        private = _private_among(self.private_files, context)
        if private:
            context = context.for_tainted_run(private)
        plan = bash.bash(context, self.command, self.timeout_seconds, self.network)
        warnings = (_opens_private(private), _SHOWN_TO_ALL) if private else ()
        return replace(plan, action=replace(plan.action, private=private), warnings=warnings)


class Grep(Tool):
    """Search a file or folder for an RE2 regular expression, but not files that git ignores."""

    pattern: str = Field(max_length=1000)
    path: str = Field(".", max_length=4096)

    def plan(self, context: ToolContext) -> Plan:
        context.scan.learn_if_private(start := find_path(context.workspace, self.path))
        return reading.grep(context.workspace, context.masker_for, self.pattern, start)


class Glob(Tool):
    """List files by a pattern such as src/**/*.py. One with no slash matches at any depth."""

    pattern: str = Field(max_length=1000)
    path: str = Field(".", max_length=4096, description="The folder to look in.")

    def plan(self, context: ToolContext) -> Plan:
        return reading.glob(context.workspace, self.pattern, self.path)


_READING_TOOLS = (Read, Grep, Glob)
_FILE_TOOLS = (*_READING_TOOLS, Write, Edit)


@cache
def built_in_tools() -> tuple[ToolSpec, ...]:
    return tuple(
        replace(
            spec_of(kind.__name__.lower(), kind, _plan),
            read_only=kind in _READING_TOOLS,
            needs_secret_scan=kind not in _FILE_TOOLS,
            works_on_project=True,
        )
        for kind in Tool.__subclasses__()
    )


def _plan(tool: Tool, context: ToolContext) -> Plan:
    try:
        return tool.plan(context)
    except (Outside, Private) as closed:
        return _opening(tool, context, closed)


def _opening(tool: Tool, context: ToolContext, closed: Outside | Private) -> Plan:
    """For a path that only the host can open.

    Everyone sees a card, so this one is made from the arguments and reads nothing.
    """
    workspace = context.workspace
    action, warning = tool.on_closed_file(name := workspace.show(closed.real))
    if isinstance(closed, Private):
        action, opens = replace(action, private=(name,)), _opens_private([name])
        opened = context.for_tainted_run([name])
    else:
        action = replace(action, folder=workspace.show(closed.folder))
        access = "to read" if action.read_only else "to read and write"
        opens = f"This opens {action.folder}, outside the workspace, {access}, for this one call."
        opened = replace(context, workspace=workspace.with_open(closed.folder))

    def is_current() -> bool:
        try:
            tool.plan(context)
        except (Outside, Private) as now:
            return now.real == closed.real
        return False

    async def run(permit: Permit) -> Result:
        return await (await asyncio.to_thread(tool.plan, opened)).run(permit)

    return Plan(replace(action, root=str(workspace.origin)), run, is_current, (opens, warning))


def _private_among(paths: Sequence[str], context: ToolContext) -> tuple[str, ...]:
    """Those that are private to this run, or are folders that hold private files."""
    workspace, names = context.workspace, set()
    for path in paths if workspace.tainted else ():
        try:
            name = workspace.show(find_path(workspace, path))
            if any(is_within(each, {name}) for each in context.scan.latest.private):
                names.add(name)
        except Private as closed:
            names.add(workspace.show(closed.real))
        except Outside as error:
            raise ToolError(str(error)) from None
    return tuple(sorted(names))


def _opens_private(names: Sequence[str]) -> str:
    return f"This opens what is private, for this one call: {', '.join(names)}."
