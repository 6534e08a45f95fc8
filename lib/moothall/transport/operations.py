"""The operations of a service, read from its proto descriptor."""

import difflib
import re
from dataclasses import dataclass
from typing import Any, Literal

from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import Message

from moothall.errors import NotFound, Restricted
from moothall.v1 import options_pb2, relay_pb2

Shape = Literal["unary", "stream", "duplex"]


@dataclass(frozen=True)
class Operation:
    """One RPC, with the limits that its options in `proto/` give it."""

    name: str
    method: MethodDescriptor
    path: str
    """The gRPC method, as `/package.Service/Method`."""
    handler_name: str
    shape: Shape
    request: type[Message]
    response: type[Message]
    max_request_bytes: int
    timeout_seconds: int
    """Zero for a stream that may stay open."""
    privileged: bool

    def check_size(self, size: int) -> None:
        if size > self.max_request_bytes:
            raise Restricted(
                f"{self.name} takes at most {self.max_request_bytes:,} bytes, and this is "
                f"{size:,}. Send less.",
                reason="too_large",
            )


def _read(method: MethodDescriptor) -> Operation:
    extensions: Any = method.GetOptions().Extensions
    options = extensions[options_pb2.operation]
    if not options.name:
        raise TypeError(f"{method.full_name} has no operation name")
    shape: Shape = (
        "duplex" if method.client_streaming else "stream" if method.server_streaming else "unary"
    )
    return Operation(
        name=options.name,
        method=method,
        path=f"/{method.containing_service.full_name}/{method.name}",
        handler_name=re.sub(r"(?<!^)(?=[A-Z])", "_", method.name).lower(),
        shape=shape,
        request=message_factory.GetMessageClass(method.input_type),
        response=message_factory.GetMessageClass(method.output_type),
        max_request_bytes=options.max_request_bytes or 4096,
        timeout_seconds=options.timeout_seconds or (10 if shape == "unary" else 0),
        privileged=not options.unprivileged,
    )


class Operations(dict[str, Operation]):
    """Operations by dotted name. Looking up an unknown one raises `NotFound`."""

    def __init__(self, service: ServiceDescriptor) -> None:
        super().__init__((each.name, each) for each in map(_read, service.methods))
        if len(self) != len(service.methods):
            raise TypeError(f"two RPCs of {service.full_name} share an operation name")
        self.service = service

    def __missing__(self, name: str) -> Operation:
        name = name[:80]
        near = difflib.get_close_matches(name, self, n=1)
        advice = f"Did you mean {near[0]}?" if near else f"Use one of: {', '.join(self)}."
        raise NotFound(f"There is no operation {name!r}. {advice}", reason="unknown_operation")


RELAY = Operations(relay_pb2.DESCRIPTOR.services_by_name["RelayService"])
