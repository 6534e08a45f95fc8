"""The review of one proposal: where the reader is, the files chosen, and the verdict picked.

It is bound to one proposal's id. Once that is decided or replaced, no verdict can be picked.
"""

from dataclasses import dataclass

from rich.segment import Segment
from textual.strip import Strip

from moothall.clock import Clock
from moothall.errors import MoothallError
from moothall.v1 import proposal_pb2 as pb
from moothall_terminal.ui.app.card_panel import SETTLING_SECONDS
from moothall_terminal.ui.app.threads.review_document import ReviewDocument
from moothall_terminal.ui.app.threads.review_lines import Row
from moothall_terminal.ui.rendering import rows
from moothall_terminal.ui.rendering.rows import BOLD, CYAN, DIM, MARKED, PLAIN, RED, YELLOW, Span
from moothall_terminal.view import thread_notices
from moothall_terminal.view.changes import counted
from moothall_terminal.view.room_view import RoomView
from moothall_terminal.view.thread_view import ThreadView

_PROBLEM_ROWS = 4


@dataclass(frozen=True)
class Choice:
    """One of the four verdicts, as the review offers it."""

    key: str
    label: str
    verdict: pb.Verdict
    effect: str
    takes_files: bool = False
    """Otherwise it takes a reason."""


CHOICES = (
    Choice("a", "apply", pb.VERDICT_APPLY, "applies {} to your workspace", takes_files=True),
    Choice("b", "branch", pb.VERDICT_BRANCH, "commits {} to a new branch", takes_files=True),
    Choice("r", "return", pb.VERDICT_RETURN, "returns {} to its thread, with any comments"),
    Choice("d", "decline", pb.VERDICT_DECLINE, "declines {}"),
)


class Review:
    """Shows a thread's proposal in place of the conversation."""

    def __init__(
        self, opened: pb.ProposalOpened, thread: ThreadView, view: RoomView, clock: Clock
    ) -> None:
        self.id = opened.proposal_id
        self.thread = thread
        self.full_diff = self.document = ReviewDocument(opened, view, since_seen=False)
        self.picked: Choice | None = None
        self.problem: MoothallError | None = None
        """Why the latest call failed."""
        self.is_deciding = False
        self._opened = opened
        self._view = view
        self._clock = clock
        self._comments = thread.comments
        self._left_out: set[str] = set()
        self._shown_at = clock.now()
        self._rows = [Row()]
        self._cursor = self._top = 0
        self._window = 1
        self._choice_at: list[tuple[range, Choice]] = []

    @property
    def is_open(self) -> bool:
        return self.thread.proposal_id == self.id

    @property
    def choices(self) -> tuple[Choice, ...]:
        return CHOICES if self.is_open and self._view.may("proposal.decide") else ()

    @property
    def has_earlier(self) -> bool:
        return bool(self._opened.seen_id)

    @property
    def wants_a_page(self) -> bool:
        """The room records the last page as seen, so none is fetched until the reader nears it."""
        document = self.document
        is_near_the_end = not document.pages or self._cursor >= len(self._rows) - 2 * self._window
        return is_near_the_end and not (document.is_whole or document.is_loading)

    @property
    def row(self) -> Row:
        return self._rows[self._cursor]

    def chosen_paths(self) -> list[str]:
        """Empty if every file is chosen, as `proposal.decide` takes it."""
        paths = [file.path for file in self._opened.files if file.path not in self._left_out]
        return paths if self._left_out else []

    def show_again(self) -> None:
        self.picked, self._shown_at = None, self._clock.now()

    def pick(self, choice: Choice) -> str:
        """Gives why it cannot be picked, if it cannot."""
        self.picked = None
        if choice not in self.choices or self.is_deciding:
            return "This proposal takes no verdict from you now."
        if self._clock.now() - self._shown_at < SETTLING_SECONDS:
            return "This has only just opened. Read it, then press the letter again."
        if choice.takes_files and not self.document.pages:
            return "The diff has not come yet."
        if choice.takes_files and len(self._left_out) == len(self._opened.files):
            return "No file is chosen. Space chooses one."
        self.picked = choice
        return ""

    def toggle_file(self) -> None:
        if self.choices and any(file.path == self.row.path for file in self._opened.files):
            self._left_out ^= {self.row.path}

    def toggle_since_seen(self) -> None:
        changes = ReviewDocument(self._opened, self._view, since_seen=True)
        self.document = self.full_diff if self.document.since_seen else changes
        self._cursor = self._top = 0

    def move(self, by: int) -> None:
        self._cursor = min(max(self._cursor + by, 0), len(self._rows) - 1)

    def scroll(self, by: int) -> None:
        self._top = max(self._top + by, 0)
        self.move(by)

    def page(self, by: int) -> None:
        self.scroll(by * max(self._window - 1, 1))

    def to_file(self, by: int) -> None:
        """The next file's diff or the one before. From the list of files, that file's own."""
        starts = [n + 1 for n, row in enumerate(self._rows) if row.path and not row.margin]
        further = [n for n in starts if (n - self._cursor) * by > 0][::by]
        own = [n for n in further if self._rows[n].path == self.row.path]
        self._cursor = self._top = next(iter(own + further), len(self._rows) - 1 if by > 0 else 0)

    def click(self, x: int, y: int) -> None:
        if 0 < y <= self._window and self._top + y <= len(self._rows):
            self._cursor = self._top + y - 1
            if self.row.has_box and x < 5:
                self.toggle_file()

    def choice_at(self, x: int) -> Choice | None:
        return next((choice for span, choice in self._choice_at if x in span), None)

    def draw(self, width: int, height: int) -> list[Strip]:
        self._rows = self.document.rows(self._comments, width - 1)
        self._window = window = max(height - 1, 1)
        self.move(0)
        self._top = min(max(self._top, self._cursor - window + 1), self._cursor)
        self._top = min(self._top, max(len(self._rows) - window, 0))
        shown = enumerate(self._rows[self._top : self._top + window], self._top)
        return [self._title(width), *(self._strip(row, n == self._cursor) for n, row in shown)]

    def footer(self, width: int) -> list[Strip]:
        """Its last row holds the verdicts."""
        message = self.problem.message if self.problem else ""
        problem = rows.flow([(message, RED)], width, ("! ", RED), rows.INDENT) if message else []
        if len(problem) > _PROBLEM_ROWS:
            problem[_PROBLEM_ROWS - 2 : -1] = [rows.row([("  …", RED)], width)]
        drawn = rows.flow(self._guidance(), width, (" ", PLAIN))
        spans: list[Span] = []
        self._choice_at = []
        for choice in self.choices:
            look = YELLOW + MARKED if choice == self.picked else PLAIN
            start = sum(len(text) for text, _ in spans)
            self._choice_at.append((range(start, start + len(choice.label) + 4), choice))
            spans += [(f" {choice.key}", look + BOLD), (f" {choice.label} ", look)]
        if self.is_open and self._view.may("proposal.comment"):
            spans += [(" c", BOLD), (" comment ", PLAIN)]
        verdicts = rows.apart(spans, [("Esc goes back ", DIM)], width)
        return [*problem, *drawn, verdicts]

    def _guidance(self) -> list[Span]:
        if not self.is_open:
            following = self.thread.proposal_id
            fate = (
                f"was replaced by {following}. Ctrl+R opens that." if following else "is settled."
            )
            return [(f"{self.id} {fate}", YELLOW + BOLD)]
        if self.is_deciding:
            return [("Waiting for the room…", DIM)]
        if self.picked:
            return [(self._effect(self.picked), BOLD)]
        if self.problem and self.problem.reason == "merge_conflict":
            return [(f"r, then Enter, hands the conflict to {self.thread.id}.", BOLD)]
        keys = ["↑ ↓ PgUp PgDn", "← → files", *["Space chooses"] * bool(self.choices)]
        if self.has_earlier:
            keys.append("Tab: whole diff" if self.document.since_seen else "Tab: since last seen")
        return [(" · ".join(keys), DIM)]

    def _effect(self, choice: Choice) -> str:
        if not choice.takes_files:
            return f"Enter {choice.effect.format(self.id)}. Tab adds a reason."
        files = [file for file in self._opened.files if file.path not in self._left_out]
        how_many = counted(len(self._opened.files), "file")
        how_many = f"{len(files):,} of {how_many}" if self._left_out else how_many
        marked = sum(bool(file.marks) for file in files)
        what = f"{self.id} ({how_many}{f', {marked:,} marked' * bool(marked)})"
        unread = "" if self.document.is_whole else " You have not read its diff to the end."
        has_failed = self._opened.HasField("check") and not self._opened.check.passed
        return f"Enter {choice.effect.format(what)}.{' Its check failed.' * has_failed}{unread}"

    def _title(self, width: int) -> Strip:
        since = "Since last seen · " * self.document.since_seen
        seen = min(100 * (self._top + self._window) // len(self._rows), 100)
        pages = counted(self.document.pages, "page")
        place = f"{seen}%" if self.document.is_whole else f"{seen}% of {pages}, and more"
        place = "loading…" if self.document.is_loading else place
        look = CYAN + MARKED
        start = f" {self.id} of {self.thread.id} · {thread_notices.size(self._opened.files)}"
        title = [(start, look + BOLD), (f" · {self.thread.title}", look)]
        return rows.apart(title, [(f"{since}{place} ", look + BOLD)], width, (" ", look))

    def _strip(self, row: Row, is_at_cursor: bool) -> Strip:
        margin, is_left_out = row.margin, row.path in self._left_out
        if row.has_box:
            margin = "[ ] " if is_left_out else "[x] " if self.choices else "  • "
        return Strip(
            [
                Segment(">" if is_at_cursor else " ", CYAN + BOLD),
                Segment(margin, CYAN + BOLD if is_at_cursor else PLAIN if row.has_box else DIM),
                Segment(row.text, row.style + DIM if is_left_out else row.style),
            ]
        )
