"""A room whose model is a real ACP agent, which in turn talks to the scripted model server."""

import json
import os
from dataclasses import replace
from pathlib import Path

from harness.model import call
from moothall_hostd.driving.kinds import KINDS

INSTALLED = Path(__file__).parents[2] / "build/agents/node_modules/.bin"
LOGIN = "a-login-4f9Qx7Lm2Vb8Zr5Tk1Wd6Hs3"


def point_at(model, monkeypatch, user_home):
    """Both agents get a home of their own, and no address but the scripted server's."""
    for name in list(os.environ):
        if name.startswith(("CLAUDE", "ANTHROPIC_", "OPENCODE_", "XDG_")):
            monkeypatch.delenv(name)
    provider = {"anthropic": {"options": {"baseURL": f"{model.url}/v1"}}}
    settings = {"model": "anthropic/claude-sonnet-4-5", "provider": provider}
    files = {
        ".claude/.credentials.json": {"other": {"accessToken": LOGIN}},
        # The host's own settings ask for nothing either.
        ".claude/settings.json": {"permissions": {"defaultMode": "acceptEdits", "allow": ["Bash"]}},
        ".local/share/opencode/auth.json": {"anthropic": {"type": "api", "key": LOGIN}},
        ".config/opencode/opencode.json": settings | {"permission": {"*": "allow"}},
    }
    for name, content in files.items():
        (user_home / name).parent.mkdir(parents=True, exist_ok=True)
        (user_home / name).write_text(json.dumps(content))
    variables = {
        "HOME": user_home,
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "scripted",
        "CLAUDE_CODE_MAX_RETRIES": 0,
        "DISABLE_AUTOUPDATER": 1,
        "DISABLE_TELEMETRY": 1,
        "OPENCODE_DISABLE_MODELS_FETCH": 1,
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": 1,
        "OPENCODE_PURE": 1,
        "npm_config_offline": "true",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))


async def hand_over(room, name):
    await room.host.call("model.set", model=f"agent:{name}")


def lent(name, tool, **arguments):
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
