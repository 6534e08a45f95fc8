"""Safe output: other people's text with its controls spelled out, and JSON lines."""

import json
import re
import sys
import unicodedata
from typing import Any

_NOT_PLAIN = re.compile(r"[^ -~]")
# Controls, format marks such as the bidi ones, line separators, and what has no agreed glyph.
_ACTING = {"Cc", "Cf", "Cn", "Co", "Cs", "Zl", "Zp"}
# Scripts and emoji need these in prose. On a card, nothing may be unseen.
_JOINERS = "\u200c\u200d"
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_MARKS = {"Mn", "Me"}
_MOST_MARKS = 4


def visible(text: str, *, exact: bool = False) -> str:
    """One line, with whatever could act on a terminal spelled out as <U+001B>.

    With `exact`, so is whatever could hide, or pass for a space.
    """
    if text.isascii() and text.isprintable() and not (exact and text.endswith(" ")):
        return text

    def spell(found: re.Match[str]) -> str:
        character = found[0]
        category = unicodedata.category(character)
        if exact:
            shown = category not in _ACTING and category != "Zs" and not _BLANK.match(character)
        else:
            shown = category not in _ACTING or character in _JOINERS
        if shown and category in _MARKS:
            shown = not _obscures(text[max(found.start() - _MOST_MARKS, 0) : found.start()], exact)
        return character if shown or character == "\t" else f"<U+{ord(character):04X}>"

    # After a backslash, a space at the end of a line changes what a shell does with the next.
    kept = (text.rstrip(" \t") or text) if exact else text
    trailing = "".join(f"<U+{ord(each):04X}>" for each in text[len(kept) :])
    return _NOT_PLAIN.sub(spell, kept) + trailing


def _obscures(before: str, exact: bool) -> bool:
    """Whether a mark after this would pile up over other rows, or deface a command's syntax."""
    if exact and before[-1:].isascii():
        return True
    return sum(unicodedata.category(each) in _MARKS for each in before) == _MOST_MARKS


def write_line(content: dict[str, Any]) -> None:
    # ASCII only, so that nothing in it can act on a terminal either.
    sys.stdout.write(json.dumps(content, separators=(",", ":")) + "\n")
    sys.stdout.flush()
