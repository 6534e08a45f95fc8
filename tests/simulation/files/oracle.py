"""Judges the disk after each step, by what the host did and was shown. It imports no product code.

Every line that anyone writes is a token that is written once and names its writer.
"""

import re

from simulation.files import disk

OFF_LIMITS = (".env", "notes.local", "node_modules/", ".git/")
_SECRET = re.compile(r"(?:protected|private)-line-\d+")
_THREADS_TOKEN = re.compile(r"(job\d+)-line-\d+")
_SET_ASIDE = re.compile(r"\.conflict-[0-9a-f]{8}")


class Broken(AssertionError):
    """A promise did not hold."""


def check(promise, offenders):
    if offenders:
        raise Broken(f"{promise}: {sorted(offenders)}")


class Oracle:
    def __init__(self, workspace, copies, reached):
        self._workspace, self._copies_folder, self._reached = workspace, copies, reached
        self._files, self._copies = disk.read(workspace), {}
        self._off_limits = self._off_limits_in(self._files)
        self._repository = self._read_repository()
        self._saves = []
        """The host's saves during this step: the path, the new line, and what the editor loaded."""
        self._effects = {}
        """For each applied proposal, the facts that it added and those that it removed."""
        self._public = set()
        """The lines that have ever been in the workspace, and so may be in any copy."""

    def see_hosts_work(self):
        """The host has changed files or committed, while nothing else was going on."""
        self._files, self._repository = disk.read(self._workspace), self._read_repository()

    def see_save(self, path, line, loaded):
        self._saves.append((path, line, loaded))

    def check_unchanged(self):
        self._check_workspace(disk.facts(self._files))

    def check_apply(self, proposal_id, shown, *, is_logged):
        before = disk.facts(self._files)
        after = disk.with_diff(before, shown)
        if is_logged:
            self._effects[proposal_id] = after - before, before - after
        paths = {path for each in shown for path in (each.path, each.old_path)}
        self._check_workspace(after if is_logged else before, paths if is_logged else ())

    def check_undo(self, proposal_id, *, redo, is_logged):
        if not is_logged:
            return self.check_unchanged()
        added, removed = self._effects[proposal_id][:: 1 if redo else -1]
        paths = {path for path, _ in added | removed}
        return self._check_workspace((disk.facts(self._files) - removed) | added, paths)

    def check_half_undone(self, proposal_id):
        """After a crash in an undo or a redo. The host does it again to do the rest."""
        added, removed = self._effects[proposal_id]
        changed = disk.facts(self._files) ^ disk.facts(disk.read(self._workspace))
        lasting = {fact for fact in changed if ".moothall-" not in fact[0]}
        check("an undo changes only what was applied", lasting - added - removed)
        return bool(changed)

    def check_branch(self, name, shown):
        expected = disk.with_diff(disk.facts(disk.read_commit(self._workspace, "HEAD")), shown)
        found = disk.facts(disk.read_commit(self._workspace, name))
        check("a branch is HEAD and the diff", expected ^ found)

    def check_proposal(self, shown):
        paths = (path for each in shown for path in (each.path, each.old_path))
        check("a proposal carries no closed path", [x for x in paths if x.startswith(OFF_LIMITS)])

    def check_copies(self, jobs, at_work):
        """`jobs` has each open thread's name in its tokens. Only those `at_work` may change."""
        for thread_id, job in jobs.items():
            files = disk.read(self._copies_folder / thread_id / "tree")
            if thread_id not in at_work:
                changed = disk.facts(files) ^ disk.facts(self._copies.get(thread_id, {}))
                check(f"nobody else changes the copy of {thread_id}", changed)
            self._copies[thread_id] = files
            self.check_no_secret(f"the copy of {thread_id}", repr(files))
            lines = {line for _, line in disk.facts(files)} - self._public
            written = filter(None, map(_THREADS_TOKEN.fullmatch, lines))
            check(f"{thread_id} has no other's work", [x[0] for x in written if x[1] != job])

    def check_history(self, thread_id):
        if (tree := self._copies_folder / thread_id / "tree").joinpath(".git").exists():
            objects = disk.git(tree, "cat-file", "--batch-all-objects", "--batch")
            self.check_no_secret(f"the history of {thread_id}", objects.decode("latin-1"))
            self._reached["a copy's history was read"] += 1

    def check_no_secret(self, where, text):
        check(f"no secret is in {where}", _SECRET.findall(text))

    def _check_workspace(self, expected, changing=()):
        """`changing` has the paths that the step was to change. Others stay line for line."""
        files, saves = disk.read(self._workspace), self._saves
        found, saved = disk.facts(files), {path for path, _, _ in saves}
        # A version that could not keep its name lies beside the one that did.
        aside = {x for x in files.keys() - self._files.keys() if _SET_ASIDE.search(x)}
        self._reached["a version was set aside"] += bool(aside)
        found = {(_SET_ASIDE.sub("", x) if x in aside else x, line) for x, line in found}
        due = expected | {(path, line) for path, line, _ in saves}
        # An editor saves all that it loaded, which may be from an apply that was then taken back.
        resaved = {(path, line) for path, _, loaded in saves for line in loaded}
        self._reached["the host's save kept lines of an unfinished apply"] += bool(
            (found - due) & resaved
        )
        check("nothing unapproved is in the workspace", found - due - resaved)
        check("nothing is lost, and an apply is whole", due - found)
        others = (files.keys() | self._files.keys()) - {*changing, *saved, *aside}
        changed = [x for x in others if files.get(x, ()) != self._files.get(x, ())]
        check("other files stay as they are", changed)
        check("closed paths stay as they are", self._off_limits ^ self._off_limits_in(files))
        touched = {path for path, _ in self._repository ^ self._read_repository()}
        check("the host's repository stays as it is", touched)
        self._files, self._saves = files, []
        self._public |= {line for _, line in found}

    def _off_limits_in(self, files):
        return {fact for fact in disk.facts(files) if fact[0].startswith(OFF_LIMITS)}

    def _read_repository(self):
        """All but what a branch adds to it."""
        files = disk.read(self._workspace / ".git", skipping="objects")
        return {(path, lines) for path, lines in files.items() if "heads/moothall/" not in path}
