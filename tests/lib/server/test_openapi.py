"""`/openapi.json` is held to the JSON that the services really read and write."""

import json
import subprocess
import sys
from urllib.parse import urljoin

import httpx
import pytest
from fastapi.openapi.models import OpenAPI
from jsonschema import Draft202012Validator
from opentelemetry import trace

from moothall.checkpoint.schema import check_input
from moothall.client.room import ROOM
from moothall.errors import Invalid
from moothall.server.openapi import openapi_document
from moothall.team.directory import DIRECTORY
from moothall.transport.envelope import from_json
from moothall.transport.operations import RELAY
from moothall_gateway.roles import GATEWAY
from support.clients.wire import post_io

SERVICES = (ROOM, RELAY, DIRECTORY, GATEWAY)
KEY = "A" * 66 + "=="


class Document:
    def __init__(self, content):
        self.content, self.post = content, content["paths"]["/io"]["post"]

    @classmethod
    def of(cls, operations):
        return cls(openapi_document(operations, {"anyone": operations.keys()}))

    @classmethod
    async def at(cls, url):
        async with httpx.AsyncClient() as client:
            return cls((await client.get(f"{url}/openapi.json")).json())

    def faults(self, schema, value):
        validator = Draft202012Validator(schema | {"components": self.content["components"]})
        return [each.message[:200] for each in validator.iter_errors(value)]

    def request_faults(self, envelope):
        return self.faults(_schema_of(self.post["requestBody"]), envelope)

    def response_faults(self, status, reply):
        return self.faults(_schema_of(self.post["responses"][str(status)]), reply)

    def reply_faults(self, op, reply):
        return self.faults({"$ref": f"#/components/schemas/{op}-Reply"}, reply)

    def closed(self):
        """An output may gain fields, but this version must write none that it does not list."""
        for schema in self.content["components"]["schemas"].values():
            schema["additionalProperties"] = False
        return self


def _schema_of(body):
    return body["content"]["application/json"]["schema"]


@pytest.mark.parametrize("operations", SERVICES, ids=lambda each: each.service.name)
def test_it_is_openapi_and_has_every_operation(operations):
    document = Document.of(operations)
    assert OpenAPI.model_validate(document.content).openapi == "3.1.0"
    schemas = document.content["components"]["schemas"]
    for schema in schemas.values():
        Draft202012Validator.check_schema(schema)
    mapping = _schema_of(document.post["requestBody"])["discriminator"]["mapping"]
    for name, operation in operations.items():
        if operation.shape == "unary":
            assert name in mapping
            assert f"{name}-Reply" in schemas
        else:
            assert name not in mapping
            assert f"`{name}`" in document.post["description"]


@pytest.mark.parametrize("operations", SERVICES, ids=lambda each: each.service.name)
def test_an_input_may_be_left_out_just_where_the_checkpoint_allows_it(operations):
    document = Document.of(operations)
    for name, operation in operations.items():
        # Its rule spans two fields, and is given in words.
        if operation.shape == "unary" and name != "import.offer":
            valid = not document.request_faults({"op": name})
            assert (name, valid) == (name, _is_accepted(operation, {}))


def _is_accepted(operation, given):
    try:
        check_input(from_json(operation.request, given))
    except Invalid:
        return False
    return True


def test_the_schemas_and_the_checkpoint_agree_on_inputs():
    agent = {"name": "bot", "kind": "KIND_AGENT"}
    cases = [
        (ROOM, "prompt.submit", {"text": "go"}, True),
        (ROOM, "prompt.submit", {"text": 1}, False),
        (ROOM, "prompt.submit", {"text": "x" * 32_001}, False),
        (ROOM, "prompt.submit", {"text": "go", "txet": "go"}, False),
        (ROOM, "mode.set", {"mode": "plan"}, True),
        (ROOM, "mode.set", {"mode": "wild"}, False),
        (ROOM, "pass.create", agent | {"hours": 8784, "hold": True}, True),
        (ROOM, "pass.create", agent | {"hours": 8785}, False),
        (ROOM, "pass.create", agent | {"hours": -1}, False),
        (ROOM, "pass.create", agent | {"hold": "yes"}, False),
        (ROOM, "pass.create", agent | {"name": "-bot"}, False),
        (ROOM, "pass.create", agent | {"kind": "KIND_UNSPECIFIED"}, False),
        (ROOM, "pass.create", {"name": "bot"}, False),
        (DIRECTORY, "audit.list", {"before": "9007199254740993"}, True),
        (DIRECTORY, "audit.list", {"before": 5}, True),
        (DIRECTORY, "audit.list", {"before": "soon"}, False),
        (DIRECTORY, "devices.enrol", {"team": "a" * 26, "key": KEY}, True),
        (DIRECTORY, "devices.enrol", {"team": "a" * 26, "key": "AAAA"}, False),
        (DIRECTORY, "devices.enrol", {"team": "a" * 26, "key": "!" * 68}, False),
        (GATEWAY, "task.list", {"updated_since": "2030-01-01T00:00:00Z"}, True),
        (GATEWAY, "task.list", {"updated_since": {"seconds": 1}}, False),
        (GATEWAY, "task.list", {"states": ["TASK_STATE_QUEUED"]}, True),
        (GATEWAY, "task.list", {"states": ["TASK_STATE_LOST"]}, False),
    ]
    documents = {each.service: Document.of(each) for each in SERVICES}
    for operations, op, given, valid in cases:
        fits = not documents[operations.service].request_faults({"op": op, "input": given})
        assert (op, given, fits, _is_accepted(operations[op], given)) == (op, given, valid, valid)


async def test_a_rooms_real_replies_and_errors_fit_and_altered_ones_do_not(open_room):
    room = await open_room(model=["Done."])
    await room.host.run()
    url = f"http://{room.ready.http}"
    document = await Document.at(url)
    assert room.ready.room not in json.dumps(document.content)
    assert "Queue a prompt" in json.dumps(document.content["components"]["schemas"])
    document.closed()

    replies = {}
    for op, given in {
        "pass.create": {"name": "bot", "kind": "KIND_AGENT"},
        **{op: {} for op in ("room.describe", "pass.list", "record.list", "budget.show")},
        "history.list": {},
    }.items():
        call = {"id": op, "op": op, "input": given}
        status, replies[op] = await post_io(url, call, room.token)
        assert (op, status, document.request_faults(call)) == (op, 200, [])
        assert document.reply_faults(op, replies[op]) == []
        assert document.response_faults(200, replies[op]) == []
    assert document.reply_faults("room.describe", replies["pass.list"])

    history = replies["history.list"]
    event = history["output"]["events"][0]
    assert not document.reply_faults("history.list", history)
    for change in ({"seq": 1.5}, {"at": 0}, {"connection_restored": {}}, {"new": 1}):
        history["output"]["events"][0] = event | change
        assert document.reply_faults("history.list", history), change

    for status, call, token in [
        (400, {"op": "room.watch"}, room.token),
        (401, {"op": "room.describe"}, None),
        (403, {"op": "task.list"}, room.token),
        (404, {"op": "no.such"}, room.token),
        (413, b" " * (2 << 20), room.token),
        (422, {"op": "prompt.submit", "input": {"text": 1}}, room.token),
    ]:
        got, reply = await post_io(url, call, token)
        assert (got, document.response_faults(status, reply)) == (status, [])
        assert document.response_faults(500, reply)
        assert document.response_faults(200, reply)


async def test_the_other_services_serve_theirs_and_real_replies_fit(
    start_relay, start_directory, start_gateway, tmp_path
):
    relay, directory = await start_relay(), await start_directory()
    gateway = await Document.at((await start_gateway(relay)).url)
    assert gateway.content["info"]["title"] == "moothall.v1.GatewayService"
    await directory.teammate("ada", tmp_path / "ada")
    for url, op, given, token in [
        (relay.url, "relay.describe", {}, None),
        (directory.url, "audit.list", {}, directory.admin),
        (directory.url, "teams.roster", {"team": directory.team}, directory.tokens["ada"]),
    ]:
        status, reply = await post_io(url, {"op": op, "input": given}, token)
        assert (status, (await Document.at(url)).closed().reply_faults(op, reply)) == (200, [])


def test_it_leads_to_io_behind_a_path_prefix():
    (server,) = Document.of(RELAY).content["servers"]
    base = urljoin("https://example.com/hall/openapi.json", server["url"])
    assert base.rstrip("/") + "/io" == "https://example.com/hall/io"


async def test_fastapi_adds_no_page_and_changes_no_error(start_relay):
    relay = await start_relay()
    async with httpx.AsyncClient(base_url=relay.url) as client:
        for path in ("/", "/docs", "/redoc", "/docs/oauth2-redirect"):
            missing = await client.get(path)
            assert (missing.status_code, missing.text) == (404, "Not Found")
        wrong = await client.get("/io")
        assert (wrong.status_code, wrong.text) == (405, "Method Not Allowed")
        assert wrong.headers["allow"] == "POST"
        for path in ("/healthz", "/readyz", "/metrics", "/r/room"):
            assert (await client.head(path)).status_code == 200


async def test_a_tracer_in_the_process_is_told_of_no_request(start_relay, monkeypatch):
    asked = []

    class Provider(trace.TracerProvider):
        def get_tracer(self, *arguments, **more):
            asked.append(arguments)
            return trace.NoOpTracer()

    monkeypatch.setattr(trace, "get_tracer_provider", Provider)
    status, _ = await post_io((await start_relay()).url, {"op": "relay.describe"})
    assert (status, asked) == (200, [])


def test_a_guest_and_a_room_with_no_http_port_do_not_load_fastapi():
    script = "import sys, moothall.client, moothall_hostd.app; sys.exit('fastapi' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
