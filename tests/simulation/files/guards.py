"""The product's guards, each with a way to take it out, to show that the seeds would notice."""

from unittest.mock import patch

from moothall_hostd.copies import ignored_files, merge
from moothall_hostd.proposals import decider
from moothall_hostd.proposals.applying import Applier
from moothall_hostd.workspace import replace


def _around(owner, name, changed):
    """`changed` is given the real function, and then its arguments."""
    real = getattr(owner, name)
    return patch.object(owner, name, lambda *given, **named: changed(real, *given, **named))


async def _nothing(*_):
    pass


def _all_files(real, store, opened, _paths):
    return real(store, opened, ())


def _all_shared(real, workspace, scan, links, _allowed):
    return real(workspace, scan, links, {"notes.local"})


def _deleting(_folder, spare, _expected):
    spare.unlink()
    return True


GUARDS = {
    "recovery": lambda: patch.object(decider.Decider, "recover", _nothing),
    "merging-back": lambda: patch.object(Applier, "_merge_back", lambda *_: []),
    "rename-conflicts": lambda: patch.object(merge, "with_rename_conflicts", lambda x, _: x),
    "three-way-merge": lambda: patch.object(merge, "_merge_file", lambda *sides: (sides[3], True)),
    "chosen-files": lambda: _around(decider, "changes_of", _all_files),
    "check-after-swap": lambda: patch.object(replace, "_delete_if_unchanged", _deleting),
    "private-files": lambda: _around(ignored_files, "wanted", _all_shared),
}
