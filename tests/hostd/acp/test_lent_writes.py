"""The rules about a model's turn hold for a real agent, whose calls reach the room one by one."""

# ruff: noqa: F401, F811 (the fixtures are imported)

import pytest

from hostd.acp.test_real_agent import agent, agent_room
from support.models.acp_agent import lent

# opencode starts a call while its model is still writing, so where its turn ends depends on timing.
pytestmark = pytest.mark.parametrize("agent", ["claude"], indirect=True)


async def test_a_lent_write_needs_a_read_that_the_agent_still_has(agent, agent_room, workspace):
    def read():
        return lent(agent, "read", path="f")

    def write(content):
        return lent(agent, "write", path="f", content=content)

    (workspace / "f").write_text("old")
    room = await agent_room(
        [read(), write("same turn")], write("next turn"), "Done.", write("new session"), mode="auto"
    )
    await room.host.run()
    # A new session is told of the earlier results only in short.
    (workspace / "AGENTS.md").write_text("New notes start a new session.")
    await room.host.run()

    results = [each.output for each in room.host.seen("tool.finished") if each.tool == "write"]
    assert ["you have not seen all" in each for each in results] == [True, False, True]
    assert (workspace / "f").read_text() == "next turn"


async def test_a_refusal_cancels_the_calls_that_the_agent_made_with_it(agent, agent_room):
    a, b, c, d = (lent(agent, "write", path=name, content="x") for name in "abcd")
    room = await agent_room([a, b, c], d)
    await room.host.prompt()
    await room.host.answer("CHOICE_REJECT", reason="Use d.")

    assert (await room.host.next("approval.requested")).path == "d"
    _, *cancelled = room.host.seen("tool.finished")
    assert ["cancels this one" in each.output for each in cancelled] == [True, True]
