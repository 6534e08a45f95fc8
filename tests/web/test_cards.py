"""The host's paired phone."""

import re

import pytest
from playwright.async_api import expect

from moothall.v1 import events_pb2 as ev
from support.models.scripted import call
from support.servers.mcp import add

pytestmark = pytest.mark.needs("chromium", "npm")


async def test_a_phone_answers_knocks_requests_and_held_prompts(open_room, pair):
    room = await open_room(prompts="review")
    phone = await pair(room)
    await expect(phone.page.get_by_text("trusts the relay to serve honest code")).to_be_visible()
    await expect(phone.message).to_have_count(0)

    stranger = room.knock("stranger")
    await expect(phone.card).to_contain_text("stranger")
    knocking = room.knock("gus")
    await expect(phone.page).to_have_title(re.compile(r"^\(2\)"))
    await expect(phone.card.get_by_role("timer")).to_have_text(re.compile(r"^[12]:\d\d$"))
    await phone.button("Next: someone knocks, under the name").tap()
    await expect(phone.card).to_contain_text("gus")
    await phone.button("As a viewer").tap()
    gus = await knocking
    assert gus.client.seat.role == "viewer"
    await expect(phone.card).to_contain_text("stranger")
    await phone.button("Refuse").tap()
    with pytest.raises(Exception, match="did not let you in"):
        await stranger

    await gus.call("access.request", note="I know this bug")
    await expect(phone.card).to_contain_text("I know this bug")
    await expect(phone.page.get_by_text("would become a participant")).to_be_visible()
    await phone.button("Let them prompt").tap()
    await gus.next("role.changed", role="participant")

    for text, answer, outcome in [
        ("delete it all", "Refuse", ev.RUN_OUTCOME_REFUSED),
        ("add a test", "Pass to the agent", ev.RUN_OUTCOME_COMPLETED),
    ]:
        run = await gus.prompt(text)
        await expect(phone.card).to_contain_text(f"Prompted by gus {gus.id}.{text}")
        await phone.button(answer).tap()
        await gus.next("run.finished", run_id=run, outcome=outcome)
    await expect(phone.card).to_have_count(0)


async def test_a_phone_answers_approvals(open_room, pair, workspace, tmp_path, monkeypatch):
    secret = "hunter2-hunter2-hunter2"
    monkeypatch.setenv("SHOP_API_KEY", secret)
    (tmp_path / "beside").mkdir()
    room = await open_room(
        model=[
            call("write", path="made.txt", content="new\n"),
            call("bash", command=f"echo {secret}"),
            "that was mine",
            call("bash", command="echo fetched", network=True),
            call("read", path=str(tmp_path / "beside/notes")),
            call("bash", command="touch unwanted"),
        ]
    )
    host, phone, gus = room.host, await pair(room), await room.admit()
    answers = phone.card.get_by_role("button")

    await host.prompt()
    assert ev.CHOICE_ALWAYS in (await host.next("approval.requested")).choices
    await expect(answers).to_have_text(["Block", "Refuse", "Allow once"])
    await expect(phone.card).not_to_contain_text("Tainted")
    await phone.button("Allow once").tap()

    await expect(phone.card).to_contain_text("It holds a secret")
    assert (workspace / "made.txt").read_text() == "new\n"
    await expect(answers).to_have_text(["Refuse"])
    assert secret not in await phone.page.content()
    await phone.page.get_by_label("Reason for a refusal").fill("never print keys")
    await phone.button("Refuse").tap()
    await host.next("run.finished")
    assert "never print keys" in room.model.told()[-1]

    await gus.prompt()
    card = await host.next("approval.requested", command="echo fetched")
    for fact in (f"Tainted Prompted by gus {gus.id}", card.reach, "It asks for the network."):
        await expect(phone.card).to_contain_text(fact)
    await expect(phone.page.locator(".facts strong")).to_have_text("It asks for the network.")
    await phone.page.get_by_label("Give it the network").tap()
    await phone.answer("Allow once")
    await host.next("tool.started", subject="echo fetched", network=True)

    card = await host.next("approval.requested", tool="read")
    await expect(phone.card).to_have_class(re.compile(r"\bred\b"))
    await expect(phone.card.locator(".warning")).to_have_text(list(card.warnings))
    await phone.button("Refuse").tap()

    await expect(phone.card).to_contain_text("touch unwanted")
    await expect(phone.page.get_by_label("Give it the network")).not_to_be_checked()
    await phone.button("Block").tap()
    await host.next("rule.added", effect="deny")
    await expect(phone.button("bash touch unwanted blocked")).to_be_visible()
    assert not (workspace / "unwanted").exists()


async def test_a_new_or_moved_card_takes_no_tap_that_was_meant_for_something_else(open_room, pair):
    room = await open_room(model=[call("bash", command=f"echo {n}") for n in ("one", "two")])
    host, phone = room.host, await pair(room)
    page, allow = phone.page, phone.button("Allow once")
    await page.clock.install()
    await page.reload()
    await host.prompt()
    await expect(allow).to_be_enabled()
    # From here the page's time passes only when we say so.
    await page.clock.pause_at(await page.evaluate("() => Date.now() / 1000") + 5)

    async def point_at_allow():
        box = await allow.bounding_box()
        await page.mouse.move(box["x"] + 20, box["y"] + 20)

    await allow.tap()
    card = await host.next("approval.requested", command="echo two")
    while "echo two" not in "".join(await phone.card.all_inner_texts()):
        await page.clock.run_for(20)
    await allow.tap(force=True)
    await allow.press("Enter")
    await point_at_allow()
    await page.mouse.down()
    await page.clock.run_for(1000)
    await expect(allow).to_be_enabled()
    await page.mouse.up()

    await page.set_viewport_size({"width": 390, "height": 700})
    await allow.tap(force=True)

    await page.clock.run_for(1000)
    await phone.button("Refuse").tap()
    decided = await host.next("approval.decided", approval_id=card.approval_id)
    assert decided.answer == ev.ANSWER_REFUSED


async def test_a_phone_sees_what_would_be_sent_and_to_whom(open_room, pair, dead_port):
    text, url = "Is <b>this</b> right?\nSay so.", f"http://127.0.0.1:{dead_port}/helper"
    room = await open_room(model=[call("ask_agent", agent="helper", message=text)])
    await room.host.call("agent.add", name="helper", url=url)
    phone = await pair(room)
    await room.host.prompt()
    for shown in ("asks to send this to helper", f"goes to helper, at {url}", *text.split("\n")):
        await expect(phone.card).to_contain_text(shown)
    await phone.button("Allow once").tap()
    assert "cannot be reached" in (await room.host.next("tool.finished")).output


async def test_a_phone_sees_an_mcp_call_whole(open_room, pair):
    room = await open_room(model=[call("mcp__odd__a_b", text="<b>hi</b>"), "done"])
    await add(room)
    phone = await pair(room)
    await expect(phone.page.get_by_text("The MCP server odd is up, with 12 tools.")).to_be_visible()
    await room.host.prompt()
    for shown in ("call a tool of the MCP server odd", "its tool 'a_b'", '"text": "<b>hi</b>"'):
        await expect(phone.card).to_contain_text(shown)
    await expect(phone.card.locator(".warning")).to_contain_text("outside the sandbox")
    await phone.button("Allow once").tap()
    assert (await room.host.next("tool.finished")).output == "a_b ran"
