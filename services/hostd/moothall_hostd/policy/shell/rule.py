"""A rule for commands: whole shell words, and perhaps a final `*`."""

import re
import shlex
from dataclasses import dataclass

from moothall.errors import Invalid, storable
from moothall_hostd.policy.shell.scanner import scan
from moothall_hostd.policy.shell.syntax import Phrase, Word, shown

MAX_RULE_CHARACTERS = 1000
_ANY = Word("*", pattern=True, splits=True)


@dataclass(frozen=True)
class Rule:
    """An allow or deny rule for shell commands: whole words, and perhaps any more after them."""

    words: tuple[Word, ...]
    open_ended: bool

    @property
    def text(self) -> str:
        """The one spelling of the rule, which parses back to it."""
        words = [_spelled(word) for word in self.words]
        if words[0] == self.words[0].text and (
            names_a_kind(words[0]) or _only_phrase(words[0]) != Phrase([self.words[0]])
        ):
            # Bare, it would be another kind of rule, a keyword or an assignment.
            words[0] = f"'{words[0]}'"
        return " ".join(words) + (" *" if self.open_ended else "")

    def __str__(self) -> str:
        return self.text

    def allows(self, command: Phrase) -> bool:
        words = command.words[: len(self.words)] if self.open_ended else command.words
        return tuple(words) == self.words


def names_a_kind(text: str) -> bool:
    """Whether it starts as `write:` does, and so is not about a program."""
    return bool(re.match(r"[A-Za-z]+:", text))


def parse_rule(text: str) -> Rule:
    def invalid(problem: str) -> Invalid:
        return Invalid(
            f"The rule {shown(text)} {problem}. Write whole words, with a final ` *` for any "
            "further arguments, as in `git status *`.",
            reason="bad_rule",
        )

    if len(text) > MAX_RULE_CHARACTERS:
        raise invalid(f"is longer than {MAX_RULE_CHARACTERS:,} characters")
    if "\0" in text or storable(text) != text:
        raise invalid("holds a character that no command can")
    if not (trimmed := text.lstrip("\ufeff \t\r\n").rstrip("\r\n")):
        raise invalid("is empty")
    phrase = _only_phrase(trimmed)
    if phrase is None or phrase.redirects or phrase.assignments:
        raise invalid("is not one simple command")
    open_ended = phrase.words[-1] == _ANY
    words = phrase.words[:-1] if open_ended else phrase.words
    if not words or not words[0].name:
        raise invalid("names no program")
    for word in words:
        if word.expands:
            raise invalid("holds a variable or a substitution")
        if word.pattern:
            raise invalid(f"has the pattern {shown(word.text)}, which must be quoted to be literal")
    rule = Rule(tuple(words), open_ended)
    if len(rule.text) > MAX_RULE_CHARACTERS:
        raise invalid(f"is longer than {MAX_RULE_CHARACTERS:,} characters once it is quoted")
    return rule


def _only_phrase(text: str) -> Phrase | None:
    findings = scan(text)
    match findings.scripts[0]:
        case [Phrase() as phrase] if not findings.unclear:
            return phrase
    return None


def _spelled(word: Word) -> str:
    if not word.home:
        return shlex.quote(word.text)
    user, slash, rest = word.text[1:].partition("/")
    return "~" + (user and shlex.quote(user)) + slash + (rest and shlex.quote(rest))
