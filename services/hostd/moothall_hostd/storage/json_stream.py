"""Reads a JSON document that may not fit in memory, one member or item at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

_CHUNK = 1 << 16
MAX_VALUE_CHARACTERS = 128 << 20
_CONTENT = re.compile(r"[^ \t\r\n]")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Of two members with one name, a person may read the first while a program checks the last."""
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("an object names a member twice")
    return members


class JsonStream:
    """A reader of one large JSON object. Whatever is wrong with it raises `ValueError`."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._text = ""
        self._at = 0
        self._decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)

    def members(self) -> Iterator[str]:
        """The names in the document's object. After each, call `value` or `items`."""
        names = set()
        for _ in self._between("{", "}"):
            name = self.value()
            if not isinstance(name, str) or name in names:
                raise ValueError("a member has no name of its own")
            names.add(name)
            self._expect(":")
            yield name
        if self._peek():
            raise ValueError("text follows its end")

    def items(self) -> Iterator[Any]:
        for _ in self._between("[", "]"):
            yield self.value()

    def value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError:
                if not self._read_more():
                    raise ValueError("it is cut short, or is not JSON") from None
            except RecursionError:
                raise ValueError("it is nested too deeply") from None
            else:
                # A number could go on in the next chunk.
                if end < len(self._text) or not self._read_more():
                    self._at = end
                    return value

    def _between(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        if self._peek() != closing:
            yield
            while self._peek() == ",":
                self._at += 1
                yield
        self._expect(closing)

    def _expect(self, character: str) -> None:
        if self._peek() != character:
            raise ValueError("it is cut short, or is not JSON")
        self._at += 1

    def _peek(self) -> str:
        while not (found := _CONTENT.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def _read_more(self) -> bool:
        """It doubles what is held, so that a long value is parsed only a few times over."""
        held = len(self._text) - self._at
        if held >= MAX_VALUE_CHARACTERS:
            raise ValueError("a value in it does not end")
        if more := self._file.read(max(_CHUNK, held)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
