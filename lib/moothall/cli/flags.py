"""The flags that several commands have. A field's docstring is its help."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators


def _one_a_line(_type: object, value: str) -> list[str]:
    """A rule has spaces in it, so a variable cannot separate rules by them."""
    return [line for line in value.splitlines() if line.strip()]


Lines = Annotated[list[str] | None, Parameter(env_var_split=_one_a_line)]
Json = Annotated[bool, Parameter(help="Read and write JSON lines.")]
Rate = Annotated[int, Parameter(validator=validators.Number(gt=0))]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ServiceFlags:
    """The flags of the relay, the directory and the gateway alike."""

    http: str = "127.0.0.1:8470"
    """HOST:PORT for links, health, metrics and the WebSocket. The default is 127.0.0.1:8470."""
    grpc: str | None = None
    """HOST:PORT for gRPC. The default is the port after that one."""
    public_url: str | None = None
    """The address by which people reach the service, if it is not --http."""
    public_grpc: str | None = None
    """HOST:PORT of gRPC for those who come by --public-url."""
    redis: str | None = None
    """The Redis that the replicas share. Without it, this is a single node."""
    keys: Path | None = None
    """The token keys that the replicas share. The default is made in MOOTHALL_HOME."""
    tls_cert: Path | None = None
    """A PEM certificate chain for both ports."""
    tls_key: Path | None = None
    """That certificate's private key."""
    trusted_proxy: list[str] | None = None
    """An address or network whose X-Forwarded-For header is believed. It can be repeated."""
    address_rate: Rate = 600
    """Calls a minute from one address without a token. The default is 600."""
    identity_rate: Rate = 1200
    """Calls a minute with one name's tokens. The default is 1,200."""
    drain_seconds: Annotated[float, Parameter(validator=validators.Number(gte=0, lte=3600))] = 0
    """How long after SIGTERM it fails its readiness probe and still serves. The default is 0."""
