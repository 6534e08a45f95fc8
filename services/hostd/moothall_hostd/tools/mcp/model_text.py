"""What a server says, cut to what a provider takes and a model should read."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.tools.plan import bounded

if TYPE_CHECKING:
    from mcp import types

MAX_NAME = 64
MAX_DESCRIPTION = 2000
MAX_SCHEMA = 16_000
_MAX_OWN_NAME = 200
_MAX_DEPTH = 24
_ANY_OBJECT = {"type": "object", "properties": {}, "additionalProperties": True}
# Providers refuse these at the top. The server still checks its own arguments.
_NOT_AT_THE_TOP = ("anyOf", "oneOf", "allOf", "not", "enum", "$schema", "$defs", "definitions")


@dataclass(frozen=True)
class Tool:
    """An MCP server's tool, without its annotations: a claim to be read-only is not trusted."""

    name: str
    offered_as: str
    description: str
    schema: dict[str, Any]


def tools_of(server: str, listed: Sequence["types.Tool"], redactor: Redactor) -> list[Tool]:
    tools: dict[str, Tool] = {}
    for tool in listed:
        if tool.name and bounded(tool.name, redactor, _MAX_OWN_NAME) == tool.name:
            name = _offered_as(server, tool.name)
            about = bounded(tool.description or "", redactor, MAX_DESCRIPTION)
            tools.setdefault(
                name, Tool(tool.name, name, about, _schema(tool.input_schema, redactor))
            )
    return list(tools.values())


def _offered_as(server: str, tool: str) -> str:
    """It depends on no other tool, so a name in the model's history keeps its meaning."""
    whole = f"mcp__{server}__{tool}"
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", whole)
    if plain == whole and len(whole) <= MAX_NAME:
        return whole
    return f"{plain[: MAX_NAME - 9]}_{hashlib.sha256(whole.encode()).hexdigest()[:8]}"


def _schema(given: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
    """One bad schema would make the provider refuse every request, so such a one is replaced."""
    from jsonschema import Draft202012Validator, SchemaError

    nodes = 0

    def inlined(node: Any, through: tuple[str, ...], depth: int) -> Any:
        nonlocal nodes
        if (nodes := nodes + 1) > MAX_SCHEMA or depth > _MAX_DEPTH:
            raise ValueError("too large")
        if isinstance(node, list):
            return [inlined(each, through, depth + 1) for each in node]
        if not isinstance(node, dict):
            return bounded(node, redactor, MAX_DESCRIPTION) if isinstance(node, str) else node
        if isinstance(ref := node.get("$ref"), str):
            rest = {key: each for key, each in node.items() if key != "$ref"}
            target = {} if ref in through else _referred_to(given, ref)
            return inlined(target | rest, (*through, ref), depth + 1)
        return {key: inlined(each, through, depth + 1) for key, each in node.items()}

    def top(node: dict[str, Any]) -> dict[str, Any]:
        return {key: each for key, each in node.items() if key not in _NOT_AT_THE_TOP}

    try:
        schema = {"properties": {}, **top(inlined(top(given), (), 0)), "type": "object"}
        text = json.dumps(schema, allow_nan=False)
        if len(text) > MAX_SCHEMA or redactor.redact(text) != text:
            return dict(_ANY_OBJECT)
        Draft202012Validator.check_schema(schema)
    except (ValueError, OverflowError, RecursionError, SchemaError):
        return dict(_ANY_OBJECT)
    return schema


def _referred_to(schema: dict[str, Any], ref: str) -> dict[str, Any]:
    """Nothing is fetched: what is not in the schema itself can be anything."""
    node: Any = schema if ref.startswith("#/") else None
    for step in ref.split("/")[1:]:
        node = node.get(step) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else {}


def output_of(result: "types.CallToolResult", redactor: Redactor) -> str:
    parts = []
    for part in result.content:
        if part.type == "text":
            parts.append(part.text)
        elif part.type == "resource_link":
            parts.append(f"[A link to {part.uri}]")
        elif part.type == "resource":
            parts.append(getattr(part.resource, "text", f"[Left out: {part.resource.uri}]"))
        else:
            parts.append(f"[Left out: {part.type}, {part.mime_type}]")
    if not parts and result.structured_content is not None:
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return bounded("\n".join(parts), redactor) or "[It returned nothing.]"
