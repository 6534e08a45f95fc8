"""Seatbelt, on macOS. No test has run it there."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from moothall_hostd.sandbox.confinement import Confining
from moothall_hostd.sandbox.network.link import ProxyLink
from moothall_hostd.sandbox.view import Access, View

_BASE = """(version 1)
(deny default)
(allow process-exec process-fork file-map-executable sysctl-read file-read-metadata ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.bsd.dirhelper"))
(allow ipc-posix-shm-read* (ipc-posix-name "apple.shm.notification_center"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
"""
# Apple's git, python3 and make ask dirhelper for the user's temporary folder, whatever TMPDIR says.
# That folder holds other programs' files, and a cache of tool paths that the host's own tools obey.
# So the command may only read the cache, and DIRHELPER_USER_DIR_SUFFIX gives it a subfolder.
_TEMPORARY = """(allow file-read* (regex #"^/private/var/folders/[^/]+/[^/]+/T/xcrun_db$"))
(allow file-read* file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/{0}(/|$)"))
"""
_NETWORK = """(allow system-socket)
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
"""
# Untested, as all of this is. TLS needs trustd to check a certificate.
_PROXY = """(allow network-outbound (remote tcp "localhost:{0}"))
(allow mach-lookup (global-name "com.apple.trustd.agent"))
"""
_RULES = {
    Access.HIDDEN: "(deny file-read* file-write* (subpath {0}))",
    Access.READ: "(allow file-read* (subpath {0})) (deny file-write* (subpath {0}))",
    Access.WRITE: "(allow file-read* file-write* (subpath {0}))",
}
# Seatbelt cannot put one file in place of another.
_UNREADABLE = "(deny file-read-data (literal {0}))"
_ANCHOR = "(deny file-write-unlink (literal {0}))"


class Seatbelt(Confining):
    """The sandbox that uses macOS's `sandbox-exec`."""

    name = "seatbelt"

    def _prefix(self, view: View, network: bool, proxy: ProxyLink | None) -> list[str]:
        # The last rule that matches decides, so the deepest go last.
        rules = [(_RULES[view.rules[path]], path) for path in sorted(view.rules)]
        rules += [(_UNREADABLE, path) for path, copy in view.copies.items() if copy.hides_secret]
        rules += [(_ANCHOR, path) for path in sorted(view.anchors())]
        # Paths are parameters, so that no file's name is read as part of the profile.
        lines = [rule.format(f'(param "P{index}")') for index, (rule, _) in enumerate(rules)]
        values = [f"-DP{index}={path}" for index, (_, path) in enumerate(rules)]
        profile = _BASE + _TEMPORARY.format(view.scratch.name) + (_NETWORK if network else "")
        if proxy:
            proxy.listen_on_host()
            profile += _PROXY.format(proxy.port)
        return [
            *("/usr/bin/sandbox-exec", "-p", profile + "\n".join(lines), *values),
            *("/usr/bin/env", f"DIRHELPER_USER_DIR_SUFFIX={view.scratch.name}"),
        ]

    def _gaps(self, masked: Sequence[Path]) -> Iterator[str]:
        yield "Moothall's Seatbelt profile is untested."
        yield "While it runs, your other programs can use its proxy."
        yield "It may read other processes' arguments and environments, and outlive its call."
