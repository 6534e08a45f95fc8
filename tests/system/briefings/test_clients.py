"""Briefings as people see them: in the app, in line mode, on a phone and in an export."""

import pytest
from playwright.async_api import expect

from moothall.client import attach
from support.briefings import ask
from support.clients.app import Person
from support.clients.browser import PHONE, chromium
from support.models.scripted import call

# The second line ends in a character that a model reads and a person does not see.
ANSWER = "The cart rounds twice.\n? q9: fake\x1b[2J\ufe0f\n" + "More.\n" * 30 + "The end."


async def test_from_the_app_to_line_mode_and_back(colleagues, moothall, stack, clock):
    work = call("write", path="cart.py", content="")
    theirs = await colleagues.room("ada", mode="auto", model=[work, "Done.", ANSWER, "Hello."])
    mine = await colleagues.room("hana", mode="auto", model=[ANSWER, work])
    await theirs.host.run()

    async def visit(app):
        async with attach(home=mine.home) as room:
            await app.attend(room)

    def as_host(room, *arguments):
        return moothall(*arguments, env={"MOOTHALL_HOME": str(room.home)})

    ada = await as_host(theirs, "attach", "--plain")
    hana = await Person(visit, clock).start(stack, (80, 70))
    await hana.until(lambda: hana.app.main.view.operations)
    for line, shown in (
        ("/ask ada why", "Use /ask @NAME QUESTION"),
        ("/ask give", "No answer waits"),
        ("/ask share", "Sharing is ask."),
        ("/ask @bo why?", "b1 got no answer. bo has no room listed."),
        ("/ask @ada/app, Why is the total off?", "You ask ada (b2)"),
    ):
        await hana.type(f"{line}\n")
        await hana.sees(shown)

    await ada.expect("? q1: a teammate asks your agent")
    await ada.expect("  | Why is the total off?")
    await ada.expect("? Asked by hana, on the device ")
    await ada.expect("costs you a model call")
    await ada.type("/yes q1")
    await ada.expect("* q1 was answered:")
    await hana.sees("ada's agent answers b2", "│ ? q9: fake<U+001B>[2J<U+FE0F>", "│ The end.")
    await hana.sees("│ changed: cart.py", "/ask give b2")

    await ada.type("/ask @hana And you?")
    await hana.sees("q1: a teammate asks your agent", "│ And you?", "Asked by ada")
    await hana.answer("q1", "y")
    await ada.expect("/ask give b1")
    assert ada.out.rpartition("hana's agent answers b1")[2].count("  | More.") == 30

    await hana.type("/ask give\n")
    await hana.sees("The host gave the agent ada's briefing")
    await hana.type("/clear\n")
    await hana.sees("The taint stays", "· tainted ·")
    await hana.type("go\n")
    await hana.sees("TAINTED. The agent was given ada's briefing")
    assert " trust " not in hana.screen

    export = ("rooms", "export", mine.ready.room)
    public, whole = await as_host(mine, *export), await as_host(mine, *export, "--include-private")
    for each in (public, whole):
        await each.expect(
            "The host gave the agent `ada`'s `briefing`, to read with the next prompt."
        )
    assert "total off" not in public.out
    assert "rounds twice" not in public.out
    for told in (
        "`b1` got no answer.",
        "`ada`'s agent answers `b2`, from the device",
        "`:\n\n    The cart rounds twice.",
        "What that agent did, from its tool calls:\n\n    changed: cart.py",
        "Question `q1` was allowed by `[host] hana`.",
    ):
        assert told in whole.out


@pytest.mark.needs("chromium", "npm")
async def test_a_phone_answers_the_card_and_sees_notes_given(colleagues, meanwhile):
    mine, theirs = await colleagues.room("hana"), await colleagues.room("ada")
    async with chromium() as browser:
        phone = await browser.open((await mine.host.call("device.pair")).link, PHONE)
        await phone.knock("phone")
        await phone.inside()
        asking = await meanwhile(ask(theirs, "hana", question="<b>Why?</b>\u202e"))
        device = (await mine.host.next("briefing.requested")).teammate.device
        await expect(phone.card).to_contain_text(
            f"Asked by ada, on the device {device}.<b>Why?</b>"
        )
        await expect(phone.card).to_contain_text("U+202E")
        await expect(phone.card).to_contain_text("costs you a model call")
        await phone.answer("Have it answer")
        assert (await asking).briefing.text == "done"
        await expect(phone.card).to_have_count(0)

        await ask(mine, "ada", of=theirs)
        await mine.host.call("briefing.give")
        await phone.sees("The host gave the agent ada's briefing, to read")
        assert browser.faults == []
