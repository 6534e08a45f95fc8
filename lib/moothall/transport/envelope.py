"""The JSON form of calls, replies and events, as `POST /io` and `--json` have them."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message

from moothall.errors import Malformed, MoothallError, Restricted, invalid_fields, storable
from moothall.timestamps import checked, no_time
from moothall.transport.pipe import M
from moothall.v1.error_pb2 import FieldError
from moothall.v1.events_pb2 import Event

MAX_ENVELOPE_BYTES = 1 << 20
_EXAMPLE = '{"id":"1","op":"prompt.submit","input":{"text":"add a test"}}'
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|NaN|-?Infinity")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]*={0,2}")


@dataclass(frozen=True)
class Envelope:
    """A JSON request or reply as it arrived. Its id can be echoed even if the rest is wrong."""

    fields: Mapping[str, Any]

    @classmethod
    def parse(cls, data: bytes) -> "Envelope":
        if len(data) > MAX_ENVELOPE_BYTES:
            raise Restricted(
                f"An envelope holds at most {MAX_ENVELOPE_BYTES:,} bytes. Send less.",
                reason="too_large",
            )
        try:
            fields = _DECODER.decode(data.decode(json.detect_encoding(data), "surrogatepass"))
        except (ValueError, RecursionError):
            raise _malformed("This is not JSON") from None
        if not isinstance(fields, dict):
            raise _malformed("This is not a JSON object")
        return cls(fields)

    @property
    def id(self) -> str | int | None:
        found = self.fields.get("id")
        return found if type(found) in (str, int) else None

    def call(self) -> tuple[str, Mapping[str, Any]]:
        """The operation's name and its input."""
        op, given = self.fields.get("op"), self.fields.get("input")
        if self.id != self.fields.get("id"):
            raise _malformed('"id" must be a string')
        if not isinstance(op, str):
            raise _malformed('"op" must be the name of an operation')
        if not isinstance(given, dict | None):
            raise _malformed('"input" must be an object')
        if not self.fields.keys() <= {"id", "op", "input"}:
            raise _malformed('An envelope holds only "id", "op" and "input"')
        return op, given or {}


def _once_each(members: list[tuple[str, Any]]) -> dict[str, Any]:
    """Python would keep the last of two, where the sender or a proxy may have read the first."""
    fields = dict(members)
    if len(fields) < len(members):
        raise Malformed("An object names a member twice. Give each once.", reason="repeated")
    return fields


# `json.loads` would build one for each envelope.
_DECODER = json.JSONDecoder(object_pairs_hook=_once_each)


def _malformed(problem: str) -> Malformed:
    return Malformed(f"{problem}. Send one object such as {_EXAMPLE}")


def from_json(kind: type[M], fields: Mapping[str, Any]) -> M:
    """Read proto3 JSON. It goes field by field so that the error can name each bad one."""
    message = kind()
    known = [field.name for field in kind.DESCRIPTOR.fields]
    spellings = known + [field.camelcase_name for field in kind.DESCRIPTOR.fields]
    errors = []
    for name, value in fields.items():
        if name not in spellings:
            problem = f"is not a field; there are: {', '.join(known) or 'none'}"
        elif _is_repeated(kind.DESCRIPTOR, name, fields):
            problem = "is given in both of its spellings"
        else:
            try:
                if not _is_exact(_field(kind.DESCRIPTOR, name), value):
                    raise ValueError
                merge_json(message, {name: value})
            except ValueError:
                problem = f"must be {_expected(kind, name)}"
            else:
                continue
        errors.append(FieldError(field=storable(name[:80]), message=problem))
        if len(errors) == 10:
            break
    if errors:
        raise invalid_fields(errors)
    return message


def _field(kind: Any, name: str) -> Any:
    return kind.fields_by_name.get(name) or kind.fields_by_camelcase_name.get(name)


def _is_repeated(kind: Any, name: str, fields: Mapping[str, Any]) -> bool:
    proper = _field(kind, name).name
    return proper != name and proper in fields


def _is_exact(field: Any, value: Any, *, item: bool = False) -> bool:
    """False where protobuf would guess: it reads `true` or 1.9 as choice 1, and "" as no cap."""
    if value is None:
        return True
    if field.is_repeated and not item and isinstance(value, list | tuple):
        return all(_is_exact(field, each, item=True) for each in value)
    if inner := field.message_type:
        if inner.GetOptions().map_entry or inner.full_name == "google.protobuf.Timestamp":
            return True
        return isinstance(value, Mapping) and all(
            (each := _field(inner, name))
            and not _is_repeated(inner, name, value)
            and _is_exact(each, value[name])
            for name in value
        )
    if field.type in (field.TYPE_STRING, field.TYPE_BOOL):
        return True
    if field.type == field.TYPE_BYTES:
        return isinstance(value, str) and bool(_BASE64.fullmatch(value))
    if isinstance(value, bool):
        return False
    if field.enum_type:
        return any(value in (v.name, v.number, str(v.number)) for v in field.enum_type.values)
    return not isinstance(value, str) or bool(_NUMBER.fullmatch(value))


def merge_json(message: M, fields: Any, *, ignore_unknown: bool = False) -> M:
    """Raises `ValueError`, whatever is wrong."""
    try:
        # protobuf answers a lone surrogate with a SystemError.
        json.dumps(fields, ensure_ascii=False).encode()
        return json_format.ParseDict(fields, message, ignore_unknown_fields=ignore_unknown)
    except (json_format.ParseError, OverflowError, RecursionError, TypeError) as error:
        raise ValueError(str(error)) from None


def _expected(kind: type[Message], name: str) -> str:
    field = _field(kind.DESCRIPTOR, name)
    if field.enum_type:
        return "one of " + ", ".join(value.name for value in field.enum_type.values if value.number)
    simple = {
        field.TYPE_STRING: "a string of valid Unicode",
        field.TYPE_BOOL: "true or false",
        field.TYPE_UINT32: "a whole number from 0 to 4,294,967,295",
    }
    if field.message_type and not field.is_repeated and field.message_type.name != "Timestamp":
        return "an object with fields among " + ", ".join(field.message_type.fields_by_name)
    return simple.get(field.type, "of the type that proto/ gives it")


def to_json(message: Message) -> dict[str, Any]:
    try:
        return json_format.MessageToDict(
            message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
        )
    except (json_format.SerializeToJsonError, ValueError):
        # Of all that our messages hold, only a time can have no JSON form.
        raise no_time() from None


def output_json(call_id: str | int | None, output: Message) -> dict[str, Any]:
    return {"id": call_id, "output": to_json(output)}


def error_json(call_id: str | int | None, error: MoothallError) -> dict[str, Any]:
    return {"id": call_id, "error": to_json(error.to_proto())}


def event_json(event: Event) -> dict[str, Any]:
    kind = event.WhichOneof("body") or ""
    line: dict[str, Any] = {"event": event_name(event)}
    if event.seq:
        line |= {"seq": event.seq, "at": checked(event.at).ToJsonString(), "actor": event.actor}
    if event.seq or event.thread_id:
        line["thread_id"] = event.thread_id
    return line | {"data": to_json(getattr(event, kind)) if kind else {}}


def event_name(event: Event) -> str:
    """The dotted name, or "unknown" for an event from a newer host."""
    return (event.WhichOneof("body") or "unknown").replace("_", ".", 1)
