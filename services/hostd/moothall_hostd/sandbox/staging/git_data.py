"""What is special about git's own files in a staging copy: its objects, and its index."""

import hashlib
import os
import re
import tempfile
import zlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from moothall_hostd.workspace.git import Git, GitFailed
from moothall_hostd.workspace.host_paths import is_folder, names_below, real
from moothall_hostd.workspace.replace import open_folder

_OBJECT = re.compile(
    r"[0-9a-f]{2}/[0-9a-f]+|pack/pack-[0-9a-f]+\.(pack|idx)|(\w\w/){2}[0-9a-f]{64}"
)
_CHUNK_BYTES = 1 << 20
_MAX_OBJECT_CHUNKS = 4096


def stores_in(workspace: Path, folders: Collection[str]) -> list[str]:
    stores = (workspace / x / name for x in folders for name in ("objects", "lfs/objects"))
    return names_below(workspace, (x for x in stores if is_folder(x) and real(x) == x))


class GitData:
    """The git directories in the workspace. Names are relative to the workspace."""

    def __init__(self, git: Git, workspace: Path, folders: Collection[str]) -> None:
        self._git = git
        self._workspace = workspace
        self._folders = tuple(f"{folder}/" for folder in folders)
        self.stores = stores_in(workspace, folders)
        """The folders of objects. They are borrowed and not copied, and are only added to."""
        self._indexes: dict[str, bytes] = {}
        self._real_stores: dict[bytes, bytes] = {}

    def borrow_objects(self, root: Path, places: Mapping[Path, Path]) -> None:
        """From `places`, by real store. Git LFS looks beside the borrowed folder for its own."""
        self._real_stores = {bytes(place): bytes(store) for store, place in places.items()}
        for store in self.stores:
            if place := places.get(self._workspace / store):
                with open_folder(root / store / "info", make_below=root) as folder:
                    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                    with os.fdopen(
                        os.open("alternates", flags, 0o644, dir_fd=folder), "wb"
                    ) as file:
                        file.write(bytes(place) + b"\n")

    def real_alternates(self, content: bytes) -> bytes | None:
        """For a clone that the command made. None if it borrows from anywhere else."""
        known = self._real_stores | {store: store for store in self._real_stores.values()}
        lines = content.splitlines()
        if not known.keys() >= set(lines):
            return None
        return b"".join(known[line] + b"\n" for line in lines)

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

    def is_genuine(self, root: Path, name: str) -> bool:
        """Whether an object holds what its name says. Git trusts that, so one can forge a file."""
        path, inner = root / name, self.in_store(name) or ""
        try:
            if inner.startswith("pack/"):
                pair = path.with_suffix(".idx"), path.with_suffix(".pack")
                if not all(real(file) == file and file.is_file() for file in pair):
                    return False
                variables = {"GIT_DIR": str((self._workspace / name).parents[2])}
                variables["GIT_ALLOW_PROTOCOL"] = "none"
                self._git.run(self._workspace, ["verify-pack", str(pair[0])], variables)
                return True
            if real(path) != path or not path.is_file():
                return False
            if inner.count("/") == 1:
                return _is_loose_object(path.read_bytes(), inner.replace("/", ""))
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest() == path.name
        except (GitFailed, OSError, zlib.error):
            return False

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


def _is_loose_object(packed: bytes, object_id: str) -> bool:
    digest = hashlib.new("sha1" if len(object_id) == 40 else "sha256")
    stream = zlib.decompressobj()
    for _ in range(_MAX_OBJECT_CHUNKS):
        digest.update(chunk := stream.decompress(packed, _CHUNK_BYTES))
        packed = stream.unconsumed_tail
        if stream.eof or not chunk:
            break
    return stream.eof and not stream.unused_data and digest.hexdigest() == object_id
