"""The pieces of a shell command, and what is found in one."""

from dataclasses import dataclass, field

from moothall.errors import storable
from moothall_hostd.policy.protected import folded

MAX_DEPTH = 40
TOO_DEEP = "It is nested too deeply to follow."


class Unreadable(Exception):
    """A shell command cannot be read any further. The message is a sentence for the host."""


@dataclass(frozen=True, slots=True)
class Word:
    """One word of a shell command, and what the shell may do to it."""

    text: str
    """Without its quotes. A plain variable stays as written, and other expansions become `$_`."""
    expands: bool = False
    """It holds a variable or a substitution."""
    pattern: bool = False
    """It holds an unquoted glob or brace expansion."""
    splits: bool = False
    """It may become any number of words."""
    home: bool = False
    """It starts with an unquoted tilde."""

    @property
    def literal(self) -> bool:
        return not (self.expands or self.pattern)

    @property
    def name(self) -> str:
        """As a program: its base name, folded, since on macOS `RM` runs rm."""
        return folded(self.text.rpartition("/")[2])


@dataclass(slots=True)
class Redirect:
    """A redirection of a shell command's input or output."""

    descriptor: str
    operator: str
    target: Word
    """For a here-document, its body."""


@dataclass(slots=True)
class Phrase:
    """What stands between operators and keywords: mostly a simple command."""

    words: list[Word] = field(default_factory=list)
    assignments: list[Word] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.words[0].name if self.words else ""

    @property
    def arguments(self) -> list[str]:
        return [word.text for word in self.words[1:]]


# Phrases, with the operators and keywords between them.
Script = list[Phrase | str]


@dataclass
class FoundCommands:
    """Every command that a text would run, and why there may be more."""

    commands: list[Phrase] = field(default_factory=list)
    """At every level. A wrapper and what it runs are one each."""
    wrappers: list[Phrase] = field(default_factory=list)
    launchers: list[Phrase] = field(default_factory=list)
    functions: set[str] = field(default_factory=set)
    scripts: list[Script] = field(default_factory=list)
    """The outermost comes first."""
    unclear: list[str] = field(default_factory=list)
    """Why there may be more commands than those."""


def shown(text: str) -> str:
    """Part of a command, as a reason quotes it."""
    return "`" + storable(text if len(text) <= 80 else text[:77] + "...") + "`"
