"""`POST /io` as a way to the checkpoint."""

import asyncio
import json
from contextlib import suppress
from typing import Any

from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Message, Receive

from moothall.checkpoint.caller import Networks, Origin, bearer_token, client_address
from moothall.checkpoint.steps import Checkpoint
from moothall.errors import MoothallError
from moothall.transport.envelope import MAX_ENVELOPE_BYTES, Envelope, error_json, output_json

_BODY_SECONDS = 10
TOO_LARGE_STATUS = 413
ERROR_STATUSES = {
    "malformed": 400,
    "unauthenticated": 401,
    "denied": 403,
    "not_found": 404,
    "conflict": 409,
    "invalid": 422,
    "restricted": 429,
    "internal": 500,
}


def origin_of(request: HTTPConnection, transport: str, proxies: Networks) -> Origin:
    peer, headers = request.client.host if request.client else "local", request.headers
    return Origin(
        transport,
        client_address(peer, headers.getlist("x-forwarded-for"), proxies),
        token=bearer_token(headers.get("authorization", "")),
        retry_id=headers.get("idempotency-key", ""),
        authority=headers.get("host", ""),
    )


class IoRoute(Route):
    """The route `POST /io`. The server that is given one describes it at `/openapi.json`.

    It is no FastAPI path operation, since only the checkpoint may read and refuse an input.
    """

    def __init__(self, checkpoint: Checkpoint, proxies: Networks = ()) -> None:
        super().__init__("/io", self.io, methods=["POST"])
        self.checkpoint = checkpoint
        self._proxies = proxies

    async def io(self, request: Request) -> Response:
        origin = origin_of(request, "http", self._proxies)
        envelope = Envelope({})
        try:
            try:
                envelope = Envelope.parse(await read_body(request))
                op, given = envelope.call()
            except MoothallError as error:
                await self.checkpoint.unreadable(origin, error)
            output = await self.checkpoint.unary(op, given, origin)
            return json_response(output_json(envelope.id, output), 200)
        except MoothallError as error:
            status = TOO_LARGE_STATUS if error.reason == "too_large" else ERROR_STATUSES[error.type]
            return json_response(error_json(envelope.id, error), status)


async def read_body(request: Request) -> bytes:
    """As much as comes in time, and no more than it takes to tell that it is too large."""
    body = bytearray()
    with suppress(TimeoutError, ClientDisconnect):
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_ENVELOPE_BYTES:
                    break
    return bytes(body)


def replaying(body: bytes, receive: Receive) -> Receive:
    """An ASGI `receive` that gives a body which was already read, and then goes on to `receive`."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def json_response(content: dict[str, Any], status: int) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")
