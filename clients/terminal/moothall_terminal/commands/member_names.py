"""Which member a typed word means."""

from moothall.errors import Invalid
from moothall_terminal.view.room_view import TYPED, RoomView


def member_id(view: RoomView, word: str) -> str:
    """An id as it is, and otherwise the latest member of that name."""
    names = view.names
    if not word:
        raise Invalid("Name a member, by id or by name. /who lists them.")
    if word in names:
        return word
    if not _is_named(view, word) and _is_named(view, TYPED + word):
        # A guest who typed a teammate's name must not get what was meant for the teammate.
        if view.could_be_teammate(word):
            raise Invalid(f"{word} could be a teammate or {TYPED}{word}. Use an id from /who.")
        word = TYPED + word
    if any(name.casefold().startswith(f"{word.casefold()} ") for name in names.values()):
        raise Invalid(f"{word} may be the start of a longer name. Use an id from /who.")
    return next((n for n in reversed(names) if names[n].casefold() == word.casefold()), word)


def _is_named(view: RoomView, word: str) -> bool:
    """Whether it is a member's name, or the first words of one."""
    start = f"{word.casefold()} "
    return any(f"{name.casefold()} ".startswith(start) for name in view.names.values())
