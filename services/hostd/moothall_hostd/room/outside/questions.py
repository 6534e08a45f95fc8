"""The host's questions to teammates' rooms, and what becomes of the answers."""

from moothall.errors import Conflict, Invalid, MoothallError, NotFound, Restricted
from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.types import HOST

MAX_OPEN = 5


def ask(state: RoomState, name: str, room: str, question: str) -> list[ev.Event]:
    if not state.options.team:
        raise NotFound(
            "This room's host is in no team. Run `moothall team join LINK`, and resume the room.",
            reason="no_team",
        )
    for each in state.outside.asked.values():
        if each.name.lower() == name.lower():
            raise Conflict(f"{each.name} has yet to answer {each.briefing_id}.", reason="asked")
    if len(state.outside.asked) >= MAX_OPEN:
        raise Restricted(
            f"{MAX_OPEN} questions of yours are open. Wait for an answer.", reason="busy"
        )
    asked = ev.BriefingAsked(
        briefing_id=state.next_id("b", ev.BriefingAsked),
        name=name,
        room=room,
        question=question.strip(),
    )
    return [ev.Event(actor=HOST, only_for=[HOST], briefing_asked=asked)]


def receive(received: ev.BriefingReceived) -> ev.Event:
    return ev.Event(only_for=[HOST], briefing_received=received)


def fail(briefing_id: str, error: MoothallError) -> ev.Event:
    return receive(ev.BriefingReceived(briefing_id=briefing_id, error=error.to_proto()))


def interrupt(state: RoomState) -> list[ev.Event]:
    error = Conflict("This room stopped before the answer came. Ask again.", reason="interrupted")
    return [fail(briefing_id, error) for briefing_id in state.outside.asked]


def give(state: RoomState, briefing_id: str) -> list[ev.Event]:
    if briefing_id in state.outside.asked:
        raise Conflict(f"{briefing_id} has no answer yet. Wait for it, and read it first.")
    answers = [key for key, each in state.outside.notes.items() if each.kind == "briefing"]
    if not briefing_id:
        # Never just the latest, which may have come since the host read another.
        waiting = [each for each in answers if each not in state.main.taint.given]
        if not waiting:
            raise NotFound("No answer waits to be given. Ask a teammate first.")
        if len(waiting) > 1:
            raise Invalid(f"Name the answer to give: {', '.join(waiting[-10:])}.")
        (briefing_id,) = waiting
    if briefing_id not in answers:
        raise NotFound(f"There is no answer {briefing_id!r}. Each one is shown with its id.")
    if state.main.holds(notes := state.outside.notes[briefing_id]):
        raise Conflict(f"The agent has {briefing_id} already. Prompt it.", reason="given")
    given = ev.NotesGiven(notes_id=briefing_id, kind=notes.kind, name=notes.name)
    return [ev.Event(actor=HOST, notes_given=given)]
