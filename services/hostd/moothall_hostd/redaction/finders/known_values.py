"""Finds the values that are known to be secret, however they are commonly spelled."""

import json
import re
import threading
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from itertools import compress, count
from os.path import commonprefix
from urllib.parse import quote

from moothall_hostd.redaction.finders.finder import MARK_START, Found, last_word
from moothall_hostd.redaction.json_guard import NUMBER_LETTERS
from moothall_hostd.redaction.strength import SHORTEST_DISTINCT, is_placeholder, is_plain

# At 12 bytes for an escaped character, a piece is still shorter than LONGEST.
_PIECE_CHARACTERS = 1024
_PUBLIC_LINE = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]+-----|Proc-Type: .*|\W*")
_BLOCK = 4
_HEAD = 2 * _BLOCK - 1
"""So many bytes hold a whole aligned block, wherever in a text they start."""
assert _HEAD <= SHORTEST_DISTINCT
_VISIBLE_ASCII = bytes(range(0x21, 0x7F))
_PLAIN_WORD = re.compile(rb"""[("'`*]{0,3}[A-Z]?[a-z]{0,14}[.,:;!?)"'`*]{0,3}""")


def is_worth_hiding(value: str) -> bool:
    """Whether it can be masked wherever it appears, without masking ordinary text."""
    return not is_plain(value) and not is_placeholder(value)


def parts_of(value: str) -> Iterator[str]:
    """The value, and each of its lines that is secret by itself. A long one comes in pieces."""
    parts = [value]
    if len(lines := [line.strip() for line in value.splitlines()]) > 1:
        parts += [x for x in lines if is_worth_hiding(x) and not _PUBLIC_LINE.fullmatch(x)]
    for part in parts:
        pieces = -(-len(part) // _PIECE_CHARACTERS)
        for index in range(pieces):
            yield part[len(part) * index // pieces : len(part) * (index + 1) // pieces]


def spellings(part: str) -> set[bytes]:
    """As it is, inside a JSON string, and inside a URL."""
    escaped = json.dumps(part)[1:-1]
    each = (
        part,
        escaped,
        escaped.replace("/", r"\/"),
        json.dumps(part, ensure_ascii=False)[1:-1],
        json.dumps(escaped)[1:-1],
        quote(part, safe="", errors="replace"),
    )
    return {spelling.encode(errors="surrogatepass") for spelling in each}


class KnownValues:
    """A growing set of byte strings to search for. Any thread may add to it or search with it.

    Nothing is compiled, so adding a value is quick however many there are. A search reads the text
    as four-byte blocks, and looks closer only around a block that is near the start of some value.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._marks: dict[bytes, bytes | None] = {}
        self._blocks: set[int] = set()
        self._heads: set[bytes] = set()
        self._sorted_by_first_byte: dict[int, list[bytes]] = {}
        self._longest = 0

    def add(self, value: bytes, mark: bytes | None) -> None:
        """A value with no mark is passed over, and so is any other value inside it."""
        with self._lock:
            if value in self._marks:
                return
            self._marks[value] = mark
            self._longest = max(self._longest, len(value))
            insort(self._sorted_by_first_byte.setdefault(value[0], []), value)
            self._heads.add(value[:_HEAD])
            self._blocks.update(_blocks_of(value, offset)[0] for offset in range(_BLOCK))

    def find(self, text: bytes, at: int) -> Found | None:
        for start in self._possible_starts(text, at):
            if value := self._longest_at(text, start):
                end = start + len(value)
                # A value that ends in "[" must not take the start of a mark that follows it.
                bracket = text.rfind(b"[", start + 1, end)
                if bracket > 0 and MARK_START.startswith(text[bracket:end]):
                    following = self._longest_at(text, bracket)
                    if following and not self._marks[following]:
                        continue
                return Found(start, start, end, self._marks[value])
        return None

    def unsettled(self, text: bytes, at: int) -> int:
        # What follows a number decides whether it is part of a longer one.
        held = len(text) - len(text[last_word(text, at, NUMBER_LETTERS) :].lstrip(b"eE.+"))
        # Holding back only true starts of secrets would show a watcher each next letter of one.
        if not _PLAIN_WORD.fullmatch(text, word := last_word(text, at, _VISIBLE_ASCII)):
            held = word
        starts = [
            *self._possible_starts(text, max(at, len(text) - self._longest)),
            *range(max(at, len(text) - _HEAD + 1), len(text)),
        ]
        return next((x for x in starts if x < held and self._begins_a_value(text[x:])), held)

    def _possible_starts(self, text: bytes, at: int) -> Iterator[int]:
        is_known = map(self._blocks.__contains__, _blocks_of(text, at))
        for block in compress(count(at, _BLOCK), is_known):
            for start in range(max(at, block - _BLOCK + 1), block + 1):
                if text[start : start + _HEAD] in self._heads:
                    yield start

    def _longest_at(self, text: bytes, start: int) -> bytes | None:
        with self._lock:
            values = self._sorted_by_first_byte.get(text[start], [])
            rest = text[start : start + self._longest]
            while index := bisect_right(values, rest):
                if rest.startswith(nearest := values[index - 1]):
                    return nearest
                rest = commonprefix([rest, nearest]) or b""  # noqa: RUF071 (not paths)
        return None

    def _begins_a_value(self, rest: bytes) -> bool:
        with self._lock:
            values = self._sorted_by_first_byte.get(rest[0], [])
            index = bisect_left(values, rest)
            return index < len(values) and values[index].startswith(rest)


def _blocks_of(text: bytes, at: int) -> memoryview:
    """The whole blocks from there on, as integers, without a copy."""
    return memoryview(text)[at : len(text) - (len(text) - at) % _BLOCK].cast("I")
