"""Changes as the room is shown them: a list of files, and redacted diffs in pages."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from io import BytesIO
from typing import NamedTuple

from moothall.errors import NotFound
from moothall.v1 import undo_pb2 as undo
from moothall.v1.thread_pb2 import DiffFile, LeftOut, Patch
from moothall_hostd.copies.masks import CopyMasks
from moothall_hostd.copies.store import EMPTY_TREE, ObjectStore
from moothall_hostd.redaction.redacted_file import redacted
from moothall_hostd.redaction.redactor import Masker
from moothall_hostd.utf16 import utf16_to_utf8
from moothall_hostd.workspace.diff import unified_diff
from moothall_hostd.workspace.git_objects import Change, split
from moothall_hostd.workspace.undo.report import git_header, renames, shown

PAGE_BYTES = 192 << 10
_MAX_LEFT_OUT = 100
_LINE_CHARACTERS = 16_000
_REMEMBERED_DIFFS = 32


class FileDiff(NamedTuple):
    """One entry of a diff: a change to one file, or a file that was moved as it was."""

    path: str
    before: str
    after: str
    old_path: str = ""

    @property
    def changes(self) -> list[Change]:
        if self.old_path:
            return [Change(self.old_path, self.before, ""), Change(self.path, "", self.after)]
        return [Change(self.path, self.before, self.after)]


def file_diffs(changes: Sequence[Change]) -> list[FileDiff]:
    sources = renames(changes)
    moved = set(sources.values())
    return [
        FileDiff(path, after, after, sources[path])
        if path in sources
        else FileDiff(path, before, after)
        for path, before, after in changes
        if path not in moved
    ]


def describe(store: ObjectStore, diffs: Sequence[FileDiff]) -> list[DiffFile]:
    counts = _line_counts(store, [each.changes[0] for each in diffs if not each.old_path])
    files = []
    for path, before, after, old_path in diffs:
        kind = undo.CHANGE_KIND_MODIFIED if before else undo.CHANGE_KIND_CREATED
        kind = kind if after else undo.CHANGE_KIND_DELETED
        kind = undo.CHANGE_KIND_RENAMED if old_path else kind
        file = DiffFile(path=shown(path), kind=kind, old_path=shown(old_path))
        file.lines_added, file.lines_removed = counts.get(path, (0, 0))
        files.append(file)
    return files


def left_out(reasons: Mapping[str, str]) -> list[LeftOut]:
    """The first hundred. Ignored paths come last, as most of them are build output."""
    paths = sorted(reasons, key=lambda path: (reasons[path] in ("ignored", "generated"), path))
    return [LeftOut(path=shown(path), reason=reasons[path]) for path in paths[:_MAX_LEFT_OUT]]


class Pager:
    """Cuts diffs into pages. It remembers where pages start, so each costs only its own files."""

    def __init__(self, store: ObjectStore) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._starts: dict[int, dict[int, tuple[int, int]]] = {}
        """For a diff and a page's number: a place in its files, and a line of that file's patch."""
        self._latest: tuple[object, list[str]] = None, []
        """The lines of the last patch that was made. The next page is likely to go on in it."""

    def page(
        self, diffs: Sequence[FileDiff], masks: CopyMasks, number: int
    ) -> tuple[list[Patch], bool]:
        """The page's patches, and whether there is another."""
        with self._lock:
            key = hash((masks, *diffs))
            starts = self._starts[key] = self._starts.pop(key, {0: (0, 0)})
            if len(self._starts) > _REMEMBERED_DIFFS:
                del self._starts[next(iter(self._starts))]
        at, size, lines = min(number, len(starts) - 1), 0, dict[str, list[str]]()
        for place, path, line in self._lines(diffs, masks, *starts[at]):
            cost = len(line.encode()) + (0 if path in lines else len(path.encode()))
            if lines and size + cost > PAGE_BYTES:
                starts[at + 1] = place
                if at == number:
                    return _patches(lines), True
                at, size, lines = at + 1, 0, {}
            lines.setdefault(path, []).append(line)
            size += cost
        if at < number:
            raise NotFound(f"The diff's last page is {at}, counting from 0.")
        return _patches(lines), False

    def _lines(
        self, diffs: Sequence[FileDiff], masks: CopyMasks, first_file: int, first_line: int
    ) -> Iterator[tuple[tuple[int, int], str, str]]:
        for place, path, lines in self._patches_from(first_file, diffs, masks):
            for number in range(first_line if place == first_file else 0, len(lines)):
                yield (place, number), path, lines[number]

    def _patches_from(
        self, first: int, diffs: Sequence[FileDiff], masks: CopyMasks
    ) -> Iterator[tuple[int, str, list[str]]]:
        """Each file's place, its name and the lines of its patch."""
        # A command can put a secret in a name.
        redact = masks.for_typed_text.redact
        key, lines = self._latest
        if diffs[first:] and key == _key(diffs[first], masks):
            yield first, redact(shown(diffs[first].path)), lines
            first += 1
        sides = (side for each in diffs[first:] for side in (each.before, each.after))
        with closing(self._store.contents(sides)) as contents:
            for place, diff in enumerate(diffs[first:], first):
                key = _key(diff, masks)
                hunks = _hunks(diff, next(contents), next(contents), masks.for_file(diff.path))
                lines = list(
                    _short_lines(
                        redact(
                            git_header(Change(diff.path, diff.before, diff.after), diff.old_path)
                        )
                        + hunks
                    )
                )
                self._latest = key, lines
                yield place, redact(shown(diff.path)), lines


def _key(diff: FileDiff, masks: CopyMasks) -> object:
    """All that a patch depends on."""
    return diff, masks.for_file(diff.path), masks.redactor.learned


def _hunks(diff: FileDiff, old: bytes, new: bytes, masker: Masker) -> str:
    if old == new:
        return ""
    name = masker.redact(shown(diff.path))
    old, new = utf16_to_utf8(old), utf16_to_utf8(new)
    if b"\0" in old or b"\0" in new:
        return f"Binary files a/{name} and b/{name} differ\n"
    # Whole, since a hunk from the middle of a key would not be recognised.
    old, new = (b"".join(redacted(BytesIO(x), masker)) for x in (old, new))
    if old == new:
        return "The files differ only in their encoding, or in a secret that is not shown\n"
    hunks = unified_diff(name, old if diff.before else None, new)
    return hunks if diff.after else hunks.replace(f"\n+++ b/{name}\n", "\n+++ /dev/null\n", 1)


def _line_counts(store: ObjectStore, changes: Sequence[Change]) -> dict[str, tuple[int, int]]:
    """Lines added and removed. A binary file has none."""
    if not changes:
        return {}
    with store.in_use():
        before = store.with_changes(EMPTY_TREE, [change.reversed() for change in changes])
        after = store.with_changes(EMPTY_TREE, changes)
        listed = split(store.git("diff-tree", "-r", "-z", "--numstat", before, after))
    rows = (line.split("\t", 2) for line in listed)
    return {path: (int(added), int(removed)) for added, removed, path in rows if added != "-"}


def _short_lines(patch: str) -> Iterator[str]:
    """A line too long for a page goes on in lines that start with a backslash."""
    for line in patch.split("\n")[:-1]:
        yield f"{line[:_LINE_CHARACTERS]}\n"
        for start in range(_LINE_CHARACTERS, len(line), _LINE_CHARACTERS):
            yield f"\\ The line goes on: {line[start : start + _LINE_CHARACTERS]}\n"


def _patches(lines: Mapping[str, list[str]]) -> list[Patch]:
    return [Patch(path=path, diff="".join(each)) for path, each in lines.items()]
