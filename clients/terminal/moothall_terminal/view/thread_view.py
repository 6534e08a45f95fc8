"""What a client knows of one thread."""

from dataclasses import dataclass, field

from moothall.v1 import events_pb2 as ev
from moothall.v1.proposal_pb2 import ProposalOpened, ShowProposalResponse
from moothall_terminal.view.entries import Prompt

MAIN = ""
"""The id of the main thread."""


@dataclass(eq=False)
class ThreadView:
    """One conversation with the agent, as it stands. `Fold` keeps it up to date."""

    id: str = MAIN
    owner: str = ""
    title: str = ""
    """The start of its first prompt."""
    queue: dict[str, Prompt] = field(default_factory=dict)
    running: Prompt | None = None
    context: ev.ContextUse = field(default_factory=ev.ContextUse)
    is_tainted: bool = False
    """As of its latest run. The room's status tells the main thread's taint."""
    has_copy: bool = False
    is_checking: bool = False
    is_closed: bool = False
    proposal: ProposalOpened | None = None
    """The one that awaits the host's verdict."""
    comments: list[ShowProposalResponse.Comment] = field(default_factory=list)
    """On that proposal."""
    outcome: str = ""
    """How its latest run or proposal ended, in a word."""
    applied_id: str = ""
    """The latest of its proposals that was applied."""
    has_news: bool = False
    """It has had an outcome since this client last showed it."""

    @property
    def name(self) -> str:
        return self.id or "main"

    @property
    def proposal_id(self) -> str:
        return self.proposal.proposal_id if self.proposal else ""

    def waiting(self) -> list[Prompt]:
        """The queue in the order that it will run."""
        return sorted(self.queue.values(), key=lambda prompt: prompt.author_id != "host")
