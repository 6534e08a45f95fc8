"""Redacts an event, whatever its kind, so that a new kind is covered from the start."""

from copy import copy

from google.protobuf.message import Message

from moothall.v1 import events_pb2 as ev
from moothall_hostd.redaction.redactor import Masker, Redactor
from moothall_hostd.room.cards.kinds import opens_card
from moothall_hostd.room.types import HOST

# Words and ids that code reads, and what a provider must get back to the byte.
_STRUCTURE = frozenset(
    {"actor", "only_for", "author", "to", "role", "mode", "tool", "before", "after", "id"}
    | {"provider", "signature", "provider_details", "teammate", "signer", "scope"}
)
# Events whose text a guest chose, with the names that they go by.
_BY_A_GUEST = frozenset(
    {"member_joined", "notes_given", "proposal_opened", "proposal_commented", "proposal_decided"}
    | {"task_changed"}
)
# Events whose text the room's model chose in a run.
_BY_THE_RUN = frozenset(
    {"message_finished", "approval_requested", "tool_started", "context_compacted"}
)
# Events whose text a model chose for someone outside the room.
_FOR_AN_OUTSIDER = frozenset({"briefing_finished", "briefing_received", "import_offered"})


def redacted(event: ev.Event, redactor: Redactor, *, tainted: bool) -> ev.Event:
    """`tainted` is whether the run that the event belongs to is."""
    event = copy(event)
    # A rule that holds a secret is refused, as a masked one would mean something else.
    if event.HasField("rule_added"):
        return event
    if event.actor == HOST:
        _redact_hosts_review(event, redactor)
    masker = _masker_for(event, redactor, tainted)
    _drop_secret_reasoning(event.message_finished, masker)
    redact_fields(event, masker)
    return event


def _masker_for(event: ev.Event, redactor: Redactor, tainted: bool) -> Masker:
    """By who chose the event's text, so that a mark never confirms a guest's guess at a secret."""
    kind = event.WhichOneof("body")
    if kind in _FOR_AN_OUTSIDER:
        return redactor.for_model
    # A thread's tools have masked their results, by what that thread can reach.
    if event.thread_id and (kind in _BY_THE_RUN or kind == "tool_finished"):
        return redactor.for_model
    # An error quotes the call's arguments. What a failed command printed is masked already.
    is_error = kind == "tool_finished" and event.tool_finished.outcome != ev.TOOL_OUTCOME_SUCCEEDED
    if kind in _BY_THE_RUN or is_error:
        return redactor.for_run(tainted)
    is_by_its_actor = kind == "chat_posted" or opens_card(event)
    is_by_a_guest = kind in _BY_A_GUEST or (is_by_its_actor and event.actor != HOST)
    return redactor.for_guest if is_by_a_guest else redactor


def _redact_hosts_review(event: ev.Event, redactor: Redactor) -> None:
    """In these events the words are the host's, but the names of the files may be a guest's."""
    if text := event.proposal_commented.text:
        event.proposal_commented.text = redactor.redact(text)
    if reason := event.proposal_decided.reason:
        event.proposal_decided.reason = redactor.redact(reason)


def _drop_secret_reasoning(message: ev.MessageFinished, masker: Masker) -> None:
    """Reasoning is signed, so it goes back to the provider whole or not at all."""
    for place, thought in reversed(list(enumerate(message.thoughts))):
        said = f"{thought.text}\n{thought.provider_details}"
        if masker.redact(said) != said:
            del message.thoughts[place]
            message.ClearField("parts")


def redact_fields(message: Message, masker: Masker) -> None:
    for field, value in message.ListFields():
        if field.name in _STRUCTURE or field.name.endswith("_id"):
            continue
        if field.type == field.TYPE_MESSAGE:
            for each in value if field.is_repeated else [value]:
                redact_fields(each, masker)
        elif field.type == field.TYPE_STRING and field.is_repeated:
            value[:] = map(masker.redact, list(value))
        elif field.type == field.TYPE_STRING:
            setattr(message, field.name, masker.redact(value))
