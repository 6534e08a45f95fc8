"""Judges a value by its look: a placeholder, a plain word, or too strong to guess."""

import re
import string
from itertools import accumulate

SHORTEST_DISTINCT = 7
"""A shorter value turns up in ordinary text by chance."""

_PLACEHOLDER = re.compile(
    # Variables and fields of shells, templates and format strings
    r"\$\{.*\}|\$[A-Z_]+|\$\d|(?i:\$[a-z_:]*(?:pass|pw|token|secret|key)[a-z_]*)|\$\(.*\)"
    r"|\$[a-z]+(?:_[a-z]+)+|op://.*"
    r"|[#%]?\{[\w.,:!|()\[\]{} -]*\}|<[\w -]+>|<%.*%>|%[sv]|%\(\w+\)s|%[A-Z_]+%"
    # What examples and defaults put in a secret's place
    r"|(?i:[x*.…]+|\[?(?:(?:your|my|the|db|api|test|dummy|fake|example)[_-]?){0,3}"
    r"(?:pass(?:word|wd)?|pwd?|secret|token|key)(?:[_-]here)?\]?"
    r"|change[_-]?(?:me|it|this)|placeholder|not[_-]needed|redacted|undefined|required|optional"
    r"|disabled|postgres|localhost|development|production|lm-studio|sk-no-key-required"
    r"|true|false|yes|no|on|off|[01]|null|nil|none|str|string|text)"
)
# Words, which also end where camelCase has a capital, numbers, and single symbols.
_PIECE = re.compile(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])|\d+|[\W_]")
_JOINER = re.compile(r"[_./: -]")
# In capitals, in small letters or in camelCase, and perhaps with a small number at its end.
_NAME = re.compile(r"(?:[A-Z]*+|[^\W\dA-Z_]*+(?:[A-Z][^\W\dA-Z_]{2,}+)*+(?:Id)?)\d{0,2}")
_UNPRONOUNCEABLE = re.compile(r"(?i)[b-df-hj-np-tv-xz]{5}")
_LONGEST_WORD = 14
_SEQUENCES = f"{string.digits}0 {string.hexdigits} {string.ascii_letters}"
_STOCK_WORD = re.compile(r"(?i)pass(word)?|secret|token|key|super|admin|test|dev|my|change|me|123")
_NUMBERED_WORD = re.compile(r"[^\W\d_]+\d+")
"""As `hunter2`: a common form for a password, and a rare one for anything else."""
_UNGUESSABLE_LENGTH = 16
_UNGUESSABLE_BITS = 40


def is_placeholder(value: str) -> bool:
    """Whether it only stands for a secret, as `${PASSWORD}` and `changeme` do."""
    return bool(_PLACEHOLDER.fullmatch(value))


def looks_random(text: str) -> bool:
    """Whether it has a long stretch of letters and digits that does not read as words."""
    for run in re.findall(r"[A-Za-z0-9+/_-]{20,}", text):
        numbers = len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", run))
        humps = len(re.findall(r"[a-z][A-Z]", run))
        words = sum(map(len, re.findall(r"[A-Z]?[a-z]{4,}|[A-Z]{5,}", run)))
        if (numbers >= 3 or humps >= 4) and words < 0.7 * len(run):
            return True
    return False


def reads_as_words(value: str) -> bool:
    """Whether it could be a name, a path or a phrase, as `created_at` and `app:v1:users` could."""
    if not all(map(_NAME.fullmatch, _JOINER.split(value))):
        return False
    return all(_is_word(piece) for piece in _PIECE.findall(value) if piece.isalpha())


def is_plain(value: str) -> bool:
    """Whether ordinary text may hold it by chance: `shop`, `my_shop`, `password1`, `12345678`."""
    if len(value) < SHORTEST_DISTINCT or value in _SEQUENCES or len({*value}) == 1:
        return True
    if len(value) > 3 * _LONGEST_WORD or " " in value or ":" in value:
        return False
    if _NUMBERED_WORD.fullmatch(value) and not _STOCK_WORD.fullmatch(value.rstrip(string.digits)):
        return False
    return sum(piece.isalnum() for piece in _PIECE.findall(value)) <= 2 and reads_as_words(value)


def is_unguessable(value: str) -> bool:
    """Whether nobody could find it by trying guesses in a room. The estimate is on the low side.

    A phrase never counts, as a stream would let it be guessed one word at a time.
    """
    if len(value) < _UNGUESSABLE_LENGTH or " " in value:
        return False
    totals = accumulate(_bits(piece[0]) for piece in _PIECE.finditer(value))
    return any(total >= _UNGUESSABLE_BITS for total in totals)


def _is_word(piece: str) -> bool:
    return len(piece) <= _LONGEST_WORD and not _UNPRONOUNCEABLE.search(piece)


def _bits(piece: str) -> float:
    """A word counts as one of 2,000, and a number as one of 10,000 at most."""
    if _STOCK_WORD.fullmatch(piece) or not piece.isalnum():
        return 2
    if piece.isdigit():
        return 3.3 * min(len(piece), 4)
    return 4 * len(piece) if len(piece) < 3 or _UNPRONOUNCEABLE.search(piece) else 11
