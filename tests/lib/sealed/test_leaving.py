"""The end of a seat, met by connections in every state."""

from dataclasses import replace
from secrets import token_bytes

from moothall.client import join
from moothall.link import Link
from moothall.v1.room_pb2 import KnockRequest
from support.rooms import raw_call, refusal
from support.servers.hostile_relay import serve_hostile_relay


async def test_a_client_that_does_not_follow_the_room_learns_that_its_seat_has_ended(open_room):
    room, key = await open_room(), token_bytes(32)
    guest = await room.admit(key=key)
    async with join(room.link, "gus", key=key) as quiet:
        await guest.call("member.leave")

        assert (await refusal(quiet.call("chat.post", text="hello?"))).reason == "no_seat"


async def test_a_kicked_guest_can_knock_again_while_someone_else_leaves(open_room):
    room, key = await open_room(), token_bytes(32)
    kicked, other = await room.admit(key=key), await room.admit("other")
    await room.host.call("member.kick", member_id=kicked.id)
    line = await room.line(key)
    assert (await refusal(raw_call(line, "seat.resume"))).reason == "kicked"

    await other.call("member.leave")
    await raw_call(line, "join.knock", KnockRequest(code=Link.parse(room.link).code, name="back"))

    await room.host.next("join.requested", name="back")


async def test_leaving_succeeds_though_its_answer_is_lost(open_room, stack):
    room = await open_room()
    relay = await stack.enter_async_context(serve_hostile_relay(room.relay.url))
    guest = await room.admit(link=replace(Link.parse(room.link), relay=relay.url))
    relay.taps[-1].down = lambda frame: []

    await guest.call("member.leave")

    assert not (await room.host.next("member.left")).kicked
