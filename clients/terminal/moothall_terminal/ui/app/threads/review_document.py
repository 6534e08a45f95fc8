"""What a review shows: a proposal's pages as they arrive, laid out as rows."""

from collections import defaultdict

from moothall.v1.proposal_pb2 import ProposalOpened
from moothall.v1.thread_pb2 import DiffFile
from moothall_terminal.commands.command import Context
from moothall_terminal.ui.app.threads import review_lines
from moothall_terminal.ui.app.threads.review_lines import Comment, Row
from moothall_terminal.view.room_view import RoomView


class ReviewDocument:
    """A proposal's overview and its diff: the whole one, or what changed since it was last seen."""

    def __init__(self, opened: ProposalOpened, view: RoomView, *, since_seen: bool) -> None:
        self.since_seen = since_seen
        self.pages = 0
        """How many have come."""
        self.is_loading = False
        self.is_whole = False
        """Its last page has come."""
        self._opened = opened
        self._view = view
        self._files = {file.path: file for file in opened.files}
        self._patches: dict[str, list[str]] = {}
        self._laid_out: dict[str, tuple[tuple[int, ...], list[Row]]] = {}
        self._rows: tuple[tuple[int, ...], list[Row]] = ((), [])

    async def load_page(self, room: Context) -> None:
        try:
            shown = await room.call(
                "proposal.show",
                proposal_id=self._opened.proposal_id,
                page=self.pages,
                since_seen=self.since_seen,
            )
        finally:
            self.is_loading = False
        for patch in shown.patches:
            self._patches.setdefault(patch.path, []).append(patch.diff)
        self.pages, self.is_whole = self.pages + 1, not shown.more

    def rows(self, comments: list[Comment], width: int) -> list[Row]:
        state = (width, self.pages, len(comments))
        if self._rows[0] != state:
            by_path = defaultdict(list)
            for each in comments:
                by_path[each.comment.path].append(each)
            laid_out = list(self._part("", by_path[""], width))
            for path in self._patches:
                laid_out += self._part(path, by_path[path], width)
            self._rows = (state, laid_out)
        return self._rows[1]

    def _part(self, path: str, comments: list[Comment], width: int) -> list[Row]:
        """A file's diff, or with no path the overview. Only what changed is laid out again."""
        pieces = self._patches.get(path, [])
        state = (width, len(pieces), len(comments))
        if path not in self._laid_out or self._laid_out[path][0] != state:
            if path:
                # An earlier proposal may have changed a file that this one leaves alone.
                file = self._files.get(path) or DiffFile(path=path, changed_since_seen=True)
                part = review_lines.diff(file, "".join(pieces), comments, self._view, width)
            else:
                part = review_lines.overview(self._opened, comments, self._view, width)
            self._laid_out[path] = (state, list(part))
        return self._laid_out[path][1]
