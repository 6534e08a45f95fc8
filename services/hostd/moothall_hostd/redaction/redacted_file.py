"""A file as the file tools see it: with its secrets hidden before anything is cut or matched.

Redacting only their results would not do. A page can start in the middle of a key, and whether a
pattern matches can spell a secret out a letter at a time.
"""

from collections.abc import Iterator
from io import BytesIO
from itertools import starmap
from typing import BinaryIO

from moothall_hostd.redaction.finders.finder import LONGEST, Found
from moothall_hostd.redaction.redactor import Masker

_CHUNK_BYTES = 256 << 10


def redacted(file: BinaryIO, masker: Masker) -> Iterator[bytes]:
    """In pieces, with a mark for each secret. Every line keeps its number."""
    return starmap(masked, _pieces(file, masker))


def secrets_in(content: bytes, masker: Masker) -> list[bytes]:
    """What `redacted` would hide."""
    pieces = _pieces(BytesIO(content), masker)
    return [text[found.start : found.end] for text, secrets in pieces for found in secrets]


def _pieces(file: BinaryIO, masker: Masker) -> Iterator[tuple[bytes, list[Found]]]:
    """A search holds the interpreter, so one of a whole large file would stall the event loop."""
    text, following, is_last = b"", file.read(_CHUNK_BYTES), False
    while not is_last:
        text, following = text + following, file.read(_CHUNK_BYTES)
        is_last = not following
        settled = len(text) if is_last else len(text) - 2 * LONGEST
        secrets = [found for found in masker.find_all(text) if found.begins < settled]
        end = max(secrets[-1].end if secrets else 0, settled)
        yield text[:end], secrets
        text = text[end:]


def masked(content: bytes, secrets: list[Found]) -> bytes:
    """With a mark in place of each of these secrets. Every line keeps its number."""
    pieces, at = [], 0
    for found in secrets:
        assert found.mark
        pieces += [content[at : found.start], found.mark]
        pieces.append(b"\n" * content.count(b"\n", found.start, found.end))
        at = found.end
    return b"".join([*pieces, content[at:]])


def blanked(content: bytes, secrets: list[Found]) -> bytes:
    """Of the same length, with NULs in place of each secret."""
    copy = bytearray(content)
    for found in secrets:
        copy[found.start : found.end] = bytes(found.end - found.start)
    return bytes(copy)
