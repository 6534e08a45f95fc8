"""Listings, each test in memory and on two replicas with Redis."""

import json

import pytest

from moothall.sealed.identity import RoomIdentity
from moothall.team.device import Device, enrol
from moothall.transport.envelope import MAX_ENVELOPE_BYTES
from moothall.v1.directory_pb2 import PublishListingRequest as Frame
from moothall_directory.handlers import listings
from support.servers.directory import exchange, first_frame, listing_of, outcomes, publish, refusal


async def owners(device, **more):
    return [each.owner for each in await device.listings(**more)]


@pytest.mark.threat("T25")
async def test_a_room_is_listed_only_by_who_holds_its_key_and_under_their_own_name(directory, team):
    ada, ben, hers, his = team[0], directory.other.serving(team[1]), RoomIdentity(), RoomIdentity()

    async def sends(*frames):
        async with ben.stream("listings.publish") as pipe:
            for frame in frames:
                await exchange(pipe, frame)

    assert await refusal(sends(first_frame(ada, hers))) == "bad_claim"
    assert await refusal(sends(Frame(listing=listing_of(hers)))) == "bad_claim"
    assert await refusal(publish(ben, his, listing_of(hers))) == "bad_claim"
    posing = first_frame(ben, his, listing_of(his, owner="Ada"))
    assert await refusal(sends(posing, Frame(listing=listing_of(hers)))) == "bad_claim"
    assert await owners(ada) == ["ben"]

    # Even with a copy of her room's key.
    await publish(ada, hers)
    assert await refusal(publish(ben, hers)) == "room_taken"
    taking_down = first_frame(ben, hers)
    taking_down.withdraw = True
    await sends(taking_down)
    assert await owners(ben) == ["Ada", "ben"]

    await sends(first_frame(ben, his), Frame(withdraw=True))
    assert await owners(ada) == ["Ada"]
    third = RoomIdentity()
    assert await outcomes(publish(ada, third), publish(ben, third)) == ["ok", "room_taken"]


@pytest.mark.threat("T26")
async def test_every_frame_is_held_to_its_size_rate_and_rules(directory, team, clock):
    ada, room = team[0], RoomIdentity()
    good, timeless = Frame(listing=listing_of(room)), listing_of(room, "a")
    timeless.changes[0].at.nanos = -1

    async def sends(*frames):
        async with ada.stream("listings.publish") as pipe:
            for frame in (first_frame(ada, room), *frames):
                await exchange(pipe, frame)

    for frames, why in [
        ([good, good], "too_fast"),
        ([Frame(listing=listing_of(room, *["p" * 500] * 17))], "too_large"),
        ([Frame(listing=good.listing, claim=bytes(16384))], "too_large"),
        ([Frame(listing=listing_of(room, branch="b" * 257))], "invalid"),
        ([Frame(listing=timeless)], "invalid"),
        ([good.SerializeToString() + b"\xf8\x7f\x01"], "invalid"),
        ([b"\xff\xff"], "malformed_frame"),
    ]:
        assert await refusal(sends(*frames)) == why
    assert await ada.listings() == [listing_of(room, owner="Ada")]

    timeless.changes[0].at.nanos, timeless.changes[0].at.seconds = 0, 1 << 60
    await sends(Frame(listing=timeless))
    assert (await ada.listings())[0].changes[0].at.seconds == clock.now()


@pytest.mark.threat("T26")
async def test_a_member_has_five_listings_and_each_lasts_a_minute(directory, team, clock):
    ada, ben, kept = *team, RoomIdentity()
    replicas = [ada, directory.other.serving(ada)] * 4
    async with ada.stream("listings.publish") as pipe:
        await exchange(pipe, first_frame(ada, kept))
        raced = await outcomes(*(publish(each, RoomIdentity()) for each in replicas))
        assert raced == [*["ok"] * 4, *["too_many_listings"] * 4]
        await publish(ben, RoomIdentity())

        clock.advance(59)
        await exchange(pipe, Frame(listing=listing_of(kept)))
        assert len(await ben.listings()) == 6
        clock.advance(1)
        assert [each.room for each in await ben.listings()] == [kept.room]
        await publish(ada, RoomIdentity())
        clock.advance(60)
        assert await refusal(pipe.receive()) == "silent"
    assert await ben.listings() == []


@pytest.mark.threat("T26")
async def test_more_connections_buy_no_more_frames(start_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(listings, "FRAMES_PER_MINUTE", 3)
    ada, room = await (await start_directory()).teammate("ada", tmp_path / "ada"), RoomIdentity()
    assert await outcomes(*(publish(ada, room) for _ in range(4))) == [*["ok"] * 3, "too_fast"]


@pytest.mark.threat("T27")
async def test_a_removed_members_listings_go_at_once_and_their_next_frame_is_the_last(
    directory, team
):
    ada, ben, his = directory.other.serving(team[0]), team[1], RoomIdentity()
    async with ben.stream("listings.publish") as pipe:
        await exchange(pipe, first_frame(ben, his))
        await ada.call("teams.remove", team=directory.team, name="Ben")
        assert await ada.listings() == []
        assert await refusal(exchange(pipe, Frame(listing=listing_of(his)))) == "not_a_member"
    assert await refusal(ben.listings()) == "not_a_member"
    # Gone, and not just hidden: the room has no owner.
    await publish(ada, his)


async def test_neighbours_share_the_repository_and_first_a_path(team, monkeypatch):
    monkeypatch.setattr(listings, "MAX_NEIGHBOURS", 3)
    ada, ben = team
    *others, sharing = sorted((RoomIdentity() for _ in range(5)), key=lambda each: each.room)
    elsewhere, quiet, mine = RoomIdentity(), RoomIdentity(), RoomIdentity()
    await publish(ben, elsewhere, listing_of(elsewhere, "a.py", repository="git.example/other"))
    await publish(ben, quiet)
    assert await publish(ben, mine, listing_of(mine, "a.py")) == []
    for room in others:
        await publish(ada, room, listing_of(room, "b.py"))
    await publish(ada, sharing, listing_of(sharing, "b.py", "a.py"))

    found = await publish(ben, mine, listing_of(mine, "a.py"))
    assert [each.room for each in found] == [sharing.room, others[0].room, others[1].room]
    assert await publish(ben, mine, listing_of(mine, "a.py", repository="")) == []
    assert mine.room not in [each.room for each in await publish(ben, quiet)]


async def test_pages_are_small_and_hold_each_room_once(
    directory, team, clock, tmp_path, monkeypatch
):
    ada, ben, token = *team, directory.tokens["Ada"]
    second = (await directory.call("teams.create", token, name="b"))["team"]["team"]
    there = Device(await enrol(tmp_path / "b", directory.url, token, second, clock=clock), clock)
    rooms = [RoomIdentity() for _ in range(15)]
    for room, device in zip(rooms, [ada, ben, there] * 5, strict=True):
        # JSON takes six bytes for each of these.
        await publish(device, room, listing_of(room, *["\x01" * 500] * 16))

    async def pages():
        found = [await directory.other.call("listings.list", token)]
        while after := found[-1]["next"]:
            found.append(await directory.call("listings.list", token, after=after))
        listed = [each["room"] for page in found for each in page["listings"]]
        assert sorted(listed) == sorted(each.room for each in rooms)
        return found

    sizes = [len(json.dumps(page)) for page in await pages()]
    assert len(sizes) == 2
    assert max(sizes) < 0.6 * MAX_ENVELOPE_BYTES
    monkeypatch.setattr(listings, "PAGE_ROOMS", 4)
    assert [len(page["listings"]) for page in await pages()] == [4, 4, 4, 3]
    assert await owners(ben, owner="ADA") == ["Ada"] * 5
    assert await owners(ben, owner="ad") == []
    assert await owners(ben) == ["Ada"] * 5 + ["ben"] * 5
