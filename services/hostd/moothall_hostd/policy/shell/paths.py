"""Which arguments may name a file, and whether that file is out of bounds, by its name alone."""

import posixpath
import re
from collections.abc import Iterator

from moothall_hostd.policy.protected import is_protected_path
from moothall_hostd.policy.shell.syntax import shown

MAX_BUNDLE = 32
_BUNDLE = re.compile(r"-([A-Za-z0-9]+)")
_SEPARATOR = re.compile(r"[=,@<]|:(?!//)")
_FILE_URL = re.compile(r"(?i)file://")
_HOME = re.compile(r"~[\w.+-]*+(?:/|\Z)")


def readings(argument: str) -> Iterator[str]:
    """The argument, and what may be a value in it: `--file=x`, `-rfx`, `@x`, `HEAD:x`, `x,y`."""
    yield argument
    yield argument.partition("=")[2]
    pieces = _SEPARATOR.split(argument)
    yield from pieces
    if bundle := _BUNDLE.match(argument):
        # Any letter of `-abc` may be the one that takes the rest as its value.
        for start in range(2, min(bundle.end(), MAX_BUNDLE + 1) + 1):
            yield pieces[0][start:]
        yield argument[2:]


def out_of_bounds(text: str, root: str) -> str:
    """Why this reading of an argument has to ask, or nothing."""
    if (bundle := _BUNDLE.match(text)) and len(bundle[1]) > MAX_BUNDLE:
        return f"It is unclear where the options in {shown(text)} end."
    path = text
    if root and (path + "/").startswith(inside := posixpath.normpath(root).rstrip("/") + "/"):
        path = path[len(inside) :].lstrip("/")
    if is_protected_path(path.split("/")):
        return f"{shown(text)} is a protected path."
    leaves = posixpath.normpath(path).partition("/")[0] == ".."
    if leaves or path.startswith("/") or _HOME.match(path) or _FILE_URL.match(path):
        return f"{shown(text)} is outside the workspace."
    return ""
