"""Commits a proposal to a new branch on top of the host's HEAD. Everything here blocks.

It works in an index of its own. A branch is made together with a *pending* ref, which is deleted
once the verdict is in the log. So after a crash, that ref tells which branch to take back.
"""

import re
import tempfile
import textwrap
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import count

from moothall.errors import Conflict
from moothall_hostd.copies import merge
from moothall_hostd.copies.store import ObjectStore
from moothall_hostd.proposals.edits import Edit, File, add_edits, named, read_edits
from moothall_hostd.proposals.host_repository import HostRepository
from moothall_hostd.workspace.git_objects import Change
from moothall_hostd.workspace.paths import Workspace

_SUBJECT_CHARACTERS, _SLUG_CHARACTERS = 72, 40


@dataclass(frozen=True)
class Commit:
    """What the commit says, and whom it credits."""

    proposal_id: str
    title: str
    summary: str
    host: str
    guest: str
    """The author, or empty if that is the host."""
    trailers: dict[str, str]

    def message(self) -> str:
        subject = _one_line(self.title)[:_SUBJECT_CHARACTERS] or f"Proposal {self.proposal_id}"
        # Indented, so that no line of the agent's can pass for a trailer.
        body = textwrap.indent("\n".join(map(_one_line, self.summary.splitlines())), "  ")
        trailers = "\n".join(f"{key}: {_one_line(value)}" for key, value in self.trailers.items())
        return "\n\n".join(filter(str.strip, [subject, body, trailers])) + "\n"


class Brancher:
    """Makes branches in the repository that holds the workspace."""

    def __init__(self, workspace: Workspace, objects: ObjectStore, room: str) -> None:
        self._repository, self._objects = HostRepository(workspace), objects
        self._git, self._prefix = self._repository.git, self._repository.prefix
        self._pending = f"refs/moothall/pending/{room}/"

    def create(self, changes: Sequence[Change], commit: Commit) -> tuple[str, str]:
        """The branch's name, and its commit's id."""
        head = self._git("rev-parse", "--verify", "--quiet", "HEAD^{commit}", may_fail=True).strip()
        if not head:
            raise Conflict(
                "The repository has no commit to branch from. Commit first, or apply instead.",
                reason="no_repository",
            )
        from_top = [change._replace(path=self._prefix + change.path) for change in changes]
        edits = list(read_edits(self._objects, from_top))
        tree = self._tree_with(head, self._merged_entries(head, edits))
        identities = self._identities(commit)
        made = self._git(
            "commit-tree", "-p", head, tree, given=commit.message(), variables=identities
        ).strip()
        name = self._free_name(commit)
        refs = (
            f"create refs/heads/{name} {made}\nupdate {self._pending}{commit.proposal_id} {made}\n"
        )
        self._git("update-ref", "-m", "moothall", "--stdin", given=refs)
        return name, made

    def settle(self, undecided: Collection[str]) -> None:
        """Deletes the pending refs, and with them the branches of these proposals."""
        for ref in self._git("for-each-ref", "--format=%(refname)", self._pending).split():
            if ref.removeprefix(self._pending) in undecided:
                listing = "for-each-ref", "--format=%(refname:strip=2)", f"--points-at={ref}"
                for name in self._git(
                    *listing, "refs/heads/moothall/", "refs/heads/moothall-*"
                ).split():
                    # Git keeps one that the host has checked out.
                    self._git("branch", "--delete", "--force", name, may_fail=True)
            self._git("update-ref", "-d", ref)

    def _merged_entries(self, head: str, edits: Sequence[Edit]) -> dict[str, str]:
        """The mode and blob of each path that differs from HEAD, or nothing where it is deleted."""
        in_head = self._files_in(head, [edit.path for edit in edits])
        as_stored = self._repository.as_stored(edits, in_head)
        with self._objects.in_use():
            ours = dict(zip(in_head, self._objects.add(in_head.values()), strict=True))
            changes = add_edits(self._objects, as_stored)
            merged = merge.into_sides(self._objects, changes, ours)
            merged = merge.with_rename_conflicts(merged, changes)
            results = list(read_edits(self._objects, merged.changes))
        if merged.conflicts:
            raise self._conflict(merged.conflicts)
        if not results:
            raise Conflict("HEAD has these changes already.", reason="nothing_changed")
        entries = iter(self._repository.write([edit.after for edit in results if edit.after]))
        return {edit.path: next(entries) if edit.after else "" for edit in results}

    def _tree_with(self, head: str, entries: dict[str, str]) -> str:
        deleted = f"0 {'0' * len(head)}"
        lines = [f"{entries[x] or deleted}\t{x}" for x in sorted(entries, key=entries.__getitem__)]
        with tempfile.TemporaryDirectory(prefix="moothall-") as folder:
            index = {"GIT_INDEX_FILE": f"{folder}/index"}
            self._git("read-tree", head, variables=index)
            self._git("update-index", "-z", "--index-info", given=_ended(lines), variables=index)
            tree = self._git("write-tree", "--missing-ok", variables=index).strip()
        # Git silently drops what is in the way, such as a submodule that holds one of the paths.
        listed = self._git(
            "diff-tree", "-r", "-z", "--name-only", "--ignore-submodules=none", head, tree
        )
        if unasked := set(listed.split("\0")[:-1]) ^ entries.keys():
            raise self._conflict(list(unasked))
        return tree

    def _conflict(self, paths: list[str]) -> Conflict:
        return Conflict(
            "No branch was made, because the proposal does not fit on HEAD in "
            f"{named([path.removeprefix(self._prefix) for path in paths])}. If it builds on your "
            "uncommitted edits, commit those first, or apply it. If HEAD has moved on, "
            "returning it hands the conflict to the thread.",
            reason="merge_conflict",
        )

    def _identities(self, commit: Commit) -> dict[str, str]:
        name = self._git("config", "user.name", may_fail=True).strip() or commit.host
        email = self._git("config", "user.email", may_fail=True).strip() or _email(commit.host)
        # Git refuses a name that is all punctuation.
        guest = commit.guest if re.search(r"\w", commit.guest) else "guest"
        return {
            "GIT_COMMITTER_NAME": name,
            "GIT_COMMITTER_EMAIL": email,
            "GIT_AUTHOR_NAME": guest if commit.guest else name,
            "GIT_AUTHOR_EMAIL": _email(guest) if commit.guest else email,
        }

    def _free_name(self, commit: Commit) -> str:
        refs = self._git("for-each-ref", "--format=%(refname:strip=2)", "refs/heads")
        taken = set(refs.lower().split())
        # A branch cannot be inside another.
        folder = "moothall-" if "moothall" in taken else "moothall/"
        stem = folder + _slug(f"{commit.proposal_id} {commit.guest} {commit.title}")
        names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        return next(x for x in names if not any(f"{y}/".startswith(f"{x}/") for y in taken))

    def _files_in(self, head: str, paths: list[str]) -> dict[str, File]:
        """Those of the paths that are files or links there."""
        listed = self._git("--literal-pathspecs", "ls-tree", "-z", head, "--", *paths)
        entries, wanted = {}, set(paths)
        for line in listed.split("\0")[:-1]:
            facts, _, path = line.partition("\t")
            mode, kind, blob = facts.split()
            if kind == "commit" and path in wanted:
                raise self._conflict([path])
            if kind == "blob" and path in wanted:
                entries[path] = f"{mode} {blob}"
        return dict(zip(entries, self._repository.read([*entries.values()]), strict=True))


def _ended(lines: Sequence[str]) -> str:
    return "".join(f"{line}\0" for line in lines)


def _one_line(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text).rstrip()


def _slug(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall(r"[a-z0-9]+", plain))[:_SLUG_CHARACTERS].rstrip("-")


def _email(name: str) -> str:
    """Moothall knows no address, and this one can never be someone else's."""
    return f"{_slug(name) or 'guest'}@moothall.invalid"
