"""The one fold of a room's events, with no I/O and no rules.

clients/web/src/room/fold.ts is its twin. tests/web/room_vectors.json holds both to one result.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import TypeVar

from moothall.link import link_warnings
from moothall.v1 import events_pb2 as ev
from moothall.v1.undo_pb2 import RunChanged
from moothall_terminal.view import cards, changes, notices
from moothall_terminal.view.entries import (
    Changes,
    Chat,
    Entry,
    Link,
    Prompt,
    Reply,
    RunEnd,
    ToolUse,
    Verdict,
)
from moothall_terminal.view.room_view import RoomView, body

_DIFFS_KEPT = 200
_LIVE_OUTPUT = 20_000
_SUBJECTS = ("command", "pattern", "name", "source", "path", "agent")
_E = TypeVar("_E", bound=Entry)


class Fold:
    """Turns events into a `RoomView` and entries. It keeps only entries that can still change."""

    def __init__(self) -> None:
        self.view = RoomView()
        self._reply: Reply | None = None
        self._arguments: dict[str, str] = {}
        self._calls: dict[str, ToolUse] = {}

    def apply(self, event: ev.Event) -> list[Entry]:
        """Gives the entries that the event made or changed."""
        happened = body(event)
        if isinstance(happened, ev.TextDelta):  # Most events are these, and they touch no more.
            return list(self._replies(happened))
        if event.HasField("status"):
            self.view.take_status(event.status)
        self._room(happened)
        return [
            *self._runs(happened, event),
            *self._replies(happened),
            *self._tools(happened),
            *self._cards(event),
            *notices.notices_of(event, self.view),
        ]

    def _room(self, happened: object) -> None:
        view = self.view
        match happened:
            case ev.RoomOpened() as opened:
                view.workspace, view.model = opened.workspace, opened.model
                view.seat("host", opened.host_name, "host")
            case ev.ConnectionLost():
                view.connected = False
            case ev.ConnectionRestored():
                view.connected = True
            case ev.MessageFinished() | ev.ContextCompacted() as used if used.HasField("context"):
                # An outside agent's run has a context of its own.
                if not (view.running and view.running.origin):
                    view.context = used.context
            case ev.ContextCleared():
                view.context = ev.ContextUse(window=view.context.window)
            case ev.SharingChanged(sharing=sharing):
                view.sharing = sharing
            case ev.ModeChanged(mode=mode):
                view.mode = mode
            case ev.ModelChanged(model=model):
                view.model = model
            case ev.RuleAdded(rule_id=rule_id):
                view.rules.add(rule_id)
            case ev.RuleRemoved(rule_id=rule_id):
                view.rules.discard(rule_id)
            case ev.RoomJoined() as joined:
                view.me, view.connected = joined.member_id, True
                view.here.add(view.me)
                view.seat(joined.member_id, joined.name, joined.role)
            case ev.RoomForked():
                view.roles = {each: role for each, role in view.roles.items() if each == "host"}
            case ev.MemberJoined() as joined:
                view.seat(joined.member_id, joined.name, joined.role)
                if joined.HasField("teammate"):
                    view.teammates[joined.member_id] = joined.teammate
            case ev.MemberLeft(member_id=member_id):
                view.roles.pop(member_id, None)
            case ev.RoleChanged(member_id=member_id, role=role):
                view.roles[member_id] = role
            case ev.PresenceChanged(member_id=member_id, here=here):
                (view.here.add if here else view.here.discard)(member_id)

    def _runs(self, happened: object, event: ev.Event) -> Iterator[Entry]:
        view = self.view
        match happened:
            case ev.RoomReady() as ready:
                warnings = [*link_warnings(ready.link, ready.open_admission), ready.sandbox_warning]
                yield Link(notices.INVITATION, ready.link, warnings)
            case ev.ChatPosted(text=text, to=to):
                yield Chat(view.who(event.actor), to and view.who(to), text)
            case ev.PromptQueued(run_id=run_id, text=text) as queued:
                origin = notices.origin(queued.task) if queued.HasField("task") else None
                author = view.who(event.actor)
                view.queue[run_id] = Prompt(run_id, event.actor, author, text, event.at, origin)
                yield view.queue[run_id]
            case ev.PromptPassed(run_id=run_id) if run_id in view.queue:
                view.queue[run_id].passed = notices.passed(event, view)
            case ev.RunStarted(run_id=run_id):
                view.running = view.queue.pop(run_id, None)
                if view.running:
                    view.running.stage = "started"
                    yield _changed(view.running)
            case ev.RunFinished(run_id=run_id) as ended:
                view.cards.pop(run_id, None)
                # A queued prompt can be withdrawn while another run is writing.
                if dropped := view.queue.pop(run_id, None):
                    dropped.stage = "dropped"
                    yield _changed(dropped)
                else:
                    view.running = self._reply = None
                error = ended.error if ended.HasField("error") else None
                is_completed = ended.outcome == ev.RUN_OUTCOME_COMPLETED
                yield RunEnd(notices.run_end(event, view), is_completed, error)
            case RunChanged() as changed:
                view.changes[changed.run_id] = changed
                if len(view.changes) > _DIFFS_KEPT:
                    del view.changes[next(iter(view.changes))]
                yield Changes(changed, changes.summary(changed, view))

    def _replies(self, happened: object) -> Iterator[Entry]:
        match happened:
            case ev.TextDelta(draft=draft) | ev.MessageFinished(draft=draft) as written:
                if self._reply and self._reply.draft != draft:
                    yield self._void(self._reply)
                reply = _changed(self._reply) if self._reply else Reply(draft)
                reply.is_streaming = isinstance(written, ev.TextDelta)
                if not isinstance(written, ev.TextDelta) or written.so_far:
                    reply.pieces.clear()
                reply.pieces.append(written.text)
                self._reply = reply if reply.is_streaming else None
                yield reply
            case ev.RunRetrying() if self._reply:
                yield self._void(self._reply)

    def _void(self, reply: Reply) -> Reply:
        reply.pieces, reply.is_streaming, self._reply = [], False, None
        return _changed(reply)

    def _tools(self, happened: object) -> Iterator[Entry]:
        match happened:
            case ev.MessageFinished(calls=calls):
                self._arguments = {call.call_id: call.arguments for call in calls}
            case ev.ApprovalRequested() as card:
                use = self._use(card.call_id, card.tool)
                use.stage, use.verdict = "asking", notices.waiting(card.approval_id)
                # A card's secret is for the host's eyes only while the card is open.
                if not card.masked:
                    mcp = card.mcp_server and f"{card.mcp_server}/{card.mcp_tool}"
                    use.subject = card.command or card.path or card.recipient or mcp or use.subject
                    use.diff = card.diff
                yield use
            case ev.ApprovalDecided(approval_id=card_id) as decided if card_id in self.view.cards:
                if asking := self._calls.get(self.view.cards[card_id].approval_requested.call_id):
                    asking.verdict = notices.short_verdict(card_id, decided.answer)
                    yield _changed(asking)
            case ev.ToolStarted() as started:
                use = self._use(started.call_id, started.tool)
                use.stage, use.subject = "started", started.subject
                yield use
            case ev.ToolOutput(call_id=call_id, text=text) if call_id in self._calls:
                use = _changed(self._calls[call_id])
                use.stage, use.latest_output = "printing", text
                use.output = (use.output + text)[-_LIVE_OUTPUT:]
                yield use
            case ev.ToolFinished() as result:
                use = self._use(result.call_id, result.tool)
                is_cut_short = result.outcome == ev.TOOL_OUTCOME_INTERRUPTED and use.output
                printed = f"{use.output.rstrip()}\n" if is_cut_short else ""
                use.stage, use.outcome = "ended", result.outcome
                use.output, use.diff = printed + result.output, result.change.diff or use.diff
                yield self._calls.pop(result.call_id)

    def _use(self, call_id: str, tool: str) -> ToolUse:
        if call_id in self._calls:
            return _changed(self._calls[call_id])
        arguments = self._arguments.get(call_id, "")
        # A call that is refused without a card has no event that names its subject.
        texts = texts_in(arguments)
        subject = next((texts[name] for name in (*_SUBJECTS, *texts) if name in texts), "")
        self._calls[call_id] = ToolUse(tool, arguments, subject)
        return self._calls[call_id]

    def _cards(self, event: ev.Event) -> Iterator[Entry]:
        name = event.WhichOneof("body") or ""
        if (kind := cards.OPENED_BY.get(name)) and getattr(body(event), "held", True):
            self.view.cards[kind.id_in(event)] = event
            yield cards.card_of(event, self.view)
        elif kind := cards.SETTLED_BY.get(name):
            card_id = kind.id_in(event)
            self.view.cards.pop(card_id, None)
            notice = notices.verdict(kind.noun, card_id, event, self.view)
            yield Verdict(card_id, notice, event.HasField("approval_decided"))


def texts_in(arguments: str) -> dict[str, str]:
    """A tool call's arguments that are strings. The model may have written anything."""
    with suppress(ValueError, RecursionError):
        if isinstance(given := json.loads(arguments), dict):
            return {name: value for name, value in given.items() if isinstance(value, str)}
    return {}


def _changed(entry: _E) -> _E:
    entry.version += 1
    return entry
