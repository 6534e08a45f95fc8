"""Makes a copy's own `.git`. Once a thread can reach it, hostd never runs git there again."""

import re
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from moothall_hostd.copies.history import Head, History, create_repository
from moothall_hostd.copies.store import ObjectStore
from moothall_hostd.workspace.copy_layout import CopyLayout
from moothall_hostd.workspace.git import Git, GitFailed
from moothall_hostd.workspace.git_objects import joined, split

_CONFIG = """\
[core]
bare = false
logAllRefUpdates = true
[user]
name = Moothall thread
email = thread@moothall.invalid
[gc]
auto = 0
"""
_LFS = """\
[filter "lfs"]
clean = git-lfs clean -- %f
smudge = git-lfs smudge -- %f
process = git-lfs filter-process
required = true
"""
# Without the host's values for these, files that nobody has touched would show as changed.
_FOLLOWED = r"^(core\.(autocrlf|eol|filemode|ignorecase|precomposeunicode)|filter\.lfs\.clean)$"


def create(
    store: ObjectStore,
    folder: Path,
    layout: CopyLayout,
    head: Head,
    history: History,
    files: Collection[str],
    ignored: Collection[str],
) -> None:
    """`files` are those that the copy starts with. `ignored` is what hostd adds to them."""
    create_repository(folder, history.commit, head.branch, list(layout.readable))
    host = Git(store.program)
    with (folder / "config").open("a") as config:
        config.write(_CONFIG + _host_settings(host, layout.workspace))
    if history.shallow:
        (folder / "shallow").write_text("".join(f"{commit}\n" for commit in history.shallow))
    (folder / "info").mkdir()
    # The rules that ignore them may lie outside the workspace.
    rules = (_literal(f"/{head.prefix}{path}") for path in ignored if "\n" not in path)
    excludes = "".join(f"{rule}\n" for rule in ("__pycache__/", *rules))
    (folder / "info/exclude").write_text(excludes, errors="surrogateescape")

    git = partial(store.git, GIT_DIR=str(folder), GIT_WORK_TREE=str(folder))
    git("read-tree", "HEAD")
    committed = (path.removeprefix(head.prefix) for path in split(git("ls-files", "-z")))
    if missing := {path for path in committed if path not in files}:
        withheld = missing - _deleted(host, layout.workspace, missing)
        names = joined(head.prefix + path for path in withheld)
        git("update-index", "--skip-worktree", "-z", "--stdin", given=names)


def _host_settings(host: Git, workspace: Path) -> str:
    text = ""
    with suppress(GitFailed):
        listed = host.run(workspace, ["config", "--get-regexp", _FOLLOWED], {}, statuses=(0, 1))
        for key, value in dict(line.partition(" ")[::2] for line in listed.splitlines()).items():
            if key.startswith("filter."):
                text += _LFS
            elif value.isalnum():
                text += f"[core]\n{key.removeprefix('core.')} = {value}\n"
    return text


def _deleted(host: Git, workspace: Path, missing: set[str]) -> set[str]:
    """Those that the host has deleted, unlike a file that is too large or in a sparse folder."""
    sparse = set[str]()
    with suppress(GitFailed):
        tagged = host.in_worktree(workspace, "ls-files", "-t", "-z")
        sparse = {line[2:] for line in tagged if line.startswith("S ")}
    return {path for path in missing - sparse if not (workspace / path).exists()}


def _literal(path: str) -> str:
    return re.sub(r"([*?\[\\ ])", r"\\\1", path)
