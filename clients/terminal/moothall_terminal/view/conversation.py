"""The entries that the app shows, in order, for each thread."""

from collections import defaultdict
from collections.abc import Iterator

from moothall.v1.events_pb2 import Event
from moothall_terminal.view.cards.card import Card
from moothall_terminal.view.entries import Changes, Entry, Prompt, Reply, RunEnd, Verdict, say
from moothall_terminal.view.fold import Fold, is_milestone, thread_of
from moothall_terminal.view.room_view import body
from moothall_terminal.view.screen import RED
from moothall_terminal.view.thread_view import MAIN


class Conversation:
    """Each thread's whole conversation as a list, whose entries change in place."""

    def __init__(self) -> None:
        self._fold = Fold()
        self.view = self._fold.view
        self.threads: defaultdict[str, list[Entry]] = defaultdict(list)
        self.entries = self.threads[MAIN]
        """The main thread's, which also tell of the room as a whole."""

    def apply(self, event: Event) -> None:
        added = [shown for entry in self._fold.apply(event) for shown in _shown(entry)]
        thread_id = thread_of(event)
        self.threads[thread_id] += added
        if thread_id and is_milestone(event):
            self.entries += added
        elif not thread_id and self.view.current.id and _is_of_the_room(event):
            self.threads[self.view.current.id] += added


def _is_of_the_room(event: Event) -> bool:
    """Such as chat, which a person should see whichever thread they watch."""
    kind = event.WhichOneof("body") or ""
    is_of_a_run = hasattr(body(event), "run_id") and kind not in ("run_undone", "run_redone")
    return not is_of_a_run and not kind.startswith("context_")


def _shown(entry: Entry) -> Iterator[Entry]:
    match entry:
        case Card() | Prompt(stage="queued") | Verdict(is_of_tool_call=True):
            pass  # The card panel, the queue and the call's own row show these.
        case Reply(is_streaming=False, text=""):
            pass
        case RunEnd(notice, is_completed, error):
            if error:
                yield say("{}", error.message, style=RED)
            if not is_completed:
                yield notice
        case Verdict(notice=notice) | Changes(notice=notice):
            yield notice
        case Prompt() | Entry(version=0):
            yield entry
