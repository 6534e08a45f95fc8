"""A plain A2A agent on the SDK's own server, which knows nothing of Moothall."""

import asyncio
from contextlib import AsyncExitStack

from a2a.helpers.proto_helpers import new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import a2a_pb2 as a2a
from prometheus_client import CollectorRegistry
from starlette.middleware import Middleware
from starlette.routing import Mount

from moothall.server.http_server import serve_http
from support.models.scripted import Pause
from support.rooms import LOOPBACK


class PlainAgent(AgentExecutor):
    """A reply is a text for a bare message, or a task's steps: pieces, a `Pause`, a last state."""

    def __init__(self, *replies):
        self.replies, self.messages, self.headers = list(replies), [], []
        self.canceled = asyncio.Event()
        self._stack = AsyncExitStack()

    async def start(self, stack, path="/helper", binding="JSONRPC", streaming=True):
        self.card = a2a.AgentCard(name="plain", capabilities={"streaming": streaming})
        handler = DefaultRequestHandler(self, InMemoryTaskStore(), self.card)
        is_rest = binding == "HTTP+JSON"
        routes = create_rest_routes(handler) if is_rest else create_jsonrpc_routes(handler, "/rpc")
        routes = [*create_agent_card_routes(self.card), *routes]
        mount = Mount(path, routes=routes, middleware=[Middleware(self._noting)])
        stack.push_async_callback(self.stop)
        self._stack.push_async_callback(handler.aclose)
        serving = serve_http(LOOPBACK, [mount], CollectorRegistry(), None)
        self.url = f"http://{await self._stack.enter_async_context(serving)}{path}"
        url = self.url if is_rest else f"{self.url}/rpc"
        self.card.supported_interfaces.add(
            url=url, protocol_binding=binding, protocol_version="1.0"
        )
        return self

    async def stop(self):
        await self._stack.aclose()

    def _noting(self, app):
        async def noted(scope, receive, send):
            self.headers.append({name.decode(): text.decode() for name, text in scope["headers"]})
            await app(scope, receive, send)

        return noted

    async def execute(self, context, event_queue):
        self.messages.append(context.message)
        reply = self.replies.pop(0) if self.replies else "noted"
        if isinstance(reply, str):
            await event_queue.enqueue_event(new_text_message(reply))
            return
        await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task, begun = TaskUpdater(event_queue, context.task_id, context.context_id), False
        for step in reply:
            if isinstance(step, Pause):
                step.reached.set()
                await step.go_on.wait()
            elif isinstance(step, int):
                await task.update_status(step)
                return
            else:
                part = a2a.Part(text=step) if isinstance(step, str) else step
                await task.add_artifact([part], "answer", append=begun)
                begun = True
        await task.complete()

    async def cancel(self, context, event_queue):
        self.canceled.set()
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()
