"""The kinds of rule: `write:` and a glob, `mcp:` and a tool, or the words of a command."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

import re2
from pathspec import GitIgnoreSpec

from moothall.errors import Invalid
from moothall_hostd.policy.protected import folded
from moothall_hostd.policy.shell.rule import MAX_RULE_CHARACTERS, Rule, names_a_kind, parse_rule
from moothall_hostd.policy.shell.syntax import shown

WRITE = "write:"
MCP = "mcp:"
_BRACES = re.compile(r"(?<!\\)\{")


@dataclass(frozen=True)
class Glob:
    """A pattern for paths, read as in a .gitignore. Paths are relative to the workspace."""

    text: str
    _exact: GitIgnoreSpec = field(compare=False)
    _folded: GitIgnoreSpec = field(compare=False)

    @classmethod
    def parse(cls, given: str) -> "Glob":
        text = re.sub(r"^\./", "/", given.strip())
        plain = text.isprintable() and 0 < len(text) <= MAX_RULE_CHARACTERS - len(WRITE)
        if (
            plain
            and text[0] not in "!#~"
            and not _BRACES.search(text)
            and ".." not in text.split("/")
        ):
            try:
                exact, blind = (
                    GitIgnoreSpec.from_lines([each], backend="re2") for each in (text, folded(text))
                )
                if all(pattern.include for pattern in exact.patterns):
                    return cls(text, exact, blind)
            except (ValueError, re.error, re2.error):
                pass
        raise Invalid(
            f"{shown(given)} is not a glob for files in the workspace. Write one as in a "
            ".gitignore, such as `docs/**` or `*.sql`, with no `!`, `~` or braces.",
            reason="bad_rule",
        )

    def within(self, root: str) -> "Glob":
        """One that spells out the workspace's own path means what follows that."""
        spelled = root and self.text.startswith(f"{root}/")
        return Glob.parse(self.text.removeprefix(root)) if spelled else self

    def matches(self, path: str) -> bool:
        return self._exact.match_file(path)

    def may_match(self, path: str) -> bool:
        """As a case-blind disk would have it."""
        return self.matches(path) or self._folded.match_file(folded(path))


@dataclass(frozen=True)
class McpRule:
    """A rule that names one tool of an MCP server, or all of them."""

    text: str

    @classmethod
    def parse(cls, text: str) -> "McpRule":
        found = re.fullmatch(r"([A-Za-z0-9_-]+)/(\*|[^*]+)", text.strip())
        if not found or not found[2].isprintable():
            raise Invalid(
                "A rule about MCP is mcp:SERVER/TOOL, or mcp:SERVER/* for all its tools.",
                reason="bad_rule",
            )
        return cls(f"{MCP}{found[1].lower()}/{found[2]}")

    def matches(self, subject: str) -> bool:
        server = subject.partition("/")[0]
        return self.text in (MCP + subject, f"{MCP}{server}/*")


AnyRule = Rule | Glob | McpRule


@lru_cache(maxsize=4096)
def parse(text: str) -> AnyRule:
    """Any kind of rule. Raises `Invalid`."""
    text = text.lstrip("\ufeff \t")
    if text.lower().startswith(WRITE):
        return Glob.parse(text[len(WRITE) :])
    if text.lower().startswith(MCP):
        return McpRule.parse(text[len(MCP) :])
    if names_a_kind(text):
        raise Invalid(
            f"The rule {shown(text)} would never match. A rule is the words of a command, "
            "`write:` and a glob, or `mcp:` and a tool. To keep a file from being read, use "
            "--protect.",
            reason="bad_rule",
        )
    return parse_rule(text)


def spelling(text: str) -> str:
    rule = parse(text)
    return WRITE + rule.text if isinstance(rule, Glob) else rule.text


def rule_for_file(path: str) -> str:
    """The rule that covers this one path, or "" if none can."""
    text = "/" + re.sub(r"[][*?{\\]", r"\\\g<0>", path)
    try:
        return WRITE + text if Glob.parse(text).matches(path) else ""
    except Invalid:
        return ""


def rule_for_tool(subject: str) -> str:
    """For that tool alone, if its name can be spelled in a rule."""
    is_plain = subject.isprintable() and "*" not in subject and subject == subject.strip()
    return MCP + subject if is_plain else ""
