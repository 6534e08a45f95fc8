"""Whoever cannot get in, or cannot stay, is told what to do."""

import pytest
from playwright.async_api import expect

pytestmark = pytest.mark.needs("chromium", "npm")


async def told(tab, *sentences):
    for sentence in sentences:
        await expect(tab.alert).to_contain_text(sentence)


async def test_at_the_door(open_room, browser, clock):
    room = await open_room()
    host, (address, _, code) = room.host, room.link.partition("#")
    tab = await browser.open(address)
    await told(tab, "lost its invite code", "Ask the host for the whole link.")
    await tab.page.goto(f"{address[:-1]}#{code}")
    await told(tab, "room id is cut short", "Ask the host for the whole link.")

    await tab.page.goto(f"{room.relay.url}/r/{'a' * 26}#{code}")
    await tab.knock("ada")
    await told(tab, "The room is not open", "Ask them to open it")

    await tab.page.goto(room.link)
    await tab.knock("ada")
    await host.call("join.decide", request_id=(await host.next("join.requested")).request_id)
    await told(tab, "The host did not let you in", "Talk to them")
    await tab.page.reload()
    await tab.knock("ada again")
    assert (await host.next("join.requested")).name == "ada again"
    clock.advance(121)
    await told(tab, "The host did not answer", "knock again")

    invite = await host.call("invite.create")
    clock.advance(3601)
    await tab.page.evaluate("(link) => { location.href = link }", invite.link)
    await tab.knock("ada")
    await told(tab, "This link no longer works", "Ask the host for a current one.")

    later = '{"format": "moothall-web-seat-2"}'
    await tab.page.evaluate(
        "([name, seat]) => localStorage.setItem(name, seat)",
        [f"moothall.seat.{room.ready.room}", later],
    )
    await tab.page.reload()
    await told(tab, "from a later Moothall")
    await tab.button("Take a new seat").click()
    await expect(tab.button("Knock")).to_be_visible()


async def test_in_the_room(open_room, admit, pair, clock):
    room = await open_room()
    host = room.host
    ada, bo, phone = await admit(room), await admit(room, "bo"), await pair(room, hours=1)

    await host.call("member.kick", member_id=ada.id)
    await told(ada, "The host removed you", "Ask them why")
    await expect(ada.message).to_have_count(0)
    await ada.page.reload()
    await told(ada, "The host removed you")
    assert len(host.seen("join.requested")) == 2

    clock.advance(3601)
    await told(phone, "pairing has ended", "/pair")

    pairing = (await host.call("device.pair")).link
    await ada.page.close()
    await bo.page.evaluate("(link) => { location.href = link }", pairing)
    await bo.knock("bo")
    await told(bo, "This link is for another role")
    await bo.page.evaluate("(link) => { location.href = link }", room.link)
    await bo.inside()

    await host.call("room.close")
    await told(bo, "The host has closed the room", "Try again once they have reopened it.")
    await expect(bo.status).to_contain_text("Disconnected")
    await room.task
    await bo.page.reload()
    await expect(bo.page.get_by_role("status")).to_contain_text("The room is not open")
    await room.start()
    await bo.inside()
