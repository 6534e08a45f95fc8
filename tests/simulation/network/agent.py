"""The scripted model, and a shell whose commands leave a mark and take virtual time."""

import asyncio
import json

from moothall.errors import Internal
from moothall.v1 import events_pb2 as ev
from moothall_hostd.models.model import FEW_RETRIES, RetryableError
from moothall_hostd.room.state.history import Prompt
from moothall_hostd.tools.plan import Plan, Result
from moothall_hostd.tools.shell.bash import command_action
from simulation.network.story import Trace

MARKS = "marks"


class Agent:
    """No two replies share a word, so any piece of text tells where it belongs."""

    name = "script:seeded"
    key = ""

    def __init__(self, chance, story, moment):
        self._chance, self._story, self._moment = chance, story, moment
        # Enough to split a Noise message, and to need a second page of history.
        self._bulky = 3 if chance.random() < 0.08 else 0

    async def warm(self):
        pass

    async def reply(self, request):
        chance, number = self._chance, len(self._story.written)
        pieces = [f"r{number}é{place} " for place in range(chance.randint(1, 8))]
        if self._bulky:
            self._bulky -= 1
            pieces.append("and so on, " * 9000)
        self._story.written.append("".join(pieces))
        for piece in pieces:
            request.on_text(piece)
            self._moment("mid-stream")
            await asyncio.sleep(chance.choice((0, 0.001, 0.05, 0.6)))
            if chance.random() < 0.02:
                raise RetryableError(Internal("The model failed."), FEW_RETRIES)
        message = ev.MessageFinished(text="".join(pieces))
        if chance.random() < (0.7 if isinstance(request.conversation[-1], Prompt) else 0.2):
            tool, arguments = chance.choice(
                [("bash", {"command": f"mark {number}"})] * 3
                + [("write", {"path": f"file{number}", "content": "written"})]
            )
            message.calls.add(tool=tool, arguments=json.dumps(arguments))
        return message

    def bash(self, context, command, *_):
        """In place of `moothall_hostd.tools.shell.bash.bash`, since a process has its own time."""

        async def run(permit):
            with (context.workspace.root / MARKS).open("a") as marks:
                print(command, file=marks)
            self._story.traces.append(Trace(command, command in self._story.allowed))
            permit.on_output("working\n")
            self._moment("during a tool")
            await asyncio.sleep(self._chance.expovariate(1))
            return Result("done")

        return Plan(command_action(context.workspace, command, lambda: context.scan.latest), run)
