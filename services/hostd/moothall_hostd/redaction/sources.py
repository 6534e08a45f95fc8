"""Teaches the redactor the secrets in the environment, in settings and in files."""

import base64
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

import re2

from moothall_hostd.redaction.file_windows import WINDOW, windows_of
from moothall_hostd.redaction.formats import is_settings_file, settings_in
from moothall_hostd.redaction.names import Holds, what_it_holds
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.redaction.strength import is_plain, is_unguessable, looks_random, reads_as_words

MAX_PRIVATE_CHARACTERS = 32 << 20
"""A private file that is longer is a log or a dump, and may change before every command."""

_LENGTHS_OF_WORDS = range(6, 1024)
_PATH = re.compile(r"(~|\.{0,2})(/[\w.@ -]+)+/?")
_CODE = re.compile(r"[A-Za-z_$][\w$.]*[(\[].*[\])(,;]|[{\[(].*|.*\$\{.*")
_URL_PASSWORD = re.compile(r"""://[^\s/:]{0,256}:(?!\d+[?#])([^\s/"]{1,1024})@(?!sha\d+:)""")
_URL_TOKEN = re.compile(r"://([\w-]{20,256})(?::[\w-]{0,16})?@")
_URL_PARAMETER = re.compile(r"[?&;]([\w-]{1,64})=([^\s&;#]+)")
_PROMISING_LINE = re2.compile(
    rb"""(?im)^.*(?:(?:pass|pwd|secret|token|key|auth)\w*["'\]]* *[:=]|://[^\s/]*@).*"""
)


def learn_environment(redactor: Redactor, environ: Mapping[str, str]) -> None:
    """Only a variable's name can tell, as many an ordinary one holds a hash or an id."""
    for name, value in environ.items():
        for secret in _secrets_by_name(name, value.strip()):
            redactor.learn(name, secret)
        _learn_words(redactor, name, value.strip())
        stem = name.removesuffix("_FILE")
        if stem != name and what_it_holds(stem) in (Holds.SECRET, Holds.MAYBE_SECRET):
            for text in windows_of(Path(value.strip())):
                redactor.learn(stem, text)


def learn_setting(redactor: Redactor, name: str, value: str) -> None:
    """Learn a setting's value, if its name or its look says that it is secret."""
    value = value.strip()
    if name.lower().endswith(("authorization", "cookie")):
        redactor.learn(name, re.sub(r"(?i)^(bearer|basic|token) +", "", value))
    for secret in _secrets_by_name_or_look(name, value):
        redactor.learn(name, secret)
    _learn_words(redactor, name, value)


def learn_file(redactor: Redactor, path: Path, *, private: bool = False) -> None:
    """Learn the secrets in a protected file, or in a private one. It blocks.

    A file that cannot be read teaches nothing.
    """
    secrets_of: Callable[[str, str], Iterator[str]]
    if private and not is_settings_file(path.name):
        secrets_of = _secrets_among_other_text
    elif private or ".tfstate" in path.name.lower():
        secrets_of = _secrets_by_name  # Terraform's state is full of random ids that code names.
    else:
        secrets_of = _secrets_by_name_or_look
    for text in _promising_text(path) if private else windows_of(path):
        for name, value in dict.fromkeys(settings_in(path.name, text)):
            for secret in dict.fromkeys(secrets_of(name, value.strip())):
                redactor.learn(name or path.name, secret)
            if secrets_of is not _secrets_among_other_text:
                _learn_words(redactor, name, value.strip())
        for secret in _secrets_in_urls(text):
            redactor.learn("password", secret)


def _learn_words(redactor: Redactor, name: str, value: str) -> None:
    """Words under a name that may be a secret's are hidden after that name, and stay elsewhere."""
    is_common_name = name.isalpha() and name.islower()  # As in `credentials: "include"`.
    if is_common_name or len(value) not in _LENGTHS_OF_WORDS or _is_path(value):
        return
    may_be_secret = what_it_holds(name) in (Holds.SECRET, Holds.MAYBE_SECRET)
    if may_be_secret and (is_plain(value) or reads_as_words(value)):
        redactor.learn_after_name(name, value)


def _promising_text(path: Path) -> Iterator[str]:
    """The start of a private file, and after that only the lines that may name a secret."""
    windows = windows_of(path, skip_binary=True)
    yield from islice(windows, 1)
    for text in islice(windows, MAX_PRIVATE_CHARACTERS // WINDOW):
        yield b"\n".join(_PROMISING_LINE.findall(text.encode())).decode()


def _secrets_by_name(name: str, value: str) -> Iterator[str]:
    """What the setting's name calls a secret, and the credentials in a URL."""
    yield from _secrets_in_urls(value)
    for parameter, given in _URL_PARAMETER.findall(value):
        if _is_named_a_secret(parameter, given):
            yield given
    if _is_named_a_secret(name, value):
        yield value
        yield from _parts(value)


def _secrets_by_name_or_look(name: str, value: str) -> Iterator[str]:
    """For a place that exists to hold secrets, where a value that looks random is one too."""
    yield from _secrets_by_name(name, value)
    is_undecided = what_it_holds(name) in (Holds.UNKNOWN, Holds.MAYBE_SECRET)
    if is_undecided and _looks_like_a_key(value) and not _is_path(value):
        yield value
        yield from filter(looks_random, re.split(r"[\s/:@?&=,;\"']", value))


def _secrets_among_other_text(name: str, value: str) -> Iterator[str]:
    """For logs, dumps and generated source, where `token` often labels a word or an expression."""
    if name.lower() in ("key", "keys") or not _is_named_a_secret(name, value):
        return
    if "PRIVATE KEY-----" in value or not (
        is_plain(value) or reads_as_words(value) or " " in value or _CODE.fullmatch(value)
    ):
        yield from _secrets_by_name(name, value)


def _is_named_a_secret(name: str, value: str) -> bool:
    match what_it_holds(name):
        case Holds.SECRET:
            return not _is_path(value)
        case Holds.MAYBE_SECRET:
            is_passphrase = "-" in value and is_unguessable(value)
            is_name = (reads_as_words(value) and not is_passphrase) or is_plain(value)
            return not is_name and not _is_path(value)
        case _:
            return False


def _is_path(value: str) -> bool:
    return bool(_PATH.fullmatch(value)) and not (looks_random(value) and looks_random(value[-24:]))


def _looks_like_a_key(value: str) -> bool:
    """A model's name, such as `Qwen3-235B-A22B-Instruct`, is as irregular, but in short parts."""
    return looks_random(value) and bool(re.search(r"[A-Za-z\d+]{10}", value))


def _secrets_in_urls(text: str) -> Iterator[str]:
    for password in _URL_PASSWORD.findall(text):
        if not re.search(r"\{.*\}", password):
            yield from (password, unquote(password))
    yield from filter(looks_random, _URL_TOKEN.findall(text))


def _parts(value: str) -> Iterator[str]:
    """What is secret by itself in a list of keys, in `Bearer KEY`, or in encoded credentials."""
    if not value.startswith("-----BEGIN ") or "\n" not in value:  # Or each line is learned anyway.
        yield from filter(looks_random, re.split(r"""\\n|[\s,;:"'?&]""", value))
    with suppress(ValueError):
        decoded = base64.b64decode(value, validate=True).decode("ascii")
        if "PRIVATE KEY-----" in decoded:
            yield decoded
        elif decoded.isprintable():
            yield decoded.partition(":")[2]
