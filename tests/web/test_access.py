"""By keyboard and screen reader, in both themes, and with a long history."""

import pytest
from playwright.async_api import expect

from support.clients.browser import DESKTOP
from support.models.scripted import call

pytestmark = pytest.mark.needs("chromium", "npm")

REPLY = """# Done
See [the docs](https://example.com) and `split`.

```python
@cache
def split(cents: int = 3):  # why
    return "share"
```
"""


async def test_by_keyboard_alone_and_with_no_barriers(open_room, browser, pair, workspace):
    (workspace / "bill.py").write_text("share = 1\n")
    edit = call("edit", path="bill.py", old="1", new="2\u200b")
    room = await open_room(model=[[REPLY, edit]], admission="open", threads="off")
    ada, phone = await browser.open(room.link, DESKTOP), await pair(room)
    keys = ada.page.keyboard
    await expect(ada.page.get_by_label("Your name")).to_be_focused()
    await ada.has_no_barriers_in_either_theme()
    await keys.type("ada\n")

    await expect(ada.message).to_be_focused()
    await keys.type("Fix")
    await keys.press("Shift+Enter")
    await keys.type("@bi")
    await expect(ada.page.get_by_role("option", name="bill.py")).to_be_visible()
    await keys.type("\n\n")
    await room.host.next("prompt.queued", text="Fix\n@bill.py ")
    await room.host.call("chat.post", text="looking")
    spoken = phone.page.get_by_role("log")
    for news in ("The agent says: # Done", "Chat from hana: looking", "asks to make this change"):
        await expect(spoken).to_contain_text(news)

    await ada.tab_to(ada.button("edit bill.py waiting"))
    await keys.press("Enter")
    await expect(ada.conversation.locator(".added")).to_be_visible()
    await expect(phone.button("Allow once")).to_be_enabled()
    await ada.has_no_barriers_in_either_theme()
    await phone.has_no_barriers_in_either_theme()

    await phone.tab_to(phone.page.get_by_label("Reason for a refusal"))
    await phone.page.keyboard.type("Enter here answers nothing\n")
    await phone.tab_to(phone.button("Allow once"))
    await expect(phone.button("Allow once")).to_be_enabled()
    await phone.page.keyboard.press("Space")
    await room.host.next("run.finished")
    assert (workspace / "bill.py").read_text() == "share = 2\u200b\n"

    await ada.tab_to(ada.button("Switch theme"))
    await keys.press("Enter")
    await ada.page.reload()
    await expect(ada.page.locator("html")).to_have_attribute("data-theme", "dark")


async def test_a_long_history_is_drawn_in_part_and_holds_still_while_it_is_read(open_room, admit):
    room = await open_room()
    for number in range(1100):
        await room.host.call("chat.post", text=f"remark {number}." + "\nmore" * (number % 5))
    ada = await admit(room)
    said, entries = ada.conversation.get_by_text, ada.conversation.locator(".entry")
    await expect(said("remark 1099.")).to_be_in_viewport()
    assert await entries.count() < 100

    await ada.conversation.press("Home")
    await expect(said("remark 0.")).to_be_in_viewport()
    await room.host.call("chat.post", text="news")
    await expect(ada.page.get_by_role("log")).to_contain_text("news")
    await expect(said("remark 0.")).to_be_in_viewport()

    # "none" is as in a browser that has no scroll anchoring of its own.
    for anchoring, place in (("auto", 0.4), ("none", 0.8)):
        drift = await ada.conversation.evaluate(SCROLL_UP, [anchoring, place])
        assert drift <= 1, anchoring
    assert await entries.count() < 100

    await ada.button("Latest").click()
    await ada.message.fill("a long\nmessage\nthat is\nnot sent")
    await ada.message.press_sequentially(" just yet", delay=30)
    await room.host.call("chat.post", text="the last word")
    await expect(said("the last word")).to_be_in_viewport()


SCROLL_UP = """async (frame, [anchoring, place]) => {
    const settle = async (frames) => {
        while (frames--) await new Promise((go) => requestAnimationFrame(() => setTimeout(go)));
    };
    const inView = () => [...frame.querySelectorAll(".entry")]
        .find((entry) => entry.getBoundingClientRect().top > 100);
    frame.style.overflowAnchor = anchoring;
    frame.scrollTop = frame.scrollHeight * place;
    await settle(8);
    let drift = 0;
    for (let step = 0; step < 12; step++) {
        const entry = inView(), before = entry.getBoundingClientRect().top;
        frame.scrollTop -= 300;
        await settle(4);
        drift = Math.max(drift, Math.abs(entry.getBoundingClientRect().top - before - 300));
    }
    return drift;
}"""
