"""Threads that change files by real commands, and the proposals that come of them."""

from moothall.v1 import events_pb2 as ev
from support.models.scripted import call

TEN_LINES = "".join(f"line {number}\n" for number in range(1, 11))


async def calling(room, member, thread_id, *calls, answers=()):
    """What each call gave. Each has a turn of its own, and `answers` are for their cards."""
    room.model.replies[:] = calls
    run_id = await member.prompt(thread_id=thread_id)
    for choice in answers:
        await room.host.answer(choice)
    await room.host.next("run.finished", run_id=run_id, outcome=ev.RUN_OUTCOME_COMPLETED)
    return [each.output for each in room.host.seen("tool.finished") if each.run_id == run_id]


async def work(room, member, command, thread_id=None, text="Fix the bug"):
    """Run the command in a thread, which is new unless one is given. The guest must have leave."""
    room.model.replies += [call("bash", command=command), "I fixed it."]
    if thread_id:
        await member.run(text, thread_id=thread_id)
    else:
        thread_id = await member.run_thread(text)
    finished = member.seen("tool.finished")[-1]
    assert finished.outcome == ev.TOOL_OUTCOME_SUCCEEDED, finished.output
    return thread_id


async def propose(member, thread_id):
    made = await member.call("thread.propose", thread_id=thread_id)
    return await member.next("proposal.opened", proposal_id=made.proposal_id)


async def proposal_of(room, member, command, thread_id=None, **prompt):
    return await propose(member, await work(room, member, command, thread_id, **prompt))


def decide(member, proposal, verdict="APPLY", **more):
    return member.call(
        "proposal.decide", proposal_id=proposal.proposal_id, verdict=f"VERDICT_{verdict}", **more
    )


async def diff_of(member, proposal, **more):
    page = await member.call("proposal.show", proposal_id=proposal.proposal_id, **more)
    assert not page.more
    return "".join(patch.diff for patch in page.patches)


def files_of(folder):
    """All but git's own, with each one's bytes, or a link's target. A folder's is None."""
    return {
        str(path.relative_to(folder)): (_content(path))
        for path in folder.rglob("*")
        if ".git" not in path.relative_to(folder).parts
    }


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def _content(path):
    if path.is_symlink():
        return str(path.readlink())
    return path.read_bytes() if path.is_file() else None
