"""Well-formed protobuf with awkward values, which changing bytes at random seldom gives."""

from collections.abc import Iterator
from contextlib import suppress
from random import Random
from typing import Any

from google.protobuf.message import DecodeError, Message

from bench.fuzz.check import GAP

RESHAPE = b"\xff\xfd"
"""In a part, it stands between an encoded message and the changes to make to it."""

_NUMBERS = (0, 1, 2, 3, -1, 99, 10**9, 2**31 - 1, 2**32 - 1, 2**63 - 1, -(2**63), 2**64 - 1)
_VALUES: dict[type, tuple[object, ...]] = {
    bool: (False, True),
    int: _NUMBERS,
    float: (0.0, -1.0, 1e308, float("inf"), float("nan")),
    str: ("", "a", "\0", "\x1b[2J", "é" * 40, "internal", "a" * 26, "a" * 5000),
    bytes: (b"", b"\1", *(bytes(size) for size in (16, 31, 32, 33, 49, 64))),
}


def shaped(kind: type[Message], part: bytes) -> bytes:
    """The part as it is, unless it names changes to a message that can be read."""
    encoded, _, changes = part.partition(RESHAPE)
    with suppress(DecodeError):
        message, choices = kind.FromString(encoded), iter(changes[:64])
        for first in choices:
            _change(message, first, choices)
        return message.SerializeToString() if changes else encoded
    return part


def reshaped(data: bytes, random: Random) -> bytes:
    """With other changes for one of its parts, and the encoded messages left whole."""
    pieces = data.split(GAP)
    at = random.randrange(len(pieces))
    encoded, _, changes = pieces[at].partition(RESHAPE)
    kept = random.choice([b"", changes])
    pieces[at] = encoded + RESHAPE + kept + random.randbytes(random.randint(2, 8))
    return GAP.join(pieces)


def _change(message: Any, choice: int, choices: Iterator[int]) -> None:
    # Half the time it takes a field that is set, so that it gets deep into a message.
    present = [field for field, _ in message.ListFields()] if choice & 1 else []
    if not (fields := present or message.DESCRIPTOR.fields):
        return
    field, then = fields[choice // 2 % len(fields)], next(choices, 0)
    held = getattr(message, field.name)
    if field.message_type and field.message_type.GetOptions().map_entry:
        return
    if field.message_type:
        if field.is_repeated:
            held = held[-1] if held and choice & 1 else held.add()
        held.SetInParent()
        if then:
            _change(held, then, choices)
        return
    values = _VALUES[_type_of(field) if field.is_repeated else type(held)]
    # Not each number fits each field.
    with suppress(ValueError):
        if field.is_repeated:
            held.append(values[then % len(values)])
        else:
            setattr(message, field.name, values[then % len(values)])


def _type_of(field: Any) -> type:
    others = {field.TYPE_STRING: str, field.TYPE_BYTES: bytes, field.TYPE_BOOL: bool}
    return others.get(field.type, int)
