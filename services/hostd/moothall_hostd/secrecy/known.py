"""Finds the values that are known to be secret, however they are commonly spelled."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote

import re2

from moothall_hostd.secrecy.finding import MARK_START, Found, last_word
from moothall_hostd.secrecy.json_guard import NUMBER_LETTERS

# At 12 bytes for an escaped character, a piece is still shorter than LONGEST.
_PIECE_CHARACTERS = 1024
_SHORTEST_LINE = 8
_PUBLIC_LINE = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]+-----|Proc-Type: .*|\W*")
_PLACEHOLDER = re.compile(
    r"\$\{.*\}|\$[A-Z_]+|(?i:\$[a-z_]*(?:pass|pw|token|secret|key)[a-z_]*)|\$\(.*\)"
    r"|[#%]?\{[\w.\[\]{} ]*\}|<[\w -]+>|%s|%\(\w+\)s|%[A-Z_]+%|(?i:[x*.]+"
    r"|(?:(?:your|my|the|db|api|test|dummy|fake|example)[_-]?){0,3}"
    r"(?:pass(?:word|wd)?|pwd?|secret|token|key)(?:[_-]here)?"
    r"|change[_-]?(?:me|it|this)|placeholder|not[_-]needed|redacted|undefined|required|optional"
    r"|disabled|postgres|localhost|development|production|lm-studio|sk-no-key-required)"
)


def is_placeholder(value: str) -> bool:
    """Whether it only stands for a secret, as `${PASSWORD}` and `changeme` do."""
    return bool(_PLACEHOLDER.fullmatch(value))


def is_worth_hiding(value: str) -> bool:
    """A short or stock value turns up in ordinary text, where a mark would only give it away."""
    shortest = 8 if value.isalpha() or value.isdigit() else 6
    return len(value) >= shortest and not is_placeholder(value)


def spellings(value: str) -> Iterator[bytes]:
    """The value and each of its lines: as they are, inside a JSON string, and inside a URL."""
    lines = [line.strip() for line in value.splitlines()]
    parts = [value]
    if len(lines) > 1:
        parts += [
            line
            for line in lines
            if len(line) >= _SHORTEST_LINE
            and is_worth_hiding(line)
            and not _PUBLIC_LINE.fullmatch(line)
        ]
    for part in parts:
        count = -(-len(part) // _PIECE_CHARACTERS)
        for index in range(count):
            piece = part[len(part) * index // count : len(part) * (index + 1) // count]
            escaped = json.dumps(piece)[1:-1]
            for each in (
                piece,
                escaped,
                escaped.replace("/", r"\/"),
                json.dumps(piece, ensure_ascii=False)[1:-1],
                json.dumps(escaped)[1:-1],
                quote(piece, safe="", errors="replace"),
            ):
                yield each.encode(errors="surrogatepass")


class KnownValues:
    """It never changes, so threads can share it."""

    def __init__(self, marks: Mapping[bytes, bytes], other_marks: Iterable[bytes]) -> None:
        # Our own marks are passed over, so that a second redaction changes nothing.
        own = {*marks.values(), *other_marks}
        leads = {b""} | {
            spelling[:cut]
            for spelling in marks
            if (cut := spelling.rfind(b"[")) > 0 and MARK_START.startswith(spelling[cut:])
        }
        self._marks: dict[bytes, bytes | None] = {**marks}
        self._marks |= {lead + mark: None for lead in leads for mark in own}
        self._sorted = sorted(self._marks)
        self._longest = max(map(len, self._sorted))
        self._openings = {each[:length] for each in self._sorted for length in (1, 2)}
        options = re2.Options()
        options.encoding = re2.Options.Encoding.LATIN1
        options.longest_match = True
        options.log_errors = False  # Its messages quote the pattern.
        options.max_mem = 256 << 20
        self._search = re2.compile(b"|".join(map(re2.escape, self._sorted)), options).search
        # Or its cache would keep every earlier set of values.
        re2.purge()

    def find(self, text: bytes, at: int) -> Found | None:
        if match := self._search(text, at):
            return Found(match.start(), match.start(), match.end(), self._marks[match.group()])
        return None

    def unsettled(self, text: bytes, at: int) -> int:
        # What follows a number decides whether it is part of a longer one.
        number = len(text) - len(text[last_word(text, at, NUMBER_LETTERS) :].lstrip(b"eE.+"))
        for start in range(max(at, len(text) - self._longest), number):
            if text[start : start + 2] in self._openings:
                index = bisect_left(self._sorted, rest := text[start:])
                if index < len(self._sorted) and self._sorted[index].startswith(rest):
                    return start
        return number
