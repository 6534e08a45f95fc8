"""What the checkpoint does about a handler that misbehaves. Ours are swapped for such here."""

import asyncio

import pytest
from prometheus_client import CollectorRegistry

from moothall.cancellation import forever
from moothall.checkpoint.rate_limits import Rates
from moothall.checkpoint.steps import MAX_DEPTH, Checkpoint
from moothall.checkpoint.tokens import Tokens
from moothall.client.room import ROOM
from moothall.errors import Internal, Restricted
from moothall.v1 import room_pb2 as rpc
from moothall_hostd.api.handlers.people import PeopleHandlers
from moothall_hostd.api.handlers.prompts import PromptHandlers
from moothall_hostd.api.handlers.watching import WatchHandlers
from moothall_hostd.api.roles import ROLES
from moothall_hostd.room.members import chat
from support.clients.wire import grpc_call, post_io
from support.rooms import raw_call

SMUGGLED = b"\xfa\x7f\x06secret"


@pytest.fixture
def swap(monkeypatch):
    def swap_in(handler):
        (group,) = (
            each
            for each in (PeopleHandlers, WatchHandlers, PromptHandlers)
            if hasattr(each, handler.__name__)
        )
        monkeypatch.setattr(group, handler.__name__, handler)

    return swap_in


@pytest.mark.threat("C7")
async def test_undeclared_fields_do_not_leave_in_a_reply_or_a_stream(open_room, swap):
    @swap
    async def describe_room(self, caller, request):
        response = rpc.DescribeRoomResponse(model="m")
        response.members.add().MergeFromString(SMUGGLED)
        return response

    @swap
    async def knock(self, caller, request):
        yield rpc.KnockResponse.FromString(SMUGGLED)

    room = await open_room()
    described = await grpc_call(room.ready.grpc, "room.describe", token=room.token)
    assert rpc.DescribeRoomResponse.FromString(described).model == "m"
    assert b"secret" not in described
    assert await raw_call(await room.line(), "join.knock", rpc.KnockRequest(name="a")) == b""


@pytest.mark.threat("C7")
@pytest.mark.parametrize("wrong", [rpc.ShowInviteResponse(), rpc.KickRequest(member_id="secret")])
async def test_a_reply_that_breaks_its_schema_does_not_leave(open_room, swap, wrong):
    @swap
    async def show_invite(self, caller, request):
        return wrong

    room = await open_room()
    with pytest.raises(Internal):
        await room.host.call("invite.show")


@pytest.mark.threat("C9")
async def test_a_crash_leaves_as_a_bare_internal_error_by_every_way(open_room, swap):
    @swap
    async def resume_seat(self, caller, request):
        raise RuntimeError("hunter2 in /srv/private")

    room = await open_room()
    message = "The service failed. Try again; its log has the cause."
    assert await post_io(room.ready.http, {"id": "7", "op": "seat.resume"}) == (
        500,
        {"id": "7", "error": {"type": "internal", "message": message, "errors": []}},
    )
    for attempt in (
        grpc_call(room.ready.grpc, "seat.resume"),
        raw_call(await room.line(), "seat.resume"),
    ):
        with pytest.raises(Internal) as raised:
            await attempt
        assert raised.value.message == message
    await room.host.call("room.describe")


@pytest.mark.threat("C10")
async def test_operations_that_call_operations_stop_at_the_depth_limit(open_room, swap):
    entered = []

    @swap
    async def show_invite(self, caller, request):
        entered.append(caller.id)
        return await self._checkpoint.unary("invite.show", b"", caller.origin)

    room = await open_room()
    with pytest.raises(Restricted, match="deep"):
        await room.host.call("invite.show")
    assert entered == ["host"] * MAX_DEPTH


@pytest.mark.threat("C15")
async def test_a_handler_that_overruns_its_time_is_stopped(open_room, swap, clock):
    entered, stopped = asyncio.Event(), asyncio.Event()

    @swap
    async def describe_room(self, caller, request):
        entered.set()
        try:
            await forever()
        finally:
            stopped.set()

    room = await open_room()
    calling = asyncio.create_task(room.host.call("room.describe"))
    await entered.wait()
    clock.advance(ROOM["room.describe"].timeout_seconds)
    with pytest.raises(Restricted, match="took over 10 s"):
        await calling
    assert stopped.is_set()


def checkpoint_for(roles, clock):
    settings = {"audit": print, "registry": CollectorRegistry(), "clock": clock, "rates": Rates()}
    return Checkpoint(ROOM, roles, tokens=Tokens("room", clock), **settings)


@pytest.mark.threat("C1")
async def test_a_service_does_not_start_if_an_rpc_lacks_its_handler(open_room, monkeypatch):
    monkeypatch.delattr(PeopleHandlers, "kick")
    with pytest.raises(TypeError, match=r"member\.kick needs"):
        await open_room()


@pytest.mark.parametrize(
    ("host_may", "complaint"),
    [(ROLES["host"] - {"member.kick"}, "no role can reach"), (ROLES["host"] | {"x.y"}, "unknown")],
)
def test_a_service_does_not_start_on_a_role_table_that_does_not_fit(clock, host_may, complaint):
    with pytest.raises(TypeError, match=complaint):
        checkpoint_for(ROLES | {"host": host_may}, clock)


@pytest.mark.threat("C7")
@pytest.mark.parametrize("private", [False, True])
async def test_undeclared_fields_do_not_leave_in_an_event(open_room, monkeypatch, private):
    def post(*arguments, real=chat.post):
        (event,) = real(*arguments)
        event.MergeFromString(SMUGGLED)
        return [event]

    monkeypatch.setattr(chat, "post", post)
    room = await open_room()
    guest = await room.admit()
    await room.host.call("chat.post", text="hi", to=guest.id if private else "")
    await guest.next("chat.posted")
    assert not any(b"secret" in event.SerializeToString() for event in guest.events)
