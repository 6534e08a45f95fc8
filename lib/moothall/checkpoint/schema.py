"""Checks messages against the rules in `proto/`, on the way in and on the way out."""

from functools import cache
from typing import Any

import protovalidate
from google.protobuf.message import Message

from moothall.errors import invalid_fields
from moothall.transport.pipe import M
from moothall.v1 import validate_pb2
from moothall.v1.error_pb2 import FieldError

_FULL_REPORT_BYTES = 2048
"""A larger message can break its rules so often that naming each fault would stall the process."""


def _declares_rules(kind: Any) -> bool:
    return bool(
        kind.GetOptions().HasExtension(validate_pb2.message)
        or any(each.GetOptions().HasExtension(validate_pb2.oneof) for each in kind.oneofs)
        or any(each.GetOptions().HasExtension(validate_pb2.field) for each in kind.fields)
    )


def _reaches_rules(kind: Any, seen: set[Any]) -> bool:
    if kind is None or kind in seen:
        return False
    seen.add(kind)
    return _declares_rules(kind) or any(_reaches_rules(f.message_type, seen) for f in kind.fields)


@cache
def _fields_with_rules(kind: Any) -> list[tuple[str, bool]] | None:
    """The fields with rules somewhere below, and whether each repeats. None: validate it all."""
    fields = [each for each in kind.fields if _reaches_rules(each.message_type, set())]
    if _declares_rules(kind) or any(each.message_type.GetOptions().map_entry for each in fields):
        return None
    return [(each.name, each.is_repeated) for each in fields]


def _has_rules(message: Message) -> bool:
    """The validator takes 35 µs over an event that no rule applies to, and few have one."""
    if (fields := _fields_with_rules(message.DESCRIPTOR)) is None:
        return True
    for name, repeats in fields:
        if repeats:
            if any(map(_has_rules, getattr(message, name))):
                return True
        elif message.HasField(name) and _has_rules(getattr(message, name)):
            return True
    return False


def violations(message: Message) -> list[FieldError]:
    if not _has_rules(message):
        return []
    found = protovalidate.collect_violations(
        message, fail_fast=message.ByteSize() > _FULL_REPORT_BYTES
    )
    return [
        FieldError(
            field=".".join(step.field_name for step in each.field.elements) if each.field else "",
            message=each.message,
        )
        for each in (violation.proto for violation in found)
    ]


def check_input(request: Message) -> None:
    # A field that this version does not know may restrict the call, as `to` does a chat message.
    # Going on without it could do more than the caller meant.
    size = request.ByteSize()
    request.DiscardUnknownFields()
    if request.ByteSize() != size:
        unknown = "holds a field that this version of Moothall does not know"
        raise invalid_fields([FieldError(field=request.DESCRIPTOR.name, message=unknown)])
    if errors := violations(request):
        raise invalid_fields(errors)


def checked_output(kind: type[M], response: object) -> M:
    """The response with nothing undeclared in it. One that breaks its rules is our own fault."""
    if not isinstance(response, kind):
        raise TypeError(f"a handler gave {type(response).__name__} for {kind.__name__}")
    response.DiscardUnknownFields()
    if errors := violations(response):
        raise ValueError(f"{kind.__name__} breaks the rules of {[e.field for e in errors]}")
    return response
