"""Which guests may prompt, and how a viewer asks to."""

import math

from moothall.errors import Conflict, Invalid, NotFound, Restricted
from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.state.people import teammate_of
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.threads import runs
from moothall_hostd.room.types import (
    DEVICE,
    HOST,
    OUTSIDERS,
    PARTICIPANT,
    VIEWER,
    RoomOptions,
    timestamp,
)

MAX_REQUESTS = 5
PAUSE_SECONDS = 5 * 60


def request(state: RoomState, terms: RoomOptions, note: str, by: str, now: float) -> list[ev.Event]:
    viewer = state.member(by, VIEWER)
    if any(each.member_id == by for each in state.access_requests.values()):
        raise Conflict("You have asked already. Wait for the host's answer.", reason="asked")
    pause = state.access_refused_at.get(viewer.key, -math.inf) + PAUSE_SECONDS - now
    if pause > 0:
        raise Restricted(
            f"The host has just said no. You can ask again in {math.ceil(pause)} s.",
            reason="paused",
        )
    if len(state.access_requests) >= MAX_REQUESTS:
        raise Restricted(
            f"{MAX_REQUESTS} others are waiting for an answer. Ask again later.", reason="busy"
        )
    asked = ev.AccessRequested(
        request_id=state.next_id("w"),
        member_id=by,
        note=note,
        teammate=teammate_of(viewer),
        expires_at=timestamp(now + terms.approval_seconds),
    )
    return [ev.Event(actor=by, only_for=[HOST, by], access_requested=asked)]


def decide(state: RoomState, request_id: str, by: str, *, allow: bool) -> list[ev.Event]:
    state.member(by, HOST, DEVICE)
    asked = state.access_requests.get(request_id)
    if asked is None:
        raise NotFound(f"Nobody is asking as {request_id!r}. It may have lapsed or been answered.")
    if not allow:
        return [settle(asked, ev.ANSWER_REFUSED, by)]
    return [settle(asked, ev.ANSWER_ALLOWED, by), _new_role(asked.member_id, PARTICIPANT, by)]


def set_role(state: RoomState, member_id: str, role: str) -> list[ev.Event]:
    guest = state.guest(member_id)
    if guest.role == DEVICE:
        raise Invalid("A paired device keeps its role. Remove it, and invite it as a guest.")
    if guest.role in OUTSIDERS:
        raise Invalid("A pass keeps its role. Revoke it, and invite its holder as a guest.")
    if guest.role == role:
        return []
    return [*withdraw_all_of(state, member_id, HOST), _new_role(member_id, role, HOST)]


def withdraw_all_of(state: RoomState, member_id: str, by: str) -> list[ev.Event]:
    """End what a member has under way in the role that they are losing."""
    asked = [each for each in state.access_requests.values() if each.member_id == member_id]
    withdrawn = [settle(each, ev.ANSWER_WITHDRAWN, by) for each in asked]
    return [*withdrawn, *runs.abort_all_of(state, member_id, by)]


def settle(asked: ev.AccessRequested, answer: ev.Answer, by: str) -> ev.Event:
    decided = ev.AccessDecided(request_id=asked.request_id, answer=answer)
    return ev.Event(actor=by, only_for=[HOST, asked.member_id], access_decided=decided)


def _new_role(member_id: str, role: str, by: str) -> ev.Event:
    changed = ev.RoleChanged(member_id=member_id, role=role)
    return ev.Event(actor=by, only_for=[HOST, member_id], role_changed=changed)
