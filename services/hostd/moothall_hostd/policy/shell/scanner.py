"""Cuts a command into phrases, keywords and operators.

tree-sitter-bash is not given the raw text, because it misreads some without an error: it joins
a line that starts with a backslash to the one before, ends a here-document at an indented
delimiter, and misses backticks in several places.
"""

import re
from dataclasses import dataclass, field

from moothall_hostd.policy.shell.quoting import Findings, PartialWord, WordReader
from moothall_hostd.policy.shell.syntax import Phrase, Redirect, Script, Unreadable, Word

ARITHMETIC = "((w))"
CASE_ENDS = (";;", ";&", ";;&")
_KEYWORDS = {
    *("if", "then", "elif", "else", "fi", "while", "until", "for", "select", "in", "do", "done"),
    *("case", "esac", "function", "{", "}", "!", "[["),
}
_BEFORE_A_NAME = ("for", "select", "case", "function", "in")
_AFTER_A_NAME = {"for": ("in", "do"), "select": ("in", "do"), "case": ("in",), "function": ("{",)}
_BLANKS = re.compile(r"(?:[ \t]|\\\n)*+(?:#[^\n]*+)?")
_OPERATOR = re.compile(r";;&|;;|;&|&&|\|\||\|&|[;&|()\n]")
_REDIRECT = re.compile(r"&>>?|<<<|<<-?|<[&>]|>[>&|]|[<>](?!\()")
_DESCRIPTOR = re.compile(r"[0-9]+|\{\w+\}")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*+(?:\[.*\])?\+?=", re.ASCII)
_OPEN_SUBSCRIPT = re.compile(r"[A-Za-z_]\w*+\[[^\]]*+", re.ASCII)
_LINE = re.compile(r"([^\n]*+)\n?")
_CONTINUED_LINE = re.compile(r"((?:[^\n\\]|\\.?)*+)\n?", re.DOTALL)


def scan(text: str) -> Findings:
    """What came before a mistake is kept, since bash runs a line before it reads the next."""
    findings = Findings()
    try:
        _Scanner(text, findings).script()
    except Unreadable as error:
        findings.unclear.insert(0, str(error))
    return findings


@dataclass
class _Level:
    """One script, while it is being read."""

    units: Script = field(default_factory=list)
    parentheses: int = 0
    cases: int = 0
    documents: list[tuple[Redirect, bool]] = field(default_factory=list)
    """Here-documents that start on the next line, each with whether it is quoted."""

    def phrase(self) -> Phrase:
        if not self.units or not isinstance(last := self.units[-1], Phrase):
            self.units.append(last := Phrase())
        return last

    def starts_command(self) -> bool:
        last = self.units[-1] if self.units else ""
        return isinstance(last, str) and last not in _BEFORE_A_NAME

    def is_timing(self) -> bool:
        """Whether only bash's own `time` has come, which may stand before a compound command."""
        last = self.units[-1] if self.units else ""
        return (
            isinstance(last, Phrase)
            and len(last.words) < 3
            and [word.text for word in last.words] in (["time"], ["time", "-p"])
        )

    def takes_keyword(self, word: str) -> bool:
        if self.starts_command():
            return True
        before = self.units[-2] if len(self.units) > 1 else ""
        if isinstance(self.units[-1], Phrase) and isinstance(before, str):
            return word in _AFTER_A_NAME.get(before, ())
        return word == "esac" and self.units[-3:-2] == ["case"]


class _Scanner(WordReader):
    def script(self, *, closed: bool = False) -> None:
        level = _Level()
        self.findings.scripts.append(level.units)
        with self.deeper():
            while self.take(_BLANKS) and self.peek():
                if closed and not (level.parentheses or level.cases) and self.skip(")"):
                    closed = False
                    break
                self._token(level, closed)
        if closed:
            raise Unreadable("A substitution is never closed.")
        if level.documents:
            raise Unreadable("A here-document has no body.")

    def _token(self, level: _Level, closed: bool) -> None:
        if self.peek() == "(" and level.is_timing():
            level.units.append(";")
        after_for = level.units[-1:] == ["for"]
        if (after_for or level.starts_command()) and self.arithmetic():
            level.units.append("((;;))" if after_for else ARITHMETIC)
        elif found := self.take(_REDIRECT):
            self._redirect(level, "", found[0])
        elif found := self.take(_OPERATOR):
            self._operator(level, found[0], closed)
        else:
            self._word(level)

    def _operator(self, level: _Level, operator: str, closed: bool) -> None:
        level.units.append(operator)
        if operator == "(":
            level.parentheses += 1
        elif operator == ")":
            level.parentheses = max(level.parentheses - 1, 0)
        elif operator in CASE_ENDS and not level.cases:
            self.findings.unclear.append(f"It has `{operator}` outside a `case`.")
        elif operator == "\n":
            for redirect, quoted in level.documents:
                redirect.target = self._document(redirect, quoted, closed)
            level.documents.clear()

    def _word(self, level: _Level) -> None:
        partial = self.read_word()
        outline = partial.outline()
        if (
            self.peek() in ("<", ">")
            and _DESCRIPTOR.fullmatch(outline)
            and (found := self.take(_REDIRECT))
        ):
            self._redirect(level, outline, found[0])
            return
        if outline in _KEYWORDS:
            if level.is_timing():
                level.units.append(";")
            if level.takes_keyword(outline):
                self._keyword(level, outline)
                return
        phrase, assigns = level.phrase(), _ASSIGNMENT.match(outline)
        if assigns and assigns.end() == len(outline) and self.skip("("):
            for element in self._words_until(")"):
                partial.expansion(element.text + " ", splits=False)
        if not phrase.words and _OPEN_SUBSCRIPT.fullmatch(outline):
            self.findings.unclear.append("It has an array subscript that is hard to follow.")
        (phrase.assignments if assigns and not phrase.words else phrase.words).append(
            partial.word()
        )

    def _keyword(self, level: _Level, keyword: str) -> None:
        if keyword == "[[":
            # An expansion, so that no rule takes the test for a simple command.
            level.phrase().words += [Word("[["), *self._words_until("]]"), Word("]]", expands=True)]
            return
        if keyword == "do" and level.units and isinstance(level.units[-1], Phrase):
            level.units.append(";")
        level.units.append(keyword)
        level.cases = max(level.cases + (keyword == "case") - (keyword == "esac"), 0)

    def _words_until(self, closer: str) -> list[Word]:
        """An array or a `[[` test, in which operators separate no commands."""
        words: list[Word] = []
        while self.take(_BLANKS) and self.peek():
            partial = self.read_word()
            if partial.outline() == closer:
                return words
            if partial.outline():
                words.append(partial.word())
            elif self.skip(closer):
                return words
            elif self.peek() == ";" or self.peek(2) in ("(#", "|#"):
                break
            else:
                self.at += 1
        raise Unreadable(f"The closing `{closer}` cannot be found.")

    def _redirect(self, level: _Level, descriptor: str, operator: str) -> None:
        self.take(_BLANKS)
        # In `>&-rm`, the dash is a word by itself.
        if operator in (">&", "<&") and self.skip("-"):
            level.phrase().redirects.append(Redirect(descriptor, operator, Word("-")))
            return
        partial = self.read_word()
        if not partial.outline():
            raise Unreadable(f"Nothing follows `{operator}`.")
        redirect = Redirect(descriptor, operator, partial.word())
        level.phrase().redirects.append(redirect)
        if operator in ("<<", "<<-"):
            if redirect.target.expands or "$" in redirect.target.text:
                raise Unreadable("A here-document's delimiter is not a plain word.")
            level.documents.append((redirect, '"' in partial.outline()))

    def _document(self, redirect: Redirect, quoted: bool, closed: bool) -> Word:
        delimiter, lines = redirect.target.text, []
        while self.peek() and (found := self.take(_LINE if quoted else _CONTINUED_LINE)):
            line = found[1].replace("\\\n", "")
            if redirect.operator == "<<-":
                line = line.lstrip("\t")
            if line == delimiter:
                break
            if closed and line.startswith(delimiter) and ")" in line:
                raise Unreadable("It is unclear where a here-document ends.")
            lines.append(line + "\n")
        else:
            self.findings.unclear.append("A here-document is never closed.")
        if quoted:
            return Word("".join(lines))
        body = PartialWord()
        _Scanner("".join(lines), self.findings, self.depth).expanded(body, closed=False)
        return body.word()
