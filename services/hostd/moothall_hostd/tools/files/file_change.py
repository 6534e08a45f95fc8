"""What everyone in the room is told of a file that `write` or `edit` has changed."""

import hashlib
from io import BytesIO

from moothall.v1 import events_pb2 as ev
from moothall_hostd.redaction.redacted_file import redacted
from moothall_hostd.redaction.redactor import Masker
from moothall_hostd.tools.files.text_file import encoded_like
from moothall_hostd.utf16 import utf16_to_utf8
from moothall_hostd.workspace.diff import unified_diff

MAX_DIFF_CHARACTERS = 30_000


def file_change(
    name: str, before: bytes | None, after: bytes, masker: Masker, *, with_diff: bool
) -> ev.FileChange:
    """Both sides are masked whole first, as a hunk from the middle of a key is not recognised.

    The hashes are of the masked content too. A guest can read all the rest of the file, so a hash
    of the real content would let them test guesses at the secret offline.
    """
    after = _without_secrets(after, masker)
    change = ev.FileChange(path=name, after=hashlib.sha256(after).hexdigest())
    if before is None:
        return change
    before = _without_secrets(before, masker)
    change.before = hashlib.sha256(before).hexdigest()
    if with_diff:
        change.diff = _cut(unified_diff(name, utf16_to_utf8(before), utf16_to_utf8(after)))
    return change


def _without_secrets(content: bytes, masker: Masker) -> bytes:
    return encoded_like(content, b"".join(redacted(BytesIO(utf16_to_utf8(content)), masker)))


def _cut(diff: str) -> str:
    if len(diff) <= MAX_DIFF_CHARACTERS:
        return diff
    whole_lines = diff[:MAX_DIFF_CHARACTERS].rpartition("\n")[0]
    return f"{whole_lines}\n[The rest of the diff is cut.]\n"
