"""Talk between people."""

from moothall.errors import Invalid, NotFound
from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.types import HOST, OUTSIDERS, PARTICIPANT, VIEWER


def post(state: RoomState, text: str, to: str, by: str) -> list[ev.Event]:
    state.people.member(by, HOST, PARTICIPANT, VIEWER)
    if to and to not in state.people.members:
        raise NotFound(f"There is no member {to!r}. room.describe lists them.")
    if state.people.role_of(to) in OUTSIDERS:
        raise Invalid("That is a pass, whose holder gets no chat. Name a person.")
    only_for = sorted({by, to}) if to else []
    return [ev.Event(actor=by, only_for=only_for, chat_posted=ev.ChatPosted(text=text, to=to))]
