"""Which secrets are masked in a copy, where a guest writes files and runs commands with no card.

A mask in a guest's text would confirm a guess. So a secret that could be guessed is masked only if
the copy was given it, and never in a file that holds none and that the file tools have written.
"""

import threading
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from pathlib import Path

from moothall_hostd.copies import disk
from moothall_hostd.copies.store import ObjectStore
from moothall_hostd.redaction.redactor import Guessable, Masker, Redactor
from moothall_hostd.utf16 import utf16_to_utf8

Holders = dict[str, set[Guessable]]
"""The guessable secrets in each of the host's files that has any."""

_BINARY_TEST_BYTES = 8000


class SecretSearch:
    """Finds guessable secrets in the host's files. It reads each version of a file once."""

    def __init__(self, store: ObjectStore, workspace: Path, redactor: Redactor) -> None:
        self.redactor = redactor
        self._store, self._workspace = store, workspace
        self._lock = threading.Lock()
        self._spellings: list[bytes] = []
        self._by_tree: dict[str, Holders] = {}
        self._by_version: dict[str, set[Guessable]] = {}

    def in_tree(self, tree: str) -> Holders:
        with self._lock:
            if not self._has_anything_to_find():
                return {}
            if tree not in self._by_tree:
                sides = self._likely_files(tree)
                unread = [*{*sides.values()} - self._by_version.keys()]
                with closing(self._store.contents(unread)) as contents:
                    self._by_version.update(zip(unread, map(self._find, contents), strict=True))
                self._by_tree[tree] = self._holders(sides)
            return self._by_tree[tree]

    def in_workspace(self, stamps: Mapping[str, str]) -> Holders:
        """For ignored files, by their paths and stamps."""
        with self._lock:
            if not self._has_anything_to_find():
                return {}
            versions = {path: f"{stamp} {path}" for path, stamp in stamps.items()}
            for path, version in versions.items():
                if version not in self._by_version:
                    file = disk.read(self._workspace / path, disk.MAX_RECORDED_BYTES)
                    self._by_version[version] = self._find(file[1]) if file else set()
            return self._holders(versions)

    def _has_anything_to_find(self) -> bool:
        """What was found before counts only if the redactor has learned nothing since."""
        if (spellings := self.redactor.guessable_spellings()) != self._spellings:
            self._spellings, self._by_tree, self._by_version = spellings, {}, {}
        return bool(spellings)

    def _likely_files(self, tree: str) -> dict[str, str]:
        """Git's search is far quicker than the redactor's, but cannot read UTF-16."""
        lines = (max(x.replace(b"\0", b"\n").split(b"\n"), key=len) for x in self._spellings)
        paths = self._store.files_holding(tree, {*lines, BOM_UTF16_LE, BOM_UTF16_BE})
        files = self._store.files(tree) if paths else {}
        return {path: files[path] for path in paths}

    def _find(self, content: bytes) -> set[Guessable]:
        text = utf16_to_utf8(content)
        return set() if b"\0" in text[:_BINARY_TEST_BYTES] else self.redactor.guessable_in(text)

    def _holders(self, versions: Mapping[str, str]) -> Holders:
        return {path: found for path, x in versions.items() if (found := self._by_version[x])}


class CopyMasks:
    """The maskers of one copy. `Copy.masks` keeps them up to date."""

    def __init__(self, redactor: Redactor, spelled: Callable[[str], str]) -> None:
        """`spelled` gives the same for all the paths that the copy's disk takes for one."""
        self.redactor, self._spelled = redactor, spelled
        self._given: set[Guessable] = set()
        self._holders: set[str] = set()
        self._typed: set[str] = set()
        self._lent: set[str] = set()
        self.for_commands = redactor.for_model
        """A command could as well print these secrets encoded, so a guess gains it nothing."""
        self.for_typed_text = redactor.for_model

    def for_file(self, path: str) -> Masker:
        if (name := self._spelled(path)) in self._lent:
            return self.redactor
        is_typed = name in self._typed and name not in self._holders
        return self.for_typed_text if is_typed else self.for_commands

    def could_test_guesses(self, path: str, text: bytes) -> bool:
        """Whether the file, which holds this text, must stay masked after a file tool writes it."""
        if self._spelled(path) in self._holders:
            return True
        masker = self.for_file(path)
        return masker is not self.for_typed_text and bool(
            self._given & self.redactor.guessable_in(text)
        )

    def update(self, given: Holders, typed: Collection[str], lent: Collection[str]) -> None:
        """What was `given` stays masked, since a command may have copied it.

        `lent` are the private files that a card has opened to one call of a file tool.
        """
        self._holders |= {*map(self._spelled, given)}
        self._typed, self._lent = {*map(self._spelled, typed)}, {*map(self._spelled, lent)}
        if (secrets := self._given.union(*given.values())) != self._given:
            self._given, self.for_commands = secrets, self.redactor.for_model_and(secrets)
