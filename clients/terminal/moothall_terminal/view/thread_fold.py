"""The part of the fold that each thread has to itself: its runs, replies, calls and proposal."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import TypeVar

from moothall.v1 import events_pb2 as ev
from moothall.v1 import proposal_pb2 as proposal
from moothall.v1.thread_pb2 import ThreadClosed, ThreadCopied, ThreadStarted
from moothall_terminal.view import notices
from moothall_terminal.view.entries import Entry, Prompt, Reply, RunEnd, ToolUse
from moothall_terminal.view.room_view import RoomView, body
from moothall_terminal.view.thread_view import ThreadView

_LIVE_OUTPUT = 20_000
_TITLE_CHARACTERS = 80
_SUBJECTS = ("command", "pattern", "name", "source", "path", "agent")
_RUN_OUTCOMES = {ev.RUN_OUTCOME_COMPLETED: "done", ev.RUN_OUTCOME_FAILED: "failed"}
_VERDICTS = {
    proposal.VERDICT_APPLY: "applied",
    proposal.VERDICT_BRANCH: "branched",
    proposal.VERDICT_RETURN: "returned",
    proposal.VERDICT_DECLINE: "declined",
}
_E = TypeVar("_E", bound=Entry)


class ThreadFold:
    """Turns one thread's events into its `ThreadView` and entries."""

    def __init__(self, view: RoomView, thread: ThreadView) -> None:
        self._view = view
        self._thread = thread
        self._reply: Reply | None = None
        self._arguments: dict[str, str] = {}
        self._calls: dict[str, ToolUse] = {}

    def apply(self, event: ev.Event) -> list[Entry]:
        happened = body(event)
        if isinstance(happened, ev.TextDelta):
            return list(self._replies(happened))
        self._state(happened, event)
        return [*self._runs(happened, event), *self._replies(happened), *self._tools(happened)]

    def _state(self, happened: object, event: ev.Event) -> None:
        thread = self._thread
        match happened:
            case ThreadStarted(owner=owner):
                thread.owner = owner
            case ThreadCopied():
                thread.has_copy = True
            case ThreadClosed():
                thread.is_closed, thread.proposal, thread.comments = True, None, []
            case ev.PromptQueued(text=text) if thread.id and not thread.title:
                thread.title = " ".join(text.split())[:_TITLE_CHARACTERS]
            case ev.RunStarted(tainted=tainted):
                thread.is_tainted, thread.is_checking = tainted, False
                thread.has_news &= thread.outcome == "returned"
            # The run that answers a return is part of it.
            case ev.RunFinished(outcome=ev.RUN_OUTCOME_COMPLETED) if thread.outcome == "returned":
                thread.has_news = True
            case ev.RunFinished(outcome=outcome):
                thread.outcome, thread.has_news = _RUN_OUTCOMES.get(outcome, "stopped"), True
            case ev.MessageFinished() | ev.ContextCompacted() as used if used.HasField("context"):
                # In the main thread, an outside agent's run has a context of its own.
                if thread.id or not (thread.running and thread.running.origin):
                    thread.context = used.context
            case ev.ContextCleared():
                thread.context = ev.ContextUse(window=thread.context.window)
            case proposal.ProposalChecking(ended=ended):
                thread.is_checking = not ended
            case proposal.ProposalOpened() as opened:
                thread.proposal, thread.comments, thread.is_checking = opened, [], False
            case proposal.ProposalCommented() as said if thread.proposal:
                comment = proposal.ShowProposalResponse.Comment(member_id=event.actor, comment=said)
                thread.comments.append(comment)
            case proposal.ProposalDecided(verdict=verdict, run_id=applied_id):
                thread.applied_id = applied_id or thread.applied_id
                thread.proposal, thread.comments = None, []
                thread.outcome, thread.has_news = _VERDICTS.get(verdict, "done"), True

    def _runs(self, happened: object, event: ev.Event) -> Iterator[Entry]:
        view, thread = self._view, self._thread
        match happened:
            case ev.PromptQueued(run_id=run_id, text=text) as queued:
                origin = notices.origin(queued.task) if queued.HasField("task") else None
                author = view.who(event.actor)
                thread.queue[run_id] = Prompt(run_id, event.actor, author, text, event.at, origin)
                yield thread.queue[run_id]
            case ev.PromptPassed(run_id=run_id) if run_id in thread.queue:
                thread.queue[run_id].passed = notices.passed(event, view)
            case ev.RunStarted(run_id=run_id):
                thread.running = thread.queue.pop(run_id, None)
                if thread.running:
                    thread.running.stage = "started"
                    yield _changed(thread.running)
            case ev.RunFinished(run_id=run_id) as ended:
                view.cards.pop(run_id, None)
                # A queued prompt can be withdrawn while another run is writing.
                if dropped := thread.queue.pop(run_id, None):
                    dropped.stage = "dropped"
                    yield _changed(dropped)
                else:
                    thread.running = self._reply = None
                error = ended.error if ended.HasField("error") else None
                is_completed = ended.outcome == ev.RUN_OUTCOME_COMPLETED
                yield RunEnd(notices.run_end(event, view), is_completed, error)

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
            case ev.ApprovalDecided(approval_id=card_id) as decided if card_id in self._view.cards:
                if asking := self._calls.get(self._view.cards[card_id].approval_requested.call_id):
                    asking.verdict = notices.short_verdict(decided)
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


def texts_in(arguments: str) -> dict[str, str]:
    """A tool call's arguments that are strings. The model may have written anything."""
    with suppress(ValueError, RecursionError):
        if isinstance(given := json.loads(arguments), dict):
            return {name: value for name, value in given.items() if isinstance(value, str)}
    return {}


def _changed(entry: _E) -> _E:
    entry.version += 1
    return entry
