"""Picks names and values out of credential files. It is lenient: a broken line hides no other."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from moothall_hostd.redaction.strength import is_plain

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY[A-Z ]{0,6}-----\n"
    r"(?:(?!-----).*\n)*+(?:-----END [A-Z0-9 ]*-----|.*)"
)
_CERTIFICATE = re.compile(r"-----BEGIN (?:CERTIFICATE|PUBLIC KEY)-----[\w+/=\s]*+")
_QUOTED = r""""(?:[^"\\]|\\[\s\S])*+"|(?:'[^']*+')++|`[^`]*+`"""
# .env, INI and YAML. npm puts a registry's address before the name.
_SETTING = re.compile(
    r"^[ \t]*+(?:[#;-][ \t]*+)?(?:(?:export|set)[ \t]++)?(?://[^\s=]*:)?([\w.-]++)[ \t]*+"
    rf"(?:=|:(?!//))[ \t]*+(?=({_QUOTED})?)(.*)",
    re.MULTILINE,
)
# "# Secrets: never commit these" is a remark, where "# token: abc" is an old setting.
_REMARK = re.compile(
    r"^[ \t]*+[#;][ \t]*+[\w.-]++:(?:[ \t]++[A-Za-z][a-z,.'!]*+){2,}+[ \t]*+$", re.M
)
_YAML_BLOCK = re.compile(
    r"^( *+)(?:- ++)?([\w.-]++): ++[|>][+-]? *+\n((?:\1 ++.*+\n?)++)", re.MULTILINE
)
# A quoted value anywhere on a line: in JSON, in source code, or in PHP's `define`.
_MEMBER = re.compile(
    r"""(?<![\w.-])([\w.-]{1,64}+)(?:["']\]?)?[ \t]*+(?:(?::[ \t]*\w++[ \t]*)?=>?|:=?)\s*+"""
    r"""("(?:[^"\\\n]|\\.)*+"|(?:'[^'\n]*+')++)"""
)
_DEFINE = re.compile(rf"""define\(\s*+["'](\w++)["']\s*+,\s*+({_QUOTED})""")
_NETRC_PASSWORD = re.compile(rf"(?<!\S)(?:password|account)\s++(?=({_QUOTED}|\S+))")
_PGPASS_PASSWORD = re.compile(r"^(?:(?:[^:\\\n]|\\.)*+:){4}(.+)", re.MULTILINE)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NO_SECRETS = ("known_hosts", "known_hosts.old", "authorized_keys")
_SOURCE_FILE = re.compile(r".*\.(py|[cm]?[jt]sx?|rb|php|go|rs|java|kts?|cs|swift|dart|exs?|[ch])")
_SETTINGS_FILE = re.compile(
    r".*(\.(ya?ml|toml|ini|cfg|conf|properties|tfvars|sh)|rc)"
    r"|(.*[._-])?(env|config|\w*settings|secrets?|credentials?|local)([._-].*)?"
)


def is_settings_file(file_name: str) -> bool:
    """Whether the name is one that people give to settings, and not to logs, data or code."""
    return bool(_SETTINGS_FILE.fullmatch(file_name.lower()))


def settings_in(file_name: str, text: str) -> Iterator[tuple[str, str]]:
    """Each value as it is written and as programs read it. A bare one has no name."""
    file_name = file_name.lower()
    if file_name in _NO_SECRETS or file_name.endswith(".pub"):
        return
    if file_name in (".netrc", "_netrc", ".pgpass"):
        pattern = _PGPASS_PASSWORD if file_name == ".pgpass" else _NETRC_PASSWORD
        for written in pattern.findall(text):
            for value in (*_readings(written), re.sub(r"\\(.)", r"\1", written.strip('"'))):
                yield f"{file_name[1:]}-password", value
        if file_name == ".pgpass":
            # No label there marks a weak password, so its whole line is the secret.
            lines = [each for each in pattern.finditer(text) if is_plain(each[1])]
            yield from (("pgpass-password", line[0]) for line in lines)
        return

    body = _REMARK.sub("", _CERTIFICATE.sub("", text))
    # In source code, a value without quotes is an expression.
    settings = [] if _SOURCE_FILE.fullmatch(file_name) else _SETTING.findall(body)
    for _, name, block in _YAML_BLOCK.findall(body):
        settings += [(name, "", line.strip()) for line in block.splitlines()]
    for name, quoted, line in settings:
        for value in _readings(quoted or line):
            # A key that runs on without quotes, or JSON, is picked up below.
            if not re.fullmatch(r"""-----[A-Z0-9 ]+-----|\{\s*"[\s\S]*""", value):
                yield name, value
    for name, quoted in _MEMBER.findall(text) + _DEFINE.findall(text):
        yield from ((name, value) for value in _readings(quoted))
    yield from (("private-key", block) for block in _PRIVATE_KEY.findall(text))
    for line in _CERTIFICATE.sub("", _PRIVATE_KEY.sub("", text)).split("\n"):
        # Base64's padding makes a bare key look like a name with no value.
        if len(words := line.split()) == 1 and not _SETTING.match(words[0].rstrip("=")):
            yield "", words[0]


def _readings(written: str) -> Iterator[str]:
    if not re.fullmatch(_QUOTED, written):
        # Programs differ on whether a comment can follow a value, and on an unclosed quote.
        if not written.startswith("# "):
            yield re.split(r"\s[#;]", written, maxsplit=1)[0].strip().strip("\"'")
            yield written.strip()
        return
    yield written[1:-1]
    if written[0] == "'":
        yield written[1:-1].replace("''", "'")
    elif written[0] == '"':
        with suppress(ValueError):
            yield json.loads(written)
        yield re.sub(r"""\\(["\\/$nrt])""", lambda m: _ESCAPES.get(m[1], m[1]), written[1:-1])
