"""The one fold of a room's events, with no I/O and no rules.

clients/web/src/room/fold.ts is its twin. tests/web/room_vectors.json holds both to one result.
"""

from collections.abc import Iterator

from moothall.link import link_warnings
from moothall.v1 import events_pb2 as ev
from moothall.v1.undo_pb2 import RunChanged, RunRedone, RunUndone
from moothall_terminal.view import changes, notices, thread_notices
from moothall_terminal.view.cards.kinds import OPENED_BY, SETTLED_BY, card_of
from moothall_terminal.view.entries import Changes, Chat, Entry, Link, Verdict
from moothall_terminal.view.room_view import RoomView, body
from moothall_terminal.view.thread_fold import ThreadFold

_DIFFS_KEPT = 200
_MILESTONES = ("thread_started", "thread_closed", "proposal_opened", "proposal_decided")


class Fold:
    """Turns events into a `RoomView` and entries. It keeps only entries that can still change."""

    def __init__(self) -> None:
        self.view = RoomView()
        self._threads: dict[str, ThreadFold] = {}

    def apply(self, event: ev.Event) -> list[Entry]:
        """Gives the entries that the event made or changed, which belong to `thread_of(event)`."""
        happened, thread = body(event), self._thread(thread_of(event))
        if isinstance(happened, ev.TextDelta):  # Most events are these, and they touch no more.
            return thread.apply(event)
        if event.HasField("status"):
            self.view.take_status(event.status)
        self._room(happened)
        return [
            *self._entries(happened, event),
            *thread.apply(event),
            *self._cards(event),
            *notices.notices_of(event, self.view),
            *thread_notices.notices_of(event, self.view),
        ]

    def _thread(self, thread_id: str) -> ThreadFold:
        if thread_id not in self._threads:
            self._threads[thread_id] = ThreadFold(self.view, self.view.thread(thread_id))
        return self._threads[thread_id]

    def _room(self, happened: object) -> None:
        view = self.view
        match happened:
            case ev.RoomOpened() as opened:
                view.workspace, view.model = opened.workspace, opened.model
                view.has_threads = opened.threads not in ("", "off")
                view.seat("host", opened.host_name, "host")
            case ev.ConnectionLost():
                view.connected = False
                # The end of a check is not stored, so we might never hear of it.
                for thread in view.threads.values():
                    thread.is_checking = False
            case ev.ConnectionRestored():
                view.connected = True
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
            case RunUndone(run_id=run_id) | RunRedone(run_id=run_id):
                self._follow_undo(run_id, is_undone=isinstance(happened, RunUndone))

    def _follow_undo(self, run_id: str, *, is_undone: bool) -> None:
        """It happens in the main thread, and a proposal's owner must not go on seeing "applied"."""
        for thread in self.view.threads.values():
            if thread.applied_id == run_id and thread.outcome in ("applied", "undone"):
                thread.outcome, thread.has_news = "undone" if is_undone else "applied", True

    def _entries(self, happened: object, event: ev.Event) -> Iterator[Entry]:
        view = self.view
        match happened:
            case ev.RoomReady() as ready:
                warnings = [*link_warnings(ready.link, ready.open_admission), ready.sandbox_warning]
                yield Link(notices.INVITATION, ready.link, warnings)
            case ev.ChatPosted(text=text, to=to):
                yield Chat(view.who(event.actor), to and view.who(to), text)
            case RunChanged() as changed:
                view.changes[changed.run_id] = changed
                if len(view.changes) > _DIFFS_KEPT:
                    del view.changes[next(iter(view.changes))]
                yield Changes(changed, changes.summary(changed, view))

    def _cards(self, event: ev.Event) -> Iterator[Entry]:
        name = event.WhichOneof("body") or ""
        if (kind := OPENED_BY.get(name)) and getattr(body(event), "held", True):
            self.view.cards[kind.id_in(event)] = event
            yield card_of(event, self.view)
        elif kind := SETTLED_BY.get(name):
            card_id = kind.id_in(event)
            self.view.cards.pop(card_id, None)
            notice = notices.verdict(kind.noun, card_id, event, self.view)
            yield Verdict(card_id, notice, event.HasField("approval_decided"))


def thread_of(event: ev.Event) -> str:
    return getattr(body(event), "thread_id", "") if is_milestone(event) else event.thread_id


def is_milestone(event: ev.Event) -> bool:
    """Whether it is told in the main thread as well as in its own."""
    return event.WhichOneof("body") in _MILESTONES
