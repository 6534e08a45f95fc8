"""`POST /io` as a way to the checkpoint."""

import asyncio
import json
from contextlib import suppress
from typing import Any

from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import Route

from moothall.checkpoint.caller import Networks, Origin, bearer_token, client_address
from moothall.checkpoint.steps import Checkpoint
from moothall.errors import MoothallError
from moothall.transport.envelope import MAX_ENVELOPE_BYTES, Envelope, error_json, output_json

_BODY_SECONDS = 10
_STATUS = {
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


def io_route(checkpoint: Checkpoint, proxies: Networks = ()) -> Route:
    async def io(request: Request) -> Response:
        origin = origin_of(request, "http", proxies)
        envelope = Envelope({})
        try:
            try:
                envelope = Envelope.parse(await read_body(request))
                op, given = envelope.call()
            except MoothallError as error:
                await checkpoint.unreadable(origin, error)
            return _json(output_json(envelope.id, await checkpoint.unary(op, given, origin)), 200)
        except MoothallError as error:
            return _failure(envelope, error)

    return Route("/io", io, methods=["POST"])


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


def _failure(envelope: Envelope, error: MoothallError) -> Response:
    status = 413 if error.reason == "too_large" else _STATUS[error.type]
    return _json(error_json(envelope.id, error), status)


def _json(content: dict[str, Any], status: int) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")
