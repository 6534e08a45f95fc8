"""Why a file in a proposal deserves a close look, and what its diff cannot show. It all blocks."""

import os
import re
import unicodedata
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path, PurePath

from moothall_hostd.copies.masks import CopyMasks
from moothall_hostd.policy.protected import folded
from moothall_hostd.proposals.edits import Edit
from moothall_hostd.proposals.obeyed_files import ObeyedFiles
from moothall_hostd.redaction.redacted_file import secrets_in
from moothall_hostd.redaction.redactor import Masker
from moothall_hostd.tools.plan import first_few
from moothall_hostd.utf16 import utf16_to_utf8
from moothall_hostd.workspace.git_objects import EXECUTABLE, LINK
from moothall_hostd.workspace.host_paths import real
from moothall_hostd.workspace.ignored import folders_of
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.undo.report import shown

LONG_LINE_BYTES = 2000
_TARGET_CHARACTERS = 120
_BINARY = "binary"
_INVISIBLE = "invisible characters"
_MASKED = "masked text"
_LONG_LINE = "a very long line"
_CASE = "another name differs only in case"
_ALPHABETS = "its name mixes alphabets"
_LEADS_OUT = "it leads out of the project's open files"
_WARNINGS = {
    _BINARY: "The diff cannot show the exact bytes of {}.",
    _INVISIBLE: "New lines in {} hold characters that are invisible or that reorder text.",
    _MASKED: "The diff of {} masks text that looks like a secret, and the file would get the real "
    "text. To read it first, make a branch.",
    _LONG_LINE: "A new line in {} is so long that a reader may miss its end.",
    _CASE: "On some disks, {} would be the same file as another.",
    _ALPHABETS: "The name of {} may imitate another, as it mixes alphabets.",
    _LEADS_OUT: "The link {} leads outside the workspace, or to a protected path.",
}
_PLAIN = b"\t\n\f" + bytes(range(ord(" "), ord("~") + 1))
_UNSEEN_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})
# Blank letters, and selectors that can spell a message. One selector after an emoji is usual.
_UNSEEN_OTHERS = re.compile(
    "[\u034f\u115f\u1160\u3164\uffa0\U000e0100-\U000e01ef]|[\ufe00-\ufe0f]{2}"
)


def find_marks(
    edits: Sequence[Edit], workspace: Workspace, masks: CopyMasks
) -> dict[str, list[str]]:
    """By path. `masks` are those that the diff is shown through."""
    obeyed, twins = ObeyedFiles(workspace), _case_twins(edits, workspace.root)
    marks = {}
    for edit in edits:
        found, masker = obeyed.marks_for(edit), masks.for_file(edit.path)
        found += [*_of_kind(edit, workspace, masker), *_of_content(edit, masker)]
        if edit.path in twins:
            found.append(_CASE)
        if not edit.before and _mixes_alphabets(edit.path):
            found.append(_ALPHABETS)
        marks[edit.path] = found
    return marks


def warnings_for(marks: Mapping[str, list[str]]) -> list[str]:
    """For the marks that mean that the diff is not the whole story."""
    return [
        warning.format(first_few(paths))
        for mark, warning in _WARNINGS.items()
        if (paths := [path for path in marks if mark in marks[path]])
    ]


def _of_kind(edit: Edit, workspace: Workspace, masker: Masker) -> Iterator[str]:
    before, after = edit.before, edit.after
    if after and after.mode == LINK:
        target = os.fsdecode(after.content)
        told = masker.redact(shown(target))
        yield f"a link to {told[:_TARGET_CHARACTERS]}{'...' * (len(told) > _TARGET_CHARACTERS)}"
        reached = real((workspace.root / edit.path).parent / target)
        is_inside = reached.is_relative_to(workspace.root)
        # The name before a ".." may be a link that the proposal has yet to make.
        is_uncertain = ".." in dropwhile(lambda name: name == "..", PurePath(target).parts)
        if is_uncertain or not is_inside or workspace.closed_paths()(workspace.show(reached)):
            yield _LEADS_OUT
    elif before and before.mode == LINK:
        yield "it was a link"
    if after and after.mode == EXECUTABLE and not (before and before.mode == EXECUTABLE):
        yield "a new executable"


def _of_content(edit: Edit, masker: Masker) -> Iterator[str]:
    old, new = (file.content if file else b"" for file in (edit.before, edit.after))
    if any(b"\0" in content or utf16_to_utf8(content) != content for content in (old, new)):
        yield _BINARY
        return
    added = _lines(new) - _lines(old)
    # A CR among LF line ends is not shown, and can undo a shell's backslash.
    if _has_invisible(added) or (_mixes_line_ends(new) and not _mixes_line_ends(old)):
        yield _INVISIBLE
    if max(map(len, added), default=0) > LONG_LINE_BYTES:
        yield _LONG_LINE
    if (hidden := secrets_in(new, masker)) and hidden != secrets_in(old, masker):
        yield _MASKED


def _lines(content: bytes) -> set[bytes]:
    return set(content.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n").split(b"\n"))


def _mixes_line_ends(content: bytes) -> bool:
    return 0 < content.count(b"\r\n") < content.count(b"\n")


def _has_invisible(lines: Iterable[bytes]) -> bool:
    """Bytes that are not UTF-8 count too, since other programs may read them otherwise."""
    unusual = set[str]()
    for line in lines:
        if line.translate(None, _PLAIN):
            unusual.update(text := line.decode(errors="surrogateescape"))
            if _UNSEEN_OTHERS.search(text):
                return True
    unusual -= set(_PLAIN.decode())
    return not _UNSEEN_CATEGORIES.isdisjoint(map(unicodedata.category, unusual))


def _mixes_alphabets(path: str) -> bool:
    for name in path.split("/"):
        for word in re.findall(r"[^\W\d_]+", name):
            alphabets = {unicodedata.name(letter, "").partition(" ")[0] for letter in word}
            if "LATIN" in alphabets and alphabets & {"CYRILLIC", "GREEK"}:
                return True
    return False


def _case_twins(edits: Sequence[Edit], root: Path) -> set[str]:
    """The new files with a name on their path that a forgiving disk takes for another."""
    created = [edit.path for edit in edits if not edit.before]
    steps = {path: [x[:-1] for x in folders_of(f"{path}/")] for path in created}
    names = {step for each in steps.values() for step in each}
    for folder in {name[: name.rfind("/") + 1] for name in names}:
        with suppress(OSError):
            names.update(folder + entry.name for entry in (root / folder).iterdir())
    spellings = defaultdict(set)
    for name in names - {edit.path for edit in edits if not edit.after}:
        spellings[folded(name)].add(name)
    return {path for path in created if any(len(spellings[folded(x)]) > 1 for x in steps[path])}
