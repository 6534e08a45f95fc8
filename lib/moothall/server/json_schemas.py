"""JSON Schemas for protobuf messages, as `transport/envelope.py` reads and writes them."""

import math
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

from google.protobuf import message_factory
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from moothall.checkpoint.schema import violations
from moothall.v1 import validate_pb2

Schema = dict[str, Any]

# The 64-bit integers are written as strings, and read from strings or numbers.
_SCALARS: dict[int, Schema] = {
    Field.TYPE_STRING: {"type": "string"},
    Field.TYPE_BOOL: {"type": "boolean"},
    Field.TYPE_DOUBLE: {"type": "number"},
    Field.TYPE_UINT32: {"type": "integer", "minimum": 0, "maximum": 2**32 - 1},
    Field.TYPE_INT64: {"type": "string", "format": "int64", "pattern": "^-?[0-9]+$"},
    Field.TYPE_UINT64: {"type": "string", "format": "uint64", "pattern": "^[0-9]+$", "minimum": 0},
    Field.TYPE_BYTES: {"type": "string", "contentEncoding": "base64", "pattern": "^[\\w+/-]*=*$"},
}
_KEYWORDS = {
    "min_len": "minLength",
    "max_len": "maxLength",
    "pattern": "pattern",
    "gte": "minimum",
    "lte": "maximum",
    "max_items": "maxItems",
}


class JsonSchemas:
    """Collects the schemas that an OpenAPI document refers to, each made once."""

    def __init__(self) -> None:
        self.by_name: dict[str, Schema] = {}

    def add(self, name: str, schema: Schema) -> Schema:
        """Returns a reference to it."""
        self.by_name[name] = schema
        return {"$ref": f"#/components/schemas/{name}"}

    def message(self, kind: Any, *, is_input: bool) -> Schema:
        """An input may leave out defaults. An output has them all, and may gain fields later."""
        if kind.full_name == "google.protobuf.Timestamp":
            return {"type": "string", "format": "date-time"}
        name = kind.full_name.removeprefix("moothall.v1.") + ("-Input" if is_input else "")
        if name in self.by_name:
            return self.add(name, self.by_name[name])
        # Listed before its fields are read, since a message may hold its own kind.
        schema: Schema = {"type": "object"}
        reference = self.add(name, schema)
        schema["properties"] = {each.name: self._field(each, is_input) for each in kind.fields}
        if is_input:
            schema |= {"required": required_fields(kind), "additionalProperties": False}
        else:
            schema["required"] = [each.name for each in kind.fields if not each.has_presence]
        if choices := [_at_most_one(each) for each in kind.oneofs if len(each.fields) > 1]:
            schema["allOf"] = choices
        rules = kind.GetOptions().Extensions[validate_pb2.message]
        _describe(schema, comment(kind), *(f"Rule: {each.message}." for each in rules.cel))
        return reference

    def _field(self, field: Any, is_input: bool) -> Schema:
        schema: Schema
        if field.message_type and field.message_type.GetOptions().map_entry:
            values = self._value(field.message_type.fields_by_name["value"], is_input)
            schema = {"type": "object", "additionalProperties": values}
        elif field.is_repeated:
            schema = {"type": "array", "items": self._value(field, is_input)}
        else:
            schema = self._value(field, is_input)
        _describe(schema, comment(field))
        rules = field.GetOptions().Extensions[validate_pb2.field]
        _apply(rules, schema)
        # For a field that is never absent, protovalidate's `required` forbids its default.
        if rules.required and field.enum_type:
            schema["enum"] = schema["enum"][1:]
        elif rules.required and field.type == Field.TYPE_STRING:
            schema.setdefault("minLength", 1)
        return schema

    def _value(self, field: Any, is_input: bool) -> Schema:
        if field.message_type:
            return self.message(field.message_type, is_input=is_input)
        if field.enum_type:
            return {"type": "string", "enum": [each.name for each in field.enum_type.values]}
        schema = dict(_SCALARS[field.type])
        if is_input and field.type in (Field.TYPE_INT64, Field.TYPE_UINT64):
            schema["type"] = ["string", "integer"]
        return schema


def required_fields(kind: Any) -> list[str]:
    """The fields whose default breaks one of their rules, so that an input must give them."""
    broken = {each.field for each in violations(message_factory.GetMessageClass(kind)())}
    return [each.name for each in kind.fields if each.name in broken]


def _at_most_one(oneof: Any) -> Schema:
    choices = [{"required": [each.name]} for each in oneof.fields]
    return {"oneOf": [*choices, {"not": {"anyOf": choices}}]}


def _apply(rules: Any, schema: Schema) -> None:
    """Add protovalidate's rules as keywords. A rule that has no keyword goes in the description."""
    for rule, value in rules.ListFields():
        match rule.name:
            case "required" | "defined_only":
                pass
            case "cel":
                _describe(schema, *(f"Rule: {each.message}." for each in value))
            case "items":
                _apply(value, schema["items"])
            case "in":
                schema["enum"] = list(value)
            case "len" if "contentEncoding" in schema:
                schema["minLength"] = math.ceil(value * 4 / 3)
                schema["maxLength"] = math.ceil(value / 3) * 4
            case name if name in _KEYWORDS:
                schema[_KEYWORDS[name]] = value
            case _ if rule.message_type:
                _apply(value, schema)
            case name:
                _describe(schema, f"Rule: {name} is {value}.")


def _describe(schema: Schema, *sentences: str) -> None:
    if text := " ".join(filter(None, [schema.get("description"), *sentences])):
        schema["description"] = text


def comment(descriptor: Any) -> str:
    """The comment above a service, an RPC, a message or a field in `proto/`."""
    return _comments().get(descriptor.full_name, "")


@cache
def _comments() -> dict[str, str]:
    source = FileDescriptorSet.FromString((files("moothall.v1") / "source.binpb").read_bytes())
    return {
        ".".join([file.package, *_names(file, place.path)]): " ".join(text.split())
        for file in source.file
        for place in file.source_code_info.location
        # A path of field numbers and indexes leads to a definition. Others lead to options.
        if (text := place.leading_comments) and len(place.path) % 2 == 0
    }


def _names(definition: Any, path: Any) -> Iterator[str]:
    for number, index in zip(path[::2], path[1::2], strict=True):
        field = definition.DESCRIPTOR.fields_by_number[number]
        definition = getattr(definition, field.name)[index]
        yield definition.name
