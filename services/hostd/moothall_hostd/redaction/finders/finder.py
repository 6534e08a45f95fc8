"""What the redactor needs of a way to find secrets. Text is UTF-8 here."""

import re
from typing import NamedTuple, Protocol

MARK = re.compile(r"\[redacted:[A-Za-z0-9_.-]{1,64}\]")
MARK_START = b"[redacted:"
LONGEST = 16 << 10
"""No match is longer, nor depends on text further from its start."""


def mark(name: str) -> bytes:
    return MARK_START + re.sub(r"[^A-Za-z0-9_.-]+", "_", name or "secret")[:64].encode() + b"]"


class Found(NamedTuple):
    """Where a secret is in a text, and the mark that replaces it."""

    begins: int
    """Where the match begins, with any label that comes before the secret."""
    start: int
    end: int
    mark: bytes | None
    """None for text that is passed over."""


class Finder(Protocol):
    """One way to find secrets in a text, which may still be growing."""

    def find(self, text: bytes, at: int) -> Found | None:
        """The first match from there on."""

    def unsettled(self, text: bytes, at: int) -> int:
        """The first place from there on where more text could make or change a match."""


def last_word(text: bytes, at: int, letters: bytes) -> int:
    """Where the run of these letters that ends the text starts. Of a long run, only its end."""
    # Letting go in large steps spares a search of all that is held for each new letter.
    start = at + len(text[at:].rstrip(letters))
    return start if len(text) - start <= 2 * LONGEST else len(text) - LONGEST
