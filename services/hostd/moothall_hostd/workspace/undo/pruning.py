"""Keeps the undo store from growing without bound. Everything here blocks."""

from collections.abc import Collection

from moothall_hostd.workspace.undo.journal import Journal
from moothall_hostd.workspace.undo.store import Store

SLACK_BYTES = 8 << 20
"""The store may grow to twice its size after the last packing, and this much more."""


def prune(store: Store, too_old: Collection[str]) -> None:
    """Drops these runs' journals, and what no other needs. No run may be under way."""
    journals = []
    for file in store.folder.glob("*.json"):
        if file.stem in too_old:
            file.unlink()
        else:
            journals.append(file)
    # Packing rewrites the whole store, so it waits until that is in proportion to what it may free.
    total, largest_pack = store.size()
    if total > 2 * largest_pack + SLACK_BYTES:
        changes = (change for file in journals for change in Journal.read(file).changes)
        store.keep_only({side.split()[1] for change in changes for side in change[1:] if side})
