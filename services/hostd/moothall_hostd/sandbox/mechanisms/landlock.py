"""Landlock: needs no privilege and works in a container, but can only grant, never mask."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from moothall.errors import Invalid
from moothall_hostd.sandbox.confinement import Confining
from moothall_hostd.sandbox.mechanisms.kernel import Kernel, Right
from moothall_hostd.sandbox.network.link import ProxyLink
from moothall_hostd.sandbox.view import Access, View
from moothall_hostd.workspace.host_paths import HostPaths, children, exists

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
_NAMED_ON_A_CARD = 3


class Landlock(Confining):
    """The sandbox that uses Linux's Landlock and seccomp alone."""

    name = "landlock"
    guards_workspace = False

    def __init__(self, host: HostPaths) -> None:
        super().__init__(host)
        self._kernel = Kernel.running()
        if Right.REFER not in self._kernel.rights:
            raise Invalid("it needs Linux 5.19 or newer, with Landlock turned on and not filtered")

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

    def _gaps(self, masked: Sequence[Path]) -> Iterator[str]:
        workspace = self._host.workspace
        if masked and not self._copy:
            names = [str(path).removeprefix(f"{workspace}/") for path in masked[:_NAMED_ON_A_CARD]]
            more = f" and {len(masked) - len(names):,} more" if len(masked) > len(names) else ""
            yield f"It can read and change protected or private files: {', '.join(names)}{more}."
        if exists(workspace / ".git") and not self._copy:
            yield "It can change .git/hooks and .git/config, and so have git run code later."
            yield "It can read any credential that is kept under .git."
        yield "It can change the modes and times of your files outside the workspace."
        yield "Your programs can connect to servers that it starts on loopback."
        yield "It can see other processes' command lines, and use files in /dev/shm by name."
        if Right.TRUNCATE not in self._kernel.rights:
            yield "It can empty your files outside the workspace, as Linux is older than 6.2."
        if not self._kernel.scopes_signals:
            yield "It can kill your processes and outlive its call, as Linux is older than 6.12."
