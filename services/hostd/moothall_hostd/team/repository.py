"""Which repository a workspace is part of."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass

from moothall_hostd.redaction.finders.finder import MARK
from moothall_hostd.workspace.git import run_git
from moothall_hostd.workspace.host_paths import HostPaths

_SECONDS = 5
# Where a forge's two spellings differ by more than their syntax.
_FORGES = re.compile(r"^(?:alt)?ssh\.|(?<=/)_git/|(?<=azure\.com/)v3/|(?<=/)scm/")
_MARK_OR_LETTER = re.compile(rf"({MARK.pattern})|\w")


@dataclass(frozen=True)
class Repository:
    """The git repository that holds a workspace, as the team's listings name it."""

    name: str = ""
    branch: str = ""
    prefix: str = ""
    """The way from the repository's top to the workspace, ending in a slash."""


def repository_name(remote: str, redact: Callable[[str], str] = str) -> str:
    """HOST/PATH in lower case, with no user, password, port or query."""
    remote = re.sub(r"(?i)^file://", "", remote.strip())
    if not remote.startswith("/"):
        scheme, _, rest = remote.rpartition("://")
        # The last "@", as a password that was never escaped may hold anything.
        rest = re.split(r"[?#]", rest.rpartition("@")[2])[0]
        port = r"(?::\d*)?/" if scheme else ":"
        found = re.fullmatch(rf"(\[[^]]+\]|[^/:]+){port}/*(.+)", rest)
        remote = "/".join(found.groups()) if found else ""
    # Redacted first, since a secret in lower case would not be recognised.
    remote = _MARK_OR_LETTER.sub(lambda each: each[1] or each[0].lower(), redact(remote))
    if not remote.startswith("/"):
        remote = _FORGES.sub("", remote)
    return remote.rstrip("/").removesuffix(".git")


def read_repository(paths: HostPaths, redact: Callable[[str], str] = str) -> Repository:
    """Empty outside a repository. None of these commands runs a hook or a helper."""
    program = paths.program("git")
    if not program:
        return Repository()

    def git(*arguments: str) -> str:
        try:
            done = run_git([program, *arguments], os.environ, paths.workspace, seconds=_SECONDS)
        except OSError:
            return ""
        return done.stdout.decode(errors="backslashreplace").removesuffix("\n")

    remotes = git("remote").splitlines()
    # A fork's `origin` is its owner's own, and `upstream` is what the team shares.
    remote = next((each for each in ("upstream", "origin", *remotes) if each in remotes), "")
    return Repository(
        name=repository_name(git("remote", "get-url", "--", remote), redact) if remote else "",
        branch=git("symbolic-ref", "--quiet", "--short", "HEAD"),
        prefix=git("rev-parse", "--show-prefix"),
    )
