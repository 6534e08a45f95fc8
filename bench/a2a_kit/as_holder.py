"""A pytest plugin for the kit's own process. The kit has no way to send a token, so this does."""

import importlib
import os
from functools import partialmethod
from typing import Any

import grpc
import httpx


class _Bearer(grpc.UnaryUnaryClientInterceptor, grpc.UnaryStreamClientInterceptor):
    def __init__(self, bearer: str) -> None:
        self._header = ("authorization", bearer)

    def intercept_unary_unary(self, go_on: Any, details: Any, request: Any) -> Any:
        return go_on(details._replace(metadata=[*(details.metadata or ()), self._header]), request)

    def intercept_unary_stream(self, go_on: Any, details: Any, request: Any) -> Any:
        return self.intercept_unary_unary(go_on, details, request)


def pytest_configure() -> None:
    bearer = f"Bearer {os.environ['A2A_PASS']}"
    send = httpx.Client.send

    def send_with_pass(client: httpx.Client, request: httpx.Request, **options: Any) -> Any:
        if request.url.host == "127.0.0.1":
            request.headers["authorization"] = bearer
        return send(client, request, **options)

    httpx.Client.send = send_with_pass  # type: ignore[assignment]
    channel = grpc.insecure_channel
    grpc.insecure_channel = lambda *given: grpc.intercept_channel(channel(*given), _Bearer(bearer))
    # It would listen on every interface.
    webhook = importlib.import_module("tck.webhook.server").WebhookReceiver
    webhook.__init__ = partialmethod(webhook.__init__, host="127.0.0.1")
