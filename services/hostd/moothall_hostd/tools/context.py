"""What the tools work with: the workspace, its secrets, and the sandbox."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from moothall_hostd.copies.masks import CopyMasks
from moothall_hostd.redaction.redactor import Masker, Redactor
from moothall_hostd.sandbox.confinement import Sandbox
from moothall_hostd.sandbox.limits.limiter import Limiter
from moothall_hostd.sandbox.network.proxy import Network
from moothall_hostd.tools.seen import Sighting
from moothall_hostd.workspace.copy_layout import CopyLayout
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.secret_scan import ScanResult, SecretScan


@dataclass
class ToolContext:
    """What a tool is given to plan a call: the workspace, its secrets and the sandbox."""

    workspace: Workspace
    redactor: Redactor
    sandbox: Sandbox
    scan: SecretScan
    network: Network | None = None
    """With none, a sandboxed command gets no proxy."""
    sightings: tuple[Sighting, ...] = ()
    """What the model had seen of files when it made the call that is being planned."""
    opened: tuple[str, ...] = ()
    """The private files that this one call of a tainted run may see."""
    copy: CopyLayout | None = None
    """Set in a thread's copy. `scan` is still of the host's workspace."""
    masks: CopyMasks | None = None
    """Set in a thread's copy, whose files and output the redactor must not be tried on."""
    limiter: Limiter | None = None
    """With none, nothing is limited."""

    @classmethod
    def of(cls, workspace: Workspace, redactor: Redactor, sandbox: Sandbox) -> "ToolContext":
        return cls(workspace, redactor, sandbox, SecretScan(workspace, redactor))

    @property
    def output_masker(self) -> Masker:
        """For what a command prints."""
        return self.masks.for_commands if self.masks else self.redactor

    def masker_for(self, real: Path) -> Masker:
        """For the content of the file at this real path."""
        if self.masks and self.copy and real.is_relative_to(self.copy.folder):
            return self.masks.for_file(self.workspace.show(real))
        return self.redactor

    def look_for_secrets(self) -> ScanResult:
        """Find the workspace's secret files, and teach the redactor their values. It blocks."""
        return self.scan.run()

    def for_tainted_run(self, opened: Sequence[str] = ()) -> "ToolContext":
        """With the private files of the latest scan closed, except those given."""
        narrowed = replace(self, opened=tuple(opened))
        return replace(narrowed, workspace=self.workspace.for_tainted_run(narrowed._private()))

    def private_to_commands(self) -> set[str]:
        if not self.workspace.tainted:
            return set()
        return self._private() - self.scan.private_files.made_by_tainted_calls()

    def hidden_from_commands(self) -> tuple[Path, ...]:
        """What a sandboxed command must not see in the workspace, by the latest scan."""
        found, root = self.scan.latest, self.workspace.origin
        private = (root / path for path in sorted(self.private_to_commands()))
        return (*found.protected, *found.unscanned, *private)

    def _private(self) -> set[str]:
        return self.scan.private_files.without(self.scan.latest.known_private(), self.opened)
