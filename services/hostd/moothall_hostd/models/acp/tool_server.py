"""Serves the room's tools to one ACP session, over MCP on loopback. It only passes calls on."""

import asyncio
import hmac
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from secrets import token_urlsafe
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from prometheus_client import CollectorRegistry
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from moothall.address import Address
from moothall.errors import storable
from moothall.server.http_server import serve_http
from moothall.v1 import events_pb2 as ev
from moothall_hostd.models.acp.kinds import SERVER
from moothall_hostd.models.prompts import result_of
from moothall_hostd.tools.spec import ToolSpec


class ToolServer:
    """The MCP server through which an ACP agent calls the room's tools."""

    def __init__(
        self,
        tools: Sequence[ToolSpec],
        on_call: Callable[[ev.ToolCall], Awaitable[ev.ToolFinished]],
    ) -> None:
        self.secret = token_urlsafe(32)
        self.listed = asyncio.Event()
        self._tools = tools
        self._on_call = on_call
        server: Server[Any] = Server(SERVER, on_list_tools=self._list, on_call_tool=self._call)
        self._sessions = StreamableHTTPSessionManager(server, stateless=True)

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        """Yields the URL. An error that is raised inside comes out in a group."""
        here, routes = Address("127.0.0.1", 0), [Route("/mcp", self, methods=["POST"])]
        async with (
            serve_http(here, routes, CollectorRegistry(), None) as address,
            self._sessions.run(),
        ):
            yield f"http://{address}/mcp"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        shown = Request(scope).headers.get("authorization", "")
        if hmac.compare_digest(shown.encode(), f"Bearer {self.secret}".encode()):
            await self._sessions.handle_request(scope, receive, send)
        else:
            await PlainTextResponse("This is for the room's agent.\n", 403)(scope, receive, send)

    async def _list(
        self, _: ServerRequestContext[Any], __: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        self.listed.set()
        tools = [
            types.Tool(name=tool.name, description=tool.description, input_schema=tool.schema)
            for tool in self._tools
        ]
        return types.ListToolsResult(tools=tools)

    async def _call(
        self, _: ServerRequestContext[Any], asked: types.CallToolRequestParams
    ) -> types.CallToolResult:
        arguments = json.dumps(asked.arguments or {}, ensure_ascii=False)
        # Half a character is escaped, so that the call is refused and not run with a "?".
        arguments = arguments.encode(errors="backslashreplace").decode()
        finished = await self._on_call(ev.ToolCall(tool=storable(asked.name), arguments=arguments))
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=result_of(finished))],
            is_error=finished.outcome != ev.TOOL_OUTCOME_SUCCEEDED,
        )
