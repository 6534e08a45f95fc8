"""The flags that open a room. A field's docstring is its help."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter, validators

from moothall.cli.flags import Lines

Mode = Literal["ask", "edits", "auto", "plan"]

# Flags that only make sense together are remembered, and replaced, together.
_REMEMBERED = (
    ("workspace",),
    ("model", "base_url"),
    ("relay", "lan", "public_url"),
    ("prompts",),
    ("admission",),
    ("gateway",),
    ("private",),
    ("team_viewers",),
    ("approval_minutes",),
    ("name",),
    ("context_tokens",),
    ("protect",),
    ("sandbox",),
    ("sandbox_with",),
    ("sandbox_read",),
    ("config",),
    ("threads",),
    ("threads_at_once",),
    ("check",),
)
# These are remembered only for the kind of relay that they apply to.
_RELAY_DETAILS = ("port", "tls_cert", "tls_key", "trusted_proxy")
_PATHS = ("workspace", "config", "tls_cert", "tls_key")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RoomFlags:
    """The flags of `host` and `hostd`. A resumed room takes missing ones from its last start."""

    workspace: Path | None = None
    """The project's folder. The default is the current one."""
    model: str | None = None
    """PROVIDER:NAME, with anthropic, openai or google. The default depends on which key is set."""
    agent: str | None = None
    """claude or opencode: your own agent, on its own login, in place of --model."""
    base_url: str | None = None
    """The provider's address. With openai:NAME, any Chat Completions server."""
    context_tokens: Annotated[int | None, Parameter(validator=validators.Number(gte=2000))] = None
    """The model's context window. The default is 200,000, or 128,000 with --base-url."""
    mode: Mode | None = None
    """What passes without a card when no guest is involved. The default is ask."""
    allow: Lines = None
    """A rule such as 'pytest *' or 'write:docs/**'. It can be repeated."""
    deny: Lines = None
    """A rule such as 'git push *'. It can be repeated."""
    protect: Lines = None
    """A glob for more files that hold secrets. It can be repeated."""
    sandbox: Literal["tainted", "always"] | None = None
    """With always, your own commands are sandboxed as well as guests'."""
    sandbox_with: Literal["auto", "bubblewrap", "landlock", "seatbelt", "none"] | None = None
    """The sandbox's mechanism. The default is the best that works here."""
    sandbox_read: Lines = None
    """A folder that sandboxed commands may read. It can be repeated."""
    threads: Literal["ask", "open", "off"] | None = None
    """With open, every participant may run commands in threads. The default is to ask you once."""
    threads_at_once: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None
    """How many threads work at the same time, besides the main one. The default is 4."""
    check: str | None = None
    """A command, such as 'make test', to run in the sandbox on each proposal."""
    config: Path | None = None
    """Your rules and settings. The default is config.toml in MOOTHALL_HOME."""
    relay: str | None = None
    """The relay's HTTP address. Without it, one is started for this room."""
    relay_token: str | None = None
    """A host token, if that relay needs one. MOOTHALL_RELAY_TOKEN keeps it out of `ps`."""
    gateway: str | None = None
    """The HTTP address of a gateway that uses that relay. Passes name it."""
    lan: bool | None = None
    """Make the room's own relay reachable from the local network."""
    public_url: str | None = None
    """The address of a tunnel or proxy that leads to the room's own relay. Links name it."""
    port: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=65535))] = None
    """The port of the room's own relay. The default is 8470 behind a proxy, and else a free one."""
    trusted_proxy: list[str] | None = None
    """The address or network of that proxy, if it is not on loopback. It can be repeated."""
    prompts: Literal["open", "review"] | None = None
    """With review, you pass each guest's prompt before it runs. The default is open."""
    admission: Literal["approve", "open"] | None = None
    """With open, anyone who has the link gets in without knocking. The default is approve."""
    private: bool | None = None
    """Keep the room out of your team's listings. Only its link then leads in."""
    team_viewers: Literal["open", "ask"] | None = None
    """With ask, a teammate knocks before watching. The default is open."""
    approval_minutes: Annotated[
        float | None, Parameter(validator=validators.Number(gt=0, lte=7 * 24 * 60))
    ] = None
    """How long a card waits for your answer. The default is 30."""
    name: str | None = None
    """What guests and the model call you. The default is your name in the team, or your login."""
    resume: str | None = None
    """Reopen this room, with its link, seats and history."""
    reopen: bool | None = None
    """Resume the latest room. If there is none, or it was closed, open a new one."""
    http: str | None = None
    """HOST:PORT for health, metrics and POST /io."""
    grpc: str | None = None
    """HOST:PORT for the host's gRPC, besides the Unix socket. Off loopback it needs TLS."""
    tls_cert: Path | None = None
    """A PEM certificate chain for --lan, --grpc and --http."""
    tls_key: Path | None = None
    """That certificate's private key."""

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "RoomFlags":
        names = (*(name for group in _REMEMBERED for name in group), *_RELAY_DETAILS)
        known = {name: stored[name] for name in names if stored.get(name) is not None}
        known.update({name: Path(known[name]) for name in _PATHS if name in known})
        return cls(**known)

    def to_stored(self) -> dict[str, Any]:
        """What room.json keeps of these flags."""
        applying = {name for group in self._relay_details() for name in group}
        stored: dict[str, Any] = {
            name: getattr(self, name)
            for group in _REMEMBERED
            if self._has_any(group)
            for name in group
        }
        if "relay" in stored or self.port:
            stored |= {x: getattr(self, x) if x in applying else None for x in _RELAY_DETAILS}
        return stored | {name: str(stored[name]) for name in _PATHS if stored.get(name)}

    def resuming(self, last: "RoomFlags") -> "RoomFlags":
        """These flags, with those of the room's last start where they are missing."""
        flags = self._filled(last, _REMEMBERED)
        flags = flags._filled(last, flags._relay_details())
        # A file must not be opened to guests because another was shut.
        protect = flags.protect and sorted({*flags.protect, *(last.protect or ())})
        # A new address for the same model needs no --model.
        return replace(flags, protect=protect, model=flags.model or last.model)

    def _has_any(self, group: Sequence[str]) -> bool:
        return any(getattr(self, name) is not None for name in group)

    def _filled(self, last: "RoomFlags", groups: Sequence[Sequence[str]]) -> "RoomFlags":
        missing = [name for group in groups if not self._has_any(group) for name in group]
        return replace(self, **{name: getattr(last, name) for name in missing})

    def _relay_details(self) -> list[tuple[str, ...]]:
        groups: list[tuple[str, ...]] = [] if self.relay else [("port",)]
        if self.lan:
            groups.append(("tls_cert", "tls_key"))
        if self.public_url:
            groups.append(("trusted_proxy",))
        return groups
