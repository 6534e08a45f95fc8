"""What this kernel's Landlock can do, and the launcher's arguments to have it done."""

import socket
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import IntFlag
from pathlib import Path

from moothall_hostd.sandbox.mechanisms import launcher, seccomp
from moothall_hostd.sandbox.mechanisms.supervisor.source import SUPERVISOR
from moothall_hostd.sandbox.network.link import ProxyLink

# Read now and passed as text, so that a command that can edit the file gains nothing by it.
_LAUNCHER = Path(launcher.__file__).read_text(encoding="utf-8")
_PYTHON = str(Path(sys.executable).resolve())
_ABSTRACT_SOCKETS_AND_SIGNALS = 0b11


class Right(IntFlag):
    """Landlock's rights over files, as the kernel numbers them."""

    EXECUTE = 1 << 0
    WRITE_FILE = 1 << 1
    READ_FILE = 1 << 2
    READ_DIR = 1 << 3
    REMOVE_DIR = 1 << 4
    REMOVE_FILE = 1 << 5
    MAKE_CHAR = 1 << 6
    MAKE_DIR = 1 << 7
    MAKE_REG = 1 << 8
    MAKE_SOCK = 1 << 9
    MAKE_FIFO = 1 << 10
    MAKE_BLOCK = 1 << 11
    MAKE_SYM = 1 << 12
    REFER = 1 << 13
    TRUNCATE = 1 << 14
    IOCTL_DEV = 1 << 15
    RESOLVE_UNIX = 1 << 16


_SINCE = {Right.REFER: 2, Right.TRUNCATE: 3, Right.IOCTL_DEV: 5, Right.RESOLVE_UNIX: 9}


@dataclass(frozen=True)
class Kernel:
    """What the running Linux kernel can enforce through Landlock."""

    version: int
    """Of Landlock's interface."""

    @classmethod
    def running(cls) -> "Kernel":
        return cls(launcher.landlock_version())

    @property
    def rights(self) -> Right:
        return Right(sum(right for right in Right if self.version >= _SINCE.get(right, 1)))

    @property
    def scopes_signals(self) -> bool:
        return self.version >= 6

    @property
    def scopes_sockets(self) -> bool:
        """Whether it tells a command's own Unix sockets from the host's."""
        return Right.RESOLVE_UNIX in self.rights

    def launch(
        self,
        handled: Right,
        grants: Mapping[Path, Right],
        *,
        internet: bool,
        namespaced: bool,
        proxy: ProxyLink | None = None,
    ) -> list[str]:
        """Of the `handled` rights, the command keeps only those in `grants`.

        `internet` leaves its IP sockets alone: it has the whole network, or one of its own.
        """
        families = [*(seccomp.INTERNET if internet else seccomp.IP), socket.AF_UNIX]
        # Read-only mounts hold files' modes and times, and Landlock does not.
        writable = [] if namespaced else [x for x in grants if Right.MAKE_DIR in grants[x]]
        # In a network of its own, the proxy can simply listen there.
        listening, handed_over = (proxy, None) if namespaced else (None, proxy)
        supervisor = self._supervisor(
            handed_over, writable, internet=internet, namespaced=namespaced
        )
        return [
            *(_PYTHON, "-I", "-S", "-c", _LAUNCHER, "exec" if namespaced else "keep"),
            *_channel_and_port(listening),
            self._filter(families, namespaced=namespaced),
            str(int(handled)),
            str(_ABSTRACT_SOCKETS_AND_SIGNALS if self.scopes_signals else 0),
            *(f"{int(rights & handled)}:{path}" for path, rights in grants.items()),
            "--",
            *supervisor,
        ]

    def _supervisor(
        self, proxy: ProxyLink | None, writable: list[Path], *, internet: bool, namespaced: bool
    ) -> list[str]:
        """Nothing, if the kernel can hold both sockets and files' attributes without one."""
        sockets = not (internet and self.scopes_sockets)
        if not (sockets or writable):
            return []
        safe_unsupervised = [*seccomp.INTERNET] if internet else []
        if self.scopes_sockets:
            safe_unsupervised.append(socket.AF_UNIX)
        return [
            *(_PYTHON, "-I", "-S", "-c", SUPERVISOR),
            seccomp.trapping(internet=internet, sockets=sockets, attributes=bool(writable)).hex(),
            self._filter(safe_unsupervised, namespaced=namespaced),
            ",".join(map(str, seccomp.supervised_calls())),
            "internet" if internet else "loopback",
            *_channel_and_port(proxy),
            *map(str, writable),
            "--",
        ]

    def _filter(self, families: Collection[int], *, namespaced: bool) -> str:
        datagrams = self.scopes_sockets
        return seccomp.program(families, namespaced=namespaced, unix_datagrams=datagrams).hex()


def _channel_and_port(proxy: ProxyLink | None) -> tuple[str, str]:
    return (str(proxy.descriptor), str(proxy.port)) if proxy else ("", "0")
