"""A2A's JSON-RPC and REST bindings, under a pass's URL."""

import json
from contextlib import aclosing

from a2a.server.context import ServerCallContext
from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.server.routes import create_jsonrpc_routes, create_rest_routes
from a2a.server.routes.common import DefaultServerCallContextBuilder
from a2a.utils.constants import A2A_JSON_MEDIA_TYPE
from a2a.utils.error_handlers import build_rest_error_payload
from a2a.utils.errors import A2AError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router
from starlette.types import Message, Receive, Scope, Send

from moothall.checkpoint.caller import Networks
from moothall.checkpoint.over_http import origin_of, read_body
from moothall.checkpoint.steps import Checkpoint
from moothall.errors import Malformed
from moothall.tasks import forever, race
from moothall_gateway.a2a.errors import Refusal
from moothall_gateway.a2a.exchange import Exchange
from moothall_gateway.a2a.handler import EXCHANGE, Handler

_BASE = "/a2a/{handle}"
_JSON = ("application/json", A2A_JSON_MEDIA_TYPE)
_BELOW_JSON_RPC = (401, 413)
"""Any other error of JSON-RPC's comes with a 200, or its clients would not read it."""


def http_route(checkpoint: Checkpoint, proxies: Networks) -> Route:
    return Route(_BASE + "{rest:path}", _Endpoint(checkpoint, proxies))


class _Contexts(DefaultServerCallContextBuilder):
    def build(self, request: Request) -> ServerCallContext:
        context = super().build(request)
        context.state[EXCHANGE] = request.scope[EXCHANGE]
        return context


class _Endpoint:
    def __init__(self, checkpoint: Checkpoint, proxies: Networks) -> None:
        self._checkpoint = checkpoint
        self._proxies = proxies
        handler, contexts = Handler(), _Contexts()
        routes = [
            *create_jsonrpc_routes(handler, _BASE, contexts, enable_v0_3_compat=True),
            *create_jsonrpc_routes(handler, _BASE + "/", contexts, enable_v0_3_compat=True),
            *create_rest_routes(handler, contexts, enable_v0_3_compat=True, path_prefix=_BASE),
        ]
        # The one that is no Route is for tenants, and the card declares none.
        self._sdk = Router([x for x in routes if isinstance(x, Route)], redirect_slashes=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        is_rest = bool(request.path_params["rest"].strip("/"))
        origin = origin_of(request, "a2a_rest" if is_rest else "a2a_jsonrpc", self._proxies)
        async with aclosing(Exchange(self._checkpoint, origin)) as exchange:
            reply = _Reply(exchange, is_rest, scope, send)
            try:
                await exchange.check_pass(request.path_params["handle"])
                body = await read_body(request)
                await exchange.check_size(body)
                kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
                if body and kind not in _JSON:
                    not_json = "The body must be JSON. Send Content-Type: application/json."
                    await exchange.refuse(Malformed(not_json, reason="not_json"))
                # Nothing else would end a blocking send whose caller has gone.
                await race(self._answer(exchange, scope, body, reply), _hang_up(receive))
            except* A2AError:
                await reply.fail()

    async def _answer(self, exchange: Exchange, scope: Scope, body: bytes, reply: "_Reply") -> None:
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            return unread.pop() if unread else await forever()

        # Without an app, the router answers an unknown path itself, by way of `reply`.
        inner = {key: value for key, value in scope.items() if key != "app"} | {EXCHANGE: exchange}
        try:
            await self._sdk(inner, receive, reply.send)
        except UnicodeError:
            # The SDK repeats a request's id, even one that cannot be encoded.
            await exchange.refuse(Malformed("The request is not valid Unicode. Correct it."))


async def _hang_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


class _Reply:
    """Holds back the head of the SDK's response until its body shows how the request went."""

    def __init__(self, exchange: Exchange, is_rest: bool, scope: Scope, send: Send) -> None:
        self._exchange = exchange
        self._is_rest = is_rest
        self._scope = scope
        self._send = send
        self._head: Message | None = None
        self._begun = self._replaced = False

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._head = message
            return
        if self._head:
            head, self._head = self._head, None
            await self._exchange.settle()
            refusal = self._exchange.refusal
            if refusal and (self._is_rest or refusal.http in _BELOW_JSON_RPC):
                await self.fail()
            else:
                self._begun = True
                await self._send(head)
        if not self._replaced:
            await self._send(message)

    async def fail(self) -> None:
        refusal = self._exchange.refusal
        if self._replaced or refusal is None:
            return
        self._replaced = True
        if self._begun:
            # The SDK's 0.3 REST stream has no way of its own to end in an error.
            event = f"event: error\ndata: {json.dumps(_rest_error(refusal))}\n\n"
            await self._send({"type": "http.response.body", "body": event.encode()})
        else:
            await self._response(refusal)(self._scope, forever, self._send)

    def _response(self, refusal: Refusal) -> Response:
        headers = {"www-authenticate": "Bearer"} if refusal.http == 401 else {}
        if self._is_rest:
            return JSONResponse(_rest_error(refusal), refusal.http, headers, A2A_JSON_MEDIA_TYPE)
        status = refusal.http if refusal.http in (*_BELOW_JSON_RPC, 429) else 200
        return JSONResponse(build_error_response(None, refusal.error), status, headers)


def _rest_error(refusal: Refusal) -> dict[str, object]:
    error = build_rest_error_payload(refusal.error)["error"]
    return {"error": error | {"code": refusal.http, "status": refusal.grpc.name}}
