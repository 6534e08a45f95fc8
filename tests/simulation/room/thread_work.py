"""The operations on threads and proposals, as far as they need no files."""

from moothall.v1 import proposal_pb2 as pb
from moothall.v1.network_pb2 import NetworkRevoked
from moothall.v1.thread_pb2 import DiffFile, ThreadUpdated
from moothall_hostd.room.proposals import review, verdicts
from moothall_hostd.room.threads import leave, lifecycle, updates
from moothall_hostd.room.types import HOST, event_of
from simulation.room.player import Player

THREAD_WEIGHTS = {
    "thread.start": 3,
    "thread.propose": 3,
    **dict.fromkeys(("proposal.comment", "proposal.decide", "leave.revoke"), 2),
    **dict.fromkeys(("thread.close", "thread.update", "proposal.show"), 1),
    "network.revoke": 0.5,
}
_FILES = ("notes", "src/main.py")
_VERDICTS = (pb.VERDICT_APPLY, pb.VERDICT_BRANCH, pb.VERDICT_DECLINE, *[pb.VERDICT_RETURN] * 3)


class ThreadWork(Player):
    def rule(self, op, by, given):
        """What the operation's handler would ask of the core. `given` is for the witness."""
        state, now, account = self.state, self.clock.now(), self.witness.threads
        thread_id = given["thread"] = self.some(account.open, "t")
        match op:
            case "thread.start":
                given["text"] = self.mark("host" if by == HOST else "guest")
                return lifecycle.start(state, given["text"], by, now)
            case "thread.close":
                return lifecycle.close(state, thread_id, by)
            case "thread.update":
                updates.check_idle(lifecycle.managed_by(state, thread_id, by))
                updated = ThreadUpdated(thread_id=thread_id, paths=_FILES, file_count=len(_FILES))
                updated.conflicts.extend(_FILES[: self.pick((0, 1))])
                return updates.finish(state, thread_id, updated, by, now)
            case "thread.propose":
                opened = review.draft(state, review.proposable(state, thread_id, by))
                opened.files.extend(DiffFile(path=path) for path in _FILES)
                return review.open_proposal(state, opened, by)
            case "leave.revoke":
                holders = sorted(member_id for member_id, _ in account.leaves)
                given["id"] = self.some(holders, "m")
                return leave.revoke(state, given["id"])
            case "network.revoke":
                names = sorted(name for _, name in account.names)
                return [event_of(NetworkRevoked(name=name), by) for name in names[:1]]
        return self._review(op, by, given)

    def _review(self, op, by, given):
        state = self.state
        proposal_id = given["id"] = self.some(self.witness.threads.proposals, "c")
        text = given["text"] = self.mark("remark")
        if op == "proposal.show":
            return review.look(state, state.proposals[proposal_id], by)
        if op == "proposal.comment":
            path = self.pick(("", *_FILES))
            comment = pb.CommentOnProposalRequest(proposal_id=proposal_id, path=path, text=text)
            return review.comment(state, comment, by)
        verdict = given["verdict"] = self.pick(_VERDICTS)
        request = pb.DecideProposalRequest(proposal_id=proposal_id, verdict=verdict, reason=text)
        if verdict == pb.VERDICT_RETURN:
            return verdicts.send_back(state, request, by, self.clock.now())
        return verdicts.decide(state, request, by)
