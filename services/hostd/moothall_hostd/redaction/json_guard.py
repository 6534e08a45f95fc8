"""Follows a text for as long as it reads as JSON, so that a mark never breaks its syntax."""

import re
from collections.abc import Iterator
from enum import Enum, auto

NUMBER_LETTERS = b"0123456789.eE+-"

_CONTENT = rb'(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+'
_SYNTAX = rb"[ \t\r\n\[\]{},:0-9.eE+\-truefalsn]"
_content = re.compile(_CONTENT)
_syntax = re.compile(_SYNTAX + b"*+")
_syntax_and_strings = re.compile(b'(?:%b++|"%b")*+' % (_SYNTAX, _CONTENT))
_escape = re.compile(rb'\\["\\/bfnrt]|\\u[0-9a-fA-F]{4}')
_half_an_escape = re.compile(rb"\\(?:u[0-9a-fA-F]{0,3})?\Z")
_number = re.compile(rb"-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?")
_more_number = re.compile(rb"[.eE]?\d|[eE][+-]\d")
_word = re.compile(rb"[a-zA-Z]{2,}")


class _Place(Enum):
    START = auto()
    SYNTAX = auto()
    STRING = auto()
    NOT_JSON = auto()


class JsonGuard:
    """Masks parts of a text without breaking its syntax, if it is JSON."""

    def __init__(self) -> None:
        self._place = _Place.START
        self._escape = b""

    def skip(self, text: bytes) -> bytes:
        """Take note of text that is left as it is."""
        if self._place is not _Place.NOT_JSON:
            for _ in self._pieces(text, _syntax_and_strings):
                pass
        return text

    def mask(self, text: bytes, start: int, end: int, mark: bytes) -> bytes:
        """What stands in for this part of the text. JSON keeps its quotes and punctuation."""
        secret = text[start:end]
        if self._place is _Place.SYNTAX and _number.fullmatch(secret):
            in_another = text[start - 1] in NUMBER_LETTERS or _more_number.match(text, end)
            return secret if in_another else b'"%b"' % mark
        masked = bytearray()
        for piece, is_syntax in self._pieces(secret, _syntax):
            if is_syntax and all(word in b"true false null" for word in _word.findall(piece)):
                masked += piece
            elif piece and not masked.endswith(mark):
                masked += mark
        return bytes(masked)

    def _pieces(self, text: bytes, syntax: re.Pattern[bytes]) -> Iterator[tuple[bytes, bool]]:
        """The text in pieces, each with whether JSON needs it as it is."""
        at = 0
        if self._place is _Place.START and (first := text.lstrip()[:1]):
            self._place = _Place.SYNTAX if first in b'{["' else _Place.NOT_JSON
        if self._escape:
            begun, text, self._escape = len(self._escape), self._escape + text, b""
            if whole := _escape.match(text) or _half_an_escape.match(text):
                at = whole.end()
                self._escape = text if whole.re is _half_an_escape else b""
                yield text[begun:at], True
            else:
                at, self._place = begun, _Place.NOT_JSON
        while at < len(text) and self._place in (_Place.SYNTAX, _Place.STRING):
            in_string = self._place is _Place.STRING
            run = (_content if in_string else syntax).match(text, at)
            assert run
            yield run[0], not in_string
            at = run.end()
            if text.startswith(b'"', at):
                self._place = _Place.SYNTAX if in_string else _Place.STRING
                yield b'"', True
                at += 1
            elif in_string and _half_an_escape.match(text, at):
                self._escape, at = text[at:], len(text)
                yield self._escape, True
            elif at < len(text):
                self._place = _Place.NOT_JSON
                if in_string:
                    # The flaw stays, or arguments that were refused would read as sound.
                    yield text[at : at + 1], True
                    at += 1
        yield text[at:], False
