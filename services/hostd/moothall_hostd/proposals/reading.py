"""Which diffs a reader of a proposal is shown. Everything here blocks."""

from moothall_hostd.copies.patches import FileDiff
from moothall_hostd.copies.store import ObjectStore
from moothall_hostd.proposals.edits import diffs_of
from moothall_hostd.room.state.proposals import Proposal


def diffs_to_show(store: ObjectStore, proposal: Proposal, *, since_seen: bool) -> list[FileDiff]:
    """With `since_seen`, what takes a reader from the earlier proposal's diff to this one's."""
    diffs, seen = diffs_of(store, proposal.opened), proposal.seen_before
    if not (since_seen and seen):
        return diffs
    earlier = {diff.path: diff for diff in diffs_of(store, seen)}
    news = []
    for diff in diffs:
        old = earlier.pop(diff.path, None)
        if old == diff:
            continue
        # If the file starts from something else now, the whole of its diff is new to the reader.
        builds_on_it = old and old.before == diff.before and not (old.old_path or diff.old_path)
        news.append(FileDiff(diff.path, old.after, diff.after) if old and builds_on_it else diff)
    if earlier:
        # The thread has given up these changes, unless they were applied.
        since = store.changes(seen.tree_id, proposal.opened.tree_id)
        news += [
            FileDiff(*x) for x in since if x.path in earlier and x.after == earlier[x.path].before
        ]
    return news
