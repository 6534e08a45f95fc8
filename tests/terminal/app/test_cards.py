import os
import socket

import pytest

from moothall.v1 import events_pb2 as ev
from moothall.v1.budget_pb2 import Cap
from moothall_hostd.room import budgets
from moothall_hostd.sandbox.network.dialer import Dialer
from support.models.scripted import call
from support.rooms import refusal


async def test_a_knock_counts_down_and_takes_each_answer(open_room, host_app, clock):
    room = await open_room()
    host = await host_app()
    knocking = room.knock("ada")
    await host.sees("k1: someone knocks", "│ ada", "2:00 left")
    clock.advance(45)
    await host.sees("1:15 left")
    await host.answer("k1", "y")
    assert (await knocking).seen("room.joined")[0].role == "participant"

    knocking = room.knock("vi")
    await host.answer("k2", "v")
    assert (await knocking).seen("room.joined")[0].role == "viewer"

    knocking = room.knock("eve")
    await host.answer("k3", "n")
    assert (await refusal(knocking)).reason == "refused"

    room.knock("late")
    await host.sees("k4: someone knocks")
    clock.advance(120)
    await host.sees("k4 lapsed without an answer")
    assert "left ─" not in host.screen
    assert host.app.bells == 4


async def test_held_prompts_and_access_requests(open_room, host_app, guest_app, clock):
    room = await open_room(prompts="review")
    host, viewer = await host_app(), await guest_app(room, "vi", "viewer")
    await viewer.type("/access I know this bug\n")
    await host.sees("w1: a viewer asks to prompt", "I know this bug", "Asked by [m1] vi")
    await viewer.sees("It waits for the host")
    await host.answer("w1", "n")
    await viewer.sees("w1 was refused")
    clock.advance(300)
    await viewer.type("/access\n")
    await host.answer("w2", "y")
    await viewer.sees("is now a participant", "Ask the agent")

    await viewer.press("ctrl+n")
    await viewer.type("first\nsecond\n")
    await host.sees("r1: a guest's prompt is held", "│ first", "tainted", "by [m1] vi", "also r2")
    await host.press("shift+tab", "shift+tab")
    await host.sees("r2: a guest's prompt is held", "│ second")
    clock.advance(1)
    await host.press("n", "enter")
    await viewer.sees("r2 was not passed by [host] hana")
    await host.answer("r1", "y")
    await viewer.sees("● done")
    assert viewer.app.bells == 0


async def test_every_answer_to_the_hosts_own_command(open_room, host_app, clock):
    commands = ("echo one", "ls", "ls -a", "curl x", "wget x", "touch made")
    room = await open_room(model=[call("bash", command=each) for each in commands])
    host = await host_app()
    await host.type("go\n")
    await host.sees("│ echo one", "30:00 left", "Prompted by [host] hana", "with no sandbox")
    await host.answer("a1", "y")
    await host.answer("a2", "a")
    await host.answer("a3", "b")

    await host.sees("a4: the agent asks")
    clock.advance(1)
    await host.type("my next prompt")
    await host.press("shift+tab", "n", "tab")
    await host.type("use the cache\n")
    assert host.draft == "my next prompt"

    await host.sees("a5: the agent asks")
    clock.advance(1)
    refuse = next(y for y, row in enumerate(host.rows) if "n refuse" in row)
    await host.pilot.click(offset=(host.rows[refuse].index("refuse"), refuse))
    await host.sees("Enter refuses.")
    await host.press("enter")

    await room.host.next("run.finished")
    assert [(each.choice, each.reason) for each in room.host.seen("approval.decided")] == [
        (ev.CHOICE_ONCE, ""),
        (ev.CHOICE_ALWAYS, ""),
        (ev.CHOICE_BLOCK, ""),
        (ev.CHOICE_REJECT, "use the cache"),
        (ev.CHOICE_REJECT, ""),
    ]
    assert [each.text for each in room.host.seen("rule.added")] == ["ls *", "curl *"]


async def test_a_tainted_card_offers_the_network_and_trust_and_guests_see_it(
    open_room, host_app, guest_app
):
    room = await open_room(model=[call("bash", command="true"), "", call("bash", command="pwd")])
    host, guest = await host_app(), await guest_app(room)
    await guest.press("ctrl+n")
    await guest.type("go\n")
    await host.sees("TAINTED. A guest's prompt led to this.", "by [m1] gus", "sandbox")
    assert "always" not in host.screen
    await guest.sees("a1: the agent asks to run this command", "│ true", "It waits for the host")
    assert "allow once" not in guest.screen
    await host.answer("a1", "w")
    assert (await room.host.next("approval.decided")).network

    await room.host.next("run.finished")
    await host.type("mine\n")
    await host.sees("a2: the agent asks")
    await host.type("/thread elsewhere\n")
    await host.sees("─ To t1", "This is from the main thread")
    await host.answer("a2", "t")
    await room.host.next("context.trusted")
    await host.no_longer_sees("b block  t trust")
    await host.sees("a2: the agent asks")


async def test_a_paired_device_is_offered_what_its_operations_allow(
    open_room, knocking_app, workspace
):
    room = await open_room(model=[call("bash", command="ls"), call("read", path="../notes")])
    device = await knocking_app((await room.host.call("device.pair")).link)
    await device.sees("This device answers")
    await room.host.prompt()
    await device.sees("y allow once", "b block")
    assert "always" not in device.screen
    await device.answer("a1", "y")
    await device.sees("a2: the agent asks to read outside the workspace", "! This opens")
    assert device.style_of("This opens").color.name == "red"


@pytest.mark.threat("B8")
async def test_what_is_being_typed_or_pasted_answers_no_card(open_room, host_app, clock):
    room = await open_room(model=[call("bash", command="touch made")])
    host = await host_app()
    await host.type("/yes a")
    await room.host.prompt()
    await host.sees("a1: the agent asks")
    clock.advance(5)
    await host.type("1\n")
    await host.sees("begun before that card came")

    await host.type("y\nyes\n\ty\n\n")
    await host.paste("/yes a1")
    await host.press("enter")
    await host.sees("it was pasted")

    await host.press("shift+tab", "enter")
    await host.paste("y\r")
    await host.press("ctrl+c", "shift+tab")
    await host.type("yes, and then the docs")
    assert host.draft == "yes, and then the docs"
    assert not room.host.seen("approval.decided")

    await host.press("ctrl+c")
    await host.type("/yes a1\n")
    await room.host.next("approval.decided", answer=ev.ANSWER_ALLOWED)
    assert len(room.host.seen("prompt.queued")) == 1


@pytest.mark.threat("B8")
async def test_a_key_for_one_card_does_not_answer_the_next(open_room, host_app, clock, workspace):
    room = await open_room(model=[call("bash", command=f"touch {x}") for x in "abc"])
    host = await host_app()
    await room.host.prompt()
    await host.sees("a1: the agent asks")
    await host.press("shift+tab", "y")
    await room.host.answer("CHOICE_REJECT")
    await host.sees("a2: the agent asks")
    await host.press("enter", "y", "enter", "shift+tab", "y", "enter", "right", "enter")
    await host.sees("a2: the agent asks", "Press a letter")
    assert (await room.host.call("history.list")).events[-1].approval_requested.approval_id == "a2"

    clock.advance(1)
    await host.press("y", "enter")
    await host.sees("a3: the agent asks")
    assert [each.name for each in workspace.iterdir()] == ["b"]


async def test_a_card_from_before_does_not_ring_and_its_secret_does_not_stay(
    open_room, host_app, clock, monkeypatch
):
    secret = "-".join(["wren", "4471", "nightjar"])
    monkeypatch.setenv("DEPLOY_TOKEN", secret)
    room = await open_room(model=[call("bash", command=f": {secret}")])
    await room.host.prompt()
    await room.host.next("approval.requested")
    clock.advance(60)
    host = await host_app()
    await host.sees(secret, "Only you see it whole", "29:00 left")
    await host.answer("a1", "n")
    await host.sees("a1 refused", "● done")
    assert (secret in host.screen, host.app.bells) == (False, 0)


async def test_an_answer_to_a_card_that_has_not_arrived_is_not_sent(open_room, host_app):
    await open_room()
    host = await host_app()
    await host.type("/yes a1\n")
    await host.sees("Not sent: no card a1 is open.")


async def test_a_letter_that_the_card_does_not_offer_stays_out_of_the_draft(open_room, host_app):
    room = await open_room(model=[call("bash", command="touch made")])
    host = await host_app()
    await (await room.admit()).prompt()
    await host.sees("type /yes a1")
    await host.press("shift+tab", "a")
    await host.sees("This card has no answer `a`.")
    await host.press("enter", "escape")
    assert host.draft == ""
    await host.press("shift+tab", *"any")
    assert host.draft == "any"
    assert not room.host.seen("approval.decided")


async def test_a_card_for_a_network_name(open_room, host_app, monkeypatch):
    async def know_no_name(_):
        raise socket.gaierror

    for name in [each for each in os.environ if each.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    fetch = call("bash", command="curl http://a.test/")
    room = await open_room(model=[fetch], dialer=Dialer(resolve=know_no_name))
    host = await host_app()
    await room.host.start_thread()
    await host.sees("a1 in t1: the agent asks to connect to a.test:80")
    await host.sees("y for this command", "h for this thread", "a for the project")
    assert "with network" not in host.screen
    await host.answer("a1", "a")
    await host.sees("Commands in this project may connect to a.test:80")
    await host.type("/network revoke a.test\n")
    await host.sees("ask again")


async def test_only_the_hosts_own_command_can_leave_the_sandbox(open_room, host_app):
    room = await open_room(model=[call("bash", command="true"), "", call("bash", command="pwd")])
    host, guest = await host_app(), await room.admit()
    await guest.prompt()
    await host.sees("type /yes a1")
    assert "outside the sandbox" not in host.screen
    await host.type("/yes a1 project\n")
    await host.sees("Only an open card that names a network host")
    await host.answer("a1", "n")
    await host.type("mine\n")
    await host.answer("a2", "o")
    await host.sees("a2 allowed outside the sandbox")
    assert room.host.seen("approval.decided")[-1].unsandboxed


async def test_the_spending_card(open_room, host_app, monkeypatch):
    monkeypatch.setattr(budgets, "BUILT_IN_CAP", Cap(usd=10, tokens=36))
    room = await open_room(provider="anthropic", model=[call("glob", pattern="*")] * 2)
    host, guest = await host_app(), await room.admit("gus")
    await guest.start_thread()
    await host.sees("s1: a guest has reached the spending cap", "gus has spent 36 tokens")
    await host.answer("s1", "y")
    assert (await guest.next("run.finished")).outcome == ev.RUN_OUTCOME_COMPLETED
