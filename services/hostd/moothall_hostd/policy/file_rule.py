"""Rules about files: `write:` and a glob, read as in a .gitignore."""

import re
from dataclasses import dataclass, field

import re2
from pathspec import GitIgnoreSpec

from moothall.errors import Invalid
from moothall_hostd.policy.protected import folded
from moothall_hostd.policy.shell.rule import MAX_RULE_CHARACTERS
from moothall_hostd.policy.shell.syntax import shown

WRITE = "write:"
_BRACES = re.compile(r"(?<!\\)\{")


@dataclass(frozen=True)
class Glob:
    """A pattern for paths, which are given relative to the workspace."""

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


def rule_for_file(path: str) -> str:
    """The rule that covers this one path, or "" if none can."""
    text = "/" + re.sub(r"[][*?{\\]", r"\\\g<0>", path)
    try:
        return WRITE + text if Glob.parse(text).matches(path) else ""
    except Invalid:
        return ""
