"""bubblewrap: the command gets its own files, processes and network."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from moothall.errors import Invalid
from moothall_hostd.sandbox.confinement import Confining, Reach
from moothall_hostd.sandbox.mechanisms.kernel import Kernel, Right
from moothall_hostd.sandbox.mechanisms.mounts import crowded_folders, mounts
from moothall_hostd.sandbox.view import View
from moothall_hostd.workspace.host_paths import HostPaths

APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_ADVICE = (
    "AppArmor restricts user namespaces here, as it does by default on Ubuntu 24.04. To let "
    "bubblewrap use them, run `sudo apt install bubblewrap apparmor-profiles && "
    "sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`"
)


class Bubblewrap(Confining):
    """The sandbox that uses Linux namespaces, through `bwrap`."""

    name = "bubblewrap"

    def __init__(self, host: HostPaths) -> None:
        super().__init__(host)
        self._kernel = Kernel.running()
        program = host.program("bwrap")
        if not program:
            raise Invalid("bwrap is not on PATH. Install the package bubblewrap")
        self._program = program

    @classmethod
    def advice(cls) -> str:
        with suppress(OSError):
            if APPARMOR_SWITCH.read_text().strip() == "1":
                return _APPARMOR_ADVICE
        return ""

    def reach(self, *, network: bool, masked: Sequence[Path]) -> Reach:
        # If there is too much to hide, this refuses the command before the host is asked.
        crowded_folders(self._host.workspace, masked)
        return super().reach(network=network, masked=masked)

    def _prefix(self, view: View, network: bool) -> list[str]:
        # Mounts do not stop a connection to a socket in the workspace, nor to an abstract one.
        handled = Right.RESOLVE_UNIX | Right.REFER if self._kernel.scopes_sockets else Right(0)
        grants = {Path("/"): Right.REFER} if handled else {}
        return [
            # With no --new-session, the first process is in the caller's group, and takes all
            # the others with it when that is killed.
            *(self._program, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"),
            *(["--share-net"] if network else []),
            *mounts(view),
            *("--chdir", str(self._host.workspace), "--"),
            *self._kernel.launch(handled, grants, internet=True, namespaced=True),
        ]
