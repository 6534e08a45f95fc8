"""Reads the name and description of a SKILL.md.

People write front matter that is not YAML, such as a description with a colon in it. So it is cut
into fields by their margin, and only a quoted or block value goes to the YAML parser. That builds
no objects and expands no alias.
"""

import codecs
import re
import unicodedata
from contextlib import suppress
from itertools import islice

import yaml

from moothall.errors import Invalid, storable

MAX_DESCRIPTION = 1024
_MAX_NAME = 64
_MAX_FRONT_MATTER = 32_000
_FRONT_MATTER = re.compile(r"\s*-{3,}[ \t]*\n(.*?)^(?:-{3,}|\.\.\.)[ \t]*$", re.S | re.M)
_KEY = re.compile(r"""["']?([\w-]+)["']?[ \t]*:(?!//)""")
_COMMENT = re.compile(r"(?m)(?:^|[ \t])#(?:[ \t].*)?$")
# A document of one key and one value has eight.
_MAX_EVENTS = 9


class _Flat(yaml.BaseLoader):
    """The scanner takes a second for each thousand open brackets, and no text value has any."""

    def fetch_flow_collection_start(self, _token: object) -> None:
        raise yaml.YAMLError


def is_manifest(file_name: str) -> bool:
    return file_name.lower() == "skill.md"


def as_name(text: str) -> str:
    """As the format spells names: "PDF Tools" is pdf-tools."""
    return "-".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).lower()))


def as_utf8(content: bytes) -> bytes:
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if is_utf16 else "utf-8").encode()
    except UnicodeDecodeError as error:
        raise Invalid(f"Byte {error.start + 1:,} is not UTF-8. Save it as UTF-8.") from None


def read_manifest(content: bytes, folder_name: str) -> tuple[str, str]:
    """The name and the description, each one line."""
    text = re.sub(r"\r\n?", "\n", content.decode("utf-8-sig")[:_MAX_FRONT_MATTER])
    if not (found := _FRONT_MATTER.match(text)):
        raise Invalid(
            "It must start with `name:` and `description:` between two lines of ---, "
            f"in at most {_MAX_FRONT_MATTER:,} characters."
        )
    fields = _fields(found[1])
    name = as_name(_value(fields.get("name", "")) or folder_name)
    if not 0 < len(name) <= _MAX_NAME:
        raise Invalid(f"Give it a `name:` of 1 to {_MAX_NAME} letters, digits and hyphens.")
    if not (description := _value(fields.get("description", ""))):
        raise Invalid("Give it a `description:`, by which the model knows when to read it.")
    if len(description) > MAX_DESCRIPTION:
        description = f"{description[: MAX_DESCRIPTION - 3]}..."
    return name, description


def _fields(front_matter: str) -> dict[str, str]:
    lines = [x.expandtabs(2) for x in front_matter.split("\n")]
    margin = next((len(x) - len(x.lstrip()) for x in lines if _KEY.match(x.lstrip())), 0)
    fields: dict[str, str] = {}
    key = ""
    for line in lines:
        line = line.removeprefix(" " * margin)
        if found := _KEY.match(line):
            key = found[1].lower()
            fields[key] = line[found.end() :]
        elif key and not line.startswith("#"):
            fields[key] += f"\n{line}"
    return fields


def _value(written: str) -> str:
    written = written.strip()
    # A # that starts a word, as in "issue #12", is meant as text.
    value = _COMMENT.sub("", written)
    if written.startswith(("'", '"', "|", ">")):
        with suppress(yaml.YAMLError, ValueError, OverflowError):
            events = list(islice(yaml.parse(f"key: {written}", _Flat), _MAX_EVENTS))
            _, *scalars = (each.value for each in events if isinstance(each, yaml.ScalarEvent))
            value = scalars[0] if len(scalars) == 1 else value
    return " ".join(storable(value).split())
