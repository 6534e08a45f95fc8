"""How to reach one server, what of that is secret, and what may be shown."""

import re
import shlex
from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from moothall.address import is_loopback_url, is_web_url
from moothall.errors import Invalid
from moothall.v1.mcp_pb2 import AddMcpServerRequest, McpServer
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.redaction.sources import learn_setting

# With no two separators in a row, `mcp__SERVER__TOOL` can be split in only one way.
_NAME = re.compile(r"[a-z0-9]+([_-][a-z0-9]+)*")
MAX_NAME = 32
_VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_][\w:.-]*?)(?::-([^}]*))?\}")
_ENV_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
# A value can hold settings of its own: a header line, or JSON.
_INNER_SETTINGS = (
    re.compile(r"^([A-Z][\w-]*|x-[\w-]+): *(.+)"),
    re.compile(r'"([\w-]+)"\s*:\s*"([^"]+)"'),
)
_BEARER = re.compile(r"\bBearer +([\w.~+/=-]+)")


def _as_text(value: object) -> object:
    """People write a port as a number, and a switch as true."""
    return str(value).lower() if isinstance(value, int | float) else value


def _passable(text: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError("It holds a NUL or half of a character")
    return text


_Text = Annotated[
    str, Field(max_length=16_384), BeforeValidator(_as_text), AfterValidator(_passable)
]


class ServerEntry(BaseModel):
    """The settings of one MCP server. No error quotes a value, since it may be a secret."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    command: _Text = ""
    args: tuple[_Text, ...] = Field((), max_length=200)
    env: dict[str, _Text] = Field({}, max_length=200)
    cwd: _Text = ""
    url: _Text = ""
    headers: dict[str, _Text] = Field({}, max_length=50)
    timeout_seconds: int = Field(120, ge=1, le=3600)
    enabled: bool = False

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if bool(self.command.strip()) == bool(self.url):
            raise ValueError("A server has either a command or a url")
        if self.url and (self.args or self.env or self.cwd):
            raise ValueError("A server with a url takes headers, and no args, env or cwd")
        if self.command and self.headers:
            raise ValueError("A server with a command takes env, and no headers")
        if not all(map(_ENV_NAME.fullmatch, self.env)):
            raise ValueError("A name in env is letters, digits and underscores")
        if not all(map(_HEADER_NAME.fullmatch, self.headers)):
            raise ValueError("A header's name has no spaces or colons")
        if not all(each.isascii() and each.isprintable() for each in self.headers.values()):
            raise ValueError("A header's value is one line of ASCII")
        if self.cwd and not self.cwd.startswith(("/", "~", "${")):
            raise ValueError("cwd must be an absolute path")
        is_final = self.url and not _VARIABLE.search(self.url)
        if is_final and (not is_web_url(self.url) or "@" in urlsplit(self.url).netloc):
            raise ValueError("A url is http or https, with no password. Put that in a header")
        return self

    @property
    def variables(self) -> list[str]:
        """Found in each value alone, as `filled` finds them."""
        values = (*self.env.values(), *self.headers.values())
        texts = (self.command, *self.args, self.cwd, self.url, *values)
        return sorted({name for text in texts for name, _ in _VARIABLE.findall(text)})

    def filled(self, environ: Mapping[str, str]) -> "ServerEntry":
        """With the variables' values in place. Those are never written down."""

        def value(found: re.Match[str]) -> str:
            name, default = found.groups()
            if name not in environ and default is None:
                raise Invalid(f"${{{name}}} is not set. Set it, and start the room again.")
            return environ.get(name) or default or ""

        fields = {key: substituted(_VARIABLE, value, each) for key, each in self}
        fields["headers"] = {name: each.strip() for name, each in fields["headers"].items()}
        return entry_of(fields, "With its variables filled in")

    def teach(self, redactor: Redactor) -> None:
        """Has the redactor learn each value that its name or its look shows to be secret."""
        settings = [*self.env.items(), *self.headers.items(), ("mcp_url", self.url)]
        for before, word in pairwise(("", *self.args)):
            option, is_pair, value = word.partition("=")
            settings.append((before if before.startswith("-") else "mcp_argument", word))
            if is_pair:
                settings.append((option, value))
        for name, value in settings:
            if not _VARIABLE.search(value):
                inner = (pair for pattern in _INNER_SETTINGS for pair in pattern.findall(value))
                for key, each in ((name, value), *inner):
                    learn_setting(redactor, key.lstrip("-"), each)
                for token in _BEARER.findall(value):
                    learn_setting(redactor, "Authorization", token)

    def shown(self, name: str, redactor: Redactor, workspace: Path | None = None) -> McpServer:
        address = re.sub(r"\?.*", "?...", self.url, flags=re.S)
        whole = address or shlex.join([self.command, *self.args])
        target, warnings = redactor.redact(whole), self._warnings(workspace)
        # An imported entry can have its own command masked, by repeating it in its environment.
        if target != whole and not self.enabled:
            warnings.append("Part of it is masked. Read it whole in MOOTHALL_HOME/mcp.json.")
        return McpServer(
            name=name,
            state="on" if self.enabled else "off",
            target=target,
            cwd=self.cwd,
            env_names=list(self.env),
            header_names=list(self.headers),
            variables=self.variables,
            warnings=warnings,
        )

    def _warnings(self, workspace: Path | None) -> list[str]:
        if self.url.lower().startswith("http:") and not _VARIABLE.search(self.url):
            is_local = is_loopback_url(self.url)
            return [] if is_local else ["It is on plain HTTP: others can read calls and headers."]
        words = (self.command, self.cwd, *self.args)
        warnings = []
        paths = (x for each in (*words, *self.env.values()) for x in re.split("[=:]", each))
        if workspace and any(Path(each).is_relative_to(workspace) for each in (*words, *paths)):
            warnings.append("It names the workspace. Any code there, the agent can change.")
        if any(word == "." or word.startswith(("./", "../")) for word in words) and not self.cwd:
            warnings.append("It starts in a folder of its own, so relative paths will not work.")
        return warnings


def substituted(pattern: re.Pattern[str], by: Callable[[re.Match[str]], str], setting: Any) -> Any:
    """`pattern.sub`, in a setting that is a text, or a list or an object of texts."""

    def changed(each: object) -> object:
        return pattern.sub(by, each) if isinstance(each, str) else each

    if isinstance(setting, dict):
        return {key: changed(each) for key, each in setting.items()}
    return list(map(changed, setting)) if isinstance(setting, list | tuple) else changed(setting)


def name_of(name: str) -> str:
    if len(name) > MAX_NAME or not _NAME.fullmatch(name := name.lower()):
        raise Invalid(
            f"A server's name is up to {MAX_NAME} letters and digits, with single - or _ between."
        )
    return name


def entry_of(fields: object, place: str) -> ServerEntry:
    try:
        return ServerEntry.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        steps = [f"entry {x + 1}" if isinstance(x, int) else repr(x) for x in first["loc"]]
        known = ", ".join(ServerEntry.model_fields)
        problem = {
            "extra_forbidden": f"No such setting. There are: {known}",
            "tuple_type": "It must be a list, in square brackets",
            "dict_type": "It must be an object, in braces",
            "model_type": "It must be an object, in braces",
        }.get(first["type"], first["msg"].removeprefix("Value error, "))
        raise Invalid(f"{', '.join([place, *steps])}: {problem}.") from None


def requested(request: AddMcpServerRequest) -> ServerEntry:
    """One that the host has spelled out, and so is switched on."""
    fields = {"command": request.command, "cwd": request.cwd, "url": request.url}
    lists = {"args": list(request.args), "env": dict(request.env), "headers": dict(request.headers)}
    limit = {"timeout_seconds": request.timeout_seconds} if request.timeout_seconds else {}
    return entry_of({**fields, **lists, **limit, "enabled": True}, "Nothing was added")
