"""Which guests may prompt, and how a viewer asks to."""

import math

from moothall.errors import Conflict, Invalid, Restricted
from moothall.v1 import events_pb2 as ev
from moothall.v1.room_pb2 import DecideAccessRequest
from moothall_hostd.room.state.cards import Card
from moothall_hostd.room.state.people import teammate_of
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.threads import runs
from moothall_hostd.room.types import DEVICE, HOST, OUTSIDERS, PARTICIPANT, VIEWER, timestamp

MAX_REQUESTS = 5
PAUSE_SECONDS = 5 * 60


def request(state: RoomState, note: str, by: str, now: float) -> list[ev.Event]:
    viewer, waiting = state.people.member(by, VIEWER), state.cards.of(ev.AccessRequested)
    if any(each.member_id == by for each in waiting):
        raise Conflict("You have asked already. Wait for the host's answer.", reason="asked")
    pause = state.people.access_refused_at.get(viewer.key, -math.inf) + PAUSE_SECONDS - now
    if pause > 0:
        raise Restricted(
            f"The host has just said no. You can ask again in {math.ceil(pause)} s.",
            reason="paused",
        )
    if len(waiting) >= MAX_REQUESTS:
        raise Restricted(
            f"{MAX_REQUESTS} others are waiting for an answer. Ask again later.", reason="busy"
        )
    asked = ev.AccessRequested(
        request_id=state.next_id("w", ev.AccessRequested),
        member_id=by,
        note=note,
        teammate=teammate_of(viewer),
        expires_at=timestamp(now + state.options.approval_seconds),
    )
    return [ev.Event(actor=by, only_for=[HOST, by], access_requested=asked)]


def decide(
    state: RoomState, card: Card[ev.AccessRequested], request: DecideAccessRequest, by: str
) -> list[ev.Event]:
    answered = card.answer(by, allow=request.allow)
    return [answered, _new_role(card.asker, PARTICIPANT, by)] if request.allow else [answered]


def set_role(state: RoomState, member_id: str, role: str) -> list[ev.Event]:
    guest = state.people.guest(member_id)
    if guest.role == DEVICE:
        raise Invalid("A paired device keeps its role. Remove it, and invite it as a guest.")
    if guest.role in OUTSIDERS:
        raise Invalid("A pass keeps its role. Revoke it, and invite its holder as a guest.")
    if guest.role == role:
        return []
    return [*runs.end_all_of(state, member_id, HOST), _new_role(member_id, role, HOST)]


def _new_role(member_id: str, role: str, by: str) -> ev.Event:
    changed = ev.RoleChanged(member_id=member_id, role=role)
    return ev.Event(actor=by, only_for=[HOST, member_id], role_changed=changed)
