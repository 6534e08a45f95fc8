"""Reads one word as bash does: its quotes, escapes and expansions."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from moothall_hostd.policy.shell.syntax import MAX_DEPTH, TOO_DEEP, Script, Unreadable, Word

_BARE = re.compile(r"[^ \t\n|&;()<>\\'\"`$]+")
_QUOTED = re.compile(r'[^\\"`$]+')
_ENCLOSED = re.compile(r"[^\\'\"`$()<>}]+")
_SINGLE = re.compile(r"'([^']*+)'")
_ANSI = re.compile(r"\$'((?:[^'\\]|\\.)*+)'", re.DOTALL)
_BACKTICKS = re.compile(r"`((?:[^`\\]|\\.)*+)`", re.DOTALL)
_VARIABLE = re.compile(r"\$(?:[A-Za-z_]\w*+|[\d@*#?$!-]|\{\w++\??\}|\{\w++:\?\})", re.ASCII)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|[0-7]{1,3}|.)", re.DOTALL)
_ESCAPES = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
_MAX_SECOND_READINGS = 8


@dataclass
class Findings:
    """What reading a text has turned up: the text itself and each substitution is a script."""

    scripts: list[Script] = field(default_factory=list)
    unclear: list[str] = field(default_factory=list)
    second_readings: int = 0


class PartialWord:
    """A word being read. Its outline is its unquoted text, with `"` for each other part."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._outline: list[str] = []
        self._expands = self._splits = False

    def bare(self, text: str) -> None:
        self._text.append(text)
        self._outline.append(text)

    def quoted(self, text: str) -> None:
        self._text.append(text)
        self._outline.append('"')

    def expansion(self, text: str = "$_", *, splits: bool) -> None:
        self.quoted(text)
        self._expands = True
        self._splits |= splits

    def outline(self) -> str:
        return "".join(self._outline)

    def word(self) -> Word:
        outline = self.outline()
        braced = outline.partition("{")[2].rpartition("}")[0]
        pattern = (
            "*" in outline
            or "?" in outline
            or "]" in outline.partition("[")[2]
            or "," in braced
            or ".." in braced
        )
        splits = self._splits or pattern
        return Word("".join(self._text), self._expands, pattern, splits, outline.startswith("~"))


class WordReader(ABC):
    """Reads shell words, with their quotes and expansions."""

    def __init__(self, text: str, findings: Findings, depth: int = 0) -> None:
        self.text, self.findings, self.depth = text, findings, depth
        self.at = 0

    @abstractmethod
    def script(self, *, closed: bool = False) -> None:
        """Read commands to the end, or with `closed` to a closing parenthesis."""

    @contextmanager
    def deeper(self) -> Iterator[None]:
        if self.depth >= MAX_DEPTH:
            raise Unreadable(TOO_DEEP)
        self.depth += 1
        yield
        self.depth -= 1

    def peek(self, count: int = 1) -> str:
        return self.text[self.at : self.at + count]

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def skip(self, *texts: str) -> bool:
        for text in texts:
            if self.text.startswith(text, self.at):
                self.at += len(text)
                return True
        return False

    def read_word(self) -> PartialWord:
        """The word that starts here. Its outline is empty if none does."""
        partial = PartialWord()
        while True:
            if found := self.take(_BARE):
                partial.bare(found[0])
            elif not self._special(partial):
                return partial

    def expanded(self, partial: PartialWord, *, closed: bool) -> None:
        """The inside of double quotes, or without `closed`, the body of a here-document."""
        escapable = '\\$`"' if closed else "\\$`"
        partial.quoted("")
        while character := self.peek():
            if found := self.take(_QUOTED):
                partial.quoted(found[0])
            elif closed and self.skip('"'):
                return
            elif character == "$":
                self._dollar(partial, quoted=True)
            elif character == "`":
                self._backticks(partial, escapable, quoted=True)
            elif not self.skip("\\\n"):
                self.at += 1
                if character == "\\" and self.peek() and self.peek() in escapable:
                    character = self.peek()
                    self.at += 1
                partial.quoted(character)
        if closed:
            raise Unreadable("A double quote is never closed.")

    def arithmetic(self) -> bool:
        """Read `((...))`, unless it turns out to be one subshell inside another."""
        start, known = self.at, len(self.findings.scripts)
        if not self.skip("(("):
            return False
        self._enclosed(")")
        if self.skip(")"):
            return True
        self.findings.second_readings += 1
        if self.findings.second_readings > _MAX_SECOND_READINGS:
            raise Unreadable(TOO_DEEP)
        self.at = start
        del self.findings.scripts[known:]
        return False

    def _special(self, partial: PartialWord) -> bool:
        """Read a quote, an escape or an expansion, if one starts here."""
        character = self.peek()
        if character == "\\":
            if not self.skip("\\\n"):
                partial.quoted(self.peek(2)[-1])
                self.at += len(self.peek(2))
        elif character == "'":
            partial.quoted(self._closed(_SINGLE, "A single quote"))
        elif self.skip('"', '$"'):
            self.expanded(partial, closed=True)
        elif self.peek(2) == "$'":
            self._ansi(partial)
        elif character == "$":
            self._dollar(partial, quoted=False)
        elif character == "`":
            self._backticks(partial, "\\$`", quoted=False)
        elif self.skip("<(", ">("):
            self.script(closed=True)
            partial.expansion(splits=False)
        else:
            return False
        return True

    def _closed(self, pattern: re.Pattern[str], what: str) -> str:
        if found := self.take(pattern):
            return found[1]
        raise Unreadable(f"{what} is never closed.")

    def _ansi(self, partial: PartialWord) -> None:
        def decode(found: re.Match[str]) -> str:
            escape = found[1]
            if escape in _ESCAPES:
                return _ESCAPES[escape]
            code = 0
            if escape[0] in "01234567":
                code = int(escape, 8)
            elif escape[1:]:
                code = int(escape[1:], 16)
            if 0 < code < 128:
                return chr(code)
            # The rest depend on the locale or on bash's version, or cut the word short.
            partial.expansion("", splits=False)
            return "$_"

        partial.quoted(_ESCAPE.sub(decode, self._closed(_ANSI, "A single quote")))

    def _backticks(self, partial: PartialWord, escapable: str, *, quoted: bool) -> None:
        inside = re.sub(
            r"(?s)\\(.)",
            lambda found: found[1] if found[1] in escapable else found[0].replace("\\\n", ""),
            self._closed(_BACKTICKS, "A backtick"),
        )
        type(self)(inside, self.findings, self.depth).script()
        partial.expansion(splits=not quoted)

    def _dollar(self, partial: PartialWord, *, quoted: bool) -> None:
        if found := self.take(_VARIABLE):
            partial.expansion(found[0], splits=not quoted or found[0] == "$@")
            return
        start = self.at = self.at + 1
        if self.peek(2) == "\\\n" or self.peek() == "[" or self.peek(2).rstrip(" \t\n|") == "{":
            self.findings.unclear.append("It uses a rare form of `$`.")
        if self.skip("{"):
            self._enclosed("}")
            if self.text.endswith("@P}", start, self.at):
                self.findings.unclear.append("It expands a variable as a prompt, which runs code.")
            partial.expansion(splits=not quoted or "@" in self.text[start : self.at])
        elif self.arithmetic():
            partial.expansion(splits=False)
        elif self.skip("("):
            self.script(closed=True)
            partial.expansion(splits=not quoted)
        else:
            partial.quoted("$")

    def _enclosed(self, closer: str) -> None:
        """The inside of `${...}` or of arithmetic, where only substitutions matter."""
        open_parentheses = 0
        with self.deeper():
            while character := self.peek():
                if character == closer and not open_parentheses:
                    self.at += 1
                    return
                if character == "'" or self.peek(2) == "$'":
                    self._special(part := PartialWord())
                    # Whether quotes protect anything here depends on what surrounds them.
                    if re.search(r"\$\(|`", part.word().text):
                        self.findings.unclear.append("It quotes a substitution in an expansion.")
                elif not self.take(_ENCLOSED) and not self._special(PartialWord()):
                    if closer == ")":
                        open_parentheses += (character == "(") - (character == ")")
                    self.at += 1
        raise Unreadable("An expansion or a parenthesis is never closed.")
