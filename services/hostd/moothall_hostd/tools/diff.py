"""The whole of a change to a file, as a unified diff."""

import difflib
import io
from collections.abc import Iterator

_CONTEXT = 3
# Finding the least change takes time in the square of the lines, or worse.
_MAX_COMPARED_LINES = 2000


def unified_diff(name: str, before: bytes | None, after: bytes) -> str:
    old, new = (io.BytesIO(content).readlines() for content in (before or b"", after))
    head = _alike(old, new)
    tail = _alike(old[head:][::-1], new[head:][::-1])
    skipped, trimmed = max(head - _CONTEXT, 0), max(tail - _CONTEXT, 0)
    old, new = old[skipped : len(old) - trimmed], new[skipped : len(new) - trimmed]

    lines = [f"--- {'/dev/null' if before is None else f'a/{name}'}\n", f"+++ b/{name}\n"]
    if max(len(old), len(new)) <= _MAX_COMPARED_LINES:
        hunks = list(difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT))
    else:
        hunks = [[("replace", 0, len(old), 0, len(new))]]
    for hunk in hunks:
        old_span = _span(skipped + hunk[0][1], skipped + hunk[-1][2])
        new_span = _span(skipped + hunk[0][3], skipped + hunk[-1][4])
        lines.append(f"@@ -{old_span} +{new_span} @@\n")
        for tag, old_from, old_to, new_from, new_to in hunk:
            lines += _marked(" " if tag == "equal" else "-", old[old_from:old_to])
            if tag != "equal":
                lines += _marked("+", new[new_from:new_to])
    return "".join(lines)


def _alike(old: list[bytes], new: list[bytes]) -> int:
    """How many lines the two start with in common."""
    differing = (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _span(start: int, end: int) -> str:
    return f"{start + 1 if end > start else start},{end - start}"


def _marked(mark: str, lines: list[bytes]) -> Iterator[str]:
    for line in lines:
        ending = "" if line.endswith(b"\n") else "\n\\ No newline at end of file\n"
        yield mark + line.decode(errors="backslashreplace") + ending
