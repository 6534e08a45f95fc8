"""Handing the model text from outside the room, which taints it for good."""

from moothall.errors import Conflict
from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.state.history import ExternalContext
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.types import HOST


def is_held(state: RoomState, notes: ExternalContext | None) -> bool:
    """Whether the model has them word for word, or gets them with the next prompt."""
    return notes in state.unread or notes in state.shared.conversation


def give(state: RoomState, notes: ExternalContext) -> list[ev.Event]:
    if is_held(state, notes):
        raise Conflict(f"The agent has {notes.id} already. Prompt it.", reason="given")
    given = ev.NotesGiven(notes_id=notes.id, kind=notes.kind, name=notes.name)
    return [ev.Event(actor=HOST, notes_given=given)]
