"""The bar of threads above the conversation, their full list, and where a prompt will go."""

from rich.style import Style
from textual.strip import Strip

from moothall_terminal.ui.rendering import rows
from moothall_terminal.ui.rendering.rows import BOLD, CYAN, DIM, MARKED, PLAIN, YELLOW, Span
from moothall_terminal.view.room_view import RoomView
from moothall_terminal.view.thread_view import ThreadView

_NEEDS_YOU: Span = ("● ", YELLOW + BOLD)
_HEADER_ROWS = 2


def destination(view: RoomView) -> list[Span]:
    """What stands above the composer. A room with no threads has only one place for a prompt."""
    thread = view.current
    if not view.may("prompt.submit") or not (view.has_threads or thread.id):
        return []
    if view.starts_thread:
        back = f"Ctrl+N: {f'to {thread.id}' if thread.id else 'pair in the main thread'}"
        return [("To a new thread", CYAN + BOLD), (f", with its own copy · {back}", DIM)]
    if thread.is_closed:
        return [(f"{thread.id} is closed", YELLOW + BOLD), (" · Ctrl+N: new thread", DIM)]
    if thread.id:
        return [(f"To {thread.id}", CYAN + BOLD), (f" · Ctrl+N: new thread · {thread.title}", DIM)]
    return [("To the main thread", CYAN), (", on the live files · Ctrl+N: new thread", DIM)]


class ThreadBar:
    """One row with a tab for each thread. Where they do not fit, those that need you come first."""

    def __init__(self, view: RoomView) -> None:
        self._view = view
        self._tabs: list[tuple[range, ThreadView]] = []

    def thread_at(self, x: int) -> ThreadView | None:
        return next((thread for span, thread in self._tabs if x in span), None)

    def draw(self, width: int) -> list[Strip]:
        view, self._tabs = self._view, []
        threads = [x for x in view.threads.values() if not x.is_closed or x is view.current]
        if len(threads) == 1:
            return []
        needing = [each for each in threads if view.needs_me(each)]
        count = f"{len(needing)} need{'s' * (len(needing) == 1)} you · " if needing else ""
        end = [(count, YELLOW + BOLD), ("Ctrl+T ", DIM)]
        tabs = {each: self._tab(each) for each in threads}
        free, shown = width - _cells(end) - len(" +99 "), set()
        for thread in dict.fromkeys((view.current, view.main, *needing, *reversed(threads))):
            if (free := free - _cells(tabs[thread])) >= 0:
                shown.add(thread)
        spans: list[Span] = []
        for thread in (each for each in threads if each in shown):
            self._tabs.append((range(_cells(spans), _cells(spans + tabs[thread])), thread))
            spans += tabs[thread]
        if hidden := len(threads) - len(shown):
            spans.append((f" +{hidden}", DIM))
        return [rows.apart(spans, end, width)]

    def _tab(self, thread: ThreadView) -> list[Span]:
        view = self._view
        needs = view.needs_me(thread)
        look = YELLOW if needs else CYAN if thread is view.current else PLAIN
        look += MARKED if thread is view.current else PLAIN
        words = ("●" * needs, thread.name, _state(view, thread))
        return [(f" {' '.join(filter(None, words))} ", look), ("│", DIM)]


class ThreadList:
    """The list of open threads, in place of the conversation, and which one is chosen."""

    def __init__(self, view: RoomView) -> None:
        self._view = view
        needing = filter(view.needs_me, (view.main, *view.open_threads()))
        self.chosen: ThreadView | None = next(needing, view.current)
        """None is the row that starts a new thread."""
        self._shown: list[ThreadView | None] = []

    def move(self, by: int) -> None:
        choices = self._choices()
        self.chosen = choices[min(max(choices.index(self.chosen) + by, 0), len(choices) - 1)]

    def choose_at(self, y: int) -> bool:
        if is_a_row := 0 <= y - _HEADER_ROWS < len(self._shown):
            self.chosen = self._shown[y - _HEADER_ROWS]
        return is_a_row

    def draw(self, width: int, height: int) -> list[Strip]:
        choices, room = self._choices(), max(height - _HEADER_ROWS, 1)
        first = max(min(choices.index(self.chosen) - room // 2, len(choices) - room), 0)
        self._shown = choices[first : first + room]
        more = f"{len(self._shown)} of {len(choices)} rows · " * (len(choices) > room)
        key = [(more, DIM), _NEEDS_YOU, ("needs you ", DIM)]
        title = rows.apart([(" Threads", BOLD)], key, width)
        return [title, rows.BLANK, *(self._row(each, width) for each in self._shown)]

    def footer(self, width: int) -> list[Strip]:
        review = " · Ctrl+R reviews" if self.chosen and self.chosen.proposal else ""
        return [
            rows.row([(f" ↑ ↓ choose · Enter turns to it{review} · Esc goes back", DIM)], width)
        ]

    def _choices(self) -> list[ThreadView | None]:
        """A thread that closes stays while it is chosen, so that Enter cannot land on another."""
        view = self._view
        listed = [x for x in view.threads.values() if not x.is_closed or x is self.chosen]
        return [*listed, None] if view.has_threads and view.may("thread.start") else [*listed]

    def _row(self, thread: ThreadView | None, width: int) -> Strip:
        view = self._view
        look: Style = CYAN + MARKED if thread is self.chosen else PLAIN
        pointer = ("> " if thread is self.chosen else "  ", CYAN + BOLD)
        if thread is None:
            about = " Ask in a copy of the project."
            return rows.row([pointer, rows.INDENT, (" New thread ", look), (about, DIM)], width)
        needs = view.needs_me(thread)
        waiting = next(iter(view.cards_of(thread)), thread.proposal_id)
        state = f"{_state(view, thread)} {waiting}"
        owner = rows.row([(view.who(thread.owner) if thread.id else "", DIM)], 16).text
        title = thread.title if thread.id else "The live files of the workspace"
        spans = [pointer, _NEEDS_YOU if needs else rows.INDENT, (f" {thread.name:<4} ", look)]
        spans += [(f" {state:<13} ", YELLOW if needs else DIM), (f"{owner:<16} ", DIM)]
        return rows.row([*spans, (title, PLAIN)], width)


def _state(view: RoomView, thread: ThreadView) -> str:
    """How the main thread's last run ended is no news."""
    state = view.state_of(thread)
    return state if thread.id or state != thread.outcome else ""


def _cells(spans: list[Span]) -> int:
    return sum(rows.cells(text) for text, _ in spans)
