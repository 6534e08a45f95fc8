import pytest
from playwright.async_api import expect

from support.models.scripted import call

pytestmark = pytest.mark.needs("chromium", "npm")


async def test_a_write_that_needed_no_card_is_drawn_as_a_diff(open_room, admit, workspace):
    (workspace / "f").write_text("kept\ndropped\n")
    model = [call("read", path="f"), call("write", path="f", content="kept\nadded\n")]
    room = await open_room(mode="auto", model=model)
    tab = await admit(room)
    await room.host.run()
    await tab.button("write f done").click()
    await expect(tab.page.locator(".tool-details .diff")).to_contain_text("kept-dropped+added")
