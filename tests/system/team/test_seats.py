"""Teammates coming and going, with a real directory."""

import pytest

from moothall.checkpoint.tokens import DAY
from moothall.team.device import Device, enrol
from moothall.team.membership import Membership
from moothall.v1.team_pb2 import Listing
from support.rooms import refusal


def guessed(team, room):
    return Listing(room=room.ready.room, relay=team.relay.url)


async def second_device(team, name):
    token = (await team.directory.connect(name))["token"]
    home = team.folder / f"{name}-laptop"
    return Device(
        await enrol(home, team.directory.url, token, team.id, clock=team.clock), team.clock
    )


async def test_a_teammate_watches_asks_to_write_and_keeps_the_seat_over_a_restart(team):
    room = await team.room(model=["Done"])
    ada = await team.enter(room, "ada")
    assert (ada.client.seat.name, ada.client.seat.role) == ("ada", "viewer")
    asked = await ada.call("access.request")
    await room.host.call("access.decide", request_id=asked.request_id, allow=True)

    await room.restart()
    await ada.run()
    assert ada.seen("message.finished")[0].text == "Done"
    assert ada.seen("run.started")[0].tainted


async def test_a_typed_name_cannot_pass_for_a_members(team):
    room = await team.room()
    guest = await room.admit("ada")
    ada = await team.enter(room, "ada")
    assert (guest.client.seat.name, ada.client.seat.name) == ("~ada", "ada")
    members = (await guest.call("room.describe")).members
    assert [each.teammate.name for each in members] == ["", "", "ada"]


async def test_guests_from_before_the_team_must_knock_again(team, open_room):
    room = await open_room()
    guest = await room.admit("ada")
    room.join_team(team.owner.membership)
    await room.restart()
    assert (await guest.ended()).reason == "no_seat"


@pytest.mark.threat("T29")
@pytest.mark.threat("T39")
async def test_a_removed_member_loses_the_seat_and_cannot_return(team, clock):
    room = await team.room()
    ada, bo = await team.enter(room, "ada"), await team.enter(room, "bo")
    await team.remove("ada")
    await clock.pass_wait(30)
    assert (await ada.ended()).reason == "not_a_member"
    assert (await bo.next("member.left")).off_team
    assert (await refusal(team.enter(room, "ada"))).reason == "not_a_member"


@pytest.mark.threat("T39")
async def test_a_host_who_is_removed_puts_the_team_out(team, clock):
    room = await team.room("ada")
    bo, guest = await team.enter(room, "bo"), await room.admit()
    await team.remove("ada")
    await clock.pass_wait(30)
    assert (await bo.ended()).reason == "not_a_member"
    await guest.call("chat.post", text="a link guest stays")


@pytest.mark.threat("T29")
async def test_without_a_directory_links_work_and_team_joins_stop_after_five_minutes(team, clock):
    ada, bo = await team.device("ada"), await team.device("bo")
    room = await team.room(model=["Done"])
    await team.enter(room, "hana")
    await team.directory.stop()
    clock.advance(290)
    await room.enter(ada, guessed(team, room))
    clock.advance(11)
    assert (await refusal(room.enter(bo, guessed(team, room)))).reason == "roster_stale"
    await room.host.until(lambda: room.host.seen("listing.changed")[-1].error.reason)
    await (await room.admit()).run()

    await team.directory.start()
    await team.tick_until(lambda: team.listing(room))
    await team.enter(room, "bo")


@pytest.mark.threat("T39")
async def test_five_minutes_without_a_roster_shut_teammates_out_until_it_is_back(team, clock):
    room = await team.room()
    ada, bo, guest = await team.enter(room, "ada"), await team.enter(room, "bo"), await room.admit()
    await team.remove("ada")
    await team.directory.stop()
    clock.advance(300)
    await guest.call("chat.post", text="said meanwhile")
    for each in (ada, bo):
        assert (await each.next("connection.lost")).error.reason == "roster_stale"
        assert not each.seen("chat.posted")

    await team.directory.start()
    await bo.next("chat.posted", text="said meanwhile")
    assert (await ada.ended()).reason == "not_a_member"
    assert not ada.seen("chat.posted")


@pytest.mark.threat("T30")
async def test_a_kicked_teammate_stays_out_on_every_device_until_the_ban_is_lifted(team):
    room = await team.room()
    ada, laptop = await team.enter(room, "ada"), await second_device(team, "ada")
    again = await room.enter(laptop, guessed(team, room))
    await room.host.call("member.kick", member_id=ada.id)
    assert [(await each.ended()).reason for each in (ada, again)] == ["banned", "kicked"]

    await room.restart()
    await room.host.next("listing.changed", listed=True)
    for device in (await team.device("ada"), laptop, await second_device(team, "ada")):
        assert (await refusal(room.enter(device, guessed(team, room)))).reason == "banned"
    await room.host.call("ban.lift", member_id=ada.id)
    await team.enter(room, "ada")


@pytest.mark.threat("T31")
async def test_a_room_that_is_not_listed_takes_no_teammate(team, open_room):
    ada = await team.device("ada")
    for room in (await team.room(private=True), await open_room(relay=team.relay.url)):
        assert await team.listing(room) is None
        assert (await refusal(room.enter(ada, guessed(team, room)))).reason == "not_listed"


@pytest.mark.threat("T31")
async def test_a_room_that_goes_private_puts_its_teammates_out(team):
    room = await team.room()
    ada = await team.enter(room, "ada")
    await room.restart(private=True)
    assert (await ada.ended()).reason == "not_listed"
    assert len((await room.host.call("room.describe")).members) == 1
    assert await team.listing(room) is None


@pytest.mark.threat("T40")
async def test_a_room_renews_its_certificate_and_outlives_the_first(team, clock):
    room = await team.room("ada")
    home = (await team.device("ada")).membership.home
    first_end = Membership.load(home).certified.expires_at.ToSeconds()

    async def renewed():
        return Membership.load(home).certified.expires_at.ToSeconds() > first_end

    clock.advance(15 * DAY)
    # A renewal is three calls, and fails if the clock jumps by an hour between them.
    await team.tick_until(renewed, step=3600, pause=1)
    await team.owner.renew_if_due()
    clock.advance(first_end - clock.now() + DAY)
    await team.tick_until(lambda: team.listing(room))
    await room.enter(team.owner, guessed(team, room))


@pytest.mark.threat("T31")
async def test_a_room_whose_listing_is_refused_says_why_and_takes_no_teammate(team, open_room):
    rooms = [await team.room() for _ in range(5)]
    sixth = await open_room(relay=team.relay.url, membership=team.owner.membership)
    await sixth.host.until(lambda: any(x.error.reason for x in sixth.host.seen("listing.changed")))
    assert sixth.host.seen("listing.changed")[-1].error.reason == "too_many_listings"
    ada = await team.device("ada")
    assert (await refusal(sixth.enter(ada, guessed(team, sixth)))).reason == "not_listed"

    await rooms[0].host.call("room.close")
    await team.tick_until(lambda: team.listing(sixth))
