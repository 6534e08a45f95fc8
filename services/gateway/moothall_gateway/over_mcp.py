"""MCP as a way to the checkpoint: one tool, which is `import.offer`, at the pass's own URL."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from moothall.cancellation import forever, in_background
from moothall.checkpoint.caller import Origin
from moothall.checkpoint.over_http import json_response, origin_of, read_body, replaying
from moothall.errors import Denied, MoothallError, Restricted, Unauthenticated
from moothall.server.service import Service
from moothall.v1.offer_pb2 import OFFER_STATE_ACCEPTED, OFFER_STATE_WAITING, OfferImportResponse

WAIT_SECONDS = 40
"""The TypeScript MCP client gives up on a call after 60 s."""
MAX_BODY_BYTES = 256 << 10
"""Room for 20,000 characters that JSON spells in twelve bytes each."""
# Not 401, on which a client would start OAuth and hide the message.
_STATUS = {"unauthenticated": 403, "denied": 403, "restricted": 429}
TOOL = types.Tool(
    name="offer_context",
    title="Offer context to a Moothall room",
    description=(
        "Offer notes to the coding agent in the user's Moothall room: findings, decisions or "
        "requirements from this conversation. The room's host reads the whole text and accepts or "
        "refuses it, which this call waits for. Write it to stand alone, and leave secrets out. "
        "If the status is `waiting`, call again with only `offer_id` to learn the answer."
    ),
    input_schema={
        "type": "object",
        "properties": {
            "text": {"type": "string", "maxLength": 20_000, "description": "The notes."},
            "offer_id": {"type": "string", "description": "In place of text: an earlier offer."},
            "wait_seconds": {
                "type": "integer",
                "minimum": 0,
                "default": WAIT_SECONDS,
                "description": f"How long to wait for the host, up to {WAIT_SECONDS}.",
            },
        },
        "additionalProperties": False,
    },
    output_schema={
        "type": "object",
        "properties": {
            "status": {"type": "string", "enum": ["accepted", "refused", "waiting"]},
            "offer_id": {"type": "string"},
            "message": {"type": "string"},
        },
        "required": ["status", "offer_id", "message"],
    },
    annotations=types.ToolAnnotations(read_only_hint=False, destructive_hint=False),
)


@asynccontextmanager
async def mcp_route(service: Service) -> AsyncIterator[Route]:
    endpoint, started = _Endpoint(service), asyncio.Event()

    async def run() -> None:
        # In a task of its own, as the SDK's task group must be left by the task that entered it.
        async with endpoint.sessions.run():
            started.set()
            await forever()

    async with in_background(run()):
        await started.wait()
        yield Route("/mcp/{token}", endpoint, methods=["POST"])


class _Endpoint:
    def __init__(self, service: Service) -> None:
        self._checkpoint = service.checkpoint
        self._proxies = service.settings.proxies
        server: Server[Any] = Server(
            "moothall",
            version=version("moothall"),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        # Checking Host guards servers that trust whoever reaches them. This one wants the pass.
        any_host = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        self.sessions = StreamableHTTPSessionManager(
            server, stateless=True, security_settings=any_host
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        origin = self._origin(request)
        try:
            await self._admit(origin)
            if len(body := await read_body(request)) > MAX_BODY_BYTES:
                large = "The request is too large. Offer at most 20,000 characters."
                await self._checkpoint.unreadable(origin, Restricted(large, reason="too_large"))
        except MoothallError as error:
            await _refusal(error)(scope, receive, send)
            return
        await self.sessions.handle_request(scope, replaying(body, receive), send)

    def _origin(self, request: Request) -> Origin:
        origin = origin_of(request, "mcp", self._proxies)
        return replace(origin, token=request.path_params["token"])

    async def _admit(self, origin: Origin) -> None:
        """Every request is this operation first, the handshake and the list of tools included."""
        try:
            await self._checkpoint.unary("import.describe", {}, origin)
        except Denied:
            raise Denied(
                "That is an agent's pass. Ask the room's host for an import link."
            ) from None

    async def _list_tools(
        self, _: ServerRequestContext[Any], __: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[TOOL])

    async def _call_tool(
        self, context: ServerRequestContext[Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if call.name != TOOL.name:
            raise MCPError(types.INVALID_PARAMS, f"The only tool is {TOOL.name}.")
        assert isinstance(context.request, Request)
        given = {name: each for name, each in (call.arguments or {}).items() if each is not None}
        wait = given.get("wait_seconds", WAIT_SECONDS)
        given["wait_seconds"] = min(wait, WAIT_SECONDS) if isinstance(wait, int | float) else wait
        try:
            offer = await self._checkpoint.unary(
                "import.offer", given, self._origin(context.request)
            )
        except Unauthenticated as error:
            raise MCPError(**_as_error(error)) from None
        except MoothallError as error:
            # A result, and not an error of the protocol, so that the model reads it and can act.
            return types.CallToolResult(content=[_text(error.message)], is_error=True)
        assert isinstance(offer, OfferImportResponse)
        status, message = _outcome(offer)
        result = {"status": status, "offer_id": offer.offer_id, "message": message}
        return types.CallToolResult(content=[_text(message)], structured_content=result)


def _outcome(offer: OfferImportResponse) -> tuple[str, str]:
    if offer.state == OFFER_STATE_ACCEPTED:
        return "accepted", "Accepted. The room's agent reads it with its next prompt."
    if offer.state == OFFER_STATE_WAITING:
        again = f'Call again with only offer_id "{offer.offer_id}" to learn the answer.'
        return "waiting", f"Still waiting for the host. {again}"
    why = "did not answer in time" if offer.lapsed else "said no"
    return "refused", f"Refused: the host {why}. Offer it again only if the user asks."


def _text(text: str) -> types.TextContent:
    return types.TextContent(type="text", text=text)


def _as_error(error: MoothallError) -> dict[str, Any]:
    data = {"type": error.type, "reason": error.reason}
    return {"code": types.INVALID_REQUEST, "message": error.message, "data": data}


def _refusal(error: MoothallError) -> Response:
    status = 413 if error.reason == "too_large" else _STATUS.get(error.type, 400)
    return json_response({"jsonrpc": "2.0", "id": None, "error": _as_error(error)}, status)
