"""The whole of a change to a file, as a unified diff."""

import difflib
import io
from collections import Counter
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
    is_small = max(len(old), len(new)) <= _MAX_COMPARED_LINES
    matcher = difflib.SequenceMatcher(None, old, new) if is_small else _ByUniqueLines(old, new)
    for hunk in matcher.get_grouped_opcodes(_CONTEXT):
        old_span = _span(skipped + hunk[0][1], skipped + hunk[-1][2])
        new_span = _span(skipped + hunk[0][3], skipped + hunk[-1][4])
        lines.append(f"@@ -{old_span} +{new_span} @@\n")
        for tag, old_from, old_to, new_from, new_to in hunk:
            lines += _marked(" " if tag == "equal" else "-", old[old_from:old_to])
            if tag != "equal":
                lines += _marked("+", new[new_from:new_to])
    return "".join(lines)


class _ByUniqueLines(difflib.SequenceMatcher[bytes]):
    """One pass, which finds its place again at each line that both sides have just once."""

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, [], [])
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        old, new, blocks = self._old, self._new, []
        in_old, in_new = Counter(old), Counter(new)
        places = {line: n for n, line in enumerate(new) if in_old[line] == in_new[line] == 1}
        old_end = new_end = 0
        for anchor, line in enumerate(old):
            if anchor < old_end or (b := places.get(line, -1)) < new_end:
                continue
            a, size = anchor, 0
            while a > old_end and b > new_end and old[a - 1] == new[b - 1]:
                a, b = a - 1, b - 1
            while a + size < len(old) and b + size < len(new) and old[a + size] == new[b + size]:
                size += 1
            blocks.append(difflib.Match(a, b, size))
            old_end, new_end = a + size, b + size
        return [*blocks, difflib.Match(len(old), len(new), 0)]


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
