"""Shorthands for a room that asks other agents."""

from support.models.scripted import call

TOKEN = "tok-7Hq2-plain-Zr91"


def ask(message="What is the port?", agent="helper"):
    return call("ask_agent", agent=agent, message=message)


async def asked(room, *arguments, **fields):
    """The result of one call, which the host allows, once its run has ended."""
    room.model.replies.append(ask(*arguments, **fields))
    run = await room.host.prompt()
    await room.host.answer()
    await room.host.next("run.finished", run_id=run)
    return room.host.seen("tool.finished")[-1]
