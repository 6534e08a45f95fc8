"""Holds messages to the rules in `proto/`, on the way in and on the way out."""

import protovalidate
from google.protobuf.message import Message

from moothall.errors import invalid_fields
from moothall.pipe import M
from moothall.v1.error_pb2 import FieldError

_FULL_REPORT_BYTES = 2048
"""A larger message can break its rules so often that naming each fault would stall the process."""


def _violations(message: Message) -> list[FieldError]:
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
    if errors := _violations(request):
        raise invalid_fields(errors)


def checked_output(kind: type[M], response: object) -> M:
    """The response with nothing undeclared in it. One that breaks its rules is our own fault."""
    if not isinstance(response, kind):
        raise TypeError(f"a handler gave {type(response).__name__} for {kind.__name__}")
    response.DiscardUnknownFields()
    if errors := _violations(response):
        raise ValueError(f"{kind.__name__} breaks the rules of {[e.field for e in errors]}")
    return response
