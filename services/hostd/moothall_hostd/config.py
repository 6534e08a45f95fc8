"""All that a room is opened with: its flags and the config file, checked and resolved."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from moothall.address import Address
from moothall.checkpoint.rate_limits import Rates
from moothall.errors import Invalid
from moothall.link import relay_url
from moothall.server.serving import Tls
from moothall.state.environment import login_name, read_variable
from moothall.team.membership import Membership
from moothall_hostd.config_file import ConfigFile, read_config
from moothall_hostd.flags import RoomFlags
from moothall_hostd.models.remote_model import Ask, default_model
from moothall_hostd.models.switch import ModelChoice
from moothall_hostd.own_relay import OwnRelay, check_relay_flags
from moothall_hostd.room.types import HOST, PolicySettings, RoomOptions
from moothall_hostd.sandbox.choice import choose_sandbox
from moothall_hostd.sandbox.confinement import Sandbox
from moothall_hostd.sandbox.limits.settings import LimitSettings
from moothall_hostd.sandbox.network.dialer import Dialer
from moothall_hostd.tools.mcp.store import ServerStore
from moothall_hostd.workspace.paths import Workspace

_RELAY_TOKEN = "MOOTHALL_RELAY_TOKEN"


@dataclass(frozen=True, kw_only=True)
class RoomConfig:
    """What a `Daemon` runs a room with."""

    workspace: Workspace
    model: ModelChoice
    sandbox: Sandbox
    host_name: str
    relay: str | OwnRelay
    """The HTTP address of a relay, or the one to start."""
    relay_token: Callable[[], str] = lambda: ""
    """Asked each time, since a mounted secret can be replaced."""
    options: RoomOptions = field(default_factory=RoomOptions)
    """The part that the room's rules see."""
    limits: LimitSettings = field(default_factory=LimitSettings)
    membership: Membership | None = None
    rates: Rates = field(default_factory=lambda: Rates(by_role={HOST: 60_000}))
    http: Address | None = None
    grpc: Address | None = None
    """With `http`, the ways in for the host besides the Unix socket."""
    tls: Tls | None = None
    dialer: Dialer = field(default_factory=Dialer)
    """How the proxy reaches the names that the host allows."""

    def __post_init__(self) -> None:
        if self.grpc and not self.may_carry_token(self.grpc):
            raise Invalid(
                f"gRPC on {self.grpc} would carry the host's token in the clear. "
                "Give --tls-cert and --tls-key, or use a loopback address."
            )

    def may_carry_token(self, address: Address) -> bool:
        return address.is_loopback or self.tls is not None

    @classmethod
    def from_flags(cls, flags: RoomFlags, home: Path, ask: Ask) -> "RoomConfig":
        """`ask` is for a model key that is neither set nor stored."""
        check_relay_flags(flags)
        relay = relay_url(flags.relay) if flags.relay else OwnRelay.from_flags(flags)
        if flags.base_url and not flags.model:
            raise Invalid("--base-url needs --model, such as --model openai:qwen3.")
        spec, membership = flags.model or default_model(ask), Membership.find(home)
        name = (flags.name or (membership.name if membership else login_name())).strip()
        if not (0 < len(name) <= 64 and name.isprintable()):
            raise Invalid("--name must be plain text of 1 to 64 characters.")
        root = Workspace(flags.workspace or Path(), home).root
        file = read_config(home, flags.config, root)
        ServerStore(home, root).read()
        protect = [*file.protect, *(flags.protect or ())]
        shut = [absolute(path) for path in (flags.config, flags.tls_key) if path]
        readable = [absolute(path) for path in (*file.sandbox_read, *(flags.sandbox_read or ()))]
        model = ModelChoice.of(spec, flags.base_url, ask)
        return cls(
            workspace=Workspace(root, home, protect, shut),
            model=replace(model, context_tokens=flags.context_tokens),
            sandbox=choose_sandbox(flags.sandbox_with or file.sandbox_with, root, home, readable),
            host_name=name,
            relay=relay,
            relay_token=_relay_token(flags),
            options=_options(flags, file),
            limits=file.limits,
            membership=membership,
            http=Address.parse(flags.http, "--http") if flags.http else None,
            grpc=Address.parse(flags.grpc, "--grpc") if flags.grpc else None,
            tls=Tls.from_flags(flags.tls_cert, flags.tls_key),
        )


def _options(flags: RoomFlags, file: ConfigFile) -> RoomOptions:
    return RoomOptions(
        prompts=flags.prompts or RoomOptions.prompts,
        admission=flags.admission or RoomOptions.admission,
        approval_seconds=60 * (flags.approval_minutes or 0) or RoomOptions.approval_seconds,
        sandbox=flags.sandbox or file.sandbox,
        gateway=relay_url(flags.gateway, "gateway") if flags.gateway else "",
        private=bool(flags.private),
        team_viewers=flags.team_viewers or RoomOptions.team_viewers,
        threads=flags.threads or RoomOptions.threads,
        threads_at_once=flags.threads_at_once or RoomOptions.threads_at_once,
        check=(file.check if flags.check is None else flags.check).strip(),
        flag_policy=PolicySettings(flags.mode or "", flags.allow or (), flags.deny or ()),
        file_policy=PolicySettings(file.mode, file.allow, file.deny),
    )


def absolute(path: Path | str) -> Path:
    return Path(path).expanduser().absolute()


def _relay_token(flags: RoomFlags) -> Callable[[], str]:
    given = (flags.relay_token or "").strip()
    follows_variable = given == read_variable(_RELAY_TOKEN)

    def current() -> str:
        return checked_token(read_variable(_RELAY_TOKEN) if follows_variable else given)

    return current if flags.relay else lambda: ""


def checked_token(token: str) -> str:
    if not re.fullmatch(r"[\w.-]*", token, re.ASCII):
        raise Invalid("--relay-token holds characters that no token has. Paste it again.")
    return token
