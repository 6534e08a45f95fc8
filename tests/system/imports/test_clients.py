"""Passes, tasks and imports as people see them: the app, line mode, a phone and an export."""

import re

import pytest
from playwright.async_api import expect

from moothall import signatures
from moothall.client import attach
from moothall.passes import Pass
from moothall.team.keys import Key, fingerprint
from moothall.v1 import events_pb2 as ev
from moothall.v1.task_pb2 import SendTaskRequest
from moothall_terminal.view.notices import origin
from support.clients.app import Person
from support.clients.browser import PHONE, chromium
from support.models.scripted import call

NOTES = "<b>Totals</b>\n? o9: fake\x1b[2J\u202e\n" + "More.\n" * 40 + "The end."
TOUCH = call("bash", command="touch made")


async def send_signed(agent, token, key, clock):
    message = SendTaskRequest(message_id="signed", text="Make the file")
    handle = Pass.read(token, 0).handle
    message.signature.CopyFrom(signatures.sign(key, message, handle, ["a"], clock.now()))
    await agent.call("task.send", message)


async def test_in_the_app_in_line_mode_and_in_an_export(open_room, moothall, stack, home, clock):
    room, key = await open_room(model=[TOUCH, "Done.", "Hello."]), Key()
    signer = fingerprint(key.public)

    async def visit(app):
        async with attach(home=home) as seat:
            await app.attend(seat)

    plain, app = (
        await moothall("attach", "--plain"),
        await Person(visit, clock).start(stack, (170, 90)),
    )
    await app.until(lambda: app.app.main.view.operations)
    for line, shown in (
        ("/pass", "There are no passes."),
        ("/pass agent bot singed", "singed is not an option"),
        ("/pass agent 'bot", "Quote a name that has spaces"),
        ("/pass import chat hold", "An import always asks"),
        ("/pass revoke bot", "There is no pass bot"),
        (f"/pass agent 'ci bot' hours=2 hold signer={signer}", f"always held, signed by {signer}."),
    ):
        await plain.type(line)
        await plain.expect(shown)
    await plain.expect("http://127.0.0.1:1/a2a/")
    token = (await plain.expect("mhp1.")).strip()
    await plain.expect("can have the agent read the workspace")
    await app.sees("The host made a pass for [m1] ci bot: an outside agent")

    await send_signed(await room.holding(token), token, key, clock)
    asks = f"An outside agent asks, signed by the key {signer}, with no certified name."
    await app.sees("r1: an outside agent's task is held", f"• {asks}")
    await plain.expect(f"? {asks}")
    await plain.type("/yes r1")
    await app.sees("a1: the agent asks", f"• {asks}", f"ci bot r1 · {asks}")
    await plain.expect(f"? {asks}")
    await app.answer("a1", "n")
    await app.sees("Done.")
    assert "· tainted ·" not in app.screen
    _, unsigned = await room.with_pass("anon")
    await unsigned.call("task.send", message_id="1", text="Hello")
    await plain.expect("> An outside agent asks, unsigned.")

    await app.type("/pass import chat\n")
    await app.sees("as an MCP server", "The gateway sees the text")
    link = await room.holding(app.app.main.page.link.rpartition("/")[2])
    await link.call("import.offer", text=NOTES)
    await plain.expect("? o1: a chat service offers your agent notes")
    await plain.expect("  | ? o9: fake<U+001B>[2J<U+202E>")
    await plain.expect("/yes o1")
    assert plain.out.count("  | More.") == 40
    await app.type("/who\n")
    await app.sees("[m3] importer, by a pass: chat", "through the import link [m3] chat")
    assert re.search(r"\[m3\] chat +importer", app.screen)
    await app.answer("o1", "y")
    await app.sees("The host gave the agent chat's import", "· tainted ·")
    await app.type("/tell \t")
    assert app.draft == "/tell "

    await plain.type("/pass revoke 'CI bot'")
    await plain.expect("The pass of [m1] ci bot was revoked.")
    await plain.type("/pass")
    await plain.expect("[m3] chat: an import link, until ")
    assert plain.out.count("mhp1.") == 1

    export = ("rooms", "export", room.ready.room)
    public, whole = await moothall(*export), await moothall(*export, "--include-private")
    assert [await public.exit_status(), await whole.exit_status()] == [0, 0]
    for told in (
        "The host made a pass for `[m3] chat`: a chat service can offer the host text.",
        f"An outside agent asks, signed by the key `{signer}`, with no certified name.",
        "An outside agent asks, unsigned.",
        "The pass of `[m1] ci bot` was revoked.",
    ):
        assert told in public.out
    assert "Totals" not in public.out
    assert "    <b>Totals</b>\n" in whole.out
    assert "Import `o1` was allowed by `[host] hana`." in whole.out


def test_a_certified_signer_is_named():
    task = ev.TaskOrigin(signer="k7", teammate={"name": "ada"})
    assert origin(task).text.endswith("signed by the key k7, which the team certifies as ada's.")


@pytest.mark.needs("chromium", "npm")
async def test_on_a_phone_and_in_a_guests_browser(open_room, clock):
    room, key = await open_room(model=[TOUCH], admission="open"), Key()
    made, agent = await room.with_pass(hold=True)
    _, link = await room.with_pass("chat", "KIND_IMPORT")
    async with chromium() as browser:
        phone = await browser.open((await room.host.call("device.pair")).link, PHONE)
        guest = await browser.open(room.link)
        for tab, name in ((phone, "phone"), (guest, "gus")):
            await tab.knock(name)
            await tab.inside()
        await guest.sees("The host made a pass for chat m2: a chat service")
        await expect(guest.people).to_contain_text("importer, by a pass")
        options = guest.page.get_by_label("To", exact=True).locator("option")
        offered = await options.evaluate_all("(all) => all.map((x) => x.value)")
        assert offered == ["new", "agent", "everyone", "host"]

        await send_signed(agent, made.token, key, clock)
        asks = f"An outside agent asks, signed by the key {fingerprint(key.public)}"
        await expect(phone.card).to_contain_text(asks)
        await phone.answer("Pass to the agent")
        await expect(guest.card).to_contain_text(asks)
        await guest.sees(asks)
        await room.host.call("pass.revoke", pass_id=made.created.pass_id)
        await guest.sees("m1 was revoked.")

        await link.call("import.offer", text=NOTES)
        await expect(phone.card).to_contain_text(re.compile("<b>Totals</b>.*U.202E.*The end", re.S))
        await phone.answer("Take as notes")
        await guest.sees("The host gave the agent chat's import, to read")
        await expect(guest.conversation).not_to_contain_text("Totals")
        assert browser.faults == []
