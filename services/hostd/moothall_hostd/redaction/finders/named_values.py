"""Finds a value only straight after its own name, as when the file that holds it is printed.

It is for words that may or may not be a secret: `APP_KEY=let-me-in`, `SESSION_KEY=session_id`.
"""

from itertools import product

from moothall_hostd.redaction.finders.finder import Found
from moothall_hostd.redaction.finders.known_values import KnownValues

_SEPARATORS = ("=", ": ", '": ', '":', "': ")
_QUOTES = ("", '"', "'")


class NamedValues:
    """Finds known values after their own names. Any thread may add to it or search with it."""

    def __init__(self) -> None:
        self._settings = KnownValues()
        self._value_starts: dict[bytes, int] = {}

    def add(self, name: str, value: str, mark: bytes) -> None:
        # With spaces, a name in capitals is a constant in source code.
        separators = _SEPARATORS if name.isupper() else (*_SEPARATORS, " = ")
        for separator, quote in product(separators, _QUOTES):
            label = f"{name}{separator}{quote}".encode(errors="surrogatepass")
            setting = label + value.encode(errors="surrogatepass")
            self._value_starts[setting] = len(label)
            self._settings.add(setting, mark)

    def find(self, text: bytes, at: int) -> Found | None:
        if not (self._value_starts and (found := self._settings.find(text, at))):
            return None
        return found._replace(start=found.start + self._value_starts[text[found.start : found.end]])

    def unsettled(self, text: bytes, at: int) -> int:
        return self._settings.unsettled(text, at) if self._value_starts else len(text)
