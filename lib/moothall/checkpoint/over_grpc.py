"""gRPC as a way to the checkpoint. Messages stay bytes here, so the checkpoint parses them."""

from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import unquote

import grpc
from google.protobuf.message import Message

from moothall.checkpoint.caller import Networks, Origin, bearer_token, client_address
from moothall.checkpoint.steps import Checkpoint
from moothall.errors import MoothallError, NotFound
from moothall.transport.grpc_errors import to_status
from moothall.transport.operations import Operation


def grpc_handler(checkpoint: Checkpoint, proxies: Networks = ()) -> grpc.GenericRpcHandler:
    methods = {
        operation.path.rpartition("/")[2]: _Method(checkpoint, operation, proxies).handler()
        for operation in checkpoint.operations.values()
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


class _Method:
    def __init__(self, checkpoint: Checkpoint, operation: Operation, proxies: Networks) -> None:
        self._checkpoint = checkpoint
        self._operation = operation
        self._proxies = proxies

    def handler(self) -> "grpc.RpcMethodHandler[bytes, Any]":
        match self._operation.shape:
            case "unary":
                return grpc.unary_unary_rpc_method_handler(self._unary)
            case "stream":
                return grpc.unary_stream_rpc_method_handler(self._stream)
            case "duplex":
                return grpc.stream_stream_rpc_method_handler(self._duplex)

    async def _unary(self, request: bytes, context: Any) -> bytes:
        try:
            output = await self._checkpoint.unary(
                self._operation.name, request, self._origin(context)
            )
        except MoothallError as error:
            await context.abort_with_status(to_status(error))
        return output.SerializeToString()

    async def _stream(self, request: bytes, context: Any) -> None:
        async def send(output: Message) -> None:
            await _ServerPipe(context).send(output.SerializeToString())

        try:
            await self._checkpoint.stream(
                self._operation.name, request, self._origin(context), send
            )
        except MoothallError as error:
            await context.abort_with_status(to_status(error))

    async def _duplex(self, _requests: AsyncIterator[bytes], context: Any) -> None:
        try:
            await self._checkpoint.duplex(
                self._operation.name, _ServerPipe(context), self._origin(context)
            )
        except MoothallError as error:
            await context.abort_with_status(to_status(error))

    def _origin(self, context: Any) -> Origin:
        return origin_of(context, "grpc", self._proxies)
