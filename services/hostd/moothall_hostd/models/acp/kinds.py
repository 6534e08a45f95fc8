"""The agents whose own tools can be switched off, and how each is told so."""

import json
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from secrets import token_urlsafe
from typing import Any

from moothall.errors import Invalid, NotFound
from moothall_hostd.workspace.host_paths import HostPaths

SERVER = "moothall"
"""What the agent calls the MCP server that serves it our tools."""
SECRET_VARIABLE = "MOOTHALL_LENDING_SECRET"
# A call waits as long as its card does. This is near the longest timer that JavaScript has.
_CALL_MILLISECONDS = 2_000_000_000
_STAND_IN = "moothall-stand-in"


@dataclass(frozen=True)
class Setup:
    """The variables and options with which one ACP agent process is started."""

    variables: dict[str, str]
    meta: dict[str, Any]
    """For `session/new`."""
    bearer: str
    arguments: tuple[str, ...] = ()
    was_cut_off: Callable[[str], Awaitable[bool]] | None = None
    """For an agent that says `end_turn` even at its model's output limit. It takes a session id."""


@dataclass(frozen=True)
class Kind:
    """An ACP agent that Moothall supports, and how to start it with its own tools off."""

    name: str
    command: tuple[str, ...]
    package: str
    login: str
    """The command that logs it in."""
    mode: str
    """The session's mode, which the host's own settings for the agent must not choose."""
    prefix: str
    """What it puts before the name of one of our tools."""
    setup: Callable[[str, str, str], Setup]
    """From the instructions, the tool server's secret, and the URL of a stand-in model or ""."""

    def program(self, host: HostPaths) -> str:
        found = host.program(self.command[0])
        if not found or host.steerable(Path(found)):
            raise NotFound(
                f"{self.command[0]} is not on the host's PATH, outside the workspace. "
                f"The host should run `npm install -g {self.package}`.",
                reason="agent_missing",
            )
        return found


def _claude(instructions: str, secret: str, model_url: str) -> Setup:
    off = ("ATTACHMENTS", "AUTO_MEMORY", "CLAUDE_MDS", "NONESSENTIAL_TRAFFIC")
    variables = {f"CLAUDE_CODE_DISABLE_{each}": "1" for each in off} | {
        "DISABLE_AUTO_COMPACT": "1",
        # With it, the adapter offers root a mode that never asks.
        "IS_SANDBOX": "",
        "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
        "ENABLE_TOOL_SEARCH": "false",
        "MAX_MCP_OUTPUT_TOKENS": "200000",
        "MCP_TOOL_TIMEOUT": str(_CALL_MILLISECONDS),
        "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": str(_CALL_MILLISECONDS),
        SECRET_VARIABLE: secret,
    }
    if model_url:
        routes = (
            name for name in os.environ if name.startswith(("ANTHROPIC_", "CLAUDE_CODE_USE_"))
        )
        variables |= dict.fromkeys(routes, "")
        variables |= {"ANTHROPIC_BASE_URL": model_url, "ANTHROPIC_API_KEY": _STAND_IN}
    options = {
        "tools": [],
        "settingSources": [],
        "strictMcpConfig": True,
        "persistSession": False,
        "extraArgs": {"disable-slash-commands": None},
    }
    passed_on = [{"type": "stream_event"}, {"type": "system", "subtype": "api_retry"}]
    meta = {
        "systemPrompt": instructions,
        "claudeCode": {"options": options, "emitRawSDKMessages": passed_on},
    }
    # Its servers' headers go on a command line, which any process can read. It fills this in.
    return Setup(variables, meta, f"${{{SECRET_VARIABLE}}}")


def _opencode(instructions: str, secret: str, model_url: str) -> Setup:
    # The last rule that matches wins, and an agent's rules come after the host's general ones.
    permission = {"*": "deny", f"{SERVER}_*": "ask"}
    ours = {"mode": "primary", "prompt": instructions, "permission": permission}
    config: dict[str, Any] = {
        "agent": {SERVER: ours, "title": {"disable": True}},
        "default_agent": SERVER,
        "share": "disabled",
        "snapshot": False,
        "experimental": {"mcp_timeout": _CALL_MILLISECONDS},
    }
    if model_url:
        options = {"baseURL": f"{model_url}/v1", "apiKey": _STAND_IN}
        provider = {"npm": "@ai-sdk/anthropic", "options": options, "models": {_STAND_IN: {}}}
        config["provider"], config["enabled_providers"] = {_STAND_IN: provider}, [_STAND_IN]
        config["model"] = f"{_STAND_IN}/{_STAND_IN}"
    port, password = _free_port(), token_urlsafe(32)
    off = ("PROJECT_CONFIG", "AUTOCOMPACT", "AUTOUPDATE", "CLAUDE_CODE", "EXTERNAL_SKILLS")
    variables = {f"OPENCODE_DISABLE_{each}": "1" for each in off} | {
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        # It serves its whole API on loopback, and without this to anyone.
        "OPENCODE_SERVER_PASSWORD": password,
        "OPENCODE_SERVER_USERNAME": SERVER,
    }
    listening = ("--hostname", "127.0.0.1", "--port", str(port))
    return Setup(variables, {}, secret, listening, partial(_opencode_was_cut_off, port, password))


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return int(taken.getsockname()[1])


async def _opencode_was_cut_off(port: int, password: str, session_id: str) -> bool:
    """Only its own HTTP API says how the model's last reply ended."""
    import httpx

    url = f"http://127.0.0.1:{port}/session/{session_id}/message?limit=1"
    # If a later version moves that API, what it said over ACP stands.
    with suppress(httpx.HTTPError, ValueError):
        async with httpx.AsyncClient(auth=(SERVER, password), trust_env=False) as client:
            match (await client.get(url)).json():
                case [{"info": {"finish": "length"}}]:
                    return True
    return False


KINDS = {
    "claude": Kind(
        "claude",
        ("claude-agent-acp",),
        "@agentclientprotocol/claude-agent-acp",
        "claude /login",
        "default",
        f"mcp__{SERVER}__",
        _claude,
    ),
    "opencode": Kind(
        "opencode",
        ("opencode", "acp"),
        "opencode-ai",
        "opencode auth login",
        SERVER,
        f"{SERVER}_",
        _opencode,
    ),
}


def kind_named(name: str) -> Kind:
    if kind := KINDS.get(name.strip().lower()):
        return kind
    raise Invalid(
        f"The agent {name[:40]!r} cannot work in a shared room: Moothall knows no way to switch "
        "its own tools off, so a guest's prompt could act without a card. "
        f"Use --agent {' or '.join(KINDS)}, or --model.",
        reason="agent_refused",
    )


def environment(host: HostPaths, folder: Path) -> dict[str, str]:
    """The host's, where its login may be, without our settings or a way into the workspace."""
    kept = {name: each for name, each in os.environ.items() if not name.startswith("MOOTHALL_")}
    for name in kept.keys() & {"PATH", "NODE_PATH", "LD_LIBRARY_PATH"}:
        if trusted := os.pathsep.join(host.trusted(kept.pop(name))):
            kept[name] = trusted
    # A proxy must not be shown the tool server's secret.
    direct = ",".join(filter(None, [kept.get("no_proxy") or kept.get("NO_PROXY"), "127.0.0.1"]))
    return kept | {"PWD": str(folder), "no_proxy": direct, "NO_PROXY": direct}
