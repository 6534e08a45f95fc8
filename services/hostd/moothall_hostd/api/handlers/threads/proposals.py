"""Making, reading and deciding proposals."""

from dataclasses import dataclass

from moothall.checkpoint.caller import Caller
from moothall.v1 import proposal_pb2 as rpc
from moothall.v1.thread_pb2 import Patch
from moothall_hostd.api.handlers.base import Handlers, cause_of
from moothall_hostd.proposals.reading import diffs_to_show
from moothall_hostd.proposals.service import ProposalService
from moothall_hostd.room.proposals import review
from moothall_hostd.runtime.thread_copies import ThreadCopies


@dataclass
class ProposalHandlers(Handlers):
    """The operation `thread.propose`, and those that begin `proposal.`."""

    _threads: ThreadCopies
    _proposals: ProposalService

    async def propose_thread(
        self, caller: Caller, request: rpc.ProposeThreadRequest
    ) -> rpc.ProposeThreadResponse:
        cause = cause_of(caller, request)
        opened = await self._proposals.proposer.propose(request.thread_id, caller.id, cause)
        return rpc.ProposeThreadResponse(proposal_id=opened.proposal_id)

    async def show_proposal(
        self, caller: Caller, request: rpc.ShowProposalRequest
    ) -> rpc.ShowProposalResponse:
        proposal, copies = self._state.proposals[request.proposal_id], self._threads.copies
        copy = self._threads.of(proposal.thread_id)

        def read_page() -> tuple[list[Patch], bool]:
            diffs = diffs_to_show(copies.store, proposal, since_seen=request.since_seen)
            return copies.pager.page(diffs, copy.masks(), request.page)

        patches, more = await self._threads.run(read_page)
        response = rpc.ShowProposalResponse(patches=patches, more=more)
        if request.page == 0:
            response.proposal.CopyFrom(proposal.opened)
            for comment in proposal.comments:
                response.comments.add(member_id=comment.member_id, comment=comment.body)
        if not more:
            self._room.commit(review.look(self._state, proposal, caller.id))
        return response

    async def comment_on_proposal(
        self, caller: Caller, request: rpc.CommentOnProposalRequest
    ) -> None:
        self._once(caller, request, review.comment, request, caller.id)

    async def decide_proposal(
        self, caller: Caller, request: rpc.DecideProposalRequest
    ) -> rpc.DecideProposalResponse:
        cause = cause_of(caller, request)
        decided = await self._proposals.decider.decide(request, caller.id, cause)
        return rpc.DecideProposalResponse(run_id=decided.run_id, branch=decided.branch)
