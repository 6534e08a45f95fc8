"""The errors that cross a wire. Any other exception leaves a service as a bare `internal`."""

from collections.abc import Iterable
from typing import ClassVar

from moothall.v1.error_pb2 import Error, FieldError


def storable(text: str) -> str:
    """Foreign text without its lone surrogates, which protobuf refuses."""
    return text.encode(errors="replace").decode()


class MoothallError(Exception):
    """A failure with a message that says what to do next. `reason` names it for programs."""

    type: ClassVar[str]

    def __init__(
        self, message: str, *, reason: str = "", errors: Iterable[FieldError] = ()
    ) -> None:
        self.message = storable(message)
        self.reason = reason
        self.errors = list(errors)
        super().__init__(self.message)

    def to_proto(self) -> Error:
        return Error(
            type=self.type, message=self.message, errors=self.errors, reason=self.reason or None
        )

    @staticmethod
    def from_proto(error: Error) -> "MoothallError":
        kind = _BY_TYPE.get(error.type, Internal)
        return kind(error.message, reason=error.reason, errors=error.errors)


class Malformed(MoothallError):
    """A message or a file cannot be read."""

    type = "malformed"


class Unauthenticated(MoothallError):
    """The caller has not proved who they are."""

    type = "unauthenticated"


class Denied(MoothallError):
    """The caller may not do this."""

    type = "denied"


class Invalid(MoothallError):
    """An input can be read, but breaks a rule."""

    type = "invalid"


class NotFound(MoothallError):
    """What was asked for does not exist, or cannot be reached."""

    type = "not_found"


class Conflict(MoothallError):
    """The present state does not allow this."""

    type = "conflict"


class Restricted(MoothallError):
    """A limit on size, rate or time was reached."""

    type = "restricted"


class Internal(MoothallError):
    """The service failed through no fault of the caller's."""

    type = "internal"


_BY_TYPE = {kind.type: kind for kind in MoothallError.__subclasses__()}


def invalid_fields(errors: list[FieldError]) -> Invalid:
    summary = "; ".join(f"{error.field}: {error.message}" for error in errors)
    return Invalid(f"The input is not valid ({summary}). Correct it and try again.", errors=errors)
