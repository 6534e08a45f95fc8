"""The real terminal under the app."""

import os
from contextlib import suppress
from typing import Any

from textual.drivers.linux_driver import LinuxDriver

_WRAP, _NO_WRAP = "\x1b[?7h", "\x1b[?7l"


class _Output:
    """Standard output, which never fails: Textual would wait for ever on a window that closed."""

    def write(self, text: str) -> None:
        rest = memoryview(text.encode(errors="replace"))
        with suppress(OSError):
            while rest:
                rest = rest[os.write(1, rest) :]

    def flush(self) -> None:
        """Nothing is held back."""

    def fileno(self) -> int:
        return 1


class TerminalDriver(LinuxDriver):
    """Textual's driver, drawing on standard output, with notifications and copyable links."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # Textual draws on standard error, which may be a file, and is one while the app runs.
        self._file = _Output()  # type: ignore[assignment]
        self._is_selecting = False

    def notify(self, text: str) -> None:
        """A desktop notification, where the terminal has them. The text must be our own."""
        self.write(f"\x1b]9;{text}\x07")

    def offer_for_selection(self, link: str) -> None:
        """Write the link at the top again, and give the terminal its mouse back.

        Only a line that the terminal has wrapped itself is copied in one piece.
        """
        if bool(link) != self._is_selecting:
            self._is_selecting = bool(link)
            (self._disable_mouse_support if link else self._enable_mouse_support)()
        if link:
            self.write(f"\x1b7\x1b[H{_WRAP}\x1b[0;1m{link}\x1b[0m{_NO_WRAP}\x1b8")
