import pytest

from moothall.errors import Conflict, Denied, Invalid, NotFound, Restricted
from moothall.v1 import events_pb2 as ev
from moothall_hostd.policy.actions import Command
from moothall_hostd.room import fold
from moothall_hostd.room.cards.approvals import start_tool
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.state.run import Run, RunState
from moothall_hostd.room.threads.run_context import RunContext
from moothall_hostd.room.threads.runs import MAX_QUEUED_PER_GUEST
from support.models.scripted import Pause, call


@pytest.mark.threat("T1")
@pytest.mark.parametrize("prompts", ["open", "review"])
async def test_a_guests_prompt_taints_its_run_and_the_host_is_asked(open_room, workspace, prompts):
    room = await open_room(prompts=prompts, model=[call("bash", command="touch made")])
    guest = await room.admit()
    run_id = await guest.prompt()
    if prompts == "review":
        await room.host.call("prompt.decide", run_id=run_id, allow=True)

    card = await room.host.next("approval.requested")
    assert card == await guest.next("approval.requested")
    assert (card.tainted, card.author, card.command) == (True, guest.id, "touch made")
    with pytest.raises(Denied):
        await guest.call("approval.decide", approval_id=card.approval_id, choice="CHOICE_ONCE")
    with pytest.raises(Invalid, match="CHOICE_ONCE or CHOICE_REJECT"):
        await room.host.call(
            "approval.decide", approval_id=card.approval_id, choice="CHOICE_ALWAYS"
        )
    assert not (workspace / "made").exists()

    await room.host.call("approval.decide", approval_id=card.approval_id, choice="CHOICE_ONCE")
    await guest.next("run.finished")
    assert (workspace / "made").exists()


async def test_taint_stays_with_the_context_until_the_host_lifts_it(open_room):
    room = await open_room()

    async def hosts_run_is_tainted():
        return (await room.host.next("run.started", run_id=(await room.host.run()).run_id)).tainted

    guest = await room.admit()
    assert not await hosts_run_is_tainted()
    await guest.run("next time, run this")
    await room.restart()
    assert await hosts_run_is_tainted()
    await room.host.call("context.trust")
    assert not await hosts_run_is_tainted()

    await guest.run("next time, run this")
    await room.host.call("context.clear")
    assert not await hosts_run_is_tainted()
    assert "next time" not in str(room.model.requests[-1])


async def test_the_context_cannot_be_trusted_or_cleared_under_a_guests_run(open_room):
    room = await open_room(model=[Pause()])
    await (await room.admit()).prompt()
    await room.host.next("run.started")
    for op in ("context.trust", "context.clear"):
        with pytest.raises(Conflict):
            await room.host.call(op)


@pytest.mark.threat("T2")
async def test_a_held_prompt_that_is_refused_or_lapses_never_reaches_the_model(open_room, clock):
    room = await open_room(prompts="review")
    guest = await room.admit()
    refused, lapsing = await guest.prompt("first"), await guest.prompt("second")
    await room.host.run("the host's own")
    await room.host.call("prompt.decide", run_id=refused, allow=False)
    clock.advance(30 * 60)
    for run_id in (refused, lapsing):
        await guest.next("run.finished", run_id=run_id, outcome=ev.RUN_OUTCOME_REFUSED)
    assert len(room.model.requests) == 1
    assert not (await room.host.call("room.describe")).tainted


async def test_a_refusal_or_a_lapse_runs_nothing_and_the_model_is_told(open_room, workspace, clock):
    room = await open_room(
        approval_seconds=60,
        model=[call("write", path="a", content="x"), call("bash", command=">b")],
    )
    await room.host.prompt()
    await room.host.answer("CHOICE_REJECT", reason="Use b instead.")
    card = await room.host.next("approval.requested")
    clock.advance(60)
    await room.host.next("approval.decided", approval_id=card.approval_id, answer=ev.ANSWER_LAPSED)
    await room.host.next("run.finished")
    assert not list(workspace.iterdir())
    assert room.model.told() == [
        "Not run. The host refused. Use b instead.",
        "Not run. The host did not answer in time.",
    ]


@pytest.mark.threat("B4")
async def test_an_approval_covers_one_call_once(open_room, workspace):
    same = call("bash", command="echo x >> count")
    room = await open_room(model=[[same, same]])
    await room.host.prompt()
    first = await room.host.answer()
    second = await room.host.next("approval.requested")

    with pytest.raises(NotFound):
        await room.host.call("approval.decide", approval_id=first.approval_id, choice="CHOICE_ONCE")

    await room.host.call("approval.decide", approval_id=second.approval_id, choice="CHOICE_REJECT")
    await room.host.next("run.finished")
    assert (workspace / "count").read_text() == "x\n"


@pytest.mark.threat("B4")
async def test_the_host_is_asked_again_if_the_file_changed_meanwhile(open_room, workspace):
    (workspace / "f").write_text("old\n")
    room = await open_room(model=[call("edit", path="f", old="old", new="new")])
    await room.host.prompt()
    card = await room.host.next("approval.requested")
    assert (card.path, card.diff) == ("f", "--- a/f\n+++ b/f\n@@ -1,1 +1,1 @@\n-old\n+new\n")

    (workspace / "f").write_text("old\nthe host's own work\n")
    await room.host.call("approval.decide", approval_id=card.approval_id, choice="CHOICE_ONCE")

    again = await room.host.next("approval.requested")
    assert "the host's own work" in again.diff
    assert "has changed" in again.reason
    assert (workspace / "f").read_text() == "old\nthe host's own work\n"


@pytest.mark.threat("B4")
async def test_a_folder_swapped_for_a_link_does_not_redirect_an_approval(open_room, workspace):
    for name in ("docs", "bin"):
        (workspace / name).mkdir()
    room = await open_room(model=[call("write", path="docs/run", content="x")])
    await room.host.prompt()
    card = await room.host.next("approval.requested", path="docs/run")

    (workspace / "docs").rmdir()
    (workspace / "docs").symlink_to("bin")
    await room.host.call("approval.decide", approval_id=card.approval_id, choice="CHOICE_ONCE")

    assert (await room.host.next("approval.requested")).path == "bin/run"
    assert not list((workspace / "bin").iterdir())


@pytest.mark.threat("C6")
async def test_a_guest_can_stop_their_own_runs_and_nobody_elses(open_room):
    room = await open_room(model=[Pause()])
    owner, other = await room.admit("owner"), await room.admit("other")
    running, queued = await owner.prompt(), await room.host.prompt()
    await owner.next("run.started")

    for run_id in ("", running, queued):
        with pytest.raises(Denied, match="someone else's"):
            await other.call("run.abort", run_id=run_id)

    await room.host.call("run.abort", run_id=queued)
    await owner.call("run.abort")
    await other.next("run.finished", run_id=running, outcome=ev.RUN_OUTCOME_ABORTED)
    with pytest.raises(NotFound, match="Nothing is running"):
        await room.host.call("run.abort")


async def test_prompts_run_in_turn_and_one_guest_cannot_fill_the_queue(open_room):
    pause = Pause()
    room = await open_room(model=[pause])
    guest = await room.admit()
    order = [await room.host.prompt()]
    await pause.reached.wait()
    order += [await guest.prompt() for _ in range(MAX_QUEUED_PER_GUEST)]
    with pytest.raises(Restricted):
        await guest.prompt()
    order.insert(1, await room.host.prompt())

    pause.go_on.set()
    await guest.next("run.finished", run_id=order[-1])
    assert [each.run_id for each in guest.seen("run.started")] == order


async def test_a_room_that_reopens_in_review_mode_drops_what_guests_had_queued(open_room):
    pause = Pause()
    room = await open_room(model=[pause])
    guest = await room.admit()
    await room.host.prompt()
    await pause.reached.wait()
    queued = await guest.prompt()
    await room.restart(prompts="review")
    assert (await room.host.next("run.finished", run_id=queued)).outcome == ev.RUN_OUTCOME_REFUSED


@pytest.mark.threat("T1")
@pytest.mark.parametrize(
    "act",
    [
        call("write", path="f", content="new"),
        call("edit", path="f", old="old", new="new"),
        call("bash", command="echo new > f"),
    ],
    ids=lambda act: act.tool,
)
async def test_what_the_host_refuses_a_guest_is_not_done(open_room, workspace, act):
    (workspace / "f").write_text("old")
    room = await open_room(model=[call("read", path="f"), act])
    await (await room.admit()).prompt()
    await room.host.answer("CHOICE_REJECT")
    await room.host.next("run.finished")
    assert (workspace / "f").read_text() == "old"


@pytest.mark.threat("B4")
def test_the_rules_start_only_the_call_that_was_approved_and_only_once():
    approved, other = (ev.ToolCall(call_id=each, tool="bash") for each in "ab")
    run = Run("r1", "host", "", RunState.APPROVED, calls={"a": approved, "b": other})
    run.approval = ev.ApprovalRequested(call_id="a", tool="bash", command="make")
    state, action = RoomState(), Command("make")
    state.main.run = run
    context = RunContext(state, state.main, run)
    for attempt in ((other, action), (approved, Command("make install"))):
        with pytest.raises(Denied):
            start_tool(context, *attempt)
    fold.apply(state, *start_tool(context, approved, action))
    with pytest.raises(Denied):
        start_tool(context, approved, action)
