"""The box in which the person writes, and what they wrote before."""

from collections import deque

from textual.binding import Binding
from textual.widgets import TextArea

from moothall.cli.text import visible

_EDITING_KEYS = {
    key: binding.action
    for binding in Binding.make_bindings(TextArea.BINDINGS)
    for key in binding.key.split(",")
} | {"alt+b": "cursor_word_left", "alt+f": "cursor_word_right"}
_REMEMBERED = 500


class Composer(TextArea):
    """The text box. It is handed its keys one at a time, so that a burst keeps its order."""

    def __init__(self) -> None:
        super().__init__(compact=True, highlight_cursor_line=False)
        self.cursor_blink = False
        self._sent: deque[str] = deque(maxlen=_REMEMBERED)
        self._recalled = 0
        self._unsent = ""

    @property
    def before_cursor(self) -> str:
        return self.get_text_range((0, 0), self.cursor_location)

    async def edit_by(self, key: str) -> None:
        if action := _EDITING_KEYS.get(key):
            await self.run_action(action)

    def write(self, text: str, *, over: int = 0) -> None:
        """At the cursor, in place of the selection or of so many characters before it."""
        start, end = sorted(self.selection)
        done = self.replace(_shown(text), (start[0], max(start[1] - over, 0)), end)
        self.move_cursor(done.end_location)

    def put(self, text: str) -> None:
        self.load_text(_shown(text))
        self.move_cursor(self.document.end)

    def remember(self, text: str) -> None:
        if text in self._sent:
            self._sent.remove(text)
        self._sent.append(text)
        self._recalled = 0

    def recall(self, by: int) -> bool:
        """Go back through what was sent, or forward, if the cursor has no row to move to."""
        at_edge = (
            self.navigator.is_first_wrapped_line if by > 0 else self.navigator.is_last_wrapped_line
        )
        is_untouched = self._recalled and self.text == _shown(self._sent[-self._recalled])
        if not (is_untouched or at_edge(self.cursor_location)):
            return False
        if not is_untouched and (self.text or not self._recalled):
            self._recalled, self._unsent = 0, self.text
        if not 0 <= self._recalled + by <= len(self._sent):
            return False
        self._recalled += by
        self.put(self._sent[-self._recalled] if self._recalled else self._unsent)
        return True


def _shown(text: str) -> str:
    """A text area would send an escape sequence to the terminal. A paste ends lines with CR."""
    return "\n".join(map(visible, text.replace("\r\n", "\n").replace("\r", "\n").split("\n")))
