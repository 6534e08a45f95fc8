from dataclasses import replace
from secrets import token_bytes

import pytest

from moothall.errors import Denied, Invalid, NotFound, Restricted, Unauthenticated
from moothall.link import Link
from moothall.transport.envelope import event_name
from moothall.v1 import events_pb2 as ev
from moothall.v1.room_pb2 import KnockRequest
from moothall_hostd.room.members.door import KNOCK_SECONDS, MAX_KNOCKS
from support.clients.wire import grpc_call
from support.models.scripted import call
from support.rooms import raw_call


@pytest.mark.threat("T21")
async def test_the_door_is_the_hosts_alone_to_watch_and_to_answer(open_room):
    room = await open_room()
    guest = await room.admit()
    knocking = room.knock("a secret caller")
    knock = await room.host.next("join.requested", name="a secret caller")

    with pytest.raises(Denied):
        await guest.call("join.decide", request_id=knock.request_id, allow=True)
    while_waiting = [await guest.call("room.describe"), await guest.call("history.list")]
    await room.host.call("join.decide", request_id=knock.request_id, allow=False)
    with pytest.raises(Denied, match="did not let you in"):
        await knocking

    late = await room.admit("late")
    await guest.next("member.joined", member_id=late.id)
    assert "secret caller" not in str([while_waiting, guest.events, late.events])
    assert not [e for e in guest.events + late.events if event_name(e).startswith("join.")]


@pytest.mark.threat("T17")
async def test_someone_who_waits_sees_nothing_and_can_do_nothing(open_room):
    room, key = await open_room(), token_bytes(32)
    room.knock(key=key)
    await room.host.next("join.requested")
    line = await room.line(key)
    for op in ("history.list", "room.follow", "room.describe", "prompt.submit"):
        with pytest.raises(Unauthenticated):
            await raw_call(line, op)
    with pytest.raises(Denied, match="no seat"):
        await raw_call(line, "seat.resume")


@pytest.mark.threat("T17")
async def test_a_knock_lapses_after_two_minutes(open_room, clock):
    room = await open_room()
    knocking = room.knock()
    knock = await room.host.next("join.requested")
    clock.advance(KNOCK_SECONDS - 1)
    assert not room.host.seen("join.decided")
    clock.advance(1)
    with pytest.raises(Denied, match="did not answer"):
        await knocking
    with pytest.raises(NotFound):
        await room.host.call("join.decide", request_id=knock.request_id, allow=True)


@pytest.mark.threat("T17")
async def test_only_five_may_wait(open_room):
    room = await open_room()
    for number in range(MAX_KNOCKS):
        room.knock(f"guest {number}")
        await room.host.next("join.requested")
    with pytest.raises(Restricted, match="already waiting"):
        await room.knock("one too many")


@pytest.mark.threat("T17")
async def test_a_wrong_or_revoked_code_does_not_reach_the_host(open_room):
    room = await open_room()
    with pytest.raises(Denied, match="wrong, used up or replaced"):
        await room.knock(link=replace(Link.parse(room.link), code="a" * 26))
    assert not room.host.seen("join.requested")

    seated, waiting = await room.admit(), room.knock("waiting")
    await room.host.next("join.requested", name="waiting")
    new_link = (await room.host.call("invite.revoke")).link
    for knocking in (waiting, room.knock("with the old link")):
        with pytest.raises(Denied, match="replaced"):
            await knocking
    await seated.call("room.describe")
    await room.admit("with the new link", link=new_link)


async def test_the_door_cannot_be_reached_around_the_relay(open_room):
    room = await open_room(admission="open")
    request = KnockRequest(code=Link.parse(room.link).code, name="local")
    with pytest.raises(Denied, match="through the relay"):
        await grpc_call(room.ready.grpc, "join.knock", request)
    with pytest.raises(Denied, match="no seat"):
        await grpc_call(room.ready.grpc, "seat.resume")


@pytest.mark.threat("T17")
async def test_with_open_admission_a_kick_replaces_the_link(open_room):
    room = await open_room(admission="open")
    guest = await room.knock()
    await room.host.next("room.ready")
    await room.host.call("member.kick", member_id=guest.id)
    with pytest.raises(Denied, match="replaced"):
        await room.knock()
    await room.knock(link=(await room.host.next("room.ready")).link)


async def test_a_kick_ends_the_guests_run_card_and_queue(open_room, workspace):
    room = await open_room(model=[call("bash", command="touch made")])
    guest = await room.admit()
    running, queued = await guest.prompt(), await guest.prompt()
    card = await room.host.next("approval.requested")

    await room.host.call("member.kick", member_id=guest.id)

    for run_id in (running, queued):
        await room.host.next("run.finished", run_id=run_id, outcome=ev.RUN_OUTCOME_ABORTED)
    with pytest.raises(NotFound):
        await room.host.call("approval.decide", approval_id=card.approval_id, choice="CHOICE_ONCE")
    assert (await guest.ended()).reason == "kicked"
    assert not (workspace / "made").exists()
    with pytest.raises(Invalid):
        await room.host.call("member.kick", member_id="host")


async def test_a_guest_who_was_kicked_while_away_is_told_on_return(open_room):
    room = await open_room()
    guest = await room.admit()
    await room.relay.stop()
    await room.host.call("member.kick", member_id=guest.id)
    await room.relay.start()
    assert (await guest.ended()).reason == "kicked"


async def test_a_key_keeps_its_seat_until_its_owner_leaves(open_room):
    room, key = await open_room(), token_bytes(32)
    guest = await room.admit(key=key)
    assert (await room.knock(key=key)).id == guest.id
    await guest.call("member.leave")
    assert not (await room.host.next("member.left")).kicked
    assert (await room.admit(key=key)).id != guest.id


async def test_nobody_can_take_a_name_that_is_in_use(open_room):
    room = await open_room()
    for name in ("gus", "GUS", "Hana", "host"):
        await room.admit(name)
    members = (await room.host.call("room.describe")).members
    assert [each.name for each in members] == ["hana", "gus", "GUS-2", "Hana-2", "host-2"]


@pytest.mark.threat("T23")
async def test_a_private_message_reaches_its_two_ends_and_no_chat_reaches_the_model(open_room):
    room = await open_room()
    sender, receiver, third = [await room.admit(name) for name in "abc"]
    await sender.call("chat.post", text="between us", to=receiver.id)
    await sender.call("chat.post", text="hello, everyone")
    await room.host.run()
    for member in (sender, receiver, third):
        await member.next("run.finished")

    assert all("between us" in str(member.events) for member in (sender, receiver))
    history = await third.call("history.list")
    assert "between us" not in str([third.events, room.host.events, history])
    assert "between us" not in str(room.model.requests)
    assert "hello, everyone" not in str(room.model.requests)


async def test_a_kicked_guests_new_knock_outlasts_someone_elses_leaving(open_room):
    room, key = await open_room(), token_bytes(32)
    kicked, other = await room.admit("kicked", key=key), await room.admit("other")
    await room.host.call("member.kick", member_id=kicked.id)
    knocking = room.knock("again", key=key)
    knock = await room.host.next("join.requested", name="again")
    await other.call("member.leave")
    await room.host.call("join.decide", request_id=knock.request_id, allow=True)
    await (await knocking).call("room.describe")
