"""Where the agents that Moothall can drive keep their logins. No room may read them."""

import os
from pathlib import Path


def login_files() -> dict[str, Path]:
    """The tokens themselves, by agent."""
    return {"claude": _claude() / ".credentials.json", "opencode": _opencode() / "auth.json"}


def login_places() -> list[Path]:
    """Those, and the settings and histories around them, which hold keys too."""
    home = Path.home()
    usual = (".claude", ".claude.json", ".claude.json.backup", ".local/share/opencode")
    moved = (os.environ.get(name) for name in ("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR"))
    return [
        *(home / name for name in usual),
        *(_claude(), _opencode(), _opencode_settings()),
        *login_files().values(),
        *(Path(path) for path in moved if path),
    ]


def skill_places() -> list[Path]:
    """Where, within those, the agents keep their skills. The host may add from there."""
    tops = (Path.home() / ".claude", _claude(), _opencode_settings())
    return [Path(os.path.realpath(top), name) for top in tops for name in ("skills", "skill")]


def _opencode_settings() -> Path:
    return _named("XDG_CONFIG_HOME", ".config") / "opencode"


def _claude() -> Path:
    return _named("CLAUDE_CONFIG_DIR", ".claude")


def _opencode() -> Path:
    return _named("XDG_DATA_HOME", ".local/share") / "opencode"


def _named(variable: str, otherwise: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / otherwise)
