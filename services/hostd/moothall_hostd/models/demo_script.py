"""The demo's stand-in for a model. Its calls go through the same cards as any model's."""

import asyncio
import json
import re
from dataclasses import dataclass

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
_TIP = {
    "path": "tip.py",
    "content": '''\
def with_tip(cents, percent):
    """The bill with a tip, which is rounded up to a whole cent."""
    return cents + (cents * percent + 99) // 100
''',
}
_TIP_TEST = {
    "path": "test_tip.py",
    "content": """\
import unittest

from tip import with_tip


class TipTest(unittest.TestCase):
    def test_the_tip_is_rounded_up(self):
        self.assertEqual(with_tip(1001, 10), 1102)
""",
}


@dataclass(frozen=True)
class Task:
    """What one of the demo's guests asks for, and what the script does about it."""

    guest: str
    request: str
    edits: tuple[tuple[str, str, dict[str, str]], ...]
    """For each step before the test: what the script says, the tool, and its arguments."""
    test_command: str
    summary: str


TASKS = (
    Task(
        "ada (a script)",
        f"test_bill.py fails: a cent goes missing. Please fix bill.py, then run `{TEST_COMMAND}`.",
        (
            ("I will read the code under test first.", "read", {"path": "bill.py"}),
            ("Whole division drops the remainder. I will hand it out by the cent.", "edit", _FIX),
        ),
        TEST_COMMAND,
        "split() now hands out the remainder a cent at a time, so no cent is lost.",
    ),
    Task(
        "ben (a script)",
        f"Please add with_tip(cents, percent) in tip.py, and a test in test_tip.py. Then run "
        f"`{TEST_COMMAND} test_tip`.",
        (
            ("I will round the tip up to a whole cent.", "write", _TIP),
            ("And a test for the rounding.", "write", _TIP_TEST),
        ),
        f"{TEST_COMMAND} test_tip",
        "with_tip() in tip.py adds a tip, rounded up to a whole cent.",
    ),
)
"""The script takes any other prompt for the first."""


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
        prompts = {n: item.text for n, item in enumerate(conversation) if isinstance(item, Prompt)}
        task = next((each for each in TASKS if each.request in prompts.values()), TASKS[0])
        latest = conversation[max(prompts) :]
        message = _next_message(task, [x for x in latest if isinstance(x, ev.ToolFinished)])
        for word in re.findall(r"\S+\s*", message.text):
            request.on_text(word)
            await asyncio.sleep(0.02)
        return message


def _next_message(task: Task, results: list[ev.ToolFinished]) -> ev.MessageFinished:
    steps = (*task.edits, ("Now the test.", "bash", {"command": task.test_command}))
    outcome = results[-1].outcome if results else ev.TOOL_OUTCOME_SUCCEEDED
    if len(results) == len(steps):
        endings = {
            ev.TOOL_OUTCOME_SUCCEEDED: "The test passes.",
            ev.TOOL_OUTCOME_REFUSED: "I was not allowed to run the test.",
        }
        ending = endings.get(outcome, "The test failed, or could not run here.")
        return ev.MessageFinished(text=f"{task.summary} {ending}")
    if outcome == ev.TOOL_OUTCOME_REFUSED:
        return ev.MessageFinished(text="The host said no, so I will stop here.")
    if outcome != ev.TOOL_OUTCOME_SUCCEEDED:
        return ev.MessageFinished(text="That failed. I am only a script, and know no other way.")
    text, tool, arguments = steps[len(results)]
    return ev.MessageFinished(text=text, calls=[{"tool": tool, "arguments": json.dumps(arguments)}])
