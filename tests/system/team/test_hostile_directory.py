"""A directory that is hostile or frozen costs a room little, and never its link guests."""

import asyncio

import pytest

from moothall.cancellation import forever
from moothall.checkpoint.schema import check_input
from moothall.errors import Invalid
from moothall.team.trust import Channel
from moothall.v1.team_pb2 import Certificate, Listing, Roster
from moothall_hostd.room.types import timestamp
from moothall_hostd.team import listing as lister
from support.models.scripted import call
from support.rooms import PATIENCE, refusal
from support.teams import clone, tick_until

NO_TIME = {"seconds": 1 << 62}


async def frames(rogue, clock, count):
    wanted = len(rogue.heard) + count

    async def come():
        return len(rogue.heard) >= wanted

    await tick_until(clock, come, step=20)


def neighbour(owner, clock, times=1):
    changes = [Listing.Change(path="a.py", at=timestamp(clock.now()))] * times
    return Listing(room="a" * 26, owner=owner, repository="example.com/app", changes=changes)


@pytest.mark.threat("T43")
async def test_a_signed_time_that_is_no_time_stops_nothing(rogue, rogue_room, tmp_path, clock):
    team, ada = rogue.key.fingerprint, rogue.device("ada", tmp_path)
    rogue.frozen_roster = rogue.key.sign(Roster(team=team, issued_at=NO_TIME))
    room = await rogue_room()
    refused = await refusal(room.enter(ada, rogue.listing))
    assert (refused.reason, "clocks" in refused.message) == ("roster_stale", True)

    endless = Certificate(team=team, name="ada", expires_at=NO_TIME)
    proof = ada.prove("join.knock", Channel("", "", b""))
    proof.certificate.CopyFrom(rogue.key.sign(endless))
    ada.prove = lambda *_: proof
    assert (await refusal(room.enter(ada, rogue.listing))).reason == "certificate_expired"
    await (await room.admit()).call("chat.post", text="still here")


@pytest.mark.threat("T43")
async def test_teammates_at_the_door_leave_room_for_link_guests(rogue, rogue_room, tmp_path):
    devices = [rogue.device(f"eve{number}", tmp_path) for number in range(6)]
    room = await rogue_room(team_viewers="ask")
    for device in devices[:5]:
        room.enter(device, rogue.listing)
        await room.host.next("join.requested")
    assert (await refusal(room.enter(devices[5], rogue.listing))).reason == "door_busy"
    await room.admit()


@pytest.mark.threat("T33")
async def test_invented_conflicts_cannot_fill_the_log_or_a_card(
    rogue, rogue_room, workspace, clock
):
    clone(workspace, "git@example.com:app")
    rogue.neighbours = [
        neighbour("huge", clock, times=2000),
        neighbour("eve", clock, times=3),
        neighbour("ada", clock),
    ]
    room = await rogue_room(model=[call("write", path="a.py", content=""), "Done"])
    await room.host.prompt()
    assert [each[:3] for each in (await room.host.answer()).warnings] == ["eve", "ada"]
    await room.host.next("run.finished")
    for turn in range(3):
        rogue.neighbours = [neighbour(f"n{turn}-{number}", clock) for number in range(64)]
        await frames(rogue, clock, 2)
    await room.host.call("chat.post", text="last")
    await room.host.next("chat.posted")
    assert len(room.host.seen("conflict.noticed")) == 100


async def test_streams_that_end_at_once_are_opened_ever_more_slowly(rogue, rogue_room, monkeypatch):
    asked = asyncio.Queue()
    monkeypatch.setattr(lister, "backoff", lambda failures: asked.put_nowait(failures) or 0)
    rogue.hangs_up = True
    room = await rogue_room()

    async def three():
        return asked.qsize() >= 3

    await tick_until(rogue.clock, three, step=20)
    assert [asked.get_nowait() for _ in range(3)] == [1, 2, 3]
    assert all(each.listed for each in room.host.seen("listing.changed")[1:])


async def test_the_host_is_shown_only_the_start_of_a_long_refusal(rogue, open_room, home):
    error = {"type": "denied", "message": "m" * 400_000, "reason": "r" * 400_000}
    rogue.answers["devices.challenge"] = {"error": error}
    room = await open_room(membership=rogue.device("hana", home).membership)
    await room.host.until(lambda: any(x.error.reason for x in room.host.seen("listing.changed")))
    assert room.host.seen("listing.changed")[-1].ByteSize() < 1000


def test_a_large_message_is_checked_only_as_far_as_its_first_fault():
    with pytest.raises(Invalid) as refused:
        check_input(Listing(room="a" * 26, changes=[{}] * 8000))
    assert len(refused.value.errors) == 1


async def test_pages_without_end_are_given_up(rogue, tmp_path):
    ada = rogue.device("ada", tmp_path)
    rogue.answers["listings.list"] = {"output": {"next": "more"}}
    assert (await refusal(ada.listings("bo"))).reason == "too_large"


async def test_a_renewal_that_hangs_keeps_no_teammate_out(rogue, rogue_room, tmp_path):
    ada = rogue.device("ada", tmp_path)
    ada.renew_if_due = forever
    room = await rogue_room()
    seated = await asyncio.wait_for(room.enter(ada, rogue.listing), PATIENCE)
    assert seated.client.seat.name == "ada"
