from secrets import token_bytes

import pytest

from moothall.v1 import events_pb2 as ev
from support.models.scripted import call
from support.rooms import refusal


async def invite(room, **options):
    return (await room.host.call("invite.create", **options)).link


@pytest.mark.threat("T17")
async def test_a_one_time_invite_seats_one_person_in_its_role(open_room):
    room = await open_room()
    link = await invite(room, role="viewer")
    first = room.knock("ada", link)
    knock = await room.host.next("join.requested")
    assert (await refusal(room.knock("eve", link))).reason == "bad_code"
    await room.host.call("join.decide", request_id=knock.request_id, allow=True)
    assert (await first).client.seat.role == "viewer"
    await room.restart()
    assert (await refusal(room.knock("eve", link))).reason == "bad_code"


@pytest.mark.threat("T17")
async def test_an_invite_lasts_an_hour(open_room, clock):
    room = await open_room()
    early, late = [await invite(room, without_knock=True) for _ in range(2)]
    clock.advance(3599)
    assert (await room.knock("ada", early)).client.seat.role == "participant"
    clock.advance(1)
    assert (await refusal(room.knock("bob", late))).reason == "bad_code"
    assert not (await room.host.call("door.describe")).invites


async def test_an_invite_outlasts_a_knock_that_nobody_answered_and_not_a_refusal(open_room, clock):
    room = await open_room()
    link = await invite(room)
    knocking = room.knock("ada", link)
    await room.host.next("join.requested")
    clock.advance(120)
    assert (await refusal(knocking)).reason == "lapsed"
    knocking = room.knock("ada", link)
    knock = await room.host.next("join.requested")
    await room.host.call("join.decide", request_id=knock.request_id, allow=False)
    assert (await refusal(knocking)).reason == "refused"
    assert (await refusal(room.knock("ada", link))).reason == "bad_code"


@pytest.mark.threat("T17")
async def test_revoking_ends_one_invite_or_every_link(open_room):
    room = await open_room()
    one, other = await invite(room), await invite(room)
    pairing = (await room.host.call("device.pair")).link
    waiting = room.knock("ada", one)
    await room.host.next("join.requested")
    assert (await room.host.call("invite.revoke", invite_id="i1")).link == room.link
    assert (await refusal(waiting)).reason == "bad_code"
    assert len((await room.host.call("door.describe")).invites) == 2

    await room.host.call("invite.revoke")
    for link in (room.link, one, other, pairing):
        assert (await refusal(room.knock("eve", link))).reason == "bad_code"


async def test_a_ban_holds_across_a_restart_until_it_is_lifted(open_room):
    room, key = await open_room(), token_bytes(32)
    guest = await room.admit(key=key)
    await room.host.call("member.kick", member_id=guest.id, ban=True)
    assert (await guest.ended()).reason == "banned"
    await room.restart()
    for link in (room.link, await invite(room, without_knock=True)):
        assert (await refusal(room.knock(link=link, key=key))).reason == "banned"
    (banned,) = (await room.host.call("door.describe")).banned
    await room.host.call("ban.lift", member_id=banned.member_id)
    await room.host.next("join.requested")  # The first one, from the history.
    assert (await room.admit(key=key)).id == "m2"


async def test_a_paired_device_answers_cards_and_the_log_names_it(open_room, workspace):
    room = await open_room(model=[call("write", path="made", content="x")])
    phone = await room.pair()
    knocking = room.knock()
    knock = await phone.next("join.requested")
    await phone.call("join.decide", request_id=knock.request_id, allow=True)
    run_id = await (await knocking).prompt()
    await phone.answer()
    await room.host.next("run.finished", run_id=run_id)
    assert (workspace / "made").exists()
    (decided,) = (each for each in room.host.events if each.HasField("approval_decided"))
    assert (decided.actor, decided.approval_decided.answer) == (phone.id, ev.ANSWER_ALLOWED)
    assert not phone.seen("invite.created")


async def test_a_pairing_link_works_once_and_for_ten_minutes(open_room, clock):
    room = await open_room()
    used, unused = [await room.host.call("device.pair") for _ in range(2)]
    assert "relay" in used.warning
    await room.knock("phone", used.link)
    assert (await refusal(room.knock("eve", used.link))).reason == "bad_code"
    clock.advance(600)
    assert (await refusal(room.knock("eve", unused.link))).reason == "bad_code"


@pytest.mark.parametrize("how", ["pairing_ended", "kicked"])
async def test_a_pairing_expires_or_is_revoked(open_room, clock, how):
    room = await open_room()
    phone = await room.pair(hours=1)
    if how == "kicked":
        await room.host.call("member.kick", member_id=phone.id)
    else:
        clock.advance(3600)
    assert (await phone.ended()).reason == how
    assert len((await room.host.call("room.describe")).members) == 1


async def test_a_guest_cannot_become_a_device_nor_a_device_a_guest(open_room):
    room, key = await open_room(), token_bytes(32)
    guest, phone = await room.admit(key=key), await room.pair()
    link = (await room.host.call("device.pair")).link
    assert (await refusal(room.knock(link=link, key=key))).type == "conflict"
    for member, role in ((guest, "device"), (guest, "host"), (phone, "participant")):
        changing = room.host.call("member.set_role", member_id=member.id, role=role)
        assert (await refusal(changing)).type == "invalid"
