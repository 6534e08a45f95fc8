"""A model that falls silent, and a reply that is stopped, as a browser shows them."""

import pytest
from playwright.async_api import expect

from support.models.scripted import Pause

pytestmark = pytest.mark.needs("chromium", "npm")


async def test_a_stopped_reply_is_marked_and_outlasts_a_reload(open_room, admit, clock):
    room = await open_room(model=[["The cause is ", Pause()]])
    tab = await admit(room)
    await room.host.prompt()
    await tab.sees("The cause is")
    clock.advance(30)
    await tab.sees("The model has sent nothing for 30 s.")
    await room.host.call("run.abort")
    await tab.sees("The reply was cut short.")
    await expect(tab.page.locator(".reply")).to_have_count(1)

    await tab.page.reload()

    await tab.sees("The reply was cut short.")
    await expect(tab.page.locator(".reply")).to_contain_text("The cause is")
