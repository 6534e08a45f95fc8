"""The card that a running command waits on, when it connects to a name that is not allowed."""

from typing import Any

from moothall.errors import Denied
from moothall.v1 import events_pb2 as ev
from moothall.v1.network_pb2 import NetworkAllowed
from moothall_hostd.policy.destination import Destination
from moothall_hostd.room.state.cards import Card
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.state.run import NetworkAsked
from moothall_hostd.room.threads.run_context import RunContext
from moothall_hostd.room.types import event_of, timestamp

MAX_CARDS_PER_RUN = 20
MAX_REFUSALS_PER_RUN = 3
_CHOICES = (ev.CHOICE_ONCE, ev.CHOICE_THREAD, ev.CHOICE_ALWAYS, ev.CHOICE_REJECT)


def ask(
    context: RunContext,
    call: ev.ToolCall,
    destination: Destination,
    extras: ev.ApprovalRequested,
    now: float,
) -> list[ev.Event]:
    """`extras` has the command, the reason, any warnings, and `masked`."""
    run, state = context.run, context.state
    if run.started_call != call.call_id or not run.allows(NetworkAsked):
        raise Denied("The command has ended.")
    if run.network_refusals >= MAX_REFUSALS_PER_RUN:
        raise Denied(f"The host has not allowed {MAX_REFUSALS_PER_RUN} requests in this run.")
    if run.network_cards >= MAX_CARDS_PER_RUN:
        raise Denied(f"A run may ask for the network {MAX_CARDS_PER_RUN} times.")
    card = ev.ApprovalRequested(
        approval_id=state.next_id("a", ev.ApprovalRequested),
        tool=call.tool,
        call_id=call.call_id,
        author=run.author,
        tainted=run.tainted,
        network_host=destination.host,
        network_port=destination.port,
        reach=f"A yes lets it send anything that it can read to {destination}.",
        sandboxed=True,
        choices=_CHOICES,
        expires_at=timestamp(now + state.options.approval_seconds),
    )
    card.MergeFrom(extras)
    return [context.event(card)]


def remember(
    state: RoomState, card: Card[ev.ApprovalRequested], choice: ev.Choice, by: str
) -> list[ev.Event]:
    """What follows from an answer that covers more than the one command."""
    name = name_on(card.body)
    if choice == ev.CHOICE_THREAD:
        allowed = NetworkAllowed(name=name, thread_id=card.thread_id)
        return [event_of(allowed, by, thread_id=card.thread_id)]
    if choice != ev.CHOICE_ALWAYS:
        return []

    # Other threads' commands then find it allowed, so that the host is not asked twice.
    def asks_the_same(other: Card[Any]) -> bool:
        is_approval = isinstance(other.body, ev.ApprovalRequested)
        return is_approval and other is not card and name_on(other.body) == name

    allowed = NetworkAllowed(name=name, project=True)
    return [event_of(allowed, by), *state.cards.withdraw(asks_the_same, by)]


def name_on(card: ev.ApprovalRequested) -> str:
    return str(Destination(card.network_host, card.network_port))
