"""`write` and `edit`. A file keeps its encoding, its line ends and what the model cannot see."""

import codecs
import os
import stat
from collections import Counter
from pathlib import Path

from moothall_hostd.errors import ToolError
from moothall_hostd.policy.actions import Write
from moothall_hostd.redaction.finders.finder import MARK, Found
from moothall_hostd.redaction.redacted_file import blanked, masked
from moothall_hostd.redaction.redactor import Masker
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.tools.files.file_change import file_change
from moothall_hostd.tools.files.line_endings import ending_at, with_endings, with_lf
from moothall_hostd.tools.files.spelling import find_path
from moothall_hostd.tools.files.text_file import (
    MAX_FILE_BYTES,
    encoded_like,
    is_valid_text,
    open_file,
)
from moothall_hostd.tools.plan import Permit, Plan, Result, StalePlan
from moothall_hostd.tools.seen import Version, Written, seen_whole
from moothall_hostd.utf16 import utf16_codec, utf16_to_utf8
from moothall_hostd.workspace.diff import unified_diff
from moothall_hostd.workspace.private.files import is_within
from moothall_hostd.workspace.replace import FileChanged, FileWrite, replace_file

MAX_DIFF_BYTES = 512 << 10
"""Of the diff on a card, which is never cut."""
_TESTS_GUESSES = "A password is masked in this file, so new text in it could test guesses at it."


def write(context: ToolContext, path: str, content: str) -> Plan:
    if path.endswith("/"):
        raise ToolError(f"{path} names a folder. Give a file, and its folders are made too.")
    real = find_path(context.workspace, path, writing=True)
    before, new_text = _contents(real), content.encode()
    text = before and utf16_to_utf8(before)
    if before and text and text != codecs.BOM_UTF8:
        _check_replaceable(context, path, real, before)
    # `read` shows neither a BOM nor line ends, so the model cannot have meant to change them.
    if text and b"\r" not in new_text:
        usual_ending = b"\r\n" if 2 * text.count(b"\r\n") > text.count(b"\n") else b"\n"
        new_text = with_endings(new_text, text, usual_ending)
    change = FileWrite(real, before, encoded_like(before or b"", new_text))
    diff = reviewable_diff(context.workspace.show(real), text, utf16_to_utf8(change.content))
    return _plan(context, path, change, diff, is_edit=False)


def edit(context: ToolContext, path: str, old: str, new: str) -> Plan:
    real = find_path(context.workspace, path, writing=True)
    before = _contents(real)
    if before is None:
        raise ToolError(f"{path} does not exist. Use write to make it.")
    is_legacy = not is_valid_text(before)
    if is_legacy and not (old + new).isascii():
        raise _not_utf8(path, "Only ASCII text can be matched or added in it.")
    text, masker = utf16_to_utf8(before), context.masker_for(real)
    secrets = masker.find_all(text)
    start, end = _find(blanked(text, secrets), old, path)
    # In Shift-JIS, GBK and Big5, any byte from "0" up can be the second of a character.
    if is_legacy and not text[:start][-1:].isascii() and old[0] >= "0":
        raise _not_utf8(path, "`old` may start in the middle of a character. Start it elsewhere.")
    replacement = with_endings(new.encode(), text[start:end], ending_at(text, start))
    new_text = text[:start] + replacement + text[end:]
    # Only the file's own secrets are masked here. Masking the new text would confirm a guess.
    moved = [
        _moved(each, len(new_text) - len(text) if each.start >= end else 0) for each in secrets
    ]
    _check_still_hidden(moved, new_text, masker, path)
    name = context.workspace.show(real)
    diff = reviewable_diff(name, masked(text, secrets), masked(new_text, moved))
    change = FileWrite(real, before, encoded_like(before, new_text))
    return _plan(context, path, change, diff, is_edit=True)


def _check_replaceable(context: ToolContext, path: str, real: Path, before: bytes) -> None:
    """A write must not drop anything that the model has not been shown."""
    if not is_valid_text(before):
        raise _not_utf8(path, "A write would lose characters that read cannot show. Use edit.")
    # Even if the new content has the same secret: otherwise the answer would confirm a guess.
    if context.masker_for(real).find_all(utf16_to_utf8(before)):
        raise ToolError(
            f"Nothing changed: {path} has a [redacted:...] mark that stands for a secret, and a "
            "write would lose the real value. Edit around it."
        )
    if Version.of(context.workspace.show(real), before) not in seen_whole(context.sightings):
        raise ToolError(
            f"Nothing changed: you have not seen all of {path} as it is now. Use edit, or read "
            "it again to its end and write in a later turn. If read cuts a line short, use edit."
        )


def _moved(secret: Found, by: int) -> Found:
    return secret._replace(start=secret.start + by, end=secret.end + by)


def _check_still_hidden(secrets: list[Found], text: bytes, masker: Masker, path: str) -> None:
    """Some secrets are known only by a label, such as `Bearer`, which an edit could take away."""
    hidden = blanked(text, masker.find_all(text)) if secrets else text
    if any(any(hidden[each.start : each.end]) for each in secrets):
        raise ToolError(
            f"Nothing changed: after this edit, a secret in {path} would no longer be hidden. "
            "Keep the text that marks it as one, or ask the host to make the change."
        )


def _not_utf8(path: str, advice: str) -> ToolError:
    return ToolError(
        f"Nothing changed: {path} is not UTF-8, but in an encoding such as Windows-1252 or "
        f"Shift-JIS. {advice}"
    )


def _find(content: bytes, old: str, path: str) -> tuple[int, int]:
    """Where `old` is, whichever line ends it and the file have."""
    plain, wanted = with_lf(content), with_lf(old.encode())
    start = -1 if "\0" in old else plain.find(wanted)
    if start < 0 and (mark := MARK.search(old)):
        raise ToolError(f"{mark[0]} stands for a secret that is in {path}. Edit around it.")
    if start < 0:
        raise ToolError(f"`old` is not in {path}, so nothing changed. Read the file again.")
    if plain.find(wanted, start + 1) >= 0:
        raise ToolError(f"`old` is in {path} more than once, so nothing changed. Give more of it.")

    def in_content(offset: int) -> int:
        line_ends = plain.count(b"\n", 0, offset)
        line_start = len(content) - len(content.split(b"\n", line_ends)[-1])
        return line_start + offset - (plain.rfind(b"\n", 0, offset) + 1)

    return in_content(start), in_content(start + len(wanted))


def _contents(real: Path) -> bytes | None:
    try:
        with open_file(real) as file:
            content = file.read(MAX_FILE_BYTES + 1)
            if not os.fstat(file.fileno()).st_mode & stat.S_IWUSR:
                raise ToolError(f"{real.name} is read-only, so nothing changed.")
    except FileNotFoundError:
        return None
    if len(content) > MAX_FILE_BYTES:
        raise ToolError(f"{real.name} is over {MAX_FILE_BYTES >> 20} MiB, too large to change.")
    if utf16_codec(content) and not is_valid_text(content):
        raise ToolError(f"{real.name} starts as UTF-16, but is damaged, so nothing changed.")
    return content


def _plan(context: ToolContext, path: str, change: FileWrite, diff: str, *, is_edit: bool) -> Plan:
    workspace, (real, before, after) = context.workspace, change
    name = workspace.show(real)
    if after == before:
        raise ToolError(f"{name} already reads so. Nothing needs to change.")
    edit_of = Version.of(name, before) if is_edit and before else None
    # A private file counts as masked whole, or its hashes would confirm a guess at the rest.
    is_hidden = is_edit and is_within(name, context.scan.latest.private)
    told = (b"", b"") if is_hidden else (before, after)
    masker, question = context.masker_for(real), ""
    if context.masks and context.masks.could_test_guesses(name, utf16_to_utf8(before or b"")):
        question = _TESTS_GUESSES
    elif context.masks:
        masker = context.masks.for_typed_text
    result = Result(
        f"{'Made' if before is None else 'Changed'} {name}.",
        # An edit's diff would show the room lines around it that nobody had read.
        change=file_change(name, *told, masker, with_diff=not is_edit),
        sighting=Written(Version.of(name, after), edit_of),
    )

    def is_current() -> bool:
        return find_path(workspace, path, writing=True) == real and _contents(real) == before

    async def run(_: Permit) -> Result:
        # Nothing here awaits, so an abort cannot fall between the write and its record.
        try:
            replace_file(real, before, after, root=workspace.root)
        except FileChanged:
            raise StalePlan from None
        return result

    action = Write(name, diff, root=str(workspace.origin), always_asks=question)
    return Plan(action, run, is_current, write=change)


def reviewable_diff(name: str, before: bytes | None, after: bytes) -> str:
    had, has = (Counter(MARK.findall(x.decode(errors="replace"))) for x in (before or b"", after))
    if has - had:
        raise ToolError(
            f"Nothing changed: a [redacted:...] mark stands for a secret, and writing it to {name} "
            "would lose the real value. Edit around it."
        )
    diff = unified_diff(name, before, after)
    if len(diff.encode()) > MAX_DIFF_BYTES:
        raise ToolError("The change is too large for the host to review. Make it in parts.")
    return diff
