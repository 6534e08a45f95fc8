"""Landlock: needs no privilege and works in a container, but can only grant, never mask."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from moothall.errors import Invalid
from moothall_hostd.sandbox.confinement import Confining
from moothall_hostd.sandbox.mechanisms.kernel import Kernel, Right
from moothall_hostd.sandbox.network.link import ProxyLink
from moothall_hostd.sandbox.staging.linked import LinkedStage
from moothall_hostd.sandbox.staging.stage import NOT_STAGED, Stages
from moothall_hostd.sandbox.staging.tree import TooLarge
from moothall_hostd.sandbox.view import Access, View
from moothall_hostd.workspace.host_paths import HostPaths, children, exists, names_below
from moothall_hostd.workspace.repositories import Layout

_READ = Right.EXECUTE | Right.READ_FILE | Right.READ_DIR
_WRITE = ~(Right.MAKE_CHAR | Right.MAKE_BLOCK | Right.IOCTL_DEV | Right.RESOLVE_UNIX)
_USE = Right.READ_FILE | Right.WRITE_FILE | Right.TRUNCATE
_OF_A_FILE = _USE | Right.EXECUTE
_SPECIAL = {
    **{Path("/dev", name): _USE for name in ("null", "zero", "full", "random", "urandom", "tty")},
    Path("/proc"): _READ,
    # The C library keeps semaphores here, and multiprocessing needs them. It cannot be listed.
    Path("/dev/shm"): _USE | Right.MAKE_REG | Right.REMOVE_FILE,
}


class Landlock(Confining):
    """The sandbox that uses Linux's Landlock and seccomp alone."""

    name = "landlock"

    def __init__(self, host: HostPaths) -> None:
        super().__init__(host)
        self._kernel = Kernel.running()
        if Right.REFER not in self._kernel.rights:
            raise Invalid("it needs Linux 5.19 or newer, with Landlock turned on and not filtered")
        self._stages = Stages(host, LinkedStage)

    @contextmanager
    def _enforceable(
        self, view: View, repositories: Layout, environment: Mapping[str, str], notes: list[str]
    ) -> Iterator[View]:
        with ExitStack() as stack:
            try:
                if view.secrecy.tainted or _needs_staging(view):
                    staging = self._stages.running(view, repositories, environment, notes)
                    view = stack.enter_context(staging)
            except TooLarge:
                if _needs_staging(view):
                    raise
                notes.append(NOT_STAGED)
            yield view

    def _prefix(self, view: View, network: bool, proxy: ProxyLink | None) -> list[str]:
        hidden = {path for path, access in view.rules.items() if access is Access.HIDDEN}
        hidden.add(self._host.state)
        split = {folder for path in hidden for folder in path.parents}
        grants = {path: rights for path, rights in _SPECIAL.items() if path not in split}
        ahead = [
            (path, _WRITE if access is Access.WRITE else _READ)
            for path, access in view.rules.items()
        ]
        while ahead:
            path, rights = ahead.pop()
            if path in hidden or not exists(path) or path.is_symlink():
                continue
            if path in split:
                # A grant covers all below it, so a folder with a secret is granted piece by piece.
                ahead += [(child, rights) for child in children(path)]
                rights = Right.READ_DIR
            elif not path.is_dir():
                rights &= _OF_A_FILE
            grants[path] = grants.get(path, rights) | rights
        return self._kernel.launch(
            self._kernel.rights, grants, internet=network, namespaced=False, proxy=proxy
        )

    def _workspace_gaps(self, masked: Sequence[Path], tainted: bool) -> Iterator[str]:
        must_stage = bool(masked) or exists(self._host.workspace / ".git")
        if must_stage or (tainted and self._stages.can_hold(masked)):
            yield (
                "It runs in a copy, and its changes reach the workspace when it ends, except "
                "those to installed packages, such as in .venv or node_modules."
            )
            yield from self._stages.gaps()
        elif tainted:
            yield NOT_STAGED

    def _gaps(self, masked: Sequence[Path]) -> Iterator[str]:
        if not _holds_attributes(self._kernel):
            yield "It can change the modes and times of any of your files."
        yield "Your programs can connect to servers that it starts on loopback."
        yield "It can see other processes' command lines, and use files in /dev/shm by name."
        if Right.TRUNCATE not in self._kernel.rights:
            yield "It can empty your files outside the workspace, as Linux is older than 6.2."
        if not self._kernel.scopes_signals:
            yield "It can kill your processes and outlive its call, as Linux is older than 6.12."


def _needs_staging(view: View) -> bool:
    """Whether there is anything in the workspace to hide, to freeze or to substitute."""
    strict = (path for path, access in view.rules.items() if access is not Access.WRITE)
    return bool(view.copies or names_below(view.host.workspace, strict))


@cache
def _holds_attributes(kernel: Kernel) -> bool:
    """The supervisor cannot work inside another like it, or where Yama forbids all tracing."""
    with tempfile.NamedTemporaryFile() as file, tempfile.TemporaryDirectory() as folder:
        grants = {Path("/"): _READ, Path(folder): _WRITE}
        prefix = kernel.launch(kernel.rights, grants, internet=True, namespaced=False)
        command = [*prefix, "/bin/sh", "-c", 'chmod 400 "$0" || exit 3', file.name]
        done = subprocess.run(
            command, env={"PATH": os.defpath}, capture_output=True, start_new_session=True
        )
        return done.returncode == 3
