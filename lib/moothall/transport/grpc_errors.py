"""Typed errors as gRPC statuses, and back."""

from typing import Any

import grpc
from google.protobuf.message import DecodeError
from google.rpc import status_pb2
from grpc_status import rpc_status

from moothall.errors import Internal, MoothallError, Restricted
from moothall.v1.error_pb2 import Error

_CODES = {
    "malformed": grpc.StatusCode.INVALID_ARGUMENT,
    "unauthenticated": grpc.StatusCode.UNAUTHENTICATED,
    "denied": grpc.StatusCode.PERMISSION_DENIED,
    "invalid": grpc.StatusCode.INVALID_ARGUMENT,
    "not_found": grpc.StatusCode.NOT_FOUND,
    "conflict": grpc.StatusCode.FAILED_PRECONDITION,
    "restricted": grpc.StatusCode.RESOURCE_EXHAUSTED,
    "internal": grpc.StatusCode.INTERNAL,
}
_DETAILS = "grpc-status-details-bin"


def to_status(error: MoothallError) -> Any:
    # A status travels in trailers, which clients cap at 8 KiB.
    brief = error.to_proto()
    brief.message = brief.message[:500]
    del brief.errors[10:]
    status = status_pb2.Status(code=_CODES[error.type].value[0], message=brief.message)
    status.details.add().Pack(brief)
    return rpc_status.to_status(status)


def from_status(failure: grpc.aio.AioRpcError, otherwise: MoothallError) -> MoothallError:
    """The service's own error, if it was there to give one."""
    for key, value in failure.trailing_metadata() or ():
        if key == _DETAILS:
            return _unpack(value)
    if failure.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:
        return Restricted("The message is too large for gRPC. Send less.", reason="too_large")
    return otherwise


def _unpack(details: str | bytes) -> MoothallError:
    error = Error()
    try:
        status_pb2.Status.FromString(details).details[0].Unpack(error)
    except (DecodeError, IndexError):
        return Internal("The service failed, and its reason is unreadable. Try again.")
    return MoothallError.from_proto(error)
