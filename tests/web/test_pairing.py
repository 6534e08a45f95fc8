"""A browser as the host's device: paired again, and on a page that came over plain HTTP."""

import pytest
from playwright.async_api import expect

from support.clients.browser import LAN_NAME, PHONE
from support.rooms import refusal

pytestmark = pytest.mark.needs("chromium", "npm")


async def test_a_paired_phone_uses_up_a_new_link_and_stays_paired_for_longer(
    open_room, pair, clock
):
    room = await open_room()
    phone = await pair(room, hours=1)
    link = (await room.host.call("device.pair", hours=3)).link
    await phone.page.goto(link)
    await phone.knock("phone")
    await phone.inside()
    assert (await refusal(room.knock("eve", link))).reason == "bad_code"
    clock.advance(3600)
    assert len((await room.host.call("room.describe")).members) == 2


async def test_a_page_over_plain_http_is_never_a_device(open_room, browser, pair):
    room = await open_room()
    link = (await room.host.call("device.pair")).link
    tab = await browser.open(link.replace("127.0.0.1", LAN_NAME), PHONE)
    await tab.knock("phone")
    await expect(tab.alert).to_contain_text("only over HTTPS")
    assert not room.host.seen("member.joined")
    assert (await refusal(room.knock("eve", link))).reason == "bad_code"

    # A seat that such a page already holds is ended when the page returns to it.
    phone = await pair(room)
    saved = await phone.page.evaluate("Object.entries(localStorage)")
    await tab.page.evaluate("(all) => all.forEach((x) => localStorage.setItem(...x))", saved)
    await tab.page.goto(phone.page.url.replace("127.0.0.1", LAN_NAME))
    assert (await room.host.next("member.left")).expired
