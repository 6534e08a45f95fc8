"""The one place where a tool is looked up, be it built in, an MCP server's, a skill's or A2A."""

from collections.abc import Callable, Sequence

from moothall_hostd.errors import ToolError
from moothall_hostd.tools.built_in import built_in_tools
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.tools.plan import Plan
from moothall_hostd.tools.spec import ToolSpec

ToolSource = Callable[[], Sequence[ToolSpec]]
"""Gives its tools as they are at that moment, since most can come and go."""


class ToolRegistry:
    """Every tool that the model may call: the built-in ones, then those of each source."""

    def __init__(self, *sources: ToolSource) -> None:
        self._sources: list[ToolSource] = [built_in_tools, *sources]

    def specs(self) -> list[ToolSpec]:
        return [spec for source in self._sources for spec in source()]

    def find(self, name: str) -> ToolSpec:
        """An unknown name gives a tool that cannot be planned, and says which there are."""
        specs = {spec.name: spec for spec in self.specs()}

        def missing(_arguments: str, _context: ToolContext) -> Plan:
            raise ToolError(f"There is no tool {name!r}. There are: {', '.join(specs)}.")

        return specs.get(name) or ToolSpec(name, "", {}, missing)
