"""A2A's JSON-RPC and REST bindings, under a pass's URL."""

import json
from contextlib import suppress
from typing import Any

from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.server.routes import create_jsonrpc_routes, create_rest_routes
from a2a.utils.constants import A2A_JSON_MEDIA_TYPE
from a2a.utils.error_handlers import build_rest_error_payload
from a2a.utils.errors import A2A_REASON_TO_ERROR, A2AError, InvalidParamsError
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import Message, Receive, Scope, Send

from moothall.cancellation import forever, race
from moothall.checkpoint.over_http import origin_of, read_body, replaying
from moothall.errors import Malformed
from moothall.server.service import Service
from moothall_gateway.a2a.errors import UNFIT
from moothall_gateway.a2a.exchange import Exchange
from moothall_gateway.a2a.handler import Handler

_BASE = "/a2a/{handle}"
_JSON = ("application/json", A2A_JSON_MEDIA_TYPE)
_BELOW_JSON_RPC = (401, 413)
"""Any other error of JSON-RPC's comes with a 200, or its clients would not read it."""


def http_route(service: Service) -> Route:
    return Route(_BASE + "{rest:path}", _Endpoint(service))


class _Endpoint:
    def __init__(self, service: Service) -> None:
        self._service = service
        handler = Handler()
        routes = [
            *create_jsonrpc_routes(handler, _BASE, enable_v0_3_compat=True),
            *create_jsonrpc_routes(handler, _BASE + "/", enable_v0_3_compat=True),
            *create_rest_routes(handler, enable_v0_3_compat=True, path_prefix=_BASE),
        ]
        # The one that is no Route is for tenants, and the card declares none.
        self.sdk_router = Router(
            [x for x in routes if isinstance(x, Route)], redirect_slashes=False
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        transport = "a2a_rest" if _is_rest(request) else "a2a_jsonrpc"
        origin = origin_of(request, transport, self._service.settings.proxies)
        async with Exchange(self._service.checkpoint, origin) as exchange:
            reply = _Reply(exchange, request, send)
            try:
                await exchange.check_pass(request.path_params["handle"])
                body = await read_body(request)
                await exchange.check_size(body)
                kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
                if body and kind not in _JSON:
                    not_json = "The body must be JSON. Send Content-Type: application/json."
                    await exchange.refuse(Malformed(not_json, reason="not_json"))
                # The SDK has the protocol's error for what is not JSON.
                with suppress(ValueError, RecursionError):
                    await exchange.check_values(json.loads(body))
                # Nothing else would end a blocking send whose caller has gone.
                await race(self._answer(exchange, scope, body, reply), _hang_up(receive))
            except* A2AError:
                await reply.fail()

    async def _answer(self, exchange: Exchange, scope: Scope, body: bytes, reply: "_Reply") -> None:
        # Without an app, the router answers an unknown path itself, by way of `reply`.
        inner = {key: value for key, value in scope.items() if key != "app"}
        try:
            await self.sdk_router(inner, replaying(body, forever), reply.send)
        except UnicodeError:
            # The SDK repeats a request's id, even one that cannot be encoded.
            await exchange.refuse(Malformed("The request is not valid Unicode. Correct it."))


async def _hang_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


class _Reply:
    """Holds back the head of the SDK's response until its body shows how the request went."""

    def __init__(self, exchange: Exchange, request: Request, send: Send) -> None:
        self._exchange = exchange
        self._request = request
        self._send = send
        self._is_rest = _is_rest(request)
        # A2A 1.0.0 answered in plain JSON, so its own media type goes only to those who name it.
        named = request.headers.get("accept", "") + request.headers.get("content-type", "")
        is_named = self._is_rest and A2A_JSON_MEDIA_TYPE in named
        self._media_type = A2A_JSON_MEDIA_TYPE if is_named else "application/json"
        self._head: Message | None = None
        self._begun = self._replaced = False

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._head = message
            return
        if self._head:
            head, self._head = self._head, None
            await self._begin(head, message.get("body", b""))
        if not self._replaced:
            await self._send(message)

    async def fail(self) -> None:
        refusal = self._exchange.refusal
        if self._replaced or refusal is None:
            return
        if self._is_rest:
            error = build_rest_error_payload(refusal.error)["error"]
            await self._rest_error(error | {"code": refusal.http, "status": refusal.grpc.name})
        else:
            status = refusal.http if refusal.http in (*_BELOW_JSON_RPC, 429) else 200
            await self._replace(build_error_response(None, refusal.error), status)

    async def _begin(self, head: Message, body: bytes) -> None:
        await self._exchange.record_if_unused()
        refusal, headers = self._exchange.refusal, MutableHeaders(scope=head)
        is_json = headers.get("content-type") in _JSON
        if refusal and (self._is_rest or refusal.http in _BELOW_JSON_RPC):
            await self.fail()
        elif self._is_rest and is_json and head["status"] >= 400:
            await self._rest_error(json.loads(body)["error"])
        else:
            if is_json:
                headers["content-type"] = self._media_type
            self._begun = True
            await self._send(head)

    async def _rest_error(self, error: dict[str, Any]) -> None:
        if "details" not in error:
            # The SDK takes a 0.3 body that it cannot convert for a failure of the server's.
            error = build_rest_error_payload(InvalidParamsError(UNFIT))["error"]
        content: dict[str, Any] = {"error": error}
        if self._request.path_params["rest"].startswith("/v1/"):
            kind = A2A_REASON_TO_ERROR[error["details"][0]["reason"]]
            content |= {"type": kind.__name__, "message": error["message"]}
        await self._replace(content, error["code"])

    async def _replace(self, content: dict[str, Any], status: int) -> None:
        self._replaced, text = True, json.dumps(content)
        if self._begun:
            # The SDK's 0.3 REST stream has no way of its own to end in an error.
            event = f"event: error\ndata: {text}\n\n"
            await self._send({"type": "http.response.body", "body": event.encode()})
        else:
            headers = {"www-authenticate": "Bearer"} if status == 401 else {}
            response = Response(text, status, headers, self._media_type)
            await response(self._request.scope, forever, self._send)


def _is_rest(request: Request) -> bool:
    return bool(request.path_params["rest"].strip("/"))
