"""An outside agent, which hands a room tasks through the gateway with the official A2A client."""

import asyncio
import itertools
from collections.abc import Awaitable
from typing import Any, NoReturn

from a2a.client.errors import A2AClientError
from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import A2AError

from bench.soak.crowd import Crowd
from bench.soak.record import Call
from moothall.cancellation import race
from support.clients.a2a_client import message


class Outsider:
    def __init__(self, crowd: Crowd, room: str, client: Any, member_id: str) -> None:
        self._crowd = crowd
        self._name = f"{room}'s outside agent"
        self._record = crowd.record.rooms[room]
        self._client = client
        self._member_id = member_id
        self._task_ids: list[str] = []
        crowd.expect(self._name)

    async def run(self) -> None:
        await race(self._send_tasks(), self._look_up_tasks())

    async def _send_tasks(self) -> None:
        dice, numbers = self._crowd.dice(self._name), itertools.count()
        while self._crowd.is_busy:
            call = self._record.begin("task", f"trace t{next(numbers)}", self._member_id)
            request, task_id = message(call.text), ""
            # It cannot tell whether a message arrived, so it sends the same one again.
            while self._crowd.is_busy and not task_id:
                task_id = await self._or_nothing(self._see_through(call, request))
            await asyncio.sleep(dice.uniform(3, 10))

    async def _look_up_tasks(self) -> NoReturn:
        """Beside the stream, which is silent for as long as its task waits in the queue."""
        dice = self._crowd.dice(f"{self._name}, looking")
        while True:
            await asyncio.sleep(1)
            if self._task_ids:
                await self._or_nothing(self._look_up(dice.choice(self._task_ids)))

    async def _see_through(self, call: Call, request: a2a.SendMessageRequest) -> str:
        task_id, state = "", a2a.TASK_STATE_UNSPECIFIED
        async for change in self._client.stream(request):
            call.acknowledged = True
            if not task_id:
                task_id = change.task.id
                call.task_ids.add(task_id)
                self._task_ids.append(task_id)
            state = change.task.status.state or change.status_update.status.state or state
        return "" if state in (a2a.TASK_STATE_SUBMITTED, a2a.TASK_STATE_WORKING) else task_id

    async def _look_up(self, task_id: str) -> str:
        await self._client.get(task_id)
        self._crowd.served(self._name)
        return task_id

    async def _or_nothing(self, attempt: Awaitable[str]) -> str:
        try:
            return await attempt
        except A2AClientError:
            self._crowd.record.errors["no_gateway"] += 1
        except A2AError as error:
            # An acknowledged task that the room no longer knows ends here, as `no_task`.
            self._crowd.note(self._name, (error.data or {}).get("cause", ""), str(error))
        await asyncio.sleep(2)
        return ""
