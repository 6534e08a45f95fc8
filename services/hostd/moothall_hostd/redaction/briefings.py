"""Redacts and caps a briefing. Both rooms do it, since neither trusts the other."""

from moothall.v1.events_pb2 import Briefing
from moothall_hostd.redaction.redactor import Redactor

MAX_CHARACTERS = 20_000
MAX_LINES = 400
MAX_DONE = 45
_DONE_CHARACTERS = 120
_CUT = " [cut]"


def bounded(briefing: Briefing, redactor: Redactor) -> Briefing:
    def cut(text: str, characters: int, lines: int) -> str:
        # Redacted before the cut, since half of a secret would not be recognised.
        text = redactor.for_model.redact(text[: 2 * MAX_CHARACTERS]).strip()
        rows = [row.rstrip() for row in text.split("\n")]
        text = "\n".join(rows[:lines])
        if len(rows) <= lines and len(text) <= characters:
            return text
        return text[: characters - len(_CUT)] + _CUT

    done = [cut(each, _DONE_CHARACTERS, 1) for each in briefing.done[:MAX_DONE]]
    text = cut(briefing.text, MAX_CHARACTERS - sum(map(len, done)), MAX_LINES)
    return Briefing(text=text, done=done)
