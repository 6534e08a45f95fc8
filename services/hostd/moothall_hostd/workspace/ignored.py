"""Asks git which files it ignores, so that every source counts as it does for git.

The sources are each `.gitignore` up to the repository's top, `info/exclude` and
`core.excludesFile`. A tracked file is never ignored, and a nested repository has its own rules.
Everything here blocks.
"""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from moothall_hostd.workspace.git import Git, GitFailed

_LIST = ("ls-files", "-z", "--others", "--exclude-standard")
# In the output of `ls-files --stage`: a submodule, and what comes before any tracked file's path.
_SUBMODULE = re.compile(r"\x00160000 \w+ \d\t([^\0]+)")
_STAGE = re.compile(r"\0\d{6} [0-9a-f]{40,64} \d\t")


class IgnoreError(Exception):
    """Git cannot say what it ignores. The message gives the cause, with no full stop."""


@dataclass(frozen=True)
class Ignored:
    """The ignored files and folders that exist under one folder."""

    paths: frozenset[str] = frozenset()
    """Relative to that folder. A folder's path ends with a slash.

    A folder that holds only ignored files is listed, and so are those files.
    """
    others: frozenset[str] = frozenset()
    """The files that are not ignored. A tracked one is here even if it has been deleted."""
    repositories: frozenset[str] = frozenset()
    """The folders of nested repositories, each with a slash at its end."""

    def covers(self, relative: str) -> bool:
        """Whether this path is ignored, or lies in a folder that is."""
        path = relative.rstrip("/")
        return path in self.paths or not self.paths.isdisjoint(folders_of(f"{path}/"))


def folders_of(relative: str) -> Iterator[str]:
    """`a/` and `a/b/`, for `a/b/c` or for `a/b/`."""
    return (relative[: slash.end()] for slash in re.finditer("/", relative))


def ignored_in(root: Path, git: str | None) -> Ignored:
    """`git` is the program's path. The folder need not be in a repository.

    Without git, it answers only for a folder with no rules at all, and leaves `others` empty.
    """
    if git is None and not _has_rules(root):
        return Ignored()
    with _repository_of(root, git) as repository:
        return repository.ignored_under(root)


def ignored_paths(root: Path, git: str | None) -> set[str]:
    """`Ignored.paths` without those in nested repositories, in a quarter of the time.

    It is for a caller that walks the folder anyway, and asks again at each repository there.
    """
    if git is None and not _has_rules(root):
        return set()
    with _repository_of(root, git) as repository:
        return repository.ignored_paths(root)


def ignored_among(root: Path, git: str | None, files: Iterable[str]) -> set[str]:
    """Those of the files that git ignores, or would if they were made."""
    with _repository_of(root, git) as repository:
        return repository.ignored_among(root, set(files))


def tracked_files(root: Path, git: str | None) -> set[str]:
    """Without those of nested repositories."""
    with _repository_of(root, git) as repository:
        return repository.tracked(root)


def repository_top(root: Path, git: str | None) -> Path | None:
    """The top folder of the repository that the project is part of, if there is one."""
    with _repository_of(root, git) as repository:
        return repository.top if repository.git_dir == repository.top / ".git" else None


def _has_rules(root: Path) -> bool:
    below = ({*folders, *files} for _, folders, files in os.walk(root))
    return any(map(has_repository, root.parents)) or any(x & {".git", ".gitignore"} for x in below)


@contextmanager
def _repository_of(root: Path, git: str | None) -> Iterator["_Repository"]:
    if git is None:
        raise IgnoreError("there is no git outside the workspace. Install it, and restart")
    top = next((x for x in (root, *root.parents) if has_repository(x)), None)
    repository = _Repository(git, top / ".git", top) if top else None
    # A project in an ignored folder, as under a repository of dotfiles, stands by itself.
    if repository and not repository.ignores_folder(root):
        yield repository
        return
    with tempfile.TemporaryDirectory(prefix="moothall-") as folder:
        empty = Path(folder)
        (empty / "HEAD").write_text("ref: refs/heads/none\n")
        (empty / "objects").mkdir()
        (empty / "refs").mkdir()
        yield _Repository(git, empty, root)


def has_repository(folder: Path) -> bool:
    marker = folder / ".git"
    return os.path.isfile(marker) or os.path.exists(marker / "HEAD")  # noqa: PTH110, PTH113


@dataclass(frozen=True)
class _Repository:
    program: str
    git_dir: Path
    top: Path

    def ignores_folder(self, folder: Path) -> bool:
        if folder == self.top:
            return False
        relative = f"./{folder.relative_to(self.top)}"
        return bool(self._git(self.top, "check-ignore", "--", relative, statuses=(0, 1)))

    def ignored_paths(self, folder: Path) -> set[str]:
        listed = self._git(folder, *_LIST, "--ignored", "--directory")
        return set(listed.split("\0")) - {"", "./"}

    def ignored_among(self, folder: Path, files: set[str]) -> set[str]:
        ignored = set[str]()
        for name in sorted({each for path in files for each in folders_of(path)}):
            inner = folder / name
            if not (inner.is_symlink() or has_repository(inner)):
                continue
            inside = {path for path in files if path.startswith(name)}
            files = files - inside
            # Git will not judge a path beyond a link.
            if not inside or inner.is_symlink() or self.ignores_folder(inner):
                ignored |= inside
                continue
            nested = _Repository(self.program, inner / ".git", inner)
            below = nested.ignored_among(inner, {path.removeprefix(name) for path in inside})
            ignored |= {name + path for path in below}
        # With the index, git would compare each path with every tracked file.
        asking = "check-ignore", "--no-index", "-z", "--stdin"
        given = "".join(f"./{path}\0" for path in files)
        listed = self._git(folder, *asking, given=given, statuses=(0, 1)).split("\0")[:-1]
        if matching := {path.removeprefix("./") for path in listed}:
            ignored |= matching - self.tracked(folder)
        return ignored

    def tracked(self, folder: Path) -> set[str]:
        return set(self._git(folder, "ls-files", "-z").split("\0")[:-1])

    def ignored_under(self, folder: Path) -> Ignored:
        paths = self.ignored_paths(folder)
        rest = "\0" + self._git(folder, *_LIST, "--stage")
        others = set(_STAGE.sub("\0", rest).split("\0")) - {""}
        repositories = set[str]()
        # An untracked repository is listed as a folder.
        for name in {*_SUBMODULE.findall(rest), *(x[:-1] for x in others if x[-1] == "/")}:
            inner = folder / name
            others -= {name, f"{name}/"}
            if inner == folder or inner.is_symlink() or not has_repository(inner):
                continue
            try:
                nested = _Repository(self.program, inner / ".git", inner).ignored_under(inner)
            except IgnoreError:
                # One damaged repository is left out whole, and does not spoil the rest.
                paths.add(f"{name}/")
                continue
            paths.update(f"{name}/{path}" for path in nested.paths)
            others.update(f"{name}/{path}" for path in nested.others)
            repositories.update(f"{name}/{path}" for path in ("", *nested.repositories))
        return Ignored(frozenset(paths), frozenset(others), frozenset(repositories))

    def _git(
        self, folder: Path, *arguments: str, given: str = "", statuses: tuple[int, ...] = (0,)
    ) -> str:
        # A command in the sandbox may have written this repository's config. With no monitor and
        # no protocol by which to fetch a missing object, these commands start no other program.
        variables = {
            "GIT_DIR": str(self.git_dir),
            "GIT_WORK_TREE": str(self.top),
            "GIT_ALLOW_PROTOCOL": "none",
        }
        words = ["-c", "core.fsmonitor=", *arguments]
        try:
            return Git(self.program).run(folder, words, variables, given, statuses)
        except GitFailed as error:
            raise IgnoreError(error.message.replace("Git", "git", 1).rstrip(".")) from None
