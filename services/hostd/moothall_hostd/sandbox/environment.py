"""The environment variables of a sandboxed command."""

import os
from collections.abc import Mapping

from moothall_hostd.sandbox import toolchains
from moothall_hostd.sandbox.view import View

# They name the host's folders and sockets. Without them, programs fall back on HOME.
_DROPPED = (
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR"),
    *("GIT_CONFIG_GLOBAL", "CARGO_HOME", "SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS", "TMUX"),
)
_LOADS_CODE = ("PATH", "BASH_ENV", "LD_LIBRARY_PATH", "LD_PRELOAD", "LD_AUDIT", "GCONV_PATH")


def variables(view: View, given: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Those to start the sandbox with, and those to set once inside it, as `NAME=VALUE`."""
    host = view.host
    kept = {name: value for name, value in given.items() if name not in _DROPPED}
    wanted = kept | toolchains.variables(host)
    if view.redirect:
        wanted = {name: view.redirect.text(value) for name, value in wanted.items()}
    if view.programs:
        folders = [*map(str, view.programs), wanted.get("PATH", os.defpath)]
        wanted["PATH"] = os.pathsep.join(folders)
    wanted |= view.variables
    temporary = view.scratch / "tmp"
    wanted |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temporary))
    wanted |= toolchains.java_options(wanted, {"java.io.tmpdir": temporary, "user.home": view.home})
    wanted |= {"HOME": str(view.home), "GIT_CONFIG_NOSYSTEM": "1"}
    # A repository above the workspace lies beyond the workspace's mount.
    wanted["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"

    # What starts the sandbox is not yet in it, so it must load nothing that a command can write.
    # All that was changed above may name such a place, as HOME does.
    outside = {name: value for name, value in kept.items() if name not in _LOADS_CODE}
    for name in kept.keys() & _LOADS_CODE:
        if trusted := os.pathsep.join(host.trusted(kept[name])):
            outside[name] = trusted
    inside = [f"{name}={value}" for name, value in wanted.items() if outside.get(name) != value]
    return outside, inside
