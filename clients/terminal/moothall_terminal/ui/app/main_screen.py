"""The app's screen: the conversation, the card, the composer and the status bar."""

import asyncio
import time
from collections.abc import Callable
from typing import NoReturn

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.screen import Screen
from textual.strip import Strip

from moothall.clock import Clock
from moothall.v1.events_pb2 import Event
from moothall_terminal.ui.app import status_bar
from moothall_terminal.ui.app.card_panel import CardPanel
from moothall_terminal.ui.app.completion import Menu
from moothall_terminal.ui.app.composer import Composer
from moothall_terminal.ui.app.pages import LinkPage, QuestionPage
from moothall_terminal.ui.app.scroller import Scroller
from moothall_terminal.ui.app.threads.review import Review
from moothall_terminal.ui.app.threads.stage import Job, Stage
from moothall_terminal.ui.app.threads.thread_list import ThreadBar, destination
from moothall_terminal.ui.app.threads.unproposed import Unproposed
from moothall_terminal.ui.rendering import rows
from moothall_terminal.ui.rendering.pane import Pane
from moothall_terminal.view.conversation import Conversation
from moothall_terminal.view.entries import Entry, Link, say
from moothall_terminal.view.screen import DIM
from moothall_terminal.view.thread_view import ThreadView

_WIDE, _SIDE_WIDTH = 116, 32
_COMPOSER_ROWS = 8
_TYPING_SECONDS = 5
_FRAME_SECONDS = 1 / 60
_FILLING_PANES = ("conversation", "side", "page")
_GROWING_PANES = ("threads", "card", "activity", "above", "mark", "below", "status")


class MainScreen(Screen[None], inherit_bindings=False):
    """Lays out the panes and paints them. It is also where commands' results go."""

    DEFAULT_CSS = f"""
    MainScreen {{ layers: base page; overflow: hidden; }}
    MainScreen Pane {{ height: 0; }}
    MainScreen #conversation {{ height: 1fr; }}
    MainScreen #side {{ width: {_SIDE_WIDTH}; height: 100%; }}
    MainScreen #page {{ layer: page; dock: top; height: 100%; display: none; }}
    MainScreen #writing {{ height: auto; }}
    MainScreen #mark {{ width: 2; }}
    MainScreen Composer {{ height: 1; padding: 0; scrollbar-size: 0 0; }}
    MainScreen Composer .text-area--placeholder {{ color: ansi_default; text-style: dim; }}
    """

    def __init__(self, clock: Clock, act: Callable[[Job], None]) -> None:
        super().__init__()
        self.conversation = Conversation()
        self.view = self.conversation.view
        self.stage = Stage(self.view, clock, act)
        self.unproposed = Unproposed(self.view)
        self.cards = CardPanel(self.view, clock)
        self.composer = Composer()
        self.menu = Menu()
        self.page: LinkPage | QuestionPage | None = None
        self.hint = ""
        """What the next key will do, in place of what the room is doing."""
        self.ending = ""
        """Why the visit is over."""
        self.is_catching_up = False
        self.panes = {name: Pane(name, grows=False) for name in _FILLING_PANES}
        self.panes |= {name: Pane(name) for name in _GROWING_PANES}
        self._writing = Horizontal(self.panes["mark"], self.composer, id="writing")
        self._bar = ThreadBar(self.view)
        self._scrolled = (self.view.main, Scroller(self.conversation.entries))
        self._clock = clock
        self._typed_at: dict[str, float] = {}
        self._changed = asyncio.Event()

    @property
    def scroller(self) -> Scroller:
        """The window on the current thread."""
        if (thread := self.view.current) is not self._scrolled[0]:
            self._scrolled = (thread, Scroller(self.conversation.threads[thread.id]))
        return self._scrolled[1]

    def compose(self) -> ComposeResult:
        panes = self.panes
        names = ("threads", "conversation", "card", "activity", "above")
        above = (panes[name] for name in names)
        main = Vertical(*above, self._writing, panes["below"], panes["status"])
        yield Horizontal(main, panes["side"])
        yield panes["page"]

    def on_mount(self) -> None:
        self.set_interval(1 / 8, self._tick)

    def on_resize(self) -> None:
        self.changed()

    def on_text_area_changed(self) -> None:
        self.changed()

    def on_text_selected(self) -> None:
        if text := self.get_selected_text():
            self.app.copy_to_clipboard(text)
            self.hint = "Copied, if your terminal allows it."
            self.changed()

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._wheel(event, -3)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._wheel(event, 3)

    def on_click(self, event: events.Click) -> None:
        at, stage = event.screen_offset, self.stage
        if self.page or stage.remark or self.get_selected_text():
            return
        name = next((x for x, pane in self.panes.items() if pane.region.contains(*at)), "")
        x, y = at - self.panes[name].region.offset if name else at
        self.cards.release_keys()
        match name:
            case "card" if self.cards.card:
                self.turn_to_card()
                self.cards.pick(self.cards.answer_at(x, y))
            case "threads" if thread := self._bar.thread_at(x):
                self.view.turn_to(thread)
                stage.close()
            case "threads":
                stage.open_list()
            case "conversation" if stage.shown:
                stage.click(x, y)
            case "conversation":
                self.scroller.fold_at(y)
            case "activity":
                stage.open_nearest_review()
            case "status" if stage.has_keys and isinstance(stage.shown, Review):
                is_on_verdicts = y == self.panes[name].size.height - 1
                if is_on_verdicts and (choice := stage.shown.choice_at(x)):
                    self.hint = stage.shown.pick(choice)
        self.changed()

    def turn_to_card(self) -> None:
        """A review gives up the keys, so that one meant for a card that goes cannot reach it."""
        self.stage.release_keys()
        self.cards.take_keys()

    def apply(self, event: Event) -> None:
        self.conversation.apply(event)
        self.unproposed.follow(event)
        if typist := event.presence_typing.member_id:
            self._typed_at[typist] = self._clock.now()
        elif event.HasField("chat_posted") or event.HasField("prompt_queued"):
            self._typed_at.pop(event.actor, None)

    def note(self, text: str, style: str = DIM) -> None:
        self.add(say("{}", text, style=style))

    def add(self, entry: Entry) -> None:
        self.conversation.threads[self.view.current.id].append(entry)
        if isinstance(entry, Link) and entry.about:
            self.page = LinkPage(entry)
        self.changed()

    def show_cards(self) -> None:
        self.cards.update()
        self.turn_to_card()
        self.changed()

    def open_review(self, thread: ThreadView) -> bool:
        # Whoever has gone on typing is not reading it.
        is_opened = self.stage.open_review(thread)
        if self.composer.text or self.cards.has_keys:
            self.stage.release_keys()
        return is_opened

    def changed(self) -> None:
        self._changed.set()

    async def keep_painted(self) -> NoReturn:
        while True:
            await self._changed.wait()
            self._changed.clear()
            began = time.monotonic()
            self.paint()
            # However fast the events come, keys get their share of the time.
            await asyncio.sleep(max(_FRAME_SECONDS, 2 * (time.monotonic() - began)))

    def paint(self) -> None:
        (width, height), panes, view = self.app.size, self.panes, self.view
        panes["page"].display = self.page is not None
        panes["page"].show(self.page.draw(width, height) if self.page else [])
        typing = self._typing()
        stage = self.stage
        is_wide = panes["side"].display = width >= _WIDE and not isinstance(stage.shown, Review)
        if is_wide:
            width -= _SIDE_WIDTH
            panes["side"].show(status_bar.side_panel(view, typing, _SIDE_WIDTH, height))

        if not stage.shown:
            view.current.has_news = False
        self.cards.update()
        is_reading = self.cards.has_keys or stage.has_keys
        written = 1 if is_reading else min(self.composer.wrapped_document.height, _COMPOSER_ROWS)
        self.composer.styles.height = written
        self._writing.display = not stage.has_keys
        self.set_focus(None if is_reading or self.ending else self.composer)
        # The terminal's own cursor is hidden, but an input method opens its window there.
        self.app.cursor_position = self.composer.cursor_screen_offset
        self.composer.placeholder = self._placeholder()
        rule = rows.row([("─" * width, rows.DIM)], width)
        fixed = {
            "threads": self._bar.draw(width),
            "activity": self._activity(typing, width, is_wide),
            "above": [self._heading(width) or rule],
            "below": [rule],
            "status": self.menu.draw(width) or [status_bar.status(view, self._connection(), width)],
        }
        if stage.shown and stage.has_keys:
            fixed |= {"above": [], "status": stage.shown.footer(width)}
            written = 0
        free = height - written - sum(map(len, fixed.values()))
        fixed["card"] = [] if self.ending else self.cards.draw(width, free)
        for name, drawn in fixed.items():
            panes[name].show(drawn)
        panes["mark"].show([rows.row([("> ", rows.DIM if is_reading else rows.CYAN)], 2)])
        middle = stage.shown or self.scroller
        panes["conversation"].show(middle.draw(width, max(free - len(fixed["card"]), 0)))
        if not stage.shown and self.scroller.is_behind:
            self.changed()

    def _heading(self, width: int) -> Strip | None:
        """The rule above the composer, which says where its text will go."""
        words = destination(self.view)
        if remark := self.stage.remark:
            words = [(remark.label, rows.MAGENTA + rows.BOLD)]
        if not words or self.ending:
            return None
        line = ("─", rows.DIM)
        return rows.apart([line, (" ", rows.PLAIN), *words, (" ", rows.PLAIN)], [], width, line)

    def _tick(self) -> None:
        is_moving = self.view.current.running or self.view.cards or self._typed_at
        if is_moving and not self.is_catching_up:
            self.changed()

    def _wheel(self, event: events.MouseEvent, by: int) -> None:
        over_card = self.panes["card"].region.contains(event.screen_x, event.screen_y)
        (self.cards if over_card else self.stage if self.stage.shown else self.scroller).scroll(by)
        self.clear_selection()
        self.changed()

    def _typing(self) -> set[str]:
        since = self._clock.now() - _TYPING_SECONDS
        self._typed_at = {member: at for member, at in self._typed_at.items() if at > since}
        return self._typed_at.keys() & self.view.roles.keys() - {self.view.me}

    def _activity(self, typing: set[str], width: int, is_wide: bool) -> list[Strip]:
        if self.ending:
            ending = [(self.ending, rows.YELLOW + rows.BOLD), (" Ctrl+C leaves.", rows.PLAIN)]
            return [rows.BLANK, *rows.flow(ending, width, rows.INDENT)]
        if self.stage.shown:
            back = "" if self.stage.has_keys else "Esc goes back to the review."
            return [rows.row([(f"  {x}", rows.YELLOW)], width) for x in [self.hint or back] if x]
        size = self.unproposed.sizes.get(self.view.current.id, "")
        doing = status_bar.working(self.view, time.monotonic())
        step = [] if doing else status_bar.next_step(self.view, size)
        doing = doing or step
        if (place := self.scroller.place) is not None:
            doing = [
                (f"↓ {int(100 * place)}% of the way through · Esc goes to the end", rows.YELLOW)
            ]
        if self.hint:
            return [rows.row([(f"  {self.hint}", rows.YELLOW)], width)]
        if is_wide or (step and not typing):
            return [rows.row(doing, width)]
        others = status_bar.company(self.view, typing, width // 2 - 4)
        return [*status_bar.queue(self.view, width), rows.apart(doing, others, width)]

    def _connection(self) -> str:
        if self.ending:
            return "disconnected"
        return (
            "connected" if self.view.connected else "reconnecting" if self.view.me else "connecting"
        )

    def _placeholder(self) -> str:
        if self.ending:
            return ""
        if self.stage.remark:
            return "Enter sends it · Esc goes back"
        if self.view.may("prompt.submit"):
            return "Ask the agent · / for commands · @ for files"
        if self.view.may("access.request"):
            return "/access asks to write · /say to chat · / for commands"
        return "/say to chat · / for commands" if self.view.may("chat.post") else "/ for commands"
