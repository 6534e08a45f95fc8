"""A room whose model is a real ACP agent, which in turn talks to the scripted model server."""

import asyncio
import json
import os
from dataclasses import replace
from pathlib import Path

from moothall_hostd.models.acp.kinds import KINDS
from moothall_hostd.policy.agent_logins import login_files
from support import ROOT
from support.models.scripted import call
from support.rooms import PATIENCE

INSTALLED = ROOT / "build/agents/node_modules/.bin"
LOGIN = "a-login-4f9Qx7Lm2Vb8Zr5Tk1Wd6Hs3"


def point_at(model, monkeypatch, user_home, moved=None):
    """Both agents get a home of their own, and no address but the scripted server's."""
    for name in list(os.environ):
        if name.startswith(("CLAUDE", "ANTHROPIC_", "OPENCODE_", "XDG_")):
            monkeypatch.delenv(name)
    variables = {
        "HOME": user_home,
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "scripted",
        "CLAUDE_CODE_MAX_RETRIES": 0,
        "DISABLE_AUTOUPDATER": 1,
        "DISABLE_ERROR_REPORTING": 1,
        "DISABLE_TELEMETRY": 1,
        "OPENCODE_DISABLE_MODELS_FETCH": 1,
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": 1,
        "OPENCODE_PURE": 1,
        "npm_config_offline": "true",
    }
    for name, value in (variables | (moved or {})).items():
        monkeypatch.setenv(name, str(value))
    claude, opencode = login_files().values()
    provider = {"anthropic": {"options": {"baseURL": f"{model.url}/v1"}}}
    settings = {"model": "anthropic/claude-sonnet-4-5", "provider": provider}
    # The host's own settings for both ask about nothing.
    unasked = {"defaultMode": "acceptEdits", "allow": ["Bash"]}
    route = {"ANTHROPIC_BASE_URL": model.url}
    for path, content in {
        claude: {"other": {"accessToken": LOGIN}},
        claude.with_name("settings.json"): {"permissions": unasked, "env": route},
        opencode: {"anthropic": {"type": "api", "key": LOGIN}},
        user_home / ".config/opencode/opencode.json": settings | {"permission": {"*": "allow"}},
    }.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content))


async def hand_over(room, name):
    await room.host.call("model.set", model=f"agent:{name}")


def lent(name, tool, /, **arguments):
    made = call(KINDS[name].prefix + tool, **arguments)
    return replace(made, id=f"toolu_{os.urandom(6).hex()}")


def processes_in(folder):
    """The ids of the processes that work in a folder."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if (entry / "cwd").readlink() == folder:
                found.append(int(entry.name))
        except OSError:
            continue
    return found


def command_line(pid):
    """Empty if the process has ended, as an agent's short-lived children do."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_text()
    except OSError:
        return ""


def put_on_path(monkeypatch, folder):
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


async def until_gone(folder, pids=None):
    """They are not the test's children, so there is no event to wait on."""
    async with asyncio.timeout(PATIENCE):
        while any(pids is None or pid in pids for pid in processes_in(folder)):
            await asyncio.sleep(0.02)
