"""Our errors as A2A's. What A2A leaves to the binding, such as a bad token, gets its status."""

from dataclasses import dataclass

from a2a.utils import errors as a2a
from grpc import StatusCode

from moothall import errors as ours
from moothall.passes import bad_pass

UNFIT = "The message lacks a field, or has a wrong one. Correct it."
_BY_REASON = {
    "no_task": a2a.TaskNotFoundError,
    "task_ended": a2a.TaskNotCancelableError,
    "too_large": a2a.InvalidParamsError,
    "not_json": a2a.ContentTypeNotSupportedError,
    "bad_version": a2a.VersionNotSupportedError,
}
_UNAVAILABLE = ("offline", "no_relay", "draining", "too_long", "too_slow")


@dataclass(frozen=True)
class Refusal:
    """An A2A error, with the statuses that it has over HTTP and gRPC."""

    error: a2a.A2AError
    http: int
    grpc: StatusCode


def refusal_of(error: ours.MoothallError) -> Refusal:
    if isinstance(error, ours.Unauthenticated):
        error = bad_pass()
    kind, status = _kind(error)
    usual = a2a.A2A_ERROR_MAPPING[kind]
    http, grpc = status or (usual.http_code, StatusCode[usual.grpc_status])
    # A gRPC status travels in trailers, which clients cap at 8 KiB.
    return Refusal(kind(error.message[:500], {"cause": error.reason or error.type}), http, grpc)


def _kind(error: ours.MoothallError) -> tuple[type[a2a.A2AError], tuple[int, StatusCode] | None]:
    if error.reason in _BY_REASON:
        return _BY_REASON[error.reason], None
    if error.reason in _UNAVAILABLE:
        return a2a.InternalError, (503, StatusCode.UNAVAILABLE)
    match error:
        case ours.Unauthenticated():
            return a2a.InvalidRequestError, (401, StatusCode.UNAUTHENTICATED)
        case ours.Denied():
            return a2a.InvalidRequestError, (403, StatusCode.PERMISSION_DENIED)
        case ours.Restricted(reason="body_too_large"):
            return a2a.InvalidRequestError, (413, StatusCode.RESOURCE_EXHAUSTED)
        case ours.Restricted():
            return a2a.InternalError, (429, StatusCode.RESOURCE_EXHAUSTED)
        case ours.Invalid():
            return a2a.InvalidParamsError, None
        case ours.Malformed():
            return a2a.InvalidRequestError, None
    return a2a.InternalError, None
