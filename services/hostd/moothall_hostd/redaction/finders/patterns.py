"""Finds secrets by their shape. Every repeat has a bound, which keeps the time linear."""

import base64
import re
import string
from collections.abc import Iterable
from contextlib import suppress

from moothall_hostd.redaction.finders.finder import LONGEST, MARK, Finder, Found, last_word, mark
from moothall_hostd.redaction.strength import is_placeholder, looks_random

_WORD = (string.ascii_letters + string.digits + "_.-").encode()
# `…` stands for the rest of a key. It takes in every letter that follows, so a key is hidden whole.
_KEYS = (
    ("anthropic-key", r"sk-ant-[\w-]{20}…"),
    ("openai-key", r"sk-(?:proj|svcacct|admin)-[\w-]{20}…"),
    # Not the end of "task-" or "disk-", unless that letter closes an escape or a colour.
    (
        "api-key",
        r"sk-(?:(?<![A-Za-z]sk-)|(?<=\\[nrt]sk-)|(?<=[\d\[]msk-))"
        r"(?:[a-z\d]{1,8}-){0,2}(?=[A-Za-z]{0,31}\d)[A-Za-z\d]{16}…",
    ),
    ("api-key", r"gsk_[A-Za-z\d]{40}…"),
    ("api-key", r"xai-[A-Za-z\d]{60}…"),
    ("google-key", r"AIzaSy[\w-]{33}…"),
    ("google-token", r"ya29\.[\w.-]{30}…"),
    ("google-token", r"GOCSPX-[\w-]{20}…"),
    ("github-token", r"gh[pousr]_[A-Za-z\d]{30}…"),
    ("github-token", r"github_pat_[A-Za-z\d]{20}…"),
    ("gitlab-token", r"glpat-[\w-]{20}…"),
    # Of exactly this length, since long base64 often has these letters by chance.
    ("aws-key", r"A[KS]IA[A-Z\d]{16}(?![A-Za-z\d+])"),
    ("slack-token", r"xox[abeprs]-\d[\w-]{9}…"),
    ("slack-token", r"xapp-\d-[\w-]{10}…"),
    ("stripe-key", r"sk_(?:live|test)_[A-Za-z\d]{20}…"),
    ("stripe-key", r"rk_(?:live|test)_[A-Za-z\d]{20}…"),
    ("npm-token", r"npm_[A-Za-z\d]{36}…"),
    ("pypi-token", r"pypi-AgE[\w-]{40}…"),
    ("huggingface-token", r"hf_[A-Za-z\d]{34}…"),
    ("moothall-token", r"mh1\.[A-Za-z\d]{1,16}\.[\w-]{38}…"),
    ("moothall-pass", r"mhp1\.[\w-]{100}…"),
    ("jwt", r"eyJ[\w-]{8,512}+\.eyJ[\w-]{2,10000}+(?:\.[\w-]…)?"),
)
_FIXED_LETTER = r"(?:[\w-]|\[[A-Za-z]+\])(?![?*{])"
_KEY_MARKS = [mark(name) for name, _ in _KEYS]
_CREDENTIAL, _PASSWORD, _PRIVATE_KEY = map(mark, ("credential", "password", "private-key"))
MARKS = (*_KEY_MARKS, _CREDENTIAL, _PASSWORD, _PRIVATE_KEY)


def _first_open(pattern: re.Pattern[bytes], text: bytes, at: int) -> int:
    match = pattern.search(text, max(at, len(text) - LONGEST))
    return match.start() if match else len(text)


def _openings(shapes: Iterable[str]) -> re.Pattern[bytes]:
    """Matches the fixed start of any shape, or as much of one as there is text for."""
    branches = []
    for shape in shapes:
        fixed = re.match(rf"(?:{_FIXED_LETTER})+", shape)
        assert fixed
        first, *rest = re.findall(_FIXED_LETTER, fixed[0])
        branches.append(first + "".join(rf"(?:{letter}|\Z)" for letter in rest))
    return re.compile("|".join(branches).encode())


def _open_word(openings: re.Pattern[bytes], text: bytes, at: int) -> int:
    """Only a word that may become a secret is held back, so that prose streams without delay."""
    return _first_open(openings, text, last_word(text, at, _WORD))


class _Keys:
    """Keys and tokens that announce themselves with a prefix."""

    # Each group comes last, because `re` is quickest where every branch starts with a letter.
    _KEY = re.compile(
        "|".join(shape.replace("…", r"[\w-]{0,4096}+") + "()" for _, shape in _KEYS).encode()
    )
    _OPENINGS = _openings(shape for _, shape in _KEYS)

    def find(self, text: bytes, at: int) -> Found | None:
        if (match := self._KEY.search(text, at)) and match.lastindex:
            return Found(match.start(), *match.span(), _KEY_MARKS[match.lastindex - 1])
        return None

    def unsettled(self, text: bytes, at: int) -> int:
        return _open_word(self._OPENINGS, text, at)


class _Labelled:
    """The value of an Authorization header, or of a few other labels that leave no doubt."""

    _LABEL = (
        rb"(?:A(?i:uthorization)|a(?i:uthorization)|Bearer"
        rb"|X-(?i:(?:goog-)?api-key)|x-(?i:(?:goog-)?api-key)"
        rb"|aws_secret_access_key|AWS_SECRET_ACCESS_KEY|SecretAccessKey)"
        rb"""[ \t:=,"'`\\\]]{1,12}+(?P<scheme>(?i:bearer|basic|token|bot|apikey) {1,4}+)?"""
    )
    _WHOLE = re.compile(_LABEL + rb"(?P<value>[\w.~+/-]{7,4096}[\w+/-]={0,2})")
    _OPEN = re.compile(_LABEL + rb"[\w.~+/-]{0,4097}+={0,2}\Z")
    _OPENINGS = _openings(
        [
            *("[Aa][Uu][Tt][Hh][Oo]", "Bearer", "[Xx]-[AaGg]"),
            *("aws_secret", "AWS_SECRET", "SecretAccess"),
        ]
    )

    def find(self, text: bytes, at: int) -> Found | None:
        if not (match := self._WHOLE.search(text, at)):
            return None
        start, end = match.span("value")
        if self._is_secret(match["value"].decode(), bool(match["scheme"])):
            return Found(match.start(), start, end, _CREDENTIAL)
        return Found(match.start(), start, start, None)

    def unsettled(self, text: bytes, at: int) -> int:
        return min(_open_word(self._OPENINGS, text, at), _first_open(self._OPEN, text, at))

    @staticmethod
    def _is_secret(value: str, has_scheme: bool) -> bool:
        """In source code and prose, what follows the label is a name or a word."""
        if not has_scheme:
            return looks_random(value)
        with suppress(ValueError):
            if ":" in base64.b64decode(value, validate=True).decode("ascii"):
                return True
        return bool(re.search(r"\d|[a-z][A-Z]{2}", value)) or looks_random(value)


class _UrlPasswords:
    # With accented letters, but not those of scripts that put no space after an address.
    _LETTER = rb"""[^\x00-\x20"'`\\/<>\x7f\xe0-\xff]"""
    _MARK = MARK.pattern.encode()
    _WHOLE = re.compile(
        # Digits and then a query are a port, and what comes before a digest is an image's tag.
        rb"://(?:%b|[\w.~%%+@${}-]){0,128}+:(?!\d{1,5}[?#,;)\]])((?:(?!%b)%b){1,1024})@"
        rb"(?!sha\d+:)" % (_MARK, re.escape(_PRIVATE_KEY), _LETTER)
    )
    # A field of a template or a format string, which code fills in.
    _FIELD = re.compile(r"\A[$#%]?\{.*\}|\$\{\w+\}")
    _OPEN = re.compile(rb":(?:/|//%b*+)?\Z" % _LETTER)

    def find(self, text: bytes, at: int) -> Found | None:
        if not (match := self._WHOLE.search(text, at)):
            return None
        password = match[1].decode(errors="replace")
        harmless = (
            is_placeholder(password) or MARK.fullmatch(password) or self._FIELD.search(password)
        )
        return Found(match.start(), *match.span(1), None if harmless else _PASSWORD)

    def unsettled(self, text: bytes, at: int) -> int:
        return _first_open(self._OPEN, text, at)


class _PrivateKeys:
    """A header and the lines of base64 after it, whatever quotes or line numbers lie between."""

    _KIND = rb"[A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
    _GAP = rb"(?:(?!-----(?:BEGIN|END) |%b)[\s\S]){0,200}?" % re.escape(_PRIVATE_KEY)
    _LINE = rb"(?<![A-Za-z\d+/])(?=[a-z\d+/]{0,39}+[A-Z])[A-Za-z\d+/]{40,}+={0,2}"
    _HEADER = re.compile(b"-----BEGIN " + _KIND)
    _BODY = re.compile(b"(?:%b%b)++(%b-----END %b)?" % (_GAP, _LINE, _GAP, _KIND))
    _OPEN = re.compile(rb"-(?:-{0,3}|----[A-Z0-9 ]{0,48}-{0,4})\Z")
    _REACH = 200 + 64
    """How far past a block's end the text can still add a line or the footer to it."""

    def find(self, text: bytes, at: int) -> Found | None:
        if not (header := self._HEADER.search(text, at)):
            return None
        start = header.start()
        if body := self._BODY.match(text, header.end(), start + LONGEST):
            return Found(start, start, body.end(), _PRIVATE_KEY)
        return Found(start, start, start + 1, None)

    def unsettled(self, text: bytes, at: int) -> int:
        first = max(at, len(text) - LONGEST)
        while header := self._HEADER.search(text, first):
            body = self._BODY.match(text, header.end())
            if not (body and body[1]) and len(text) - (body or header).end() < self._REACH:
                return header.start()
            first = header.start() + 1
        return _first_open(self._OPEN, text, max(at, len(text) - 64))


FINDERS: tuple[Finder, ...] = (_Keys(), _Labelled(), _UrlPasswords(), _PrivateKeys())
