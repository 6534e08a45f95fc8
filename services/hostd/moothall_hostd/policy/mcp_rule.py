"""A rule about an MCP server's tools: `mcp:SERVER/TOOL`, or `mcp:SERVER/*` for all of them."""

import re
from dataclasses import dataclass

from moothall.errors import Invalid

MCP = "mcp:"


@dataclass(frozen=True)
class McpRule:
    """A rule that names one tool of an MCP server, or all of them."""

    server: str
    tool: str

    @classmethod
    def parse(cls, text: str) -> "McpRule":
        found = re.fullmatch(r"([A-Za-z0-9_-]+)/(\*|[^*]+)", text.strip())
        if not found or not found[2].isprintable():
            raise Invalid(
                "A rule about MCP is mcp:SERVER/TOOL, or mcp:SERVER/* for all its tools.",
                reason="bad_rule",
            )
        return cls(found[1].lower(), found[2])

    @property
    def text(self) -> str:
        return f"{MCP}{self.server}/{self.tool}"

    def matches(self, subject: str) -> bool:
        server, _, tool = subject.partition("/")
        return server == self.server and self.tool in ("*", tool)


def rule_for_tool(subject: str) -> str:
    """For that tool alone, if its name can be spelled in a rule."""
    is_plain = subject.isprintable() and "*" not in subject and subject == subject.strip()
    return MCP + subject if is_plain else ""
