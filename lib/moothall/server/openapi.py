"""The OpenAPI document for `POST /io`. It is made from `proto/` and the role table alone."""

from typing import Any

from moothall.checkpoint.over_http import ERROR_STATUSES, TOO_LARGE_STATUS
from moothall.checkpoint.steps import Roles
from moothall.server.json_schemas import JsonSchemas, Schema, comment, required_fields
from moothall.transport.operations import Operation, Operations
from moothall.v1.error_pb2 import Error

_ID = {"type": ["string", "integer", "null"], "description": "Any value, which the reply repeats."}
_ABOUT = (
    "Calls the operation that `op` names. `OP-Call` is its request and `OP-Reply` its answer. "
    "An input is also read with camelCase names, null for a default, and numbers for an enum."
)
_RETRY_ID = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A room carries out a call once, however often it comes with the same key.",
    "schema": {"type": "string"},
}


def openapi_document(operations: Operations, roles: Roles) -> dict[str, Any]:
    schemas, service = JsonSchemas(), operations.service
    unary = [each for each in operations.values() if each.shape == "unary"]
    calls = {
        each.name: schemas.add(f"{each.name}-Call", _call(each, roles, schemas)) for each in unary
    }
    replies = [schemas.add(f"{each.name}-Reply", _reply(each, schemas)) for each in unary]
    discriminator = {"propertyName": "op", "mapping": {op: calls[op]["$ref"] for op in calls}}
    request = {"oneOf": list(calls.values()), "discriminator": discriminator}
    post = {
        "operationId": "io",
        "description": _ABOUT + _streams(operations),
        "security": [{"token": []}, {}],
        "parameters": [_RETRY_ID],
        "requestBody": {"required": True, **_body("One call.", request)},
        "responses": {"200": _body("The output.", {"anyOf": replies}), **_failures(schemas)},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": service.full_name, "version": "1", "description": comment(service)},
        # Relative to the document, so that it holds behind any path prefix.
        "servers": [{"url": "."}],
        "paths": {"/io": {"post": post}},
        "components": {
            "schemas": schemas.by_name,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _call(operation: Operation, roles: Roles, schemas: JsonSchemas) -> Schema:
    request = operation.request.DESCRIPTOR
    allowed = ", ".join(role for role, names in roles.items() if operation.name in names)
    errors = (
        f"Roles: {allowed}. Any other gets `denied`, or `unauthenticated` if it has no token. "
        f"An input that breaks a rule is `invalid`. One over {operation.max_request_bytes:,} "
        f"bytes as protobuf is `restricted`, as is a call that takes {operation.timeout_seconds} s."
    )
    given = schemas.message(request, is_input=True)
    return {
        "type": "object",
        "description": f"{comment(operation.method)}\n\n{errors}".strip(),
        "properties": {"id": _ID, "op": {"const": operation.name}, "input": given},
        "required": ["op", "input"] if required_fields(request) else ["op"],
        "additionalProperties": False,
    }


def _reply(operation: Operation, schemas: JsonSchemas) -> Schema:
    return _envelope("output", schemas.message(operation.response.DESCRIPTOR, is_input=False))


def _failures(schemas: JsonSchemas) -> dict[str, Any]:
    error = schemas.message(Error.DESCRIPTOR, is_input=False)
    kinds = {status: {"type": kind} for kind, status in ERROR_STATUSES.items()}
    kinds[TOO_LARGE_STATUS] = {"type": "restricted", "reason": "too_large"}
    failures = {}
    for status, fields in sorted(kinds.items()):
        fixed = {"properties": {name: {"const": value} for name, value in fields.items()}}
        failures[str(status)] = _body(": ".join(fields.values()), _envelope("error", error | fixed))
    return failures


def _streams(operations: Operations) -> str:
    listed = ", ".join(f"`{each.name}`" for each in operations.values() if each.shape != "unary")
    return f"\n\nThese are streams, which are served by gRPC and are `malformed` here: {listed}."


def _envelope(name: str, content: Schema) -> Schema:
    return {"type": "object", "properties": {"id": _ID, name: content}, "required": ["id", name]}


def _body(description: str, schema: Schema) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
