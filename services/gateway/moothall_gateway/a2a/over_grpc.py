"""A2A's gRPC binding, 1.0 and 0.3. There is no URL here, so the pass alone names the room."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import Any

import grpc
from a2a.compat.v0_3 import a2a_v0_3_pb2
from a2a.compat.v0_3.grpc_handler import CompatGrpcHandler
from a2a.server.request_handlers.grpc_handler import GrpcHandler
from a2a.types import a2a_pb2
from a2a.utils.error_handlers import A2A_DOMAIN
from a2a.utils.errors import A2A_ERROR_REASONS, A2AError, InvalidParamsError
from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from moothall.checkpoint.over_grpc import origin_of
from moothall.errors import Malformed, MoothallError
from moothall.server.service import Service
from moothall.transport.pipe import decode
from moothall_gateway.a2a.errors import UNFIT, Refusal
from moothall_gateway.a2a.exchange import Exchange
from moothall_gateway.a2a.handler import Handler


def grpc_services(service: Service) -> dict[str, grpc.GenericRpcHandler]:
    handlers = {}
    for module, kind in ((a2a_pb2, _Current), (a2a_v0_3_pb2, _Older)):
        a2a, servicer = module.DESCRIPTOR.services_by_name["A2AService"], kind(Handler())
        methods = {each.name: _Method(service, servicer, each).handler() for each in a2a.methods}
        handlers[a2a.full_name] = grpc.method_handlers_generic_handler(a2a.full_name, methods)
    return handlers


class _Raising:
    """Leaves an error to `_Method`, which may have a better status for it."""

    async def abort_context(self, error: A2AError, context: Any) -> None:
        raise error


class _Current(_Raising, GrpcHandler):
    abort = GrpcHandler.abort_context


class _Older(_Raising, CompatGrpcHandler):
    abort = CompatGrpcHandler.abort_context


@dataclass
class _Method:
    """Requests stay bytes until the pass and the size have been checked."""

    _service: Service
    _servicer: _Current | _Older
    _method: MethodDescriptor

    def handler(self) -> "grpc.RpcMethodHandler[bytes, Any]":
        if self._method.server_streaming:
            return grpc.unary_stream_rpc_method_handler(self._stream)
        return grpc.unary_unary_rpc_method_handler(self._unary)

    async def _unary(self, given: bytes, context: Any) -> bytes:
        async with self._admitted(given, context) as request:
            response: Message = await getattr(self._servicer, self._method.name)(request, context)
        return response.SerializeToString()

    async def _stream(self, given: bytes, context: Any) -> None:
        async with (
            self._admitted(given, context) as request,
            aclosing(getattr(self._servicer, self._method.name)(request, context)) as responses,
        ):
            async for response in responses:
                try:
                    await context.write(response.SerializeToString())
                except grpc.aio.BaseError:
                    return

    @asynccontextmanager
    async def _admitted(self, given: bytes, context: Any) -> AsyncIterator[Message]:
        origin = origin_of(context, "a2a_grpc", self._service.settings.proxies)
        async with Exchange(self._service.checkpoint, origin) as exchange:
            try:
                await exchange.check_pass()
                await exchange.check_size(given)
                request = await self._read(exchange, given, context)
                await exchange.check_values(request)
                yield request
            except (A2AError, ValueError) as error:
                await exchange.record_if_unused()
                if exchange.refusal:
                    await context.abort_with_status(_status(exchange.refusal))
                # The SDK raises a ValueError for a 0.3 message that it cannot convert.
                unfit = InvalidParamsError(UNFIT)
                await self._servicer.abort(error if isinstance(error, A2AError) else unfit, context)

    async def _read(self, exchange: Exchange, given: bytes, context: Any) -> Message:
        version = dict(context.invocation_metadata()).get("a2a-version", "")
        if version and version.partition(".")[0] not in ("0", "1"):
            other = "This gateway speaks A2A 1.0 and 0.3. Use one of them."
            await exchange.refuse(Malformed(other, reason="bad_version"))
        try:
            return decode(message_factory.GetMessageClass(self._method.input_type), given)
        except MoothallError as error:
            await exchange.refuse(error)


def _status(refusal: Refusal) -> Any:
    error = refusal.error
    status = status_pb2.Status(code=refusal.grpc.value[0], message=error.message)
    status.details.add().Pack(
        error_details_pb2.ErrorInfo(
            reason=A2A_ERROR_REASONS[type(error)], domain=A2A_DOMAIN, metadata=error.data
        )
    )
    return rpc_status.to_status(status)
