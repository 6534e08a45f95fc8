"""What is special about git's own files in a staging copy: its objects, and its index."""

import os
import re
import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from moothall_hostd.workspace.git import Git, GitFailed
from moothall_hostd.workspace.host_paths import is_folder, real
from moothall_hostd.workspace.replace import open_folder

_OBJECT = re.compile(r"[0-9a-f]{2}/[0-9a-f]+|pack/pack-[0-9a-f]+\.\w+|(\w\w/){2}[0-9a-f]{64}")


class GitData:
    """The git directories in the workspace. Names are relative to the workspace."""

    def __init__(self, git: Git, workspace: Path, folders: Collection[str]) -> None:
        self._git = git
        self._workspace = workspace
        self._folders = tuple(f"{folder}/" for folder in folders)
        stores = (workspace / x / name for x in folders for name in ("objects", "lfs/objects"))
        self.stores = [
            str(store.relative_to(workspace))
            for store in stores
            if is_folder(store) and real(store) == store
        ]
        """The folders of objects. They are borrowed and not copied, and are only added to."""
        self._indexes: dict[str, bytes] = {}

    def borrow_objects(self, root: Path) -> None:
        """In the staging copy. Git LFS looks beside the borrowed folder for its own."""
        for store in self.stores:
            if not store.endswith("lfs/objects"):
                with open_folder(root / store / "info", make_below=root) as folder:
                    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                    with os.fdopen(
                        os.open("alternates", flags, 0o644, dir_fd=folder), "wb"
                    ) as file:
                        file.write(bytes(self._workspace / store) + b"\n")

    def keep_indexes(self, root: Path) -> None:
        """As the command will find them."""
        for name in (f"{folder}index" for folder in self._folders):
            with suppress(OSError):
                if real(root / name) == root / name:
                    self._indexes[name] = (root / name).read_bytes()

    def holds(self, name: str) -> bool:
        return f"{name}/".startswith(self._folders)

    def heads(self) -> list[str]:
        return [f"{folder}HEAD" for folder in self._folders if "/worktrees/" not in folder]

    def in_store(self, name: str) -> str | None:
        """The rest of the path, if it is in a folder of objects."""
        inside = (store for store in self.stores if f"{name}/".startswith(f"{store}/"))
        return next((name[len(store) + 1 :] for store in inside), None)

    def is_object(self, name: str) -> bool:
        return bool(_OBJECT.fullmatch(self.in_store(name) or ""))

    def is_same_index(self, name: str, content: bytes) -> bool:
        """Whether it stages what it did at first. Even `git status` rewrites an index."""
        if name not in self._indexes:
            return False
        try:
            return self._entries(name, content) == self._entries(name, self._indexes[name])
        except GitFailed:
            return False

    def is_index(self, name: str) -> bool:
        return name in self._indexes

    def _entries(self, name: str, content: bytes) -> str:
        with tempfile.NamedTemporaryFile(prefix="moothall-") as index:
            index.write(content)
            index.flush()
            variables = {
                "GIT_DIR": str((self._workspace / name).parent),
                "GIT_INDEX_FILE": index.name,
                "GIT_ALLOW_PROTOCOL": "none",
            }
            words = ["-c", "core.fsmonitor=", "ls-files", "-z", "--stage", "-v"]
            return self._git.run(self._workspace, words, variables)
