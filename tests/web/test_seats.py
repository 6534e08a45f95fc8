"""A seat in two tabs, and in a browser that keeps nothing."""

import pytest
from playwright.async_api import expect

from support.clients.browser import Tab

pytestmark = pytest.mark.needs("chromium", "npm")

BLOCK_STORAGE = """for (const name of ["localStorage", "sessionStorage"])
    Object.defineProperty(window, name, { get() { throw new DOMException("", "SecurityError") } })
"""


async def beside(tab, link):
    page = await tab.page.context.new_page()
    await page.goto(link)
    return Tab(page)


async def test_tabs_share_a_seat_and_an_old_tab_leaves_a_new_seat_alone(open_room, admit):
    room = await open_room()
    first = await admit(room)
    second = await beside(first, room.link)
    await second.say("from the second")
    for tab in (first, second):
        await expect(tab.conversation.locator(".said")).to_have_text(["from the second"])
    assert len(room.host.seen("join.requested")) == 1

    await second.page.close()
    phone = await beside(first, (await room.host.call("device.pair")).link)
    await phone.knock("phone")
    await phone.button("Take a new seat").click()
    await phone.knock("phone")
    await phone.inside()
    await first.button("Leave the room").click()
    await first.button("Give up my seat").click()
    await expect(first.alert).to_contain_text("You have left")

    await phone.page.reload()
    await expect(phone.page.get_by_text("This device answers as the host")).to_be_visible()


async def test_with_storage_blocked_a_visit_works_and_says_what_a_reload_costs(open_room, browser):
    room = await open_room(admission="open")
    ada = await browser.open(room.link)
    warning = ada.page.get_by_text("a reload will lose your seat")
    await expect(ada.button("Knock")).to_be_visible()
    await expect(warning).to_have_count(0)
    await ada.page.add_init_script(BLOCK_STORAGE)
    await ada.page.reload()
    await expect(warning).to_be_visible()

    await ada.knock("ada")
    await ada.inside()
    await room.relay.stop()
    await ada.say("still here")
    await room.relay.start()
    await ada.sees("still here")
    assert len(room.host.seen("member.joined")) == 1
