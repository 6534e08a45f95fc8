"""What a host believes at the door, whatever the directory or the caller says."""

from dataclasses import replace
from secrets import token_bytes

import pytest

from moothall.team.device import Device
from moothall.team.keys import Key
from moothall.team.trust import Channel
from moothall.v1.room_pb2 import KnockRequest, KnockResponse, ResumeSeatRequest
from moothall.v1.team_pb2 import Listing
from support.clock import ManualClock
from support.models.scripted import call
from support.rooms import raw_call, refusal
from support.servers.hostile_directory import RogueDirectory
from support.teams import tick_until


async def knock(room, prove, key=None):
    """`prove` makes a proof from the true channel."""
    line = await room.line(key)
    proof = prove(Channel(room.ready.room, room.relay.url, line.handshake))
    answer = await raw_call(line, "join.knock", KnockRequest(name="anyone", proof=proof))
    return KnockResponse.FromString(answer).seat


def honestly(device, purpose="join.knock", **altered):
    return lambda channel: device.prove(purpose, replace(channel, **altered))


@pytest.mark.threat("T24")
@pytest.mark.threat("T28")
async def test_only_a_fresh_proof_for_this_room_opens_it(rogue, rogue_room, tmp_path, clock, stack):
    ada, lapsed = rogue.device("ada", tmp_path), rogue.device("lee", tmp_path, seconds=-1)
    outsider = (await RogueDirectory(clock).start(stack)).device("ada", tmp_path)
    rogue.members[0].devices.append(outsider.membership.key.fingerprint)
    room = await rogue_room()
    slow = ManualClock()
    slow.advance(clock.now() - slow.now() - 121)
    # It names the right team, and a device that is on the roster.
    self_signed = ada.membership.key.sign(ada.membership.certified)

    for prove, reason in (
        (honestly(outsider), "other_team"),
        (honestly(Device(replace(ada.membership, certificate=self_signed), clock)), "other_team"),
        (honestly(lapsed), "certificate_expired"),
        (honestly(ada, room="a" * 26), "bad_proof"),
        (honestly(ada, "seat.resume"), "bad_proof"),
        (honestly(Device(ada.membership, slow)), "wrong_clock"),
    ):
        assert (await refusal(knock(room, prove))).reason == reason

    line = await room.line()
    proof = ada.prove("join.knock", Channel(room.ready.room, room.relay.url, line.handshake))
    request = KnockRequest(name="the boss", proof=proof)
    seat = KnockResponse.FromString(await raw_call(line, "join.knock", request)).seat
    assert (seat.name, seat.role) == ("ada", "viewer")
    assert "has been used" in (await refusal(raw_call(line, "join.knock", request))).message


@pytest.mark.threat("T42")
async def test_a_certificate_is_nothing_without_its_key(rogue, rogue_room, tmp_path, clock):
    thief = Device(replace(rogue.device("ada", tmp_path).membership, key=Key()), clock)
    room = await rogue_room()
    assert "not signed" in (await refusal(knock(room, honestly(thief)))).message


@pytest.mark.threat("T38")
async def test_a_proof_made_for_another_connection_or_relay_fails(rogue, rogue_room, tmp_path):
    ada = rogue.device("ada", tmp_path)
    room = await rogue_room()
    elsewhere = (await room.line()).handshake
    for prove in (honestly(ada, handshake=elsewhere), honestly(ada, relay="http://127.0.0.1:1")):
        assert "another relay or another connection" in (await refusal(knock(room, prove))).message


@pytest.mark.threat("T41")
async def test_a_certified_name_must_be_plain(rogue, rogue_room, tmp_path):
    devices = [rogue.device(name, tmp_path) for name in ("ada\n", "run this", "~gus", "")]
    room = await rogue_room()
    for device in devices:
        assert (await refusal(knock(room, honestly(device)))).reason == "bad_name"


@pytest.mark.threat("T29")
async def test_a_teammates_seat_needs_a_proof_on_each_connection(rogue, rogue_room, tmp_path):
    ada, eve, key = rogue.device("ada", tmp_path), rogue.device("eve", tmp_path), token_bytes(32)
    room = await rogue_room()
    seat = await knock(room, honestly(ada), key)

    line = await room.line(key)
    assert (await refusal(raw_call(line, "history.list", token=seat.token))).reason == "bad_token"
    channel = Channel(room.ready.room, room.relay.url, line.handshake)
    for op, request in (
        ("seat.resume", ResumeSeatRequest()),
        ("join.knock", KnockRequest(name="ada")),
        ("seat.resume", ResumeSeatRequest(proof=eve.prove("seat.resume", channel))),
    ):
        assert (await refusal(raw_call(line, op, request))).reason == "bad_proof"
    assert (await refusal(knock(room, honestly(ada)))).type == "conflict"


@pytest.mark.threat("T29")
@pytest.mark.parametrize("trick", ["replayed", "forged"])
async def test_a_roster_that_is_old_or_forged_is_no_refresh(
    rogue, rogue_room, tmp_path, clock, trick
):
    ada = rogue.device("ada", tmp_path)
    room = await rogue_room()
    rogue.frozen_roster = rogue.roster()
    clock.advance(301)
    if trick == "forged":
        rogue.frozen_roster = rogue.roster(Key())
    assert (await refusal(knock(room, honestly(ada)))).reason == "roster_stale"


async def test_a_removed_member_cannot_make_the_host_poll(rogue, rogue_room, tmp_path):
    ada = rogue.device("ada", tmp_path)
    rogue.members.clear()
    room = await rogue_room()
    for _ in range(5):
        assert (await refusal(knock(room, honestly(ada)))).reason == "not_a_member"
    assert rogue.rosters_read == 2


@pytest.mark.threat("T43")
async def test_an_impostor_can_watch_and_inherits_no_yes(rogue, rogue_room, tmp_path):
    ada = rogue.device("ada", tmp_path)
    room = await rogue_room(mode="auto", model=[call("bash", command="touch made")])
    real = await room.enter(ada, rogue.listing)
    asked = (await real.call("access.request")).request_id
    card = await room.host.next("access.requested")
    assert card.teammate.device == ada.membership.key.fingerprint
    await room.host.call("access.decide", request_id=asked, allow=True)
    await room.restart()
    await room.host.next("listing.changed", listed=True)

    for name, shown in (("ada", "ada#2"), ("hana", "hana#2"), ("host", "host#2")):
        impostor = await room.enter(rogue.device(name, tmp_path), rogue.listing)
        assert (impostor.client.seat.name, impostor.client.seat.role) == (shown, "viewer")
        assert (await refusal(impostor.prompt())).type == "denied"
    await real.prompt()
    assert (await room.host.next("approval.requested")).tainted


@pytest.mark.threat("T43")
async def test_with_team_viewers_ask_an_invented_member_sees_nothing(rogue, rogue_room, tmp_path):
    room = await rogue_room(team_viewers="ask")
    assert rogue.listing.knock
    invented = rogue.device("eve", tmp_path)
    entering = room.enter(invented, rogue.listing)
    request = await room.host.next("join.requested")
    assert (request.name, request.role) == ("eve", "viewer")
    assert request.teammate.device == invented.membership.key.fingerprint
    await room.host.call("join.decide", request_id=request.request_id, allow=False)
    assert (await refusal(entering)).reason == "refused"
    assert len((await room.host.call("room.describe")).members) == 1


async def test_an_answer_that_breaks_the_rules_stops_nothing(rogue, rogue_room, clock):
    room = await rogue_room()
    rogue.neighbours = [Listing(room="a" * 26, owner="\x1b[2J")]

    async def complaint():
        return [each for each in room.host.seen("listing.changed") if each.HasField("error")]

    await tick_until(clock, complaint, step=20)
    await (await room.admit("gus")).call("chat.post", text="still here")
