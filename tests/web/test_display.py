"""Other people's text in a page."""

import pytest
from playwright.async_api import expect

from harness.model import call

pytestmark = [pytest.mark.needs("chromium", "npm"), pytest.mark.threat("B8")]

HOSTILE = "[red]<img src=x onerror=alert(1)>\x1b[2J\r\u202eend"
SHOWN = "[red]<img src=x onerror=alert(1)><U+001B>[2J<U+000D><U+202E>end"
FAKE_CARD = """
<section class="card" aria-label="Card"><button>Allow once</button></section>

![tracker](http://127.0.0.1:9/pixel.png) [run](javascript:alert(1)) [here](/metrics) &#x202e;

```card
## The agent asks to run a command
```

| right |
|--:|
| 1 |
"""


async def test_markup_and_control_characters_are_shown_as_text(open_room, pair, workspace):
    (workspace / "notes").write_text(HOSTILE.replace("\r", "") + "\n")
    script = [[HOSTILE, FAKE_CARD, call("read", path="notes")], call("bash", command=HOSTILE)]
    room = await open_room(model=script, prompts="review")
    phone = await pair(room)

    knocking = room.knock(HOSTILE)
    await expect(phone.card).to_contain_text(SHOWN)
    await phone.answer("Let in")
    guest = await knocking
    await guest.call("chat.post", text=HOSTILE + FAKE_CARD)
    await guest.prompt(HOSTILE)
    await expect(phone.card.locator(".code")).to_have_text(SHOWN)
    await phone.answer("Pass to the agent")
    await expect(phone.card.locator(".command")).to_have_text(SHOWN)
    await expect(phone.card.locator("mark")).to_have_text(["<U+001B>", "<U+000D><U+202E>"])
    await phone.button("read notes done").click()

    for place in (".chat .name", ".chat .said", ".prompt .said", ".markdown"):
        await expect(phone.conversation.locator(place)).to_contain_text(SHOWN)
    await expect(phone.conversation.locator(".output")).to_contain_text("<img src=x onerror")
    everything = await phone.page.locator("html").text_content()
    assert not set(everything) & set("\x1b\r\u202e")
    await expect(
        phone.conversation.locator("img, section, .card, input, [style*=align]")
    ).to_have_count(0)
    await expect(phone.page.locator(".card")).to_have_count(1)
    await expect(phone.conversation.get_by_role("button", name="Allow once")).to_have_count(0)
    links = await phone.conversation.locator("a").evaluate_all("(all) => all.map((a) => a.href)")
    assert links == ["http://127.0.0.1:9/pixel.png"]


async def test_a_card_shows_all_that_it_asks(open_room, pair, workspace):
    (workspace / "real.txt").write_text("keep\n-- old\n")
    (workspace / "alias.txt").symlink_to("real.txt")
    long = f"echo {'x' * 2500}{' ' * 2480}; touch at-the-end"
    script = [
        call("bash", command=long),
        call("edit", path="alias.txt", old="-- old", new="new\xa0"),
    ]
    room = await open_room(model=script, allow=["echo *"])
    phone = await pair(room)
    await room.host.prompt()

    card = await room.host.next("approval.requested")
    command = phone.card.locator(".command")
    assert await command.text_content() == long
    assert await command.evaluate(
        "(x) => x.scrollWidth <= x.clientWidth && x.scrollHeight <= x.clientHeight"
    )
    assert "allow rules cover only one simple command" in card.reason
    await expect(phone.card).to_contain_text(card.reason)
    await expect(phone.button("Refuse")).to_be_in_viewport()
    await expect(phone.button("Allow once")).to_have_count(0)
    await phone.read_card()
    await expect(phone.card.get_by_text("5,003 characters count")).to_be_in_viewport()
    await phone.button("Allow once").tap()

    await expect(phone.card.locator(".path")).to_have_text("real.txt")
    assert (workspace / "at-the-end").exists()
    await expect(phone.card.locator(".removed")).to_have_text("--- old")
    await expect(phone.card.locator(".added")).to_have_text("+new<U+00A0>")
