"""The composer's text as a message in the making: when it was begun, and what it displaced."""

import re

from moothall_terminal.commands.slash import answers_a_card, gives_a_verdict, parse
from moothall_terminal.ui.app.composer import Composer
from moothall_terminal.view.room_view import RoomView

_AT_A_REASON = re.compile(r"/\S+ +\S+ ")


class Draft:
    """Edits the composer, and keeps track of which cards and proposals its text may answer.

    Those are the ones that were open when it was begun, and only if it was typed.
    """

    def __init__(self, composer: Composer, view: RoomView) -> None:
        self._composer = composer
        self._view = view
        self._may_answer: frozenset[str] = frozenset()
        self._set_aside = ""
        """The text that a reason or a comment took the place of."""

    def type(self, text: str) -> None:
        if not self._composer.text:
            self._may_answer = self._open_ids()
        self._composer.write(text)

    def paste(self, text: str) -> None:
        if not _AT_A_REASON.match(self._composer.before_cursor):
            self._may_answer = frozenset()
        self._composer.write(text)

    def recall(self, by: int) -> bool:
        if is_recalled := self._composer.recall(by):
            self._may_answer = frozenset()
        return is_recalled

    def interrupt(self, text: str = "", *, card_id: str = "") -> None:
        """Begin another text. What was being written comes back with `clear`."""
        self._set_aside = self._set_aside or self._composer.text
        self._may_answer = frozenset([card_id])
        self._composer.put(text)

    def clear(self) -> None:
        self._composer.put(self._set_aside)
        self._may_answer, self._set_aside = frozenset(), ""

    def why_unread(self) -> str:
        """Why it may not be sent, if it answers a card or a proposal that was not there to read."""
        name, words = parse(self._composer.text)
        noun = "card" if answers_a_card(name) else "proposal" if gives_a_verdict(name) else ""
        named = next(iter(words.lower().split()), "")
        if not noun or not named or named in self._may_answer:
            return ""
        if named in self._open_ids():
            return f"it was pasted, or begun before that {noun} came. Type it again."
        # The room may hold one that has not reached us yet.
        return f"no {noun} {named[:20]} is open."

    def _open_ids(self) -> frozenset[str]:
        proposals = (thread.proposal_id for thread in self._view.open_threads())
        return frozenset((*self._view.cards, *proposals))
