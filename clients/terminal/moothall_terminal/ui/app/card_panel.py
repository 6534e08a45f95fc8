"""The open card: how it looks, and how keys answer it.

Keys reach a card only after the person has turned to it. A letter then picks an answer and Enter
gives it, so a stray word is not an answer.
"""

import math
from collections.abc import Sequence

from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from moothall.clock import Clock
from moothall_terminal.ui.rendering import rows
from moothall_terminal.ui.rendering.rows import BOLD, DIM, MARKED, PLAIN, RED, YELLOW, Span
from moothall_terminal.view.cards.card import Answer, Card
from moothall_terminal.view.cards.kinds import card_of
from moothall_terminal.view.room_view import RoomView

SETTLING_SECONDS = 0.7
"""For so long after one card gives way to another, a key may be meant for the first."""
_MARGIN: Span = ("│ ", DIM)
_CONTINUED: Span = (": ", DIM)
_LEAST_TEXT_ROWS = 3
_OF_A_THREAD = ("approval_requested", "prompt_queued")

_Piece = tuple[Span, str, Style]
"""A row's margin, text and style. Only those in view are worth making into rows."""


class CardPanel:
    """Shows one open card at a time, and tracks which of its answers is picked."""

    def __init__(self, view: RoomView, clock: Clock) -> None:
        self.card: Card | None = None
        self.has_keys = False
        self.picked: Answer | None = None
        self.letter = ""
        """What was pressed to pick an answer, in case it turns out to start a word."""
        self._view = view
        self._clock = clock
        self._left_at = -math.inf
        self._top = 0
        self._window = 1
        self._text: tuple[str, str, int, list[_Piece]] = ("", "", 0, [])
        self._answer_at: list[tuple[int, range, Answer]] = []

    @property
    def is_settling(self) -> bool:
        return self._clock.now() - self._left_at < SETTLING_SECONDS

    def update(self) -> None:
        """A card keeps its place until it is settled. The next is the first to lapse."""
        view = self._view
        if self.card and self.card.id in self._ids():
            self.card = card_of(view.cards[self.card.id], view)
            return
        if self.card:
            self._left_at = self._clock.now()
        waiting = (card_of(view.cards[each], view) for each in self._ids())
        self._show(min(waiting, key=lambda card: card.expires_at, default=None))
        self.has_keys = False

    def take_keys(self) -> None:
        """Or go on to the next card, if it has them."""
        if self.card and self.has_keys:
            ids = self._ids()
            following = ids[(ids.index(self.card.id) + 1) % len(ids)]
            self._show(card_of(self._view.cards[following], self._view))
        self.has_keys = self.card is not None

    def release_keys(self) -> None:
        self.has_keys, self.picked, self.letter = False, None, ""

    def scroll(self, by: int) -> None:
        self._top = max(self._top + by, 0)

    def page(self, by: int) -> None:
        self.scroll(by * max(self._window - 1, 1))

    def answer_for(self, key: str) -> Answer | None:
        answers = self.card.answers if self.card else ()
        return next((each for each in answers if each.key == key), None)

    def answer_at(self, x: int, y: int) -> Answer | None:
        return next((each for row, span, each in self._answer_at if row == y and x in span), None)

    def pick(self, answer: Answer | None) -> None:
        self.picked = None if self.is_settling else answer

    def pick_next(self, by: int) -> None:
        if self.card and (answers := self.card.answers):
            place = answers.index(self.picked) + by if self.picked in answers else min(by, 0)
            self.pick(answers[place % len(answers)])

    def draw(self, width: int, height: int) -> list[Strip]:
        """Until the person turns to it, a long text leaves room for the conversation."""
        card, inner = self.card, width - 4
        if card is None:
            return []
        colour = RED if card.is_red else YELLOW
        colour += BOLD if self.has_keys else PLAIN
        text, facts = self._text_rows(card, inner), _facts(card, inner)
        if origin := self._origin(card):
            facts.append(rows.row([(f"• {origin}", PLAIN)], inner))
        choices, places = self._choices(card, inner)
        free = height - 2 - len(choices)
        least = len(facts) + min(len(text), _LEAST_TEXT_ROWS + 1)
        if not self.has_keys:
            free = min(free, max(least, free - height // (3 if card.answers else 2)))
        # With no room for both, the facts come first, where a long text cannot bury them.
        above, below = (facts, []) if least > free else ([], facts)
        content = [*self._in_window(above, text, free - len(below), inner), *below]
        self._answer_at = [(1 + len(content) + y, span, answer) for y, span, answer in places]

        left, right, edge = "┏┓┃" if self.has_keys else "╭╮│"
        line: Span = ("━" if self.has_keys else "─", colour)
        title = [(left + line[0], colour), (f" {card.title} ", colour + BOLD)]
        drawn = [rows.apart(title, [self._countdown(card), (line[0] + right, colour)], width, line)]
        for each in (*content, *choices):
            padded = each.adjust_cell_length(inner, PLAIN)
            drawn.append(Strip([Segment(f"{edge} ", colour), *padded, Segment(f" {edge}", colour)]))
        left, right = "┗┛" if self.has_keys else "╰╯"
        others = [each for each in self._ids() if each != card.id]
        more = f" also {', '.join(others[:3])}{', …' * (len(others) > 3)} " if others else ""
        hint = [(left + line[0], colour), (f" {self._hint(card)} ", PLAIN)]
        return [*drawn, rows.apart(hint, [(more, BOLD), (line[0] + right, colour)], width, line)]

    def _ids(self) -> list[str]:
        """Whoever answers cards gets every thread's. The others get those of the thread in view."""
        view = self._view
        if view.may("approval.decide"):
            return list(view.cards)
        return [
            card_id
            for card_id, event in view.cards.items()
            if event.thread_id == view.current.id or event.WhichOneof("body") not in _OF_A_THREAD
        ]

    def _origin(self, card: Card) -> str:
        """Which thread it is from, if that is not the one in view."""
        view = self._view
        is_of_a_thread = view.cards[card.id].WhichOneof("body") in _OF_A_THREAD
        if not is_of_a_thread or card.thread_id == view.current.id:
            return ""
        if card.thread_id:
            return f"{card.thread_id} began with: {view.thread(card.thread_id).title}"
        return "This is from the main thread, which works on the live files."

    def _show(self, card: Card | None) -> None:
        self.card, self.picked, self.letter, self._top = card, None, "", 0

    def _text_rows(self, card: Card, width: int) -> list[_Piece]:
        if self._text[:3] != (card.id, card.text, width):
            lines = rows.changes_in(card.text, card.path) if card.is_diff else card.text.split("\n")
            pieces = [
                (_CONTINUED if place else _MARGIN, piece, style)
                for line in (lines if card.text else ())
                for style in [rows.diff_style(line) if card.is_diff else BOLD]
                for place, piece in enumerate(rows.exact_pieces(line, width - 2))
            ]
            self._text = (card.id, card.text, width, pieces)
        return self._text[3]

    def _in_window(
        self, above: list[Strip], text: Sequence[_Piece], height: int, width: int
    ) -> list[Strip]:
        def between(start: int, end: int) -> list[Strip]:
            pieces = text[max(start - len(above), 0) : max(end - len(above), 0)]
            return above[start:end] + [
                Strip([Segment(*margin), Segment(piece, style)]) for margin, piece, style in pieces
            ]

        total = len(above) + len(text)
        if total <= max(height, 1):
            return between(0, total)
        self._window = max(height - 1, 1)
        self._top = min(self._top, total - self._window)
        below = total - self._top - self._window
        hidden = [f"↑ {self._top:,} more above"] * bool(self._top)
        hidden += [f"↓ {below:,} more below"] * bool(below)
        how = "↑ ↓ PgUp PgDn scroll" if self.has_keys else "Shift+Tab to read it all"
        sign = [(f" {', '.join(hidden)} ", YELLOW + MARKED), (f" {how}", DIM)]
        return [*between(self._top, self._top + self._window), rows.row(sign, width)]

    def _choices(
        self, card: Card, width: int
    ) -> tuple[list[Strip], list[tuple[int, range, Answer]]]:
        lines: list[list[Span]] = []
        places, used = [], width
        for answer in card.answers:
            size = len(answer.label) + 4
            if used + size > width:
                lines.append([])
                used = 0
            look = YELLOW + MARKED if answer == self.picked else PLAIN if self.has_keys else DIM
            lines[-1] += [(f" {answer.key}", look + BOLD), (f" {answer.label} ", look)]
            places.append((len(lines) - 1, range(used + 2, used + 2 + size), answer))
            used += size
        drawn = [rows.row(line, width) for line in lines]
        if self.picked:
            drawn += rows.flow([(f"Enter {self.picked.effect}.", BOLD)], width, (" ", PLAIN))
        return drawn, places

    def _countdown(self, card: Card) -> Span:
        minutes, seconds = divmod(max(math.ceil(card.expires_at - self._clock.now()), 0), 60)
        hours = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
        look: Style = RED if minutes == 0 and seconds <= 30 else PLAIN
        return f" {hours}:{seconds:02} left ", look

    def _hint(self, card: Card) -> str:
        if not card.answers:
            return "It waits for the host" + (" · Esc goes back" if self.has_keys else "")
        if not self.has_keys:
            # A plain yes brings the same question back at the thread's next command.
            lasting = "".join(f" or {x.command}" for x in card.answers if x.key == "h")
            return f"Shift+Tab to answer, or type /yes {card.id}{lasting}"
        if self.picked and self.picked.takes_reason:
            return "Enter confirms · Tab adds a reason · Esc goes back"
        return (
            f"{'Enter confirms' if self.picked else 'Press a letter, then Enter'} · Esc goes back"
        )


def _facts(card: Card, width: int) -> list[Strip]:
    drawn = []
    if card.path:
        drawn += rows.exactly(card.path, BOLD, width, ("in ", PLAIN), (" : ", DIM))
    for text, style in card.styled_facts():
        look = PLAIN if rows.NOTICE_STYLES[style] == YELLOW else rows.NOTICE_STYLES[style]
        drawn += rows.flow([(text, look)], width, ("• ", look), rows.INDENT)
    for warning in card.warnings:
        drawn += rows.flow([(warning, RED + BOLD)], width, ("! ", RED + BOLD), rows.INDENT)
    return drawn
