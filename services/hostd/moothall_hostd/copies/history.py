"""The git history that copies get: the current branch's alone, in packs that they share."""

import os
import shutil
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from moothall_hostd.copies.store import CopyError, ObjectStore
from moothall_hostd.workspace.git import Git, GitFailed
from moothall_hostd.workspace.git_objects import split
from moothall_hostd.workspace.ignored import IgnoreError, repository_top
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.repositories import common_folder, git_folder

_MAX_CHAIN = 16
# A fixed author and date give one tree the same commit every time.
_AUTHOR = "Moothall <moothall@moothall.invalid> 946684800 +0000"
_FIRST_MESSAGE = "The project as it was when this copy was made"


@dataclass(frozen=True)
class Head:
    """Where the workspace's repository stood when a copy's base was recorded."""

    commit: str = ""
    """Empty with no repository, or before its first commit."""
    branch: str = "main"
    prefix: str = ""
    """The workspace's path in the repository, with a slash at its end, unless it is the top."""

    @classmethod
    def of(cls, workspace: Workspace) -> "Head":
        with suppress(IgnoreError, GitFailed):
            if top := repository_top(workspace.root, workspace.git):
                ask = partial(Git(workspace.git).run, top, variables={}, statuses=(0, 1))
                commit = ask(["rev-parse", "--quiet", "--verify", "HEAD"]).strip()
                branch = ask(["symbolic-ref", "--quiet", "HEAD"]).strip()
                prefix = "".join(f"{name}/" for name in workspace.root.relative_to(top).parts)
                return cls(commit, branch.removeprefix("refs/heads/") or "main", prefix)
        return cls()


@dataclass(frozen=True)
class History:
    """What a copy's own repository starts with."""

    commit: str
    packs: list[str] = field(default_factory=list)
    """The names of the folders that hold its objects."""
    shallow: list[str] = field(default_factory=list)
    """The commits whose parents the host's clone lacks."""


class Withheld(Exception):
    """A copy cannot have the repository's history. The message says why, with no full stop."""


class Histories:
    """Keeps a folder of objects for each commit that a copy started from.

    A folder holds only what its commit adds to the folders that its file `chain` names. So a copy
    can read no commit of another branch, and a new commit of the host's costs little.
    """

    def __init__(self, folder: Path, store: ObjectStore, workspace: Workspace) -> None:
        self.folder = folder
        self._store, self._workspace = store, workspace
        self._lock = threading.Lock()
        self._rewritten: dict[str, str] = {}
        """For a package of a monorepo: its own last commit, by the repository's."""

    def of_branch(self, head: Head, objection: Callable[[set[str]], str]) -> History:
        """`objection` is given every path that was ever committed, and says why one must not be."""
        with self._lock, self._store.scratch() as scratch:
            try:
                git = self._reader(scratch, head)
                commit = self._last_commit(git, scratch, head)
                if not (self.folder / commit).exists():
                    self._add(git, scratch, commit, is_rewritten=bool(head.prefix))
            except CopyError as error:
                raise Withheld(f"it cannot be read. {error.message.rstrip('.')}") from None
            chain = _commits_in(self.folder / commit / "chain")
            paths = split(b"".join((self.folder / name / "paths").read_bytes() for name in chain))
            shallow = _commits_in(self.folder / commit / "shallow")
        if reason := objection({path.removeprefix(head.prefix) for path in paths if path}):
            raise Withheld(reason)
        return History(commit, chain, shallow)

    def of_tree(self, tree: str, prefix: str) -> History:
        """One commit of the store's tree, so that `git diff` works where there is no history."""
        git = self._store.git
        for name in reversed(Path(prefix).parts):
            entry = os.fsencode(f"040000 tree {tree}\t{name}\0")
            tree = git("mktree", "-z", given=entry).decode().strip()
        text = f"tree {tree}\nauthor {_AUTHOR}\ncommitter {_AUTHOR}\n\n{_FIRST_MESSAGE}\n"
        made = git("hash-object", "-w", "-t", "commit", "--stdin", given=text.encode())
        commit = made.decode().strip()
        with self._lock, self._store.scratch() as scratch:
            if not (self.folder / commit).exists():
                self._pack(git, scratch, commit, [], {"paths": b""})
        return History(commit, [commit])

    def unused(self, packs: Collection[str]) -> list[Path]:
        """The folders that no copy needs, but for the latest chain, which the next copy may."""
        folders = self._latest_first()
        kept = {*packs, *(_commits_in(folders[0] / "chain") if folders else ())}
        return [folder for folder in folders if folder.name not in kept]

    def _reader(self, scratch: Path, head: Head) -> Callable[..., bytes]:
        """Git in a repository that borrows the host's objects, and has none of its settings."""
        top = self._workspace.root.parents[head.prefix.count("/") - 1] if head.prefix else None
        source = common_folder(git_folder((top or self._workspace.root) / ".git"))
        create_repository(scratch, head.commit, "main", [source / "objects"])
        if (source / "shallow").is_file():
            shutil.copyfile(source / "shallow", scratch / "shallow")
        return partial(self._store.git, GIT_DIR=str(scratch), GIT_LITERAL_PATHSPECS="1")

    def _last_commit(self, git: Callable[..., bytes], scratch: Path, head: Head) -> str:
        if not head.prefix:
            return head.commit
        known = self._rewritten.get(head.commit)
        if not (known and (self.folder / known).exists()):
            self._rewritten[head.commit] = _only_below(git, scratch, head)
        return self._rewritten[head.commit]

    def _add(
        self, git: Callable[..., bytes], scratch: Path, commit: str, *, is_rewritten: bool
    ) -> None:
        shallow = [] if is_rewritten else _commits_in(scratch / "shallow")
        chain = self._chain_before(git, commit, shallow)
        # With -c, a merge lists the files that none of its parents had.
        log = "log", "--format=", "--name-only", "-z", "--no-renames", "-c", "--stdin"
        paths = git(*log, given=_revisions(commit, chain))
        self._pack(
            git, scratch, commit, chain, {"paths": paths, "shallow": " ".join(shallow).encode()}
        )

    def _chain_before(
        self, git: Callable[..., bytes], commit: str, shallow: list[str]
    ) -> list[str]:
        """That of a recent folder which the commit descends from, in a clone of the same depth."""
        for folder in self._latest_first()[:_MAX_CHAIN]:
            chain = _commits_in(folder / "chain")
            if len(chain) < _MAX_CHAIN and _commits_in(folder / "shallow") == shallow:
                with suppress(CopyError):
                    git("merge-base", "--is-ancestor", folder.name, commit)
                    return chain
        return []

    def _pack(
        self,
        git: Callable[..., bytes],
        scratch: Path,
        commit: str,
        chain: list[str],
        notes: dict[str, bytes],
    ) -> None:
        (made := scratch / "made").joinpath("pack").mkdir(parents=True)
        # Deltas that exist are kept, and no time goes into finding more.
        packing = "pack-objects", "--revs", "--quiet", "--window=1", "--delta-base-offset"
        git(*packing, str(made / "pack/pack"), given=_revisions(commit, chain))
        for name, content in (notes | {"chain": " ".join([commit, *chain]).encode()}).items():
            (made / name).write_bytes(content)
        self.folder.mkdir(exist_ok=True)
        made.rename(self.folder / commit)

    def _latest_first(self) -> list[Path]:
        return sorted(self.folder.glob("*"), key=lambda folder: -folder.stat().st_mtime_ns)


def create_repository(folder: Path, commit: str, branch: str, borrowed: list[Path]) -> None:
    """A git directory with one branch, whose objects are in other folders."""
    (folder / "objects/info").mkdir(parents=True)
    (folder / "objects/info/alternates").write_bytes(alternates(borrowed))
    (ref := folder / "refs/heads" / branch).parent.mkdir(parents=True)
    ref.write_text(f"{commit}\n")
    (folder / "HEAD").write_bytes(os.fsencode(f"ref: refs/heads/{branch}\n"))
    is_sha256 = len(commit) > 40
    config = f"[core]\nrepositoryformatversion = {int(is_sha256)}\n"
    (folder / "config").write_text(config + "[extensions]\nobjectformat = sha256\n" * is_sha256)


def alternates(borrowed: list[Path]) -> bytes:
    return b"".join(bytes(folder) + b"\n" for folder in borrowed)


def _only_below(git: Callable[..., bytes], scratch: Path, head: Head) -> str:
    """The last commit of the history, rewritten to hold nothing but the workspace's folder."""
    export = "fast-export", "--no-data", "--reencode=no", "--refspec=refs/heads/main:refs/heads/own"
    # This command drops `--`, and so takes a word for a path only if that path exists.
    (scratch / "tree" / head.prefix).mkdir(parents=True)
    commits = git(*export, "main", f"./{head.prefix}", GIT_WORK_TREE=str(scratch / "tree"))
    git("fast-import", "--quiet", given=commits)
    if not (commit := git("for-each-ref", "--format=%(objectname)", "refs/heads/own").strip()):
        raise Withheld("nothing in this folder has been committed")
    return commit.decode()


def _revisions(commit: str, chain: list[str]) -> bytes:
    """What the commit adds to the chain."""
    return "".join([f"{commit}\n", *(f"^{each}\n" for each in chain[:1])]).encode()


def _commits_in(file: Path) -> list[str]:
    return file.read_text().split() if file.exists() else []
