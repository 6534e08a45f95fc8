"""A typed answer reaches the operation for its kind of card."""

import io

import pytest

from moothall.errors import Invalid, NotFound
from moothall.v1 import events_pb2 as ev
from moothall_terminal.commands.command import Context
from moothall_terminal.commands.slash import handle_input
from moothall_terminal.view.screen import Screen
from moothall_terminal.view.transcript import Transcript


async def test_a_script_can_answer_a_card_that_has_not_reached_its_client(open_room):
    room = await open_room(prompts="review")
    guest = await room.admit()
    run = await guest.prompt()
    transcript = Transcript(Screen(io.StringIO()))
    context = Context(room.host.client, transcript.view, transcript)

    with pytest.raises(Invalid, match="not an answer"):
        await handle_input(context, f"/yes {run} please")
    with pytest.raises(NotFound, match="No card is open as"):
        await handle_input(context, f"/yes {run} viewer")
    await handle_input(context, f"/no {run}")

    assert (await guest.next("run.finished", run_id=run)).outcome == ev.RUN_OUTCOME_REFUSED
    with pytest.raises(NotFound, match="No card is open as"):
        await handle_input(context, f"/yes {run}")


async def test_an_answer_to_an_unseen_card_lands_on_no_other_and_is_not_widened(open_room):
    room = await open_room(prompts="review")
    guest = await room.admit()
    first, second = await guest.prompt(), await guest.prompt()
    transcript = Transcript(Screen(io.StringIO()))
    context = Context(room.host.client, transcript.view, transcript)

    for typed in (f"/always {first}", f"/yes {first} network", f"/yes a{first[1:]}", "/yes 1"):
        with pytest.raises(NotFound, match="No card is open as"):
            await handle_input(context, typed)
    await handle_input(context, f"/no {second}")
    await handle_input(context, f"/no {first}")

    for run in (second, first):
        assert (await guest.next("run.finished", run_id=run)).outcome == ev.RUN_OUTCOME_REFUSED
