"""Envelopes: calls by `POST /io` and by JSON lines, and the replies that a client reads."""

import base64
import io
import json
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import redirect_stdout, suppress
from typing import Any

from google.protobuf.message import Message
from starlette.requests import Request

from bench.fuzz.check import Check, encoded
from bench.fuzz.stand import REACHED, Recorder, issue, run, tokens_for
from moothall.checkpoint.caller import Origin
from moothall.checkpoint.over_http import IoRoute
from moothall.client.room import ROOM, Room
from moothall.errors import Malformed
from moothall.transport.dial import error_in
from moothall.transport.envelope import Envelope, error_json, from_json, merge_json, to_json
from moothall.transport.operations import RELAY, Operation, Operations
from moothall.v1 import directory_pb2
from moothall.v1.events_pb2 import Event
from moothall_gateway.roles import GATEWAY
from moothall_terminal.ui.line_mode import JsonMode

_DIRECTORY = Operations(directory_pb2.DESCRIPTOR.services_by_name["DirectoryService"])
_TOKENS = tokens_for("service")
_TOKEN = issue(_TOKENS, "caller", "anyone")
_SERVICES = [
    Recorder(each, {"anyone": set(each)}, _TOKENS) for each in (ROOM, RELAY, _DIRECTORY, GATEWAY)
]
_UNARY = [
    (service, each)
    for service in _SERVICES
    for each in service.checkpoint.operations.values()
    if each.shape == "unary" and each.request.DESCRIPTOR.fields
]
# As docs/reference/protocol.md has them. `internal` is left out: no input may cause it.
_STATUS = {"malformed": [400], "not_found": [404], "conflict": [409], "invalid": [422]} | {
    "restricted": [413, 429]
}
_VALUES: list[Any] = [
    *(None, True, False, 0, 1, 2, -1, 1.0, 1.5, 2**31, 2**32 + 1, 2**64, 10**400, 1e39),
    *(float("inf"), float("nan"), "", "1", " 1", "1_0", "1e2", "1.5", "\u0661", "NaN", "true"),
    *("a", "r1", "é\0", "\ud800", "AAAA", "A", "A!A=", "a" * 26, "https://example.com"),
    *("2027-01-01T00:00:00Z", "0001-01-01T00:00:00+23:59", "2027-01-01T00:00:00.1e9Z"),
    *([], [None], [[]], ["a"], [1], [True], {}, {"a": "b"}, {"a": None}, {"[a]": 1}),
]


class _Client(Room):
    async def _send(self, operation: Operation, request: bytes, retry_id: str) -> bytes:
        origin = Origin("grpc", "local", _TOKEN)
        output = await _SERVICES[0].checkpoint.unary(operation.name, request, origin)
        return output.SerializeToString()

    def events(
        self, after_seq: int = 0, *, all_threads: bool = False
    ) -> AsyncGenerator[Event, None]:
        raise AssertionError("a call reads no events")


async def _post(service: Recorder, body: bytes) -> tuple[int, bytes]:
    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    headers = [(b"authorization", f"Bearer {_TOKEN}".encode())]
    request = Request({"type": "http", "headers": headers}, receive)
    response = await IoRoute(service.checkpoint).endpoint(request)
    return response.status_code, response.body


async def _call(service: Recorder, body: bytes) -> None:
    """One strict JSON reply comes, of a documented kind. A handler gets just what was sent."""
    service.calls.clear()
    status, answer = await _post(service, body)
    reply = json.loads(answer, parse_constant=_not_json)
    assert status in _STATUS.get(reply["error"]["type"], ()), reply
    assert len(service.calls) == (reply["error"].get("reason") == REACHED)
    for op, _, request in service.calls:
        sent = json.loads(body, object_pairs_hook=_once_each)
        assert (sent["op"], sent.get("id")) == (op, reply["id"])
        _check_message(sent.get("input") or {}, request)
        assert from_json(type(request), to_json(request)) == request

    if service is _SERVICES[0] and body.strip():
        by_http = [(op, request) for op, _, request in service.calls]
        service.calls.clear()
        with redirect_stdout(io.StringIO()) as printed:
            await JsonMode().handle_input(_Client(), body)
        line, end = printed.getvalue().split("\n")
        assert line.isascii() and line.isprintable() and not end
        assert json.loads(line)["id"] == reply["id"]
        assert json.loads(line)["error"]["type"] in _STATUS
        assert [(op, request) for op, _, request in service.calls] == by_http


def _not_json(word: str) -> None:
    raise AssertionError(f"{word} is not JSON")


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    assert len(dict(pairs)) == len(pairs), "one of two members of one name was dropped"
    return dict(pairs)


def _check_message(sent: Any, got: Message) -> None:
    """proto3 JSON, read without protobuf's reader."""
    assert isinstance(sent, dict), f"{sent!r} was taken for a message"
    kind, seen = got.DESCRIPTOR, set()
    for name, value in sent.items():
        field = kind.fields_by_name.get(name) or kind.fields_by_camelcase_name[name]
        if value is None:
            continue
        assert (field.containing_oneof or field) not in seen, f"{name} replaced another value"
        seen.add(field.containing_oneof or field)
        held = getattr(got, field.name)
        if isinstance(held, Mapping):
            assert dict(held) == value
        elif field.is_repeated:
            assert isinstance(value, list)
            for each, item in zip(value, held, strict=True):
                _check_value(field, each, item)
        else:
            _check_value(field, value, held)


def _check_value(field: Any, sent: Any, got: Any) -> None:
    wrong = f"{field.name}: {sent!r} was taken for {got!r}"
    if field.message_type and field.message_type.name == "Timestamp":
        assert isinstance(sent, str), wrong
    elif field.message_type:
        _check_message(sent, got)
    elif isinstance(got, bytes):
        spelled = sent.replace("+", "-").replace("/", "_").rstrip("=")
        assert spelled[:-1] == base64.urlsafe_b64encode(got).decode().rstrip("=")[:-1], wrong
    elif isinstance(got, bool | str):
        assert (type(sent), sent) == (type(got), got), wrong
    elif field.enum_type and isinstance(sent, str) and sent in field.enum_type.values_by_name:
        assert field.enum_type.values_by_name[sent].number == got, wrong
    else:
        assert not isinstance(sent, bool) and float(sent) == float(got), wrong


def call(data: bytes) -> None:
    run(_call(_SERVICES[0], data))


def fields(data: bytes) -> None:
    """The bytes choose an operation of any service, its fields, and awkward values for them."""
    choices = iter(data)
    service, operation = _UNARY[next(choices, 0) % len(_UNARY)]
    given = _chosen(operation.request.DESCRIPTOR, choices)
    envelope = {"op": operation.name, "input": given}
    for which, choice in zip(choices, choices, strict=False):
        if which < 16:
            envelope[("id", "op", "input", "other")[which % 4]] = _VALUES[choice % len(_VALUES)]
    run(_call(service, json.dumps(envelope).encode()))


def _chosen(kind: Any, choices: Iterator[int]) -> dict[str, Any]:
    given = {}
    for _ in range(next(choices, 0) % 6):
        which, choice = next(choices, 0), next(choices, 0)
        field = kind.fields[which % 128 % len(kind.fields)]
        value = _VALUES[choice % len(_VALUES)]
        if choice >= 192 and field.message_type and field.message_type.fields:
            value = _chosen(field.message_type, choices)
        elif choice >= 192 and field.enum_type:
            value = field.enum_type.values[choice % len(field.enum_type.values)].name
        name = field.camelcase_name if which >= 128 else field.name
        given[name] = [value] if field.is_repeated and choice >= 128 else value
    return given


def reply(data: bytes) -> None:
    """Whatever a server answers is refused, or can be shown."""
    try:
        envelope = Envelope.parse(data)
    except Malformed:
        return
    error, outputs = None, []
    with suppress(ValueError):
        error = error_in(envelope)
    for operation in (RELAY["relay.describe"], _DIRECTORY["devices.challenge"]):
        with suppress(ValueError):
            output = envelope.fields.get("output")
            outputs.append(merge_json(operation.response(), output, ignore_unknown=True))
    json.dumps([error and error_json(envelope.id, error), *map(to_json, outputs)], allow_nan=False)


def _lines(*envelopes: object) -> list[bytes]:
    return encoded(map(json.dumps, envelopes))


_CALLS = {
    "prompt.submit": {"text": "add a test"},
    "approval.decide": {"approval_id": "a1", "choice": "CHOICE_ONCE", "network": False},
    "history.list": {"afterSeq": "7"},
    "budget.set": {"scope": 1, "cap": {"usd": 1.5}},
    "mcp.add": {"name": "files", "command": "serve", "args": ["-v"], "env": {"A": "b"}},
    "task.list": {"states": [1], "updated_since": "2027-01-01T00:00:00Z"},
    "task.send": {"message_id": "m", "text": "a", "signature": {"key": "AAAA"}},
    "room.watch": None,
}
CHECKS = [
    Check(
        call,
        [
            *(b"[", b'{"op":"room.describe","op":"room.close"}'),
            *_lines(*({"id": "1", "op": op, "input": given} for op, given in _CALLS.items())),
        ],
    ),
    Check(fields, [bytes([n, 2, 0, 26, 1, m]) for n in range(len(_UNARY)) for m in (1, 193)]),
    Check(
        reply,
        _lines(
            {"id": 1, "error": {"type": "invalid", "message": "a", "errors": [{"field": "b"}]}},
            {"output": {"grpc_port": 1, "grpc_tls": True, "now": "2027-01-01T00:00:00Z"}},
        ),
    ),
]
WORDS = [*_lines(*_VALUES[:12], *_VALUES[13:]), b'"id":1,', b'"op":"room.close",', b"\xef\xbb\xbf"]
