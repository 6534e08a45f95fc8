"""Walks every RPC in proto/ against every role, so that a new one cannot escape the checkpoint."""

import importlib
import json
import pkgutil
from contextlib import suppress
from dataclasses import dataclass
from secrets import token_bytes

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

import moothall.v1
from moothall.checkpoint.caller import ANONYMOUS
from moothall.checkpoint.rate_limits import Rates
from moothall.errors import MoothallError
from moothall.passes import Pass
from moothall.transport.operations import Operations
from moothall_directory.roles import ROLES as DIRECTORY_ROLES
from moothall_gateway.roles import ROLES as GATEWAY_ROLES
from moothall_hostd.api.roles import ROLES as ROOM_ROLES
from moothall_relay.roles import ROLES as RELAY_ROLES
from support.clients.wire import grpc_call, post_io
from support.rooms import raw_call

SERVICES = {
    service.name: Operations(service)
    for module in pkgutil.iter_modules(moothall.v1.__path__)
    for service in importlib.import_module(
        f"moothall.v1.{module.name}"
    ).DESCRIPTOR.services_by_name.values()
}
# Stated a second time, so that widening a role takes a change here as well.
GUESTS = "budget.show record.list history.list room.describe skill.list member.leave room.follow "
THREADS = "proposal.show thread.diff thread.list "
GUESTS += THREADS
OWN_THREADS = "proposal.comment thread.close thread.propose thread.start thread.update "
CARDS = "access.decide approval.decide briefing.decide import.decide join.decide prompt.decide "
CARDS += "budget.decide "
ANYONE = "devices.challenge devices.connect directory.describe "
IN_A_TEAM = "devices.remove listings.list teams.invite teams.leave teams.remove teams.roster "
OWN_ACCOUNT = (
    ANYONE + IN_A_TEAM + "accounts.connect accounts.disconnect accounts.register "
    "accounts.set_credentials devices.enrol teams.create teams.join "
)
EXPECTED = {
    "RoomService": {
        ANONYMOUS: "briefing.request join.knock seat.resume",
        "viewer": GUESTS + "access.request chat.post presence.typing",
        "participant": GUESTS + OWN_THREADS + "chat.post file.find presence.typing "
        "prompt.submit run.abort",
        "device": GUESTS + CARDS + "proposal.comment proposal.decide",
        "host": CARDS + THREADS + OWN_THREADS + "leave.revoke proposal.decide "
        "ban.lift chat.post context.clear context.trust device.pair door.describe "
        "history.list invite.create invite.revoke invite.show member.kick member.set_role "
        "mode.set model.set prompt.submit room.close room.describe room.watch rule.add rule.list "
        "agent.add agent.list agent.remove network.list network.revoke "
        "skill.add skill.list skill.remove file.list_private file.share file.unshare "
        "budget.set budget.show record.list "
        "mcp.add mcp.disable mcp.enable mcp.import mcp.list mcp.remove "
        "file.find presence.typing rule.remove run.abort run.redo run.undo token.revoke "
        "briefing.ask briefing.give briefing.share pass.create pass.list pass.revoke",
        "agent": "task.cancel task.get task.list task.send task.watch",
        "importer": "import.offer",
    },
    "DirectoryService": {
        ANONYMOUS: ANYONE + "accounts.connect accounts.register",
        "device": ANYONE + IN_A_TEAM + "devices.renew listings.publish",
        "member": OWN_ACCOUNT,
        "admin": OWN_ACCOUNT + "accounts.invite accounts.set_disabled audit.list",
    },
    "GatewayService": {
        ANONYMOUS: "",
        "agent": "task.cancel task.get task.list task.send task.watch",
        "importer": "import.describe import.offer",
    },
    "RelayService": {
        ANONYMOUS: "relay.describe relay.host relay.join",
        "host": "relay.host",
        "node": "relay.forward",
    },
}
# A field that no request has: it passes the first steps, and is refused just before the handler.
UNKNOWN_FIELD = b"\xf8\x7f\x01"


@dataclass
class Way:
    service: str
    role: str
    call: object
    shapes: object = ("unary", "stream", "duplex")


def token_of(seat):
    return getattr(seat, "client", seat).seat.token


@pytest.fixture
async def ways(open_room, start_directory, start_gateway, tmp_path):
    """Each role, by each transport that it can use. A call gives the type of its error."""
    room = await open_room(rates=Rates(address=10_000, audited_refusals=10_000))
    directory = await start_directory()
    logins = {ANONYMOUS: "", "member": await directory.member(), "admin": directory.admin}
    logins["device"] = await directory.device_token(await directory.teammate("dev", tmp_path / "d"))
    keys = {role: token_bytes(32) for role in ("viewer", "participant", "device")}
    seats = {
        "viewer": await room.admit("vic", role="viewer", key=keys["viewer"]),
        "participant": await room.admit(key=keys["participant"]),
        "device": await room.pair(key=keys["device"]),
    }

    made, seats["agent"] = await room.with_pass()
    keys["agent"] = Pass.read(made.token, 0).noise_secret
    link, seats["importer"] = await room.with_pass("chat", "KIND_IMPORT")
    keys["importer"] = Pass.read(link.token, 0).noise_secret

    def typed(send):
        async def call(op, request):
            with pytest.raises(MoothallError) as raised:
                await send(op, request)
            return raised.value.type

        return call

    def by_grpc(service, address, token=None):
        return typed(lambda op, request: grpc_call(address, op, request, token, SERVICES[service]))

    def by_http(address, token=None):
        async def call(op, request):
            given = {"no_such_field": 1} if request == UNKNOWN_FIELD else "no object"
            return (await post_io(address, {"op": op, "input": given}, token))[1]["error"]["type"]

        return call

    def by_websocket(token=None):
        async def call(op, request):
            headers = {"authorization": f"Bearer {token}"} if token else {}
            url = f"{room.relay.url.replace('http', 'ws')}/ws/{op}"
            async with connect(url, additional_headers=headers) as socket:
                with suppress(ConnectionClosed):
                    await socket.send(request)
                return json.loads(await socket.recv())["error"]["type"]

        return call

    def by_noise(line, token=""):
        return typed(lambda op, request: raw_call(line, op, request, token=token))

    ready, relay = room.ready, room.relay
    gateway = await start_gateway(relay)
    return [
        *(
            way
            for role, token in {ANONYMOUS: "", "agent": made.token, "importer": link.token}.items()
            for way in (
                Way("GatewayService", role, by_grpc("GatewayService", gateway.grpc, token)),
                Way("GatewayService", role, by_http(gateway.url, token), shapes=["unary"]),
            )
        ),
        Way("RoomService", "host", by_grpc("RoomService", f"unix:{ready.socket}", room.token)),
        Way("RoomService", "host", by_grpc("RoomService", ready.grpc, room.token)),
        Way("RoomService", "host", by_http(ready.http, room.token), shapes=["unary"]),
        *[
            Way("RoomService", role, by_noise(await room.line(keys[role]), token_of(seat)))
            for role, seat in seats.items()
        ],
        Way("RoomService", ANONYMOUS, by_grpc("RoomService", f"unix:{ready.socket}")),
        Way("RoomService", ANONYMOUS, by_http(ready.http), shapes=["unary"]),
        Way("RoomService", ANONYMOUS, by_noise(await room.line())),
        Way("RelayService", ANONYMOUS, by_grpc("RelayService", relay.grpc)),
        Way("RelayService", ANONYMOUS, by_http(relay.url), shapes=["unary"]),
        Way("RelayService", ANONYMOUS, by_websocket(), shapes=["duplex"]),
        *(
            way
            for role in ("host", "node")
            for token in [relay.service.checkpoint.tokens.issue("someone", role)]
            for way in (
                Way("RelayService", role, by_grpc("RelayService", relay.grpc, token)),
                Way("RelayService", role, by_websocket(token), shapes=["duplex"]),
            )
        ),
        *(
            Way(
                "DirectoryService",
                role,
                by_grpc("DirectoryService", str(directory.service.grpc), x),
            )
            for role, x in logins.items()
        ),
    ]


@pytest.mark.threat("C4")
async def test_each_role_reaches_just_what_is_listed_for_it(ways):
    tables = {
        "RoomService": ROOM_ROLES,
        "RelayService": RELAY_ROLES,
        "DirectoryService": DIRECTORY_ROLES,
        "GatewayService": {ANONYMOUS: (), **GATEWAY_ROLES},
    }
    roles = {(service, role) for service in SERVICES for role in tables[service]}
    assert {(way.service, way.role) for way in ways} == roles

    for way in ways:
        for op, operation in SERVICES[way.service].items():
            if operation.shape not in way.shapes:
                expected = "malformed"
            elif op in EXPECTED[way.service][way.role].split():
                expected = "invalid"
            else:
                expected = "unauthenticated" if way.role == ANONYMOUS else "denied"
            assert (op, way.role, await way.call(op, UNKNOWN_FIELD)) == (op, way.role, expected)


@pytest.mark.threat("C1")
async def test_a_malformed_request_is_refused_first_on_every_operation(ways):
    for way in ways:
        for op in SERVICES[way.service]:
            assert (op, way.role, await way.call(op, b"\xff\xff")) == (op, way.role, "malformed")
