"""Whether the model has seen the whole of a file, which it must have before `write` replaces it."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Version:
    """One file with one content."""

    name: str
    """As the room is shown it, so a thread's copy has the same as the workspace."""
    digest: bytes

    @classmethod
    def of(cls, name: str, content: bytes) -> "Version":
        return cls(name, hashlib.sha256(content).digest())


@dataclass(frozen=True)
class PageRead:
    """A `read` showed these lines exactly as they are. Lines count from 1."""

    version: Version
    lines: range
    is_last: bool


@dataclass(frozen=True)
class Written:
    """The model made this version: all of it, or by an edit of another."""

    version: Version
    edit_of: Version | None = None


Sighting = PageRead | Written
"""What one tool call let the model know of a file's content."""


def seen_whole(sightings: Iterable[Sighting]) -> set[Version]:
    """The versions whose every line the model knows. The sightings come oldest first."""
    whole: set[Version] = set()
    pages: defaultdict[Version, list[PageRead]] = defaultdict(list)
    edits: list[Written] = []
    for sighting in sightings:
        if isinstance(sighting, PageRead):
            pages[sighting.version].append(sighting)
        elif sighting.edit_of:
            edits.append(sighting)
        else:
            whole.add(sighting.version)
    whole.update(version for version in pages if _cover_the_file(pages[version]))
    for edit in edits:
        if edit.edit_of in whole:
            whole.add(edit.version)
    return whole


def _cover_the_file(pages: list[PageRead]) -> bool:
    next_line = 1
    for page in sorted(pages, key=lambda page: page.lines.start):
        if page.lines.start > next_line:
            return False
        if page.is_last:
            return True
        next_line = max(next_line, page.lines.stop)
    return False
