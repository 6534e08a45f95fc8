"""What stands in place of the conversation, the list of threads or a review, and its keys.

Keys reach a review only while the person is turned to it. As on a card, a letter picks a verdict
and Enter gives it, and any other typing goes to the composer, so a stray word is not a verdict.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from moothall.cli.text import visible
from moothall.clock import Clock
from moothall.errors import MoothallError
from moothall_terminal.commands import proposals
from moothall_terminal.commands.command import Context
from moothall_terminal.ui.app.keys import FAR, STEPS
from moothall_terminal.ui.app.threads.review import CHOICES, Choice, Review
from moothall_terminal.ui.app.threads.thread_list import ThreadList
from moothall_terminal.view.room_view import RoomView
from moothall_terminal.view.thread_view import ThreadView

_LIST_PAGE = 10
_CHOICES = {choice.key: choice for choice in CHOICES}

Job = Callable[[Context], Awaitable[None]]


@dataclass(frozen=True)
class Remark:
    """A comment or a reason that is being written in the composer."""

    label: str
    send: Callable[[str], None]


class Stage:
    """Holds the list or the review that is open, and acts on the keys and clicks that it gets."""

    def __init__(self, view: RoomView, clock: Clock, act: Callable[[Job], None]) -> None:
        self.shown: ThreadList | Review | None = None
        self.has_keys = False
        self.remark: Remark | None = None
        self.letter = ""
        """What was last pressed, if it was a verdict's letter and so may start a word."""
        self._view = view
        self._clock = clock
        self._act = act
        self._latest: Review | None = None
        """Kept, so that a look at the conversation loses neither the place nor the chosen files."""

    def close(self) -> None:
        self.shown, self.has_keys = None, False

    def take_keys(self) -> None:
        self.has_keys, self.letter = self.shown is not None, ""
        if isinstance(self.shown, Review):
            self.shown.show_again()

    def release_keys(self) -> None:
        self.has_keys, self.letter = False, ""
        if isinstance(self.shown, Review):
            self.shown.picked = None
        else:
            self.close()

    def open_list(self) -> None:
        self.shown, self.has_keys = ThreadList(self._view), True

    def open_review(self, thread: ThreadView) -> bool:
        if not thread.proposal:
            return False
        review = self._latest
        if not review or review.id != thread.proposal_id:
            review = self._latest = Review(thread.proposal, thread, self._view, self._clock)
        self.shown = review
        self._load_if_wanted(review)
        self.take_keys()
        return True

    def open_nearest_review(self) -> bool:
        """That of the thread in view, or else the oldest thread's that has a proposal."""
        near = self._view.current
        if self.shown:
            near = (
                self.shown.thread if isinstance(self.shown, Review) else self.shown.chosen or near
            )
        return any(map(self.open_review, (near, *self._view.open_threads())))

    def would_pick(self, character: str) -> bool:
        return isinstance(self.shown, Review) and character in _CHOICES and not self.letter

    def press(self, key: str, character: str) -> str | None:
        """Gives a hint, which may be empty, or None if the key is for someone else."""
        if isinstance(self.shown, Review):
            return self._on_review(self.shown, key, character)
        return "" if self.shown and self._on_list(self.shown, key) else None

    def click(self, x: int, y: int) -> None:
        if isinstance(self.shown, Review):
            self.has_keys, self.shown.picked = True, None
            self.shown.click(x, y)
        elif self.shown and self.shown.choose_at(y):
            self._open_chosen(self.shown)

    def scroll(self, by: int) -> None:
        if isinstance(self.shown, Review):
            self.shown.scroll(by)
            self._load_if_wanted(self.shown)
        elif self.shown:
            self.shown.move(by)

    def _on_list(self, listed: ThreadList, key: str) -> bool:
        match key:
            case "up" | "down":
                listed.move(STEPS[key])
            case "pageup" | "pagedown":
                listed.move(STEPS[key] * _LIST_PAGE)
            case "home" | "end":
                listed.move(FAR if key == "end" else -FAR)
            case "enter":
                self._open_chosen(listed)
            case "escape" | "ctrl+c" | "ctrl+t":
                self.close()
            case _:
                return False
        return True

    def _open_chosen(self, listed: ThreadList) -> None:
        view, thread = self._view, listed.chosen
        view.turn_to(thread or view.current, starts_thread=thread is None)
        self.close()

    def _on_review(self, review: Review, key: str, character: str) -> str | None:
        picked, review.picked = review.picked if review.is_open else None, None
        is_retry = character == self.letter and not picked
        if character and self.letter and not is_retry:
            return None
        if character in _CHOICES:
            self.letter = character
            return review.pick(_CHOICES[character])
        self.letter = ""
        match key:
            case "up" | "down":
                review.move(STEPS[key])
            case "pageup" | "pagedown":
                review.page(STEPS[key])
            case "home" | "end":
                review.scroll(FAR if key == "end" else -FAR)
            case "left" | "right":
                review.to_file(STEPS[key])
            case "enter" if picked:
                self._decide(review, picked, "")
            case "tab" if picked and not picked.takes_files:
                label = f"Why you {picked.label} {review.id}"
                self._write(Remark(label, partial(self._decide, review, picked)))
            case "tab" if review.has_earlier:
                review.toggle_since_seen()
            case "escape" | "ctrl+c" if not picked:
                self.close()
            case "enter" | "tab" | "escape" | "ctrl+c" | "backspace":
                pass
            case _ if character == " ":
                review.toggle_file()
            case _ if character == "c" and review.is_open and self._view.may("proposal.comment"):
                self._begin_comment(review)
            case _:
                return None
        self._load_if_wanted(review)
        return ""

    def _load_if_wanted(self, review: Review) -> None:
        if review.wants_a_page:
            review.document.is_loading = True
            self._call(review, review.document.load_page)

    def _begin_comment(self, review: Review) -> None:
        path, line = review.row.path, review.row.line

        def send(text: str) -> None:
            async def comment(room: Context) -> None:
                place = {"proposal_id": review.id, "path": path, "line": line}
                await room.call("proposal.comment", place, text=text)

            if text:
                self._call(review, comment)

        where = f"{f'line {line} of ' * bool(line)}{visible(path, exact=True)}"
        self._write(Remark(f"Comment on {where or review.id}", send))

    def _write(self, remark: Remark) -> None:
        self.remark, self.has_keys = remark, False

    def _decide(self, review: Review, choice: Choice, reason: str) -> None:
        paths = review.chosen_paths() if choice.takes_files else []

        async def decide(room: Context) -> None:
            try:
                await proposals.decide(room, review.id, choice.verdict, paths=paths, reason=reason)
            finally:
                review.is_deciding = False
            if self.shown is review:
                self.close()

        review.is_deciding = True
        self._call(review, decide)

    def _call(self, review: Review, job: Job) -> None:
        """A failure shows on the review, and the conversation keeps the whole of it."""

        async def call(room: Context) -> None:
            try:
                await job(room)
            except MoothallError as error:
                review.problem = error
                raise

        review.problem = None
        self._act(call)
