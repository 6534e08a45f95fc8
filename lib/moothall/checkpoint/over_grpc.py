"""gRPC as a way to the checkpoint. Messages stay bytes here, so the checkpoint parses them."""

import asyncio
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

import grpc
from google.protobuf.message import Message

from moothall.checkpoint.caller import Networks, Origin, bearer_token, client_address
from moothall.checkpoint.steps import Checkpoint
from moothall.errors import MoothallError, NotFound
from moothall.transport.grpc_errors import to_status
from moothall.transport.operations import Operation

Calls = set[asyncio.Task[Any]]
_HANDLERS: dict[str, Callable[[Any], "grpc.RpcMethodHandler[bytes, Any]"]] = {
    "unary": grpc.unary_unary_rpc_method_handler,
    "stream": grpc.unary_stream_rpc_method_handler,
    "duplex": grpc.stream_stream_rpc_method_handler,
}


def grpc_handler(checkpoint: Checkpoint, proxies: Networks, calls: Calls) -> grpc.GenericRpcHandler:
    """`calls` is kept as the tasks that are answering."""
    methods = {
        each.method.name: _handler(checkpoint, each, proxies, calls)
        for each in checkpoint.operations.values()
    }
    return grpc.method_handlers_generic_handler(checkpoint.operations.service.full_name, methods)


def origin_of(context: Any, transport: str, proxies: Networks) -> Origin:
    metadata = context.invocation_metadata()
    headers = dict(metadata)
    scheme, _, address = unquote(context.peer()).partition(":")
    peer = "local" if scheme == "unix" else address.rpartition(":")[0].strip("[]")
    forwarded = [value for key, value in metadata if key == "x-forwarded-for"]
    return Origin(
        transport,
        client_address(peer, forwarded, proxies),
        token=bearer_token(headers.get("authorization", "")),
        retry_id=headers.get("idempotency-key", ""),
    )


class _ServerPipe:
    def __init__(self, context: Any) -> None:
        self._context = context

    async def send(self, message: bytes) -> None:
        try:
            await self._context.write(message)
        except grpc.aio.BaseError:
            raise NotFound("The client has gone.", reason="hung_up") from None

    async def receive(self) -> bytes | None:
        message = await self._context.read()
        return message if isinstance(message, bytes) else None


def _handler(
    checkpoint: Checkpoint, operation: Operation, proxies: Networks, calls: Calls
) -> "grpc.RpcMethodHandler[bytes, Any]":
    async def answer(request: Any, context: Any) -> bytes | None:
        async def send(output: Message) -> None:
            await _ServerPipe(context).send(output.SerializeToString())

        if task := asyncio.current_task():
            calls.add(task)
            task.add_done_callback(calls.discard)
        op, origin = operation.name, origin_of(context, "grpc", proxies)
        try:
            match operation.shape:
                case "unary":
                    return (await checkpoint.unary(op, request, origin)).SerializeToString()
                case "stream":
                    await checkpoint.stream(op, request, origin, send)
                case "duplex":
                    await checkpoint.duplex(op, _ServerPipe(context), origin)
        except MoothallError as error:
            await context.abort_with_status(to_status(error))
        return None

    return _HANDLERS[operation.shape](answer)
