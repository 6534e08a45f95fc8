"""bubblewrap: the command gets its own files, processes and network."""

import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from moothall.errors import Denied, Invalid
from moothall_hostd.sandbox import sweeper
from moothall_hostd.sandbox.confinement import Confining
from moothall_hostd.sandbox.copy.placement import Mounting
from moothall_hostd.sandbox.mechanisms.kernel import Kernel, Right
from moothall_hostd.sandbox.network.link import ProxyLink
from moothall_hostd.sandbox.staging.mounted import MountedStage
from moothall_hostd.sandbox.staging.stage import NOT_STAGED, Stages
from moothall_hostd.sandbox.staging.tree import TooLarge
from moothall_hostd.sandbox.view import Access, Overlay, View
from moothall_hostd.workspace.host_paths import HostPaths, children
from moothall_hostd.workspace.repositories import Layout

# Bubblewrap reads the whole table of mounts for each one that it adds, so time grows as the square.
QUICK_MOUNTS = 500
MAX_MOUNTS = 2000
_ROOT, _TMP = Path("/"), Path("/tmp")
_OWN = {Path("/proc"): "--proc", Path("/dev"): "--dev", _TMP: "--tmpfs"}
# The system call filter does not hold it, and only Landlock would keep a command from its memory.
_HIDE_FIRST_PROCESS = ("--tmpfs", "/proc/1", "--remount-ro", "/proc/1")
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
        self._stages = Stages(host, MountedStage)

    @classmethod
    def advice(cls) -> str:
        with suppress(OSError):
            if APPARMOR_SWITCH.read_text().strip() == "1":
                return _APPARMOR_ADVICE
        return ""

    def _workspace_gaps(self, masked: Sequence[Path], tainted: bool) -> Iterator[str]:
        if tainted and self._stages.can_hold(masked):
            yield from self._stages.gaps()
            return
        # If there is too much to hide, this refuses the command before the host is asked.
        _crowded_folders(self._host.workspace, masked)
        yield from [NOT_STAGED] if tainted else super()._workspace_gaps(masked, tainted)

    @contextmanager
    def _enforceable(
        self, view: View, repositories: Layout, environment: Mapping[str, str], notes: list[str]
    ) -> Iterator[View]:
        """A mount hides only the file that is there now, which is too little for a tainted run."""
        with ExitStack() as stack:
            try:
                if view.secrecy.tainted:
                    staging = self._stages.running(view, repositories, environment, notes)
                    view = stack.enter_context(staging)
            except TooLarge:
                notes.append(NOT_STAGED)
            yield view

    def mounting(self) -> Mounting:
        fault = overlay_fault(self._program, self._host.state)
        return Mounting.BINDS if fault else Mounting.OVERLAYS

    def _prefix(self, view: View, network: bool, proxy: ProxyLink | None) -> list[str]:
        # Mounts do not stop a connection to a socket in the workspace, nor to an abstract one.
        handled = Right.RESOLVE_UNIX | Right.REFER if self._kernel.scopes_sockets else Right(0)
        grants = {Path("/"): Right.REFER} if handled else {}
        return [
            # With no --new-session, the first process is in the caller's group, and takes all
            # the others with it when that is killed.
            *(self._program, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"),
            *(["--share-net"] if network else []),
            *_mounts(view),
            *([] if self._kernel.scopes_signals else _HIDE_FIRST_PROCESS),
            *("--chdir", str(view.start), "--"),
            *self._kernel.launch(handled, grants, internet=True, namespaced=True, proxy=proxy),
        ]


@cache
def overlay_fault(program: str, state: Path) -> str:
    """Why this bubblewrap cannot keep an overlay's changes in this folder, or "" if it can."""
    folder = Path(tempfile.mkdtemp(prefix="overlay-", dir=state))
    try:
        lower, upper, work = (folder / name for name in ("lower", "upper", "work"))
        for each in (lower / "old", upper, work):
            each.mkdir(parents=True)
        command = [program, "--unshare-all", "--cap-drop", "ALL", "--ro-bind", "/", "/"]
        command += _overlay(Overlay((lower,), upper, work), lower)
        # Some disks take the mount, and cannot record that a folder was replaced.
        command += ["/bin/sh", "-c", 'rmdir "$0" && mkdir "$0"', str(lower / "old")]
        done = subprocess.run(
            command,
            env={"PATH": os.defpath},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            start_new_session=True,
        )
    finally:
        sweeper.sweep(folder)
    if done.returncode:
        return " ".join(done.stderr.split()).rstrip(".") or f"status {done.returncode}"
    return ""


def _overlay(overlay: Overlay, path: Path) -> list[str]:
    layers = [word for layer in overlay.lower for word in ("--overlay-src", str(layer))]
    return [*layers, "--overlay", str(overlay.upper), str(overlay.work), str(path)]


def _mounts(view: View) -> Iterator[str]:
    """The options that give a command this view."""
    workspace = view.host.workspace
    anchors = sorted(view.anchors(), reverse=True)
    for folder in (*sorted(view.sealed), *_crowded_folders(workspace, view.hidden_in_workspace())):
        _hide_and_reopen(view, folder)
    steps = {path: [option, str(path)] for path, option in _OWN.items()}
    empty = set() if _ROOT in view.rules else {_ROOT}
    for path, access in view.rules.items():
        source = view.sources.get(path) or view.copy_files.get(path, path)
        if isinstance(source, Overlay):
            steps[path] = _overlay(source, path)
        elif access is not Access.HIDDEN:
            if path not in _OWN or path == _TMP:
                option = "--bind" if access is Access.WRITE else "--ro-bind"
                # The host's git may remove a file there, such as a lock, at any moment.
                option += "-try" if path.parent in view.sealed else ""
                steps[path] = [option, str(source), str(path)]
        elif path.is_dir():
            empty.add(path)
        else:
            steps[path] = ["--ro-bind", os.devnull, str(path)]
        # A write beside a workspace in /tmp should fail, and not vanish with the private /tmp.
        if _TMP in path.parents[1:] and view.access(path.parents[-3]) is Access.HIDDEN:
            empty.add(path.parents[-3])
    steps |= {path: ["--tmpfs", str(path)] for path in empty - {_ROOT}}
    for link, target in view.links.items():
        if view.access(link) is Access.HIDDEN and link.parts[1] not in ("proc", "dev"):
            steps[link] = ["--symlink", target, str(link)]
    # A folder with a mount on it cannot be renamed, even if that mount is covered by another.
    # They are covered, because a file cannot be renamed from one visible mount to the next.
    for top in view.in_place:
        pins = (folder for folder in anchors if top in folder.parents)
        if pinning := [word for folder in pins for word in ("--tmpfs", str(folder))]:
            steps[top] = [*steps[top], *pinning, *steps[top]]
    for path in sorted(steps):
        yield from steps[path]
    for path in empty:
        yield from ("--remount-ro", str(path))


def _crowded_folders(workspace: Path, hidden: Collection[Path]) -> list[Path]:
    """The folders to hide whole, reopening their other entries, so that the mounts stay few.

    Raises `Denied` if too many are still needed.
    """
    counts = Counter(path.parent for path in hidden)
    pinned = {folder for parent in counts for folder in (parent, *parent.parents)}
    mounts, crowded = len(hidden) + len(pinned), []
    for folder, count in counts.most_common():
        if mounts <= QUICK_MOUNTS:
            break
        saved = count - (len(children(folder)) - count) - 1
        if folder != workspace and saved > 0:
            crowded.append(folder)
            mounts -= saved
    if mounts > MAX_MOUNTS:
        fullest, count = counts.most_common(1)[0]
        raise Denied(
            f"The sandbox would need {mounts:,} mounts to hide the workspace's protected and "
            f"private files, and can make {MAX_MOUNTS:,}. {os.path.relpath(fullest, workspace)}/ "
            f"has the most, with {count:,}. The host can delete them, move them into one folder, "
            "or share private ones with /private share."
        )
    return crowded


def _hide_and_reopen(view: View, folder: Path) -> None:
    for path in children(folder):
        access = view.access(path)
        if path.is_symlink():
            view.links[path] = str(path.readlink())
        elif access is not Access.HIDDEN:
            view.rules[path] = access
        else:
            view.rules.pop(path, None)
    view.rules[folder] = Access.HIDDEN
