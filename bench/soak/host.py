"""A room's host: `moothall attach --json` in hostd's container, again whenever hostd is back."""

import asyncio
import itertools
import json
from contextlib import suppress
from typing import Any, NoReturn

from bench.soak.crowd import Crowd
from moothall.cancellation import race
from moothall.errors import Internal, NotFound

_ATTACH = ("moothall", "attach", "--json")


class Host:
    def __init__(self, crowd: Crowd, room: str, container: str) -> None:
        self.link = ""
        self._crowd = crowd
        self._name = f"{room}'s host"
        self._record = crowd.record.rooms[room]
        self._container = container
        self._dice = crowd.dice(self._name)
        self._ids = itertools.count()
        self._answers: dict[str, asyncio.Future[dict[str, Any]]] = {}
        self._input: asyncio.StreamWriter | None = None
        self._attached = asyncio.Event()
        self._card = ""
        crowd.expect(self._name)

    async def call(self, op: str, **fields: str) -> Any:
        await self._attached.wait()
        assert self._input
        call_id = str(next(self._ids))
        answer = self._answers[call_id] = asyncio.get_running_loop().create_future()
        self._input.write(json.dumps({"id": call_id, "op": op, "input": fields}).encode() + b"\n")
        if error := (reply := await answer).get("error"):
            raise Internal(f"{op}: {error['message']}", reason=error.get("reason", ""))
        return reply["output"]

    async def run(self) -> None:
        await race(self._stay_attached(), self._answer_cards())

    async def _stay_attached(self) -> NoReturn:
        pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        while True:
            process = await asyncio.create_subprocess_exec(
                *("docker", "exec", "--interactive", self._container, *_ATTACH),
                stdin=pipe,
                stdout=pipe,
                stderr=nowhere,
                limit=1 << 22,
            )
            assert process.stdout
            self._input = process.stdin
            try:
                async for line in process.stdout:
                    # The engine writes here too, if the container dies as the command starts.
                    if line.startswith(b"{") and line.endswith(b"\n"):
                        self._hear(json.loads(line))
            finally:
                self._attached.clear()
                self._card = ""
                while self._answers:
                    if not (answer := self._answers.popitem()[1]).done():
                        answer.set_exception(NotFound("hostd went away.", reason="hung_up"))
                if not process.stdout.at_eof():
                    with suppress(ProcessLookupError):
                        process.kill()
                await process.communicate()
            await asyncio.sleep(1)

    def _hear(self, line: dict[str, Any]) -> None:
        if "event" in line:
            self._crowd.served(self._name)
        match line:
            case {"event": "room.ready", "data": {"link": link}}:
                self.link = link
                self._attached.set()
            case {"event": "approval.requested", "data": {"approval_id": card}}:
                self._card = card
            case {"event": "approval.decided"}:
                self._card = ""
            case {"id": call_id} if answer := self._answers.pop(call_id, None):
                if not answer.done():
                    answer.set_result(line)

    async def _answer_cards(self) -> NoReturn:
        answered = 0
        while True:
            card = self._card
            await asyncio.sleep(self._dice.uniform(0.05, 0.3))
            # Attaching replays the history, with every card that was ever open.
            if not card or card != self._card or int(card[1:]) <= answered:
                continue
            answered, allow = int(card[1:]), self._dice.random() < 0.8
            call = self._record.begin("yes" if allow else "no", card, "host")
            with self._crowd.attempt(self._name):
                choice = "CHOICE_ONCE" if allow else "CHOICE_REJECT"
                await self.call("approval.decide", approval_id=card, choice=choice)
                call.acknowledged = True
