"""The task operations. Each is answered by the pass's room, which alone holds the tasks."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from google.protobuf.message import Message

from moothall.checkpoint.caller import Caller
from moothall.v1 import task_pb2 as rpc
from moothall_gateway.room_connections import RoomConnections


class Tasks:
    """Handles the `task.*` operations."""

    def __init__(self, rooms: RoomConnections) -> None:
        self._rooms = rooms

    async def send_task(self, caller: Caller, request: rpc.SendTaskRequest) -> Message:
        return await self._ask("task.send", caller, request)

    async def get_task(self, caller: Caller, request: rpc.GetTaskRequest) -> Message:
        return await self._ask("task.get", caller, request)

    async def list_tasks(self, caller: Caller, request: rpc.ListTasksRequest) -> Message:
        return await self._ask("task.list", caller, request)

    async def cancel_task(self, caller: Caller, request: rpc.CancelTaskRequest) -> Message:
        return await self._ask("task.cancel", caller, request)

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
