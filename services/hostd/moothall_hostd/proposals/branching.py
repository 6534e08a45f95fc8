"""Commits a proposal to a new branch on top of the host's HEAD. Everything here blocks.

It works in an index of its own, and reads attributes only from the host's work tree, so nothing
that the proposal says can make git run a program.
"""

import os
import re
import shlex
import tempfile
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from moothall.errors import Conflict
from moothall_hostd.copies import merge
from moothall_hostd.copies.store import ObjectStore
from moothall_hostd.proposals.edits import Edit, File, add_edits, named, read_edits
from moothall_hostd.workspace.git import Git, GitFailed
from moothall_hostd.workspace.host_paths import HostPaths
from moothall_hostd.workspace.ignored import repository_top
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.undo.store import LINK, Change

_SUBJECT_CHARACTERS, _SLUG_CHARACTERS = 72, 40
_SETTINGS = (
    *(f"core.hooksPath={os.devnull}", "core.fsmonitor=", "core.splitIndex=false"),
    *("core.sparseCheckout=false", "core.safecrlf=false", "i18n.commitEncoding=UTF-8"),
)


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

    def __init__(self, workspace: Workspace, objects: ObjectStore) -> None:
        if (top := repository_top(workspace.root, workspace.git)) is None:
            raise Conflict(
                "The workspace is not in a git repository, so it has no branches. Apply instead.",
                reason="no_repository",
            )
        self._workspace, self._objects, self._top = workspace, objects, top
        self._prefix = "".join(f"{name}/" for name in workspace.root.relative_to(top).parts)
        self._settings = list(_SETTINGS)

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
        self._choose_filters([edit.path for edit in edits])
        tree = self._tree_with(head, self._merged_entries(head, edits))
        identities = self._identities(commit)
        made = self._git(
            "commit-tree", "-p", head, tree, given=commit.message(), variables=identities
        )
        name = self._free_name(commit)
        self._git("update-ref", "-m", "moothall", f"refs/heads/{name}", made.strip(), "")
        return name, made.strip()

    def delete(self, name: str) -> None:
        self._git("update-ref", "-d", f"refs/heads/{name}")

    def _choose_filters(self, paths: list[str]) -> None:
        """Only LFS runs. Another filter may be a script that a guest's work has changed."""
        listed = self._git("check-attr", "-z", "--stdin", "filter", given=_ended(paths))
        fields = listed.split("\0")[:-1]
        filters = dict(zip(fields[::3], fields[2::3], strict=True))
        keys = self._git("config", "--list", "--name-only", "-z").split("\0")
        for name in sorted(set(filters.values())):
            if not {f"filter.{name}.clean", f"filter.{name}.process"} & set(keys):
                continue
            host = HostPaths.at(self._top, self._workspace.home)
            if name != "lfs" or not (lfs := host.program("git-lfs")):
                filtered = named([path for path in paths if filters[path] == name])
                raise Conflict(
                    f"No branch was made: git stores {filtered} through the filter {name}, which "
                    "Moothall does not run. Apply the proposal, and commit it yourself.",
                    reason="git_filter",
                )
            process = f"filter.lfs.process={shlex.quote(lfs)} filter-process"
            self._settings += [process, "filter.lfs.required=true"]

    def _merged_entries(self, head: str, edits: Sequence[Edit]) -> dict[str, str]:
        """The mode and blob of each path that differs from HEAD, or nothing where it is deleted."""
        in_head = self._files_in(head, [edit.path for edit in edits])
        as_stored = [self._as_git_stores(edit, in_head.get(edit.path)) for edit in edits]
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
        return {x.path: self._write(x.after, "--no-filters") if x.after else "" for x in results}

    def _as_git_stores(self, edit: Edit, committed: File | None) -> Edit:
        """With the line ends that the repository keeps, and LFS's pointers."""

        def converted(file: File | None) -> File | None:
            if file is None or file.mode == LINK:
                return file
            return self._read(self._write(file, f"--path={edit.path}"))

        # Git leaves the line ends of a file alone once it has been committed with CRLF.
        if committed and b"\r\n" in committed.content:
            return edit
        return Edit(edit.path, converted(edit.before), converted(edit.after))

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
        files, wanted = {}, set(paths)
        for line in listed.split("\0")[:-1]:
            facts, _, path = line.partition("\t")
            mode, kind, blob = facts.split()
            if kind == "commit" and path in wanted:
                raise self._conflict([path])
            if kind == "blob" and path in wanted:
                files[path] = self._read(f"{mode} {blob}")
        return files

    def _read(self, entry: str) -> File:
        mode, blob = entry.split()
        return File(mode, os.fsencode(self._git("cat-file", "blob", blob)))

    def _write(self, file: File, option: str) -> str:
        blob = self._git("hash-object", "-w", "--stdin", option, given=os.fsdecode(file.content))
        return f"{file.mode} {blob.strip()}"

    def _git(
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
