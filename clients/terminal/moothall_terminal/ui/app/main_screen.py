"""The app's screen: the conversation, the card, the composer and the status bar."""

import asyncio
import time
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
from moothall_terminal.ui.rendering import rows
from moothall_terminal.ui.rendering.pane import Pane
from moothall_terminal.view.conversation import Conversation
from moothall_terminal.view.entries import Entry, Link, say
from moothall_terminal.view.screen import DIM

_WIDE, _SIDE_WIDTH = 116, 32
_COMPOSER_ROWS = 8
_TYPING_SECONDS = 5
_FRAME_SECONDS = 1 / 60
_PANES = ("conversation", "side", "page", "card", "activity", "above", "mark", "below", "status")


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

    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self.conversation = Conversation()
        self.view = self.conversation.view
        self.scroller = Scroller(self.conversation.entries)
        self.cards = CardPanel(self.view, clock)
        self.composer = Composer()
        self.menu = Menu()
        self.page: LinkPage | QuestionPage | None = None
        self.hint = ""
        """What the next key will do, in place of what the room is doing."""
        self.ending = ""
        """Why the visit is over."""
        self.is_catching_up = False
        self.panes = {name: Pane(name, grows=name not in _PANES[:3]) for name in _PANES}
        self._clock = clock
        self._typed_at: dict[str, float] = {}
        self._changed = asyncio.Event()

    def compose(self) -> ComposeResult:
        panes = self.panes
        writing = Horizontal(panes["mark"], self.composer, id="writing")
        names = ("conversation", "card", "activity", "above")
        main = Vertical(*(panes[name] for name in names), writing, panes["below"], panes["status"])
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
        at, card = event.screen_offset, self.panes["card"].region
        if self.page or self.get_selected_text():
            return
        if card.contains(*at):
            self.cards.has_keys = self.cards.card is not None
            self.cards.pick(self.cards.answer_at(*(at - card.offset)))
        else:
            self.cards.release_keys()
        if self.panes["conversation"].region.contains(*at):
            self.scroller.fold_at(at.y)
        self.changed()

    def apply(self, event: Event) -> None:
        self.conversation.apply(event)
        if typist := event.presence_typing.member_id:
            self._typed_at[typist] = self._clock.now()
        elif event.HasField("chat_posted") or event.HasField("prompt_queued"):
            self._typed_at.pop(event.actor, None)

    def note(self, text: str, style: str = DIM) -> None:
        self.add(say("{}", text, style=style))

    def add(self, entry: Entry) -> None:
        self.conversation.entries.append(entry)
        if isinstance(entry, Link) and entry.about:
            self.page = LinkPage(entry)
        self.changed()

    def show_cards(self) -> None:
        self.cards.update()
        self.cards.take_keys()
        self.changed()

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
        is_wide = panes["side"].display = width >= _WIDE
        if is_wide:
            width -= _SIDE_WIDTH
            panes["side"].show(status_bar.side_panel(view, typing, _SIDE_WIDTH, height))

        self.cards.update()
        is_reading = self.cards.has_keys
        written = 1 if is_reading else min(self.composer.wrapped_document.height, _COMPOSER_ROWS)
        self.composer.styles.height = written
        self.set_focus(None if is_reading or self.ending else self.composer)
        # The terminal's own cursor is hidden, but an input method opens its window there.
        self.app.cursor_position = self.composer.cursor_screen_offset
        self.composer.placeholder = self._placeholder()
        rule = rows.row([("─" * width, rows.DIM)], width)
        fixed = {
            "activity": self._activity(typing, width, is_wide),
            "above": [rule],
            "below": [rule],
            "status": self.menu.draw(width) or [status_bar.status(view, self._connection(), width)],
        }
        free = height - written - sum(map(len, fixed.values()))
        fixed["card"] = [] if self.ending else self.cards.draw(width, free)
        for name, drawn in fixed.items():
            panes[name].show(drawn)
        panes["mark"].show([rows.row([("> ", rows.DIM if is_reading else rows.CYAN)], 2)])
        panes["conversation"].show(self.scroller.draw(width, max(free - len(fixed["card"]), 0)))
        if self.scroller.is_behind:
            self.changed()

    def _tick(self) -> None:
        if not self.is_catching_up and (
            self.view.current.running or self.view.cards or self._typed_at
        ):
            self.changed()

    def _wheel(self, event: events.MouseEvent, by: int) -> None:
        over_card = self.panes["card"].region.contains(event.screen_x, event.screen_y)
        (self.cards if over_card else self.scroller).scroll(by)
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
        doing = status_bar.working(self.view, time.monotonic())
        if (place := self.scroller.place) is not None:
            doing = [
                (f"↓ {int(100 * place)}% of the way through · Esc goes to the end", rows.YELLOW)
            ]
        if self.hint:
            return [rows.row([(f"  {self.hint}", rows.YELLOW)], width)]
        if is_wide:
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
        if self.view.may("prompt.submit"):
            return "Ask the agent · / for commands · @ for files"
        if self.view.may("access.request"):
            return "/access asks to write · /say to chat · / for commands"
        return "/say to chat · / for commands" if self.view.may("chat.post") else "/ for commands"
