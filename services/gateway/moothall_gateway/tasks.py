"""The task operations. Each is answered by the pass's room, which alone holds the tasks."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import partialmethod

from google.protobuf.message import Message

from moothall.checkpoint.caller import Caller
from moothall.v1 import task_pb2 as rpc
from moothall_gateway.room_connections import RoomConnections


class Tasks:
    """Handles the `task.*` operations."""

    def __init__(self, rooms: RoomConnections) -> None:
        self._rooms = rooms

    async def watch_task(
        self, caller: Caller, request: rpc.WatchTaskRequest
    ) -> AsyncIterator[rpc.WatchTaskResponse]:
        async with (
            self._rooms.of(caller, streams=True) as room,
            aclosing(room.stream("task.watch", request)) as changes,
        ):
            async for change in changes:
                yield change

    async def _ask(self, op: str, caller: Caller, request: Message) -> Message:
        async with self._rooms.of(caller) as room:
            response: Message = await room.call(op, request)
        return response

    send_task = partialmethod(_ask, "task.send")
    get_task = partialmethod(_ask, "task.get")
    list_tasks = partialmethod(_ask, "task.list")
    cancel_task = partialmethod(_ask, "task.cancel")
