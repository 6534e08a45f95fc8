"""Other people's text in a page."""

import pytest
from playwright.async_api import expect

from support.models.scripted import Pause, call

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


async def test_no_reply_or_card_makes_more_of_a_page_than_it_can_draw(open_room, pair):
    # A few kilobytes, whose missing cells Markdown fills in.
    tables = ("|a" * 250 + "\n" + "|-" * 250 + "\n" + "a\n" * 250 + "\n") * 10
    links = f"[a]: http://example.com/{'a' * 20_000}\n\n{'[a] ' * 2000}"
    code = f"```java\n{'a' * 9999}\n```\n" * 3
    script = [
        [tables, call("glob", pattern="*")],
        [links, call("glob", pattern="*")],
        [code, call("write", path="tall", content="\n" * 50_000 + "the end\n")],
        call("bash", command="a\u200b" * 14_000 + "; the end"),
    ]
    room = await open_room(model=script)
    phone = await pair(room)
    await room.host.prompt()

    async def elements():
        return await phone.page.locator("*").count()

    await expect(phone.card.locator(".path")).to_have_text("tall")
    await expect(phone.conversation.get_by_role("button", name="Show all")).to_have_count(2)
    await expect(phone.conversation.locator("pre")).to_have_count(3)
    await expect(phone.button("Allow once")).to_have_count(0)
    assert await elements() < 5000
    body = phone.card.locator(".card-body")
    await body.evaluate("(x) => x.scrollTo(0, x.scrollHeight / 2)")
    await phone.page.wait_for_function(
        """(body) => { const { x, y } = body.getBoundingClientRect();
            return document.elementFromPoint(x + 100, y + 100).closest(".added") }""",
        arg=await body.element_handle(),
    )
    await body.evaluate("(x) => x.scrollTo(0, x.scrollHeight)")
    await expect(phone.card.get_by_text("the end")).to_be_in_viewport()
    await phone.button("Allow once").tap()

    await expect(phone.card.locator(".command")).to_have_text("a<U+200B>" * 14_000 + "; the end")
    assert await elements() < 5000


async def test_the_last_tool_call_unfolds_into_view(open_room, pair, workspace):
    (workspace / "notes").write_text("a line\n" * 10)
    room = await open_room(model=[["Words.\n\n" * 40, call("read", path="notes")]])
    phone = await pair(room)
    await room.host.prompt()
    await expect(phone.conversation.locator(".reply")).to_have_count(2)
    await phone.button("read notes done").tap()
    await expect(phone.conversation.locator(".output")).to_be_in_viewport(ratio=0.95)


async def test_a_link_that_is_defined_later_in_a_reply_is_drawn(open_room, pair):
    pause = Pause()
    reply = ["See [the docs][1].\n\nMore. ", pause, "\n\n[1]: https://example.com/\n"]
    room = await open_room(model=[reply])
    phone = await pair(room)
    await room.host.prompt()
    await phone.sees("More.")
    pause.go_on.set()
    await expect(phone.conversation.get_by_role("link")).to_have_text("the docs")
