"""Threads in a browser: starting, watching and prompting them, and their cards on a phone."""

import re

import pytest
from playwright.async_api import expect

from moothall.v1 import events_pb2 as ev
from moothall.v1.budget_pb2 import Cap
from moothall_hostd.room import budgets
from support.models.scripted import Pause, call
from support.servers.site import serve_site

pytestmark = pytest.mark.needs("chromium", "npm")


async def test_the_thread_of_someone_who_left_is_not_offered_to_others(open_room, admit):
    room = await open_room(model=[call("write", path="a.txt", content="a\n")])
    ada, gus = await admit(room), await room.admit("gus")
    await gus.run_thread("heron")
    await gus.call("member.leave")
    await ada.sees("gus m2 left")
    await ada.turn_to("heron")
    await expect(ada.button("Changes")).to_be_visible()
    await expect(ada.button("Close")).to_have_count(0)


async def test_each_thread_has_its_own_conversation_and_unsent_text(open_room, admit):
    room = await open_room()
    ada, gus = await admit(room), await room.admit("gus")
    pauses = {word: Pause() for word in ("otter", "heron")}
    room.model.scripts |= {word: [[f"{word} says ", pauses[word], "it all"]] for word in pauses}
    reply = ada.conversation.locator(".markdown")

    await expect(ada.to).to_have_value("new")
    await ada.message.fill("otter \u202e<b>")
    await ada.message.press("Enter")
    await expect(ada.to).to_have_value("thread:t1")
    await expect(ada.message).to_be_focused()
    await gus.start_thread("heron")
    await expect(ada.thread("heron")).to_have_text("heron t2 · gus Working")
    await expect(ada.thread("otter")).to_have_text("otter <U+202E><b> t1 · you Working")
    await expect(reply).to_have_text("otter says")
    await ada.message.fill("for the first")
    await ada.turn_to("heron")
    await expect(ada.button("Close")).to_have_count(0)
    await ada.message.fill("for the second")

    await ada.page.reload()

    await expect(reply).to_have_text("heron says")
    await expect(ada.message).to_have_value("for the second")
    await ada.message.press("Enter")
    await room.host.next("prompt.queued", text="for the second")
    await room.host.prompt("the host's", thread_id="t2")
    queue = ada.page.get_by_label("Queue").locator(".gist")
    await expect(queue).to_have_text(["the host's", "for the second"])
    pauses["otter"].go_on.set()
    await gus.call("chat.post", text="lunch?")
    await expect(ada.threads.locator(".yours")).to_have_text(["1 new message", "Done"])
    await ada.has_no_barriers_in_either_theme()

    await ada.page.go_back()
    await expect(reply).to_have_text("otter says it all")
    await expect(ada.message).to_have_value("for the first")
    await ada.button("Close").click()
    await ada.button("Close the thread").click()
    await room.host.next("thread.closed", thread_id="t1")
    await ada.sees("The thread t1 was closed by ada")
    await expect(ada.message).to_have_value("for the first")

    await expect(ada.status).not_to_contain_text("tainted")
    await ada.prompt("let us pair")
    await ada.sees("lunch?")
    await expect(ada.to).to_have_value("agent")
    await expect(ada.status).to_contain_text("main thread tainted")
    sent = {x.prompt_queued.text: x.thread_id for x in room.host.stored()}
    assert (sent["for the second"], sent["let us pair"]) == ("t2", "")

    await room.restart(threads="off")
    await expect(ada.button("New thread")).to_have_count(0)
    await expect(ada.to.locator("option").first).to_have_text("Agent")


async def test_a_phone_gives_leave_and_allows_spending(open_room, admit, pair, monkeypatch):
    # The scripted Anthropic reports 18 tokens a turn.
    monkeypatch.setattr(budgets, "BUILT_IN_CAP", Cap(usd=10, tokens=36))
    commands = [call("bash", command=f"echo {word}") for word in ("one", "two")]
    room = await open_room(provider="anthropic", model=[*commands, "Both ran."])
    ada, phone = await admit(room), await pair(room)

    await ada.start_thread("run them")
    await expect(phone.card).to_contain_text("Thread t1run them")
    await expect(phone.thread("run them")).to_contain_text("Needs your answer")
    await expect(ada.thread("run them")).to_contain_text("Waiting for the host")
    assert ev.CHOICE_PERSON in (await room.host.next("approval.requested")).choices
    await phone.read_card()
    await expect(phone.card.locator(".facts li").last).to_be_in_viewport()
    await expect(phone.card.locator(".answers button")).to_have_text(
        ["Block", "Refuse", "Allow once", "Allow in this thread"]
    )
    await phone.button("Allow in this thread").tap()
    await expect(ada.people).to_contain_text("may run commands in t1")

    await expect(phone.card).to_contain_text(re.compile("spending cap.*ada m1 has spent 36 tokens"))
    await expect(ada.thread("run them")).to_contain_text("At the spending cap")
    await phone.answer("Allow more")
    await ada.sees("Both ran.")
    assert len(room.host.seen("approval.requested")) == 1

    await room.host.call("leave.revoke", member_id=ada.id)
    await expect(ada.people).not_to_contain_text("may run commands")


async def test_a_phone_allows_a_network_name_for_a_thread(open_room, pair, stack, tmp_path):
    (tmp_path / "hello").write_text("hello\n")
    name = f"127.0.0.1:{await stack.enter_async_context(serve_site(tmp_path))}"
    fetch = call("bash", command=f"curl -sS --noproxy '' http://{name}/hello")
    room = await open_room(model=[fetch, fetch], threads="open")
    gus, phone = await room.admit("gus"), await pair(room)

    await gus.start_thread("fetch it twice")
    await expect(phone.card).to_contain_text(f"asks to connect to {name}")
    await phone.read_card()
    await expect(phone.card.locator(".answers button")).to_have_text(
        ["Refuse", "Allow for this command", "Allow in this thread"]
    )
    await expect(phone.page.get_by_label("Give it the network")).to_have_count(0)
    await phone.button("Allow in this thread").tap()
    await gus.next("run.finished")
    assert [each.output.strip() for each in gus.seen("tool.finished")] == ["hello", "hello"]
    await phone.turn_to("fetch it twice")
    await phone.sees(f"Commands in t1 may connect to {name}.")
