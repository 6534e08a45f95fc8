"""A guest in a browser."""

import pytest
from playwright.async_api import expect

from moothall.checkpoint.tokens import DAY
from support.clients.browser import PHONE
from support.models.scripted import Pause, call
from support.servers.proxy import Proxy

pytestmark = pytest.mark.needs("chromium", "npm")


async def test_a_guests_whole_visit(open_room, browser, workspace):
    (workspace / "bill.py").write_text("share = 1\n")
    stuck = Pause()
    edit = call("edit", path="bill.py", old="1", new="2")
    reply = "It is **fixed**:\n\n```python\ndef split(): ...\n```"
    room = await open_room(model=[edit, reply, ["Thinking it over. ", stuck]])
    host = room.host
    await host.call("chat.post", text="said before you came")

    ada = await browser.open(room.link)
    await ada.knock("ada")
    knock = await host.next("join.requested", name="ada")
    await expect(ada.page.get_by_role("status")).to_contain_text("You have knocked")
    await ada.page.reload()
    await expect(ada.page.get_by_role("status")).to_contain_text("You have knocked")
    await host.call("join.decide", request_id=knock.request_id, allow=True, role="viewer")
    await ada.sees("said before you came")
    assert len(host.seen("join.requested")) == 1

    gus = await room.admit("gus")
    await expect(ada.people.get_by_role("listitem")).to_have_text(
        ["hana hostdecides what runs", "ada m1you, viewer", "gus m2participant"]
    )
    await gus.call("presence.typing")
    await expect(ada.page.get_by_text("gus is typing")).to_be_visible()
    await ada.say("a word for you", to="host")
    await ada.say("hello all")
    await host.next("chat.posted", text="a word for you", to="host")
    await gus.next("chat.posted", text="hello all")
    await gus.next("presence.typing", member_id="m1")
    assert "a word for you" not in [each.text for each in gus.seen("chat.posted")]
    await ada.sees("privately to hana")

    await expect(ada.page.get_by_role("option", name="Agent")).to_have_count(0)
    await ada.button("Ask to write").click()
    await ada.page.get_by_label("Note for the host").fill("I know this bug")
    await ada.button("Ask the host").click()
    asked = await host.next("access.requested", note="I know this bug")
    await host.call("access.decide", request_id=asked.request_id, allow=True)
    await expect(ada.page.get_by_label("To", exact=True)).to_have_value("new")
    await ada.page.get_by_label("To", exact=True).select_option("agent")

    await ada.message.press_sequentially("Fix @bi")
    await ada.page.get_by_role("option", name="bill.py").click()
    await ada.message.press("Enter")
    await host.next("prompt.queued", text="Fix @bill.py ")
    await expect(ada.card).to_contain_text("+share = 2")
    await expect(ada.card.get_by_role("button")).to_have_text(["Hide"])
    await host.answer()
    await expect(ada.conversation.locator("strong")).to_have_text("fixed")
    await expect(ada.conversation.locator("pre .hljs-keyword")).to_have_text("def")
    await ada.button("edit bill.py done").click()
    await expect(ada.conversation.locator(".removed")).to_have_text("-share = 1")
    for fact in ("openai:scripted", "ask mode", "context ", "cost unknown"):
        await expect(ada.status).to_contain_text(fact)

    await ada.prompt("one more thing")
    await ada.sees("Thinking it over.")
    await gus.prompt("not hers to withdraw")
    await ada.prompt("never mind this")
    await expect(ada.page.get_by_label("Queue").get_by_role("listitem")).to_have_count(2)
    await ada.button("Withdraw").click()
    await ada.button("Stop").click()
    await host.next("run.finished", run_id="r3")
    outcomes = {each.run_id: each.outcome for each in host.seen("run.finished")}
    assert outcomes["r2"] == outcomes["r4"] != outcomes["r3"]
    await ada.sees("r2 was stopped")

    await ada.prompt("x" * 32_001)
    await expect(ada.alert).to_contain_text("32000")
    await expect(ada.message).to_have_value("x" * 32_001)

    await ada.button("Leave the room").click()
    await ada.button("Give up my seat").click()
    await host.next("member.left", member_id="m1", kicked=False)
    await expect(ada.message).to_have_count(0)
    await expect(ada.alert).to_contain_text("You have left the room")
    await ada.page.reload()
    await expect(ada.page.get_by_label("Your name")).to_have_value("ada")


async def test_a_reload_in_mid_reply_keeps_the_seat_the_reply_and_unsent_text(open_room, admit):
    pause, finish = Pause(), Pause()
    room = await open_room(model=[["The first half. ", pause, "The second half. ", finish, "End."]])
    ada = await admit(room, device=PHONE)
    reply = ada.conversation.locator(".markdown")
    await ada.prompt("go on")
    await expect(reply).to_have_text("The first half.")
    await ada.page.get_by_label("To", exact=True).select_option("host")
    await ada.message.fill("between us")

    await ada.page.reload()

    await expect(reply).to_have_text("The first half.")
    pause.go_on.set()
    await expect(reply).to_have_text("The first half. The second half.")
    finish.go_on.set()
    await expect(reply).to_have_text("The first half. The second half. End.")
    await ada.button("Send").click()
    await room.host.next("chat.posted", text="between us", to="host")
    assert len(room.host.seen("join.requested")) == 1


async def test_it_returns_by_itself_after_restarts_and_renews_its_token(open_room, admit, clock):
    pause = Pause()
    room = await open_room(model=[["Before. ", pause, "After."], call("bash", command="true")])
    ada = await admit(room)
    await ada.prompt("go on")
    await ada.sees("Before.")

    await room.relay.stop()
    await expect(ada.status).to_contain_text("Reconnecting")
    pause.go_on.set()
    await room.host.next("run.finished")
    await room.host.prompt("said meanwhile")
    await room.host.next("approval.requested")
    await room.relay.start()

    await ada.inside()
    await expect(ada.conversation.locator(".markdown")).to_have_text(["Before. After."])
    await expect(ada.conversation.locator(".said")).to_have_text(["go on", "said meanwhile"])
    await expect(ada.card.locator(".command")).to_have_text("true")

    await room.restart()
    await ada.sees("r2 was interrupted.")
    await expect(ada.card).to_have_count(0)

    clock.advance(DAY + 1)
    await ada.say("a day later")
    await ada.sees("a day later")


async def test_under_a_path_on_plain_http_a_resent_prompt_runs_once(open_room, admit, stack):
    room = await open_room()
    proxy = await stack.enter_async_context(Proxy(room.relay))
    link = room.link.replace(room.relay.url, proxy.url).replace("#", "/#")
    ada = await admit(room, link=link)
    assert await ada.page.evaluate("() => crypto.subtle") is None

    proxy.loses_replies = True
    await ada.prompt("just once")
    await room.host.next("run.finished")
    await expect(ada.page.get_by_text("Sending")).to_be_visible()
    proxy.cut()

    await expect(ada.page.get_by_text("Sending")).to_have_count(0)
    await expect(ada.alert).to_have_count(0)
    await ada.say("that is all")
    await room.host.next("chat.posted")
    assert len(room.host.seen("prompt.queued")) == 1
    await expect(ada.conversation.locator(".said")).to_have_text(["just once", "that is all"])


async def test_a_message_on_its_way_survives_a_reload_and_arrives_once(open_room, admit, stack):
    room = await open_room()
    proxy = await stack.enter_async_context(Proxy(room.relay))
    ada = await admit(room, link=room.link.replace(room.relay.url, proxy.url))
    unconfirmed = ada.page.get_by_label("Unconfirmed").get_by_role("listitem")

    proxy.loses_replies = True
    await ada.prompt("got through")
    await room.host.next("run.finished")
    await room.relay.stop()
    await ada.say("did not", to="host")
    await ada.page.goto("about:blank")
    await room.relay.start()
    proxy.cut()
    await ada.page.go_back()

    await expect(unconfirmed).to_contain_text(["got through", "did not"])
    for left in (1, 0):
        await ada.button("Send again").first.click()
        await expect(unconfirmed).to_have_count(left)
    await room.host.next("chat.posted", text="did not", to="host")
    await expect(ada.page.get_by_text("Sending")).to_have_count(0)
    await expect(ada.conversation.locator(".said")).to_have_text(["got through", "did not"])
    assert len(room.host.seen("prompt.queued")) == 1


async def test_a_refused_prompt_does_not_take_over_a_private_message(open_room, admit):
    room = await open_room()
    ada = await admit(room)
    await room.relay.stop()
    await ada.prompt("x" * 32_001)
    await ada.page.get_by_label("To", exact=True).select_option("host")
    await ada.message.fill("between us")
    await room.relay.start()

    await expect(ada.alert).to_contain_text("32000")
    await expect(ada.message).to_have_value("between us")
    await ada.message.press("Enter")
    await room.host.next("chat.posted", text="between us", to="host")
    await ada.button("Edit").click()
    await expect(ada.message).to_have_value("x" * 32_001)
    await expect(ada.page.get_by_label("To", exact=True)).to_have_value("agent")


async def test_another_guests_new_role_shows_without_a_reconnection(open_room, admit):
    room = await open_room()
    gus = await room.admit("gus", role="viewer")
    ada = await admit(room, device=PHONE)
    role = ada.page.locator("#people li", has_text="gus").locator(".role")
    await expect(role).to_have_text("viewer")

    await room.host.call("member.set_role", member_id=gus.id, role="participant")
    await gus.prompt()
    await expect(role).to_have_text("participant")
    await room.host.call("member.set_role", member_id=gus.id, role="viewer")
    await ada.button("People: 3 here").tap()
    await expect(role).to_have_text("viewer")
