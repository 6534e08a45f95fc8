"""The flags of the commands. A class's docstrings are their help."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

Json = Annotated[bool, Parameter(help="Read and write JSON lines.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RoomFlags:
    """What `--resume` is not given, it takes from the room's last start."""

    workspace: Path | None = None
    """The project's folder. The default is the current one."""
    model: str | None = None
    """PROVIDER:NAME, with anthropic, openai or google. The default depends on which key is set."""
    base_url: str | None = None
    """The provider's address. With openai:NAME, any Chat Completions server."""
    relay: str | None = None
    """The relay's HTTP address. Without it, one is started for this room."""
    lan: bool | None = None
    """Make that relay reachable from the local network."""
    prompts: Literal["open", "review"] | None = None
    """With review, you pass each guest's prompt before it runs. The default is open."""
    admission: Literal["approve", "open"] | None = None
    """With open, anyone who has the link gets in without knocking. The default is approve."""
    approval_minutes: Annotated[
        float | None, Parameter(validator=validators.Number(gt=0, lte=7 * 24 * 60))
    ] = None
    """How long a card waits for your answer. The default is 30."""
    name: str | None = None
    """What guests and the model call you. The default is your login name."""
    resume: str | None = None
    """Reopen this room, with its link, seats and history."""
    http: str | None = None
    """HOST:PORT for health, metrics and POST /io."""
    grpc: str | None = None
    """HOST:PORT for the host's gRPC, besides the Unix socket. Off loopback it needs TLS."""
    tls_cert: Path | None = None
    """A PEM certificate chain for --grpc and --http."""
    tls_key: Path | None = None
    """That certificate's private key."""
