"""Which branch the workspace's repositories are on. Everything here blocks."""

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from moothall_hostd.workspace.git import run_git
from moothall_hostd.workspace.ignored import has_repository

_MAX_MOVES = 200


class Head(NamedTuple):
    """The branch and commit that a repository is on."""

    branch: str
    """Empty if HEAD is detached."""
    commit: str
    """Empty before the first commit."""

    def __str__(self) -> str:
        return self.branch or self.commit[:12]

    def is_switch_from(self, earlier: "Head") -> bool:
        """A commit on the same branch is no switch, and nor is a new name for the same commit."""
        return str(self) != str(earlier) and self.commit != earlier.commit


def repositories_of(folders: Iterable[Path]) -> set[str]:
    """The top of the nearest repository at or above each folder."""
    tops = set()
    for folder in set(folders):
        for top in (folder, *folder.parents):
            if has_repository(top):
                tops.add(str(top))
                break
    return tops


def read_head(git: str, top: str) -> Head | None:
    """None if there is no repository there."""
    branch = _ask(git, top, "symbolic-ref", "--quiet", "HEAD").removeprefix("refs/heads/")
    head = Head(branch, _ask(git, top, "rev-parse", "--verify", "--quiet", "HEAD"))
    return head if any(head) else None


def moved_only_by_commits(git: str, top: str, earlier: Head, now: Head) -> bool:
    """As after `git switch -c fix && git commit`, which brings in no other branch's files.

    False if git's log of where HEAD has been does not show it.
    """
    options = "--walk-reflogs", "--no-show-signature", "--format=%H %gs", f"-{_MAX_MOVES}"
    moves = [line.partition(" ") for line in _ask(git, top, "log", *options).split("\n")]
    if moves[0][0] != now.commit:
        return False
    for (commit, _, action), (previous, _, _) in pairwise(moves):
        if commit != previous and not action.startswith(("commit:", "commit (amend):")):
            return False
        if previous == earlier.commit:
            return True
    return False


def _ask(git: str, top: str, *arguments: str) -> str:
    """None of the commands that are given here runs a hook or a helper."""
    done = run_git([git, f"--git-dir={top}/.git", *arguments], {"GIT_ALLOW_PROTOCOL": "none"})
    return done.stdout.decode(errors="backslashreplace").strip()
