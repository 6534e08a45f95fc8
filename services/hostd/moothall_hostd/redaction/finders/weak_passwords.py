"""Finds a weak password, such as `shop`, only where it stands as one: after a label that says so.

Anywhere else it is an ordinary word, and a mask would both break code and give the password away.
"""

import re
import string

from moothall_hostd.redaction.finders.finder import Found, last_word
from moothall_hostd.redaction.strength import SHORTEST_DISTINCT

_LONGEST_VALUE = 128
_REACH = 3 * _LONGEST_VALUE
"""No label, separator and value are longer together."""

# Each branch starts with a letter, which is quickest, and which tells the kinds of label apart.
_KEYWORD = (
    rb"(?:[Pp](?:(?i:ass(?:word|wd|phrase))|(?<![a-z]p)(?i:ass|wd?|in))"
    rb"|[Ss](?i:ecret)|[Tt](?i:oken)|[Kk](?<=[\w-][Kk])(?i:ey))"
)
_PASSWORD = b"p"
_KEYWORDS = re.compile(_KEYWORD)
# How mysql and curl are given a password, with no word for it.
_OPTION = rb"-(?<!\S-)(?:p(?![ -])|(?:u|-user)[ =]?[\"']?[\w.@-]{1,64}:)"
_OPENINGS = re.compile(rb"%b|-(?<!\S-)(?:[pu]|-user)" % _KEYWORD)
_LABEL = re.compile(
    rb"(?P<label>%b)(?i:_?\d{1,4}|_(?:prod|production|staging|dev|test|local|old|new))?"
    rb"""(?:\\?["']\]?)?(?P<separator>[ \t]{0,64}(?:=>|:=|={1,3}|[:>,|])[ \t]{0,64}|[ \t]{1,64})"""
    rb"""(?P<quote>\\?["'`])?|%b["']?""" % (_KEYWORD, _OPTION)
)
_END_OF_WORD = re.compile(rb"(?![\w(\[/-]|\.\w)")
_END_OF_SETTING = re.compile(rb"""\Z|[\s"'`&;<\\\x1b]""")
_NAME_OF_A_SECRET = re.compile(rb"(?:\w*_|\w+(?=[A-Z]))?%b" % _KEYWORD)
_END_OF_LINE = re.compile(rb"\Z|[\r\n]")
_WORD = (string.ascii_letters + "_-").encode()


class WeakPasswords:
    """Finds known weak passwords after a label. Any thread may add to it or search with it."""

    def __init__(self) -> None:
        self._marks: dict[tuple[bytes, bytes], bytes] = {}
        self._lengths: set[int] = set()

    def add(self, name: str, value: bytes, mark: bytes) -> None:
        """Mask it after any label for a password, and after labels like its own name."""
        if len(value) > _LONGEST_VALUE or not value.strip(string.punctuation.encode()):
            return  # It is one letter repeated, or a file's syntax.
        for label in (_PASSWORD, *_KEYWORDS.findall(name.encode(errors="replace"))):
            self._marks.setdefault((label[:1].lower(), value), mark)
        self._lengths.add(len(value))

    def find(self, text: bytes, at: int) -> Found | None:
        lengths = sorted(self._lengths, reverse=True)
        while lengths and (label := _LABEL.search(text, at)):
            at = label.start() + 1  # `-password` starts as the option `-p` does.
            kind, start = (label["label"] or _PASSWORD)[:1].lower(), label.end()
            for length in lengths:
                value = text[start : start + length]
                if (mark := self._marks.get((kind, value))) and _stands_alone(label, value):
                    return Found(label.start(), start, start + len(value), mark)
        return None

    def unsettled(self, text: bytes, at: int) -> int:
        if not self._marks:
            return len(text)
        line = max(at, len(text) - _REACH, text.rfind(b"\n") + 1)
        word = last_word(text, at, _WORD)
        opening = _OPENINGS.search(text, line)
        return min(opening.start(), word) if opening else word


def _stands_alone(label: re.Match[bytes], value: bytes) -> bool:
    """Whether the value is all that the label is given, and is not a name in code or prose."""
    text, end = label.string, label.end() + len(value)
    if not label["label"]:
        return bool(_END_OF_SETTING.match(text, end))
    separator, is_variable = label["separator"].strip(), label["label"].isupper()
    if separator == b"," and not (is_variable and label["quote"]):
        return False
    if label["quote"]:
        return text.startswith(label["quote"], end)
    is_option = text[label.start() - 1 : label.start()] == b"-"
    if not separator and not is_option:
        return bool(_END_OF_LINE.match(text, end))  # As in a .netrc.
    if is_variable or value.isdigit():
        return bool(_END_OF_WORD.match(text, end))
    # In `connect(password=shop)` and `self.secret = client_secret` it is a name.
    ending = _END_OF_SETTING if len(value) < SHORTEST_DISTINCT else _END_OF_WORD
    return bool(ending.match(text, end)) and not _NAME_OF_A_SECRET.match(value)
