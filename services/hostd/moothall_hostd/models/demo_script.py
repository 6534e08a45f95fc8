"""The demo's stand-in for a model. Its calls go through the same cards as any model's."""

import asyncio
import json
import re

from moothall.v1 import events_pb2 as ev
from moothall_hostd.models.model import ModelRequest, OneShotRequest
from moothall_hostd.room.state.history import Prompt

PROJECT = {
    "bill.py": '''\
def split(cents, people):
    """Each person's share of a bill, in cents."""
    return [cents // people] * people
''',
    "test_bill.py": """\
import unittest

from bill import split


class SplitTest(unittest.TestCase):
    def test_no_cent_is_lost(self):
        self.assertEqual(split(1000, 3), [334, 333, 333])
""",
}
"""The files that the script knows how to mend."""

TEST_COMMAND = "python3 -B -m unittest"
_FIX = {
    "path": "bill.py",
    "old": "    return [cents // people] * people",
    "new": "    share, left = divmod(cents, people)\n"
    "    return [share + (person < left) for person in range(people)]",
}
_STEPS: tuple[tuple[str, str, dict[str, str]], ...] = (
    ("I will read the code under test first.", "read", {"path": "bill.py"}),
    ("Whole division drops the remainder. I will hand it out a cent at a time.", "edit", _FIX),
    ("Now the tests.", "bash", {"command": TEST_COMMAND}),
)


class DemoScript:
    """A fixed script that stands in for a model in `moothall demo`."""

    spec = "script:demo"
    name = "script:demo (a fixed script, not a model)"
    key = ""

    async def warm(self) -> None:
        """A script has nothing to load."""

    async def reply(self, request: ModelRequest) -> ev.MessageFinished:
        conversation = request.conversation
        if isinstance(conversation[0], OneShotRequest):
            return ev.MessageFinished(text="A script worked on bill.py.")
        start = max(n for n, item in enumerate(conversation) if isinstance(item, Prompt))
        message = _next_message(
            [item for item in conversation[start:] if isinstance(item, ev.ToolFinished)]
        )
        for word in re.findall(r"\S+\s*", message.text):
            request.on_text(word)
            await asyncio.sleep(0.02)
        return message


def _next_message(results: list[ev.ToolFinished]) -> ev.MessageFinished:
    if results and results[-1].outcome == ev.TOOL_OUTCOME_REFUSED:
        return ev.MessageFinished(text="The host said no, so I will stop here.")
    if results and results[-1].outcome != ev.TOOL_OUTCOME_SUCCEEDED:
        return ev.MessageFinished(text="That failed. I am only a script, and know no other way.")
    if len(results) == len(_STEPS):
        return ev.MessageFinished(text="The test passes now: no cent is lost.")
    text, tool, arguments = _STEPS[len(results)]
    return ev.MessageFinished(text=text, calls=[{"tool": tool, "arguments": json.dumps(arguments)}])
