from secrets import token_bytes

import pytest

from moothall.transport.envelope import event_name
from moothall.v1 import events_pb2 as ev
from support.models.scripted import Pause, call
from support.rooms import refusal


async def everything_seen_by(member):
    """Live and in the history, after all that came before has arrived."""
    await member.call("chat.post", text="that is all")
    await member.next("chat.posted", text="that is all")
    return [*member.events, *(await member.call("history.list")).events]


@pytest.mark.threat("T2")
async def test_a_viewer_watches_and_chats_and_cannot_prompt(open_room):
    room = await open_room(model=["hello"])
    viewer = await room.admit("vic", role="viewer")
    assert (await refusal(viewer.prompt())).type == "denied"
    await viewer.call("chat.post", text="hi")
    await room.host.run()
    assert (await viewer.next("message.finished")).text == "hello"
    assert len(room.model.requests) == 1


@pytest.mark.threat("T2")
async def test_a_demotion_ends_the_run_and_the_old_token_prompts_no_more(open_room):
    pause = Pause()
    room = await open_room(model=[["thinking", pause]])
    guest = await room.admit()
    runs = [await guest.prompt(), await guest.prompt()]
    await pause.reached.wait()
    await room.host.call("member.set_role", member_id=guest.id, role="viewer")
    for run in runs:
        assert (await guest.next("run.finished", run_id=run)).outcome == ev.RUN_OUTCOME_ABORTED
    assert (await refusal(guest.prompt())).type == "denied"
    await room.restart()
    assert (await refusal(guest.prompt())).type == "denied"


@pytest.mark.threat("T18")
async def test_a_viewer_asks_once_and_pauses_after_a_refusal(open_room, clock):
    room, key = await open_room(), token_bytes(32)
    viewer = await room.admit("vic", role="viewer", key=key)
    asked = await viewer.call("access.request")
    assert (await refusal(viewer.call("access.request"))).reason == "asked"
    await room.host.call("access.decide", request_id=asked.request_id, allow=False)

    await viewer.call("member.leave")
    viewer = await room.admit("vic", role="viewer", key=key)
    clock.advance(299)
    assert (await refusal(viewer.call("access.request"))).reason == "paused"
    clock.advance(1)
    await viewer.call("access.request")

    clock.advance(30 * 60)
    assert (await viewer.next("access.decided")).answer == ev.ANSWER_LAPSED
    assert (await viewer.call("access.request")).request_id == "w3"


@pytest.mark.threat("T18")
async def test_only_five_requests_wait(open_room):
    room = await open_room()
    *five, sixth = [await room.admit(f"v{n}", role="viewer") for n in range(6)]
    for viewer in five:
        await viewer.call("access.request")
    assert (await refusal(sixth.call("access.request"))).reason == "busy"
    await five[0].call("member.leave")
    assert (await sixth.call("access.request")).request_id == "w6"


@pytest.mark.threat("T19")
async def test_no_third_person_sees_or_answers_a_request(open_room):
    room = await open_room()
    viewer, other = await room.admit("vic", role="viewer"), await room.admit()
    await viewer.call("access.request", note="please")
    request_id = (await room.host.next("access.requested", note="please")).request_id
    for guest in (viewer, other):
        answering = guest.call("access.decide", request_id=request_id, allow=True)
        assert (await refusal(answering)).type == "denied"
    await room.host.call("access.decide", request_id=request_id, allow=True)
    await viewer.next("role.changed", role="participant")
    names = {event_name(event) for event in await everything_seen_by(other)}
    assert not names & {"access.requested", "access.decided", "role.changed"}


@pytest.mark.threat("T20")
async def test_a_promoted_viewers_prompt_is_a_guests(open_room, workspace):
    room = await open_room(prompts="review", model=[call("bash", command="touch made")])
    viewer = await room.admit("vic", role="viewer")
    asked = await viewer.call("access.request")
    await room.host.call("access.decide", request_id=asked.request_id, allow=True)
    run_id = await viewer.prompt()
    assert (await room.host.next("prompt.queued")).held
    await room.host.call("prompt.decide", run_id=run_id, allow=True)
    card = await room.host.next("approval.requested")
    assert card.tainted
    answering = viewer.call("approval.decide", approval_id=card.approval_id, choice="CHOICE_ONCE")
    assert (await refusal(answering)).type == "denied"
    assert not (workspace / "made").exists()


@pytest.mark.threat("T22")
async def test_a_private_message_stays_private_live_in_history_and_after_a_restart(open_room):
    room = await open_room()
    ada, bob, eve = [await room.admit(name) for name in ("ada", "bob", "eve")]
    phone = await room.pair()
    await ada.call("chat.post", text="between us", to=bob.id)
    await ada.call("chat.post", text="between us", to="host")
    await bob.next("chat.posted", to=bob.id)
    await room.host.next("chat.posted", to="host")
    await room.restart()
    late = await room.admit("late")
    for third in (eve, late):
        assert "between us" not in str(await everything_seen_by(third))
        assert "between us" not in str(await third.call("room.describe"))
    await phone.next("chat.posted", text="that is all")
    assert "between us" not in str([phone.events, await phone.call("history.list")])
    assert [chat.to for chat in room.host.seen("chat.posted") if chat.to] == ["host"]


async def test_the_room_knows_who_is_here(open_room):
    room = await open_room()
    guest = await room.admit()
    await room.host.next("presence.changed", member_id=guest.id, here=True)
    await room.detach_host()
    await guest.next("presence.changed", member_id="host", here=False)
    members = (await guest.call("room.describe")).members
    assert {each.member_id: each.here for each in members} == {"host": False, guest.id: True}


async def test_a_card_waits_while_no_host_is_attached(open_room, workspace):
    room = await open_room(model=[call("write", path="made", content="x")])
    guest = await room.admit()
    await room.detach_host()
    await guest.prompt()
    await guest.next("approval.requested")
    await room.attach_host()
    assert not (workspace / "made").exists()
    await room.host.answer()
    await guest.next("run.finished")
    assert (workspace / "made").exists()
