"""The host's repository, as a branch needs it. Everything here blocks.

Attributes are read only from the host's work tree, and no hook runs, so nothing that a proposal
says can make git run a program.
"""

import os
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path

from moothall.errors import Conflict
from moothall_hostd.proposals.edits import Edit, File, named
from moothall_hostd.workspace.git import Git, GitFailed
from moothall_hostd.workspace.git_objects import LINK
from moothall_hostd.workspace.host_paths import HostPaths
from moothall_hostd.workspace.ignored import repository_top
from moothall_hostd.workspace.paths import Workspace

_SETTINGS = (
    *(f"core.hooksPath={os.devnull}", "core.fsmonitor=", "core.splitIndex=false"),
    *("core.sparseCheckout=false", "core.safecrlf=false", "i18n.commitEncoding=UTF-8"),
)
# Besides those for line ends, these are the attributes by which git changes what it stores.
_CONVERTING = "filter", "ident", "working-tree-encoding"


class HostRepository:
    """The one that holds the workspace. Paths are from its top, and an entry is "MODE BLOB_ID"."""

    def __init__(self, workspace: Workspace) -> None:
        if (top := repository_top(workspace.root, workspace.git)) is None:
            raise Conflict(
                "The workspace is not in a git repository, so it has no branches. Apply instead.",
                reason="no_repository",
            )
        self.prefix = "".join(f"{name}/" for name in workspace.root.relative_to(top).parts)
        """The workspace's path."""
        self._workspace, self._top = workspace, top
        self._settings = list(_SETTINGS)

    def read(self, entries: Sequence[str]) -> list[File]:
        asked = "".join(f"{entry.split()[1]}\n" for entry in entries)
        answers, files = BytesIO(os.fsencode(self.git("cat-file", "--batch", given=asked))), []
        for entry in entries:
            header = answers.readline().split()
            if header[1:2] != [b"blob"]:
                raise GitFailed(
                    "The repository lacks a file of HEAD's. Fetch it, or apply instead."
                )
            files.append(File(entry.split()[0], answers.read(int(header[2]) + 1)[:-1]))
        return files

    def write(self, files: Sequence[File]) -> list[str]:
        """Stores them byte for byte, and returns their entries."""
        with tempfile.TemporaryDirectory(prefix="moothall-") as folder:
            paths = [Path(folder, str(number)) for number in range(len(files))]
            for path, file in zip(paths, files, strict=True):
                path.write_bytes(file.content)
            listing = "".join(f"{path}\n" for path in paths)
            blobs = self.git("hash-object", "-w", "--no-filters", "--stdin-paths", given=listing)
        return [f"{file.mode} {blob}" for file, blob in zip(files, blobs.split(), strict=True)]

    def as_stored(self, edits: Sequence[Edit], committed: Mapping[str, File]) -> list[Edit]:
        """With the line ends that the repository keeps, and LFS's pointers."""
        attributes = self._attributes([edit.path for edit in edits])
        self._choose_filters({path: x["filter"] for path, x in attributes.items() if "filter" in x})

        def converted(path: str, file: File | None) -> File | None:
            if not file or file.mode == LINK:
                return file
            # Git leaves the line ends of a file alone once it has been committed with CRLF.
            if path in committed and b"\r\n" in committed[path].content:
                return file
            # Each conversion costs two processes, and most files need none.
            if path not in attributes and b"\r\n" not in file.content:
                return file
            content = os.fsdecode(file.content)
            blob = self.git("hash-object", "-w", "--stdin", f"--path={path}", given=content)
            return self.read([f"{file.mode} {blob}"])[0]

        return [Edit(path, converted(path, old), converted(path, new)) for path, old, new in edits]

    def git(
        self,
        *words: str,
        given: str = "",
        may_fail: bool = False,
        variables: Mapping[str, str] = {},
    ) -> str:
        if (program := self._workspace.git) is None:
            raise GitFailed("Git is not installed.")
        options = [word for setting in self._settings for word in ("-c", setting)]
        # LFS runs git in its turn.
        variables = {**variables, "PATH": str(Path(program).parent), "GIT_ALLOW_PROTOCOL": "none"}
        statuses = (0, 1) if may_fail else (0,)
        return Git(program).run(self._top, [*options, *words], variables, given, statuses)

    def _attributes(self, paths: Sequence[str]) -> dict[str, dict[str, str]]:
        """The converting ones, for each path that has any."""
        asked = "".join(f"{path}\0" for path in paths)
        fields = self.git("check-attr", "-z", "--stdin", *_CONVERTING, given=asked).split("\0")[:-1]
        found: dict[str, dict[str, str]] = {}
        for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
            if value not in ("unspecified", "unset"):
                found.setdefault(path, {})[name] = value
        return found

    def _choose_filters(self, filters: Mapping[str, str]) -> None:
        """Only LFS runs. Another filter may be a script that a guest's work has changed."""
        keys = self.git("config", "--list", "--name-only", "-z").split("\0")
        for name in sorted(set(filters.values())):
            if not {f"filter.{name}.clean", f"filter.{name}.process"} & set(keys):
                continue
            host = HostPaths.at(self._top, self._workspace.home)
            if name != "lfs" or not (lfs := host.program("git-lfs")):
                filtered = named([path for path in filters if filters[path] == name])
                raise Conflict(
                    f"No branch was made: git stores {filtered} through the filter {name}, which "
                    "Moothall does not run. Apply the proposal, and commit it yourself.",
                    reason="git_filter",
                )
            process = f"filter.lfs.process={shlex.quote(lfs)} filter-process"
            self._settings += [process, "filter.lfs.required=true"]
