"""The entries that the app shows, in order."""

from moothall.v1.events_pb2 import Event
from moothall_terminal.view.cards import Card
from moothall_terminal.view.entries import Changes, Entry, Prompt, Reply, RunEnd, Verdict, say
from moothall_terminal.view.fold import Fold
from moothall_terminal.view.screen import RED


class Conversation:
    """The whole conversation as a list, whose entries change in place."""

    def __init__(self) -> None:
        self._fold = Fold()
        self.view = self._fold.view
        self.entries: list[Entry] = []

    def apply(self, event: Event) -> None:
        for entry in self._fold.apply(event):
            match entry:
                case Card() | Prompt(stage="queued") | Verdict(is_of_tool_call=True):
                    pass  # The card panel, the queue and the call's own row show these.
                case Reply(is_streaming=False, text=""):
                    pass
                case RunEnd(notice, is_completed, error):
                    if error:
                        self.entries.append(say("{}", error.message, style=RED))
                    if not is_completed:
                        self.entries.append(notice)
                case Verdict(notice=notice) | Changes(notice=notice):
                    self.entries.append(notice)
                case Prompt() | Entry(version=0):
                    self.entries.append(entry)
