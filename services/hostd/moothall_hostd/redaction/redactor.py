"""Replaces secrets in text with marks, whether the text comes whole or in pieces."""

from collections.abc import Iterable
from typing import NamedTuple

from moothall_hostd.redaction.finders import patterns
from moothall_hostd.redaction.finders.finder import Finder, Found, mark
from moothall_hostd.redaction.finders.known_values import KnownValues, parts_of, spellings
from moothall_hostd.redaction.finders.named_values import NamedValues
from moothall_hostd.redaction.finders.weak_passwords import WeakPasswords
from moothall_hostd.redaction.json_guard import JsonGuard
from moothall_hostd.redaction.strength import is_placeholder, is_plain, is_unguessable

_LOOK_BEHIND = 8


class Guessable(NamedTuple):
    """A secret that someone could guess, as the redactor learned it."""

    name: str
    value: str
    only_after_name: bool = False


class Masker:
    """Masks what its finders find. Any thread may call it."""

    def __init__(self, *finders: Finder) -> None:
        self._finders = finders

    def redact(self, text: str) -> str:
        return self.stream().finish(text)

    def find_all(self, text: bytes) -> list[Found]:
        """Where the secrets are, in order. Those that overlap come as one."""
        each: list[Found] = []
        for finder in self._finders:
            at = 0
            while found := finder.find(text, at):
                each += [found] if found.mark else []
                at = found.end
        merged: list[Found] = []
        for found in sorted(each, key=lambda found: found.start):
            if merged and found.start < merged[-1].end:
                merged[-1] = merged[-1]._replace(end=max(merged[-1].end, found.end))
            else:
                merged.append(found)
        return merged

    def stream(self) -> "Stream":
        return Stream(self._finders)


class Redactor(Masker):
    """Masks every secret that it has learned, and anything shaped like a key.

    That is right for text from the host's machine. A mask in text that someone else chose would
    tell them that they had guessed a secret, so such text goes to `for_guest` or `for_model`.
    """

    def __init__(self) -> None:
        self._known, self._unguessable = KnownValues(), KnownValues()
        self._weak, self._named = WeakPasswords(), NamedValues()
        self._guessable: dict[bytes, frozenset[Guessable]] = {}
        """By each of their spellings."""
        self.learned = 0
        """How many times it has learned a secret."""
        super().__init__(self._known, self._weak, self._named, *patterns.FINDERS)
        self.for_guest = Masker(*patterns.FINDERS)
        """Masks only what is shaped like a key, whatever the host's secrets are."""
        self.for_model = Masker(self._unguessable, *patterns.FINDERS)
        """Also masks secrets too strong to guess. A guest can have a model say any guess."""
        for each in patterns.MARKS:
            self._pass_over(each)

    def for_run(self, tainted: bool) -> Masker:
        """For the model's words in a run. Only in a tainted one can a guest have chosen them."""
        return self.for_model if tainted else self

    def for_model_and(self, secrets: Iterable[Guessable]) -> Masker:
        """Masks what `for_model` does, and of the guessable secrets only these."""
        few = Redactor()
        for name, value, only_after_name in secrets:
            (few.learn_after_name if only_after_name else few.learn)(name, value)
        return Masker(self._unguessable, *few._finders)

    def guessable_spellings(self) -> list[bytes]:
        """A text that holds none of these has no guessable secret."""
        return list(self._guessable)

    def guessable_in(self, text: bytes) -> set[Guessable]:
        finders = self._known, self._weak, self._named
        spans = (text[x.start : x.end] for each in finders for x in Masker(each).find_all(text))
        return {secret for span in spans for secret in self._guessable.get(span, ())}

    def learn(self, name: str, value: str) -> None:
        """Hide this value from now on. A plain word is hidden only where it is a password."""
        value = value.strip()
        if not value or is_placeholder(value):
            return
        self.learned += 1
        named = self._mark_for(name, value)
        if is_plain(value):
            self._weak.add(name, spelling := value.encode(errors="surrogatepass"), named)
            self._note_guessable(spelling, Guessable(name, value))
            return
        for part in parts_of(value):
            is_strong = is_unguessable(part)
            for spelling in spellings(part):
                self._known.add(spelling, named)
                if is_strong:
                    self._unguessable.add(spelling, named)
                else:
                    self._note_guessable(spelling, Guessable(name, part))

    def learn_after_name(self, name: str, value: str) -> None:
        """Hide this value only where it follows this name."""
        if not is_placeholder(value):
            self.learned += 1
            self._named.add(name, value, self._mark_for(name, value))
            spelling = value.encode(errors="surrogatepass")
            self._note_guessable(spelling, Guessable(name, value, only_after_name=True))

    def _note_guessable(self, spelling: bytes, secret: Guessable) -> None:
        self._guessable[spelling] = self._guessable.get(spelling, frozenset()) | {secret}

    def _mark_for(self, name: str, value: str) -> bytes:
        # A name from a file can itself be a key.
        named = mark(name)
        if value in name or self.for_guest.find_all(named):
            named = mark("secret")
        self._pass_over(named)
        return named

    def _pass_over(self, own_mark: bytes) -> None:
        """So that a second redaction changes nothing."""
        self._known.add(own_mark, None)
        self._unguessable.add(own_mark, None)


class Stream:
    """Masks a text that comes in pieces. It belongs to one thread at a time.

    However the text is split, what comes out joins up to what `redact` makes of the whole.
    """

    def __init__(self, finders: tuple[Finder, ...]) -> None:
        self._finders = finders
        self._passes: list[_Pass] = []

    def feed(self, text: str) -> str:
        """All that is safe to show so far. What may be the start of a secret is held back."""
        return self._run(text, last=False)

    def finish(self, text: str = "") -> str:
        """The rest. The stream can then take another text."""
        rest, self._passes = self._run(text, last=True), []
        return rest

    def _run(self, text: str, *, last: bool) -> str:
        data = text.encode(errors="surrogatepass")
        self._passes = self._passes or [_Pass() for _ in self._finders]
        for each, finder in zip(self._passes, self._finders, strict=True):
            data = each.run(finder, data, last)
        return data.decode(errors="surrogatepass")


class _Pass:
    """One finder's way through the text."""

    def __init__(self) -> None:
        self._behind = self._held = b""
        self._json = JsonGuard()

    def run(self, finder: Finder, more: bytes, last: bool) -> bytes:
        if not more and not last:
            return b""
        text, out = self._behind + self._held + more, []
        at = len(self._behind)
        settled = len(text) if last else finder.unsettled(text, at)
        while at < settled and (found := finder.find(text, at)) and found.begins < settled:
            out.append(self._json.skip(text[at : found.start if found.mark else found.end]))
            if found.mark:
                out.append(self._json.mask(text, found.start, found.end, found.mark))
            at = found.end
        end = max(at, settled)
        out.append(text[at:] if last else self._json.skip(text[at:end]))
        self._behind, self._held = text[max(0, end - _LOOK_BEHIND) : end], text[end:]
        return b"".join(out)
