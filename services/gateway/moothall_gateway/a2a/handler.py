"""A2A's methods, each as one or two task operations."""

from collections.abc import AsyncGenerator
from typing import Any, NoReturn

from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers.request_handler import RequestHandler, validate_request_params
from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import (
    InvalidParamsError,
    PushNotificationNotSupportedError,
    UnsupportedOperationError,
)
from a2a.utils.task import apply_history_length, validate_history_length

from moothall.v1 import task_pb2 as ours
from moothall_gateway.a2a import messages
from moothall_gateway.a2a.exchange import Exchange

_PAGE_TASKS = 50
_NO_PUSH = "The gateway calls nobody back. Subscribe to the task, or get it."
_exchange = Exchange.current.get


class Handler(RequestHandler):
    """Answers the A2A SDK's requests with task operations."""

    @validate_request_params
    async def on_message_send(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> a2a.Task:
        task = await _send(params)
        if not (params.configuration.return_immediately or messages.is_final(task)):
            async for latest in _exchange().watch(task.task_id):
                task = latest
        return apply_history_length(messages.task_of(task), params.configuration)

    @validate_request_params
    async def on_message_send_stream(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        sent = await _send(params)
        yield apply_history_length(messages.task_of(sent), params.configuration)
        if not messages.is_final(sent):
            async for task in _exchange().watch(sent.task_id):
                for change in messages.changes(sent, task):
                    yield change
                sent = task

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: a2a.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        sent = None
        async for task in _exchange().watch(params.id):
            if sent:
                for change in messages.changes(sent, task):
                    yield change
            elif messages.is_final(task):
                raise UnsupportedOperationError("The task has ended. Get it for its result.")
            else:
                yield messages.task_of(task)
            sent = task

    @validate_request_params
    async def on_get_task(self, params: a2a.GetTaskRequest, context: ServerCallContext) -> a2a.Task:
        validate_history_length(params)
        got = await _exchange().call("task.get", ours.GetTaskRequest(task_id=params.id))
        return apply_history_length(messages.task_of(got.task), params)

    @validate_request_params
    async def on_list_tasks(
        self, params: a2a.ListTasksRequest, context: ServerCallContext
    ) -> a2a.ListTasksResponse:
        validate_history_length(params)
        request = messages.list_request(params)
        request.page_size = request.page_size or _PAGE_TASKS
        page = await _exchange().call("task.list", request)
        tasks = [apply_history_length(messages.task_of(each), params) for each in page.tasks]
        if not params.include_artifacts:
            for task in tasks:
                task.ClearField("artifacts")
        return a2a.ListTasksResponse(
            tasks=tasks,
            next_page_token=page.next,
            page_size=request.page_size,
            total_size=min(page.total, 2**31 - 1),
        )

    @validate_request_params
    async def on_cancel_task(
        self, params: a2a.CancelTaskRequest, context: ServerCallContext
    ) -> a2a.Task:
        request = ours.CancelTaskRequest(task_id=params.id)
        return messages.task_of((await _exchange().call("task.cancel", request)).task)

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise UnsupportedOperationError("There is no extended card. The public one is all.")

    async def _no_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise PushNotificationNotSupportedError(_NO_PUSH)

    on_create_task_push_notification_config = _no_push
    on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = _no_push
    on_delete_task_push_notification_config = _no_push


async def _send(params: a2a.SendMessageRequest) -> ours.Task:
    validate_history_length(params.configuration)
    if params.configuration.HasField("task_push_notification_config"):
        raise PushNotificationNotSupportedError(_NO_PUSH)
    message, exchange = params.message, _exchange()
    if message.task_id:
        named = (await exchange.call("task.get", ours.GetTaskRequest(task_id=message.task_id))).task
        if message.context_id not in ("", named.context_id):
            raise InvalidParamsError("That task is in another context. Leave out taskId.")
        raise UnsupportedOperationError(
            "A task takes one message. To go on, send its contextId and no taskId."
        )
    task: ours.Task = (await exchange.call("task.send", messages.send_request(message))).task
    return task
