"""Teammates' questions to this room: who may ask, how often, and whose consent it takes."""

import math

from moothall.errors import Conflict, Denied, MoothallError, Restricted
from moothall.v1 import events_pb2 as ev
from moothall.v1.team_pb2 import Teammate
from moothall_hostd.room.state.outside import PAUSE_BETWEEN_QUESTIONS
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.types import HOST, timestamp

MAX_WAITING = 5
MAX_A_MINUTE = 10
"""From everyone together, since a directory can make up any number of people."""
HELD_SECONDS = 30 * 60
WRITING_SECONDS = 5 * 60


def not_sharing() -> Denied:
    return Denied("The host has turned briefings off. Talk to them.", reason="sharing_off")


def request(
    state: RoomState, who: Teammate, key: bytes, question: str, now: float
) -> list[ev.Event]:
    """For someone whose membership has been proved."""
    if state.outside.sharing == "off":
        raise not_sharing()
    # By name, since a member can enrol any number of devices.
    name, recent = who.name.lower(), state.outside.recent_askers(now)
    if any(each.teammate.name.lower() == name for each in state.outside.questions.values()):
        raise Conflict("Your last question is still open. Wait for its answer.", reason="asked")
    if name in recent:
        pause = math.ceil(recent[name] + PAUSE_BETWEEN_QUESTIONS - now)
        raise Restricted(f"Questions are a minute apart. Ask again in {pause} s.", reason="paused")
    if len(state.outside.questions) >= MAX_WAITING or len(recent) >= MAX_A_MINUTE:
        raise Restricted("Too many others are asking. Ask again later.", reason="busy")
    requested = ev.BriefingRequested(
        request_id=state.next_id("q", ev.BriefingRequested),
        teammate=who,
        question=question.strip(),
        key=key,
    )
    if state.outside.sharing != "team" or who.device not in state.people.accepted:
        requested.held = True
        requested.expires_at.CopyFrom(timestamp(now + HELD_SECONDS))
    return [ev.Event(only_for=[HOST], briefing_requested=requested)]


def is_waiting(state: RoomState, key: bytes) -> bool:
    return any(each.key == key for each in state.outside.questions.values())


def finish(finished: ev.BriefingFinished) -> ev.Event:
    return ev.Event(only_for=[HOST], briefing_finished=finished)


def withdraw(state: RoomState, request_id: str, why: MoothallError) -> list[ev.Event]:
    """End a question wherever it is, if it is still open."""
    if request_id not in state.outside.questions:
        return []
    if card := state.cards.get(ev.BriefingRequested, request_id):
        return [card.settle(ev.ANSWER_WITHDRAWN, by="")]
    return [finish(ev.BriefingFinished(request_id=request_id, error=why.to_proto()))]


def interrupt(state: RoomState) -> list[ev.Event]:
    return _withdraw_all(state, Conflict("The room stopped first.", reason="interrupted"))


def share(state: RoomState, sharing: str) -> list[ev.Event]:
    changed = ev.SharingChanged(sharing=sharing)
    ended = _withdraw_all(state, not_sharing()) if sharing == "off" else []
    return [ev.Event(actor=HOST, only_for=[HOST], sharing_changed=changed), *ended]


def _withdraw_all(state: RoomState, why: MoothallError) -> list[ev.Event]:
    return [event for each in state.outside.questions for event in withdraw(state, each, why)]
