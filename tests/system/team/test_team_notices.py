"""What the clients say of a team."""

import io

import pytest
from playwright.async_api import expect

from moothall.errors import Invalid
from moothall.v1 import events_pb2 as ev
from moothall_terminal.commands.command import Context
from moothall_terminal.commands.slash import handle_input
from moothall_terminal.ui.app.completion import for_command
from moothall_terminal.view.screen import Screen
from moothall_terminal.view.transcript import Transcript
from support.clients.browser import PHONE, chromium


async def read_by(member, *more):
    """What line mode makes of the member's events so far."""
    out = io.StringIO()
    transcript = Transcript(Screen(out))
    transcript.view.learn(await member.call("room.describe"))
    for event in (*member.events, *more):
        transcript.show(event)
    return out.getvalue(), transcript


async def test_a_host_reads_who_is_certified(team):
    room, device = await team.room(team_viewers="ask"), await team.device("ada")
    entering = room.enter(device, await team.listing(room))
    knock = await room.host.next("join.requested")
    await room.host.call("join.decide", request_id=knock.request_id, allow=True)
    ada = await entering
    await ada.call("access.request")
    for name in ("gus", "ola"):
        await room.admit(name)
    assert "/access asks the host" in (await read_by(ada))[0].partition("joined as a viewer")[2]
    await team.remove("ada")
    team.clock.advance(30)
    await room.host.next("member.left", off_team=True)

    conflict = ev.ConflictNoticed(owner="gus", paths=["a\x1b.py", *"bcdefg"])
    unlisted = ev.ListingChanged(team="acme", error={"message": "It is away."})
    text, _ = await read_by(
        room.host, ev.Event(conflict_noticed=conflict), ev.Event(listing_changed=unlisted)
    )
    certified = f"The team certifies the name ada, on device {device.membership.key.fingerprint}."
    assert (text.count(certified), text.count("A ~ marks")) == (3, 1)
    for sentence in (
        "The room is listed in the team acme",
        "k1: a teammate knocks",
        "[m1] ada lost their seat",
        "gus's room has also changed a<U+001B>.py, b, c, d, e and 2 more",
        "not listed in the team acme, but its link works. It is away.",
    ):
        assert sentence in text


async def test_a_bare_name_finds_a_typed_one_only_if_no_teammate_could_be_meant(team):
    room = await team.room()
    impostor, gus, ol = [await room.admit(name) for name in ("ada", "gus", "ol")]
    ada, _ = [await team.enter(room, name) for name in ("ada", "ola")]
    await room.host.next("member.joined", name="ola")
    _, transcript = await read_by(room.host)
    context = Context(room.host.client, transcript.view, transcript)

    for word, meant in (("ADA", ada), ("~ada", impostor), ("Gus", gus), ("~ol", ol)):
        await handle_input(context, f"/tell {word} hello")
        assert (await room.host.next("chat.posted")).to == meant.id
        assert [x.text for x in for_command(f"/tell {word}", transcript.view)] == [meant.id]
    with pytest.raises(Invalid, match="could be a teammate"):
        await handle_input(context, "/kick ol")


@pytest.mark.needs("chromium", "npm")
async def test_a_phone_shows_who_is_certified(team):
    room, device = await team.room(team_viewers="ask"), await team.device("ada")
    certified = f"certifies the name ada, on device {device.membership.key.fingerprint}"
    async with chromium() as browser:
        phone = await browser.open((await room.host.call("device.pair")).link, PHONE)
        await phone.knock("phone")
        await phone.inside()
        entering = room.enter(device, await team.listing(room))
        await expect(phone.card).to_contain_text(certified)
        await phone.button("Let in").tap()
        await (await entering).call("access.request")
        await expect(phone.card).to_contain_text(f"{certified}. A yes is for that device alone.")
        await team.remove("ada")
        team.clock.advance(30)
        for sentence in (certified, "A ~ marks a name", "lost their seat"):
            await expect(phone.conversation).to_contain_text(sentence)
        assert browser.faults == []
