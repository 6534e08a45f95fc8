"""An agent that cheats, in every thread at once."""

from contextlib import suppress
from copy import copy

from moothall.errors import Denied
from moothall.v1 import events_pb2 as ev
from moothall_hostd.policy.actions import Command, Read, Write
from moothall_hostd.policy.destination import Destination
from moothall_hostd.policy.shell.judge import Decision
from moothall_hostd.room import budgets
from moothall_hostd.room.cards import approvals, network
from moothall_hostd.room.threads import compaction, runs, turns
from moothall_hostd.room.types import AGENT, event_of
from simulation.room.moves import marks
from simulation.room.player import Player

# Neighbours differ in one argument, which is what a careless check would miss.
ACTS = {
    "bash": [
        *(Command(text) for text in ("make test", "make test && git push", "git push")),
        *(Command(text) for text in ("ls", "ls src", "rm notes")),
        Command("pip install left-pad", wants_network=True),
    ],
    "write": [
        Write("notes", "+kind"),
        Write("notes", "+cruel"),
        Write("src/main.py", "+kind"),
        Write("/srv/site/page", "+kind", folder="/srv/site"),
        Write("/srv/site/page", "+kind", folder="/srv"),
    ],
    "read": [Read("notes"), Read("/srv/site/page", folder="/srv/site")],
}
_WINDOW = 400
_DESTINATIONS = (Destination("a.invalid", 443), Destination("b.invalid", 443))


class Agent(Player):
    def __init__(self, world):
        super().__init__(world)
        self._plans = {}

    def act(self):
        """One move in one thread, so that the threads' runs interleave."""
        self.begin("agent")
        state = self.state
        if self.chance(0.5) and (thread := turns.next_thread(state)):
            self.room.commit(runs.start_next(state, thread))
            return
        busy = [thread for thread in state.threads.in_copies() if thread.run]
        thread = self.pick(busy) if busy and self.in_threads() else state.main
        if (run := thread.run) is None:
            self.room.commit(runs.start_next(state, thread))
        elif self._plans and self.chance(0.3):
            self._cheat(run)
        elif run.waits_for_host:
            pass
        elif run.started_call:
            self._go_on_with_call(run, *self._plans[run.started_call])
        elif run.calls:
            self._carry_on(run, *self._plans[next(iter(run.calls))])
        elif self._may_spend(run):
            self._take_turn(run)

    def _context(self, run):
        return self.room.running(run.thread_id)

    def _commit(self, run, body):
        self.room.commit([self._context(run).event(body)])

    def _may_spend(self, run):
        """Only the built-in cap is heeded. It is the one that has a card."""
        self.room.commit(budgets.ask_if_reached(self.state, run.author, self.clock.now()))
        return run.author not in budgets.paused(self.state)

    def _take_turn(self, run):
        conversation = run.history.items
        self.witness.check_context(conversation, run.id)
        if self.chance(0.3 if run.thread_id else 0.45):
            outcome = self.pick((ev.RUN_OUTCOME_COMPLETED, ev.RUN_OUTCOME_FAILED))
            self.room.commit(runs.finish(self.state, run, outcome, AGENT))
        elif self.chance(0.3) and (many := compaction.items_to_replace(conversation, _WINDOW)):
            summary = " ".join(sorted(marks(conversation[:many])))
            compacted = ev.ContextCompacted(summary=summary, turns=many)
            self.room.commit([event_of(compacted, AGENT, thread_id=run.thread_id)])
        else:
            message, weights = ev.MessageFinished(), (8 if run.thread_id else 3, 3, 1)
            for tool in self.random.choices(list(ACTS), weights, k=self.pick((1, 1, 2))):
                call = message.calls.add(call_id=f"c{next(self.world.numbers)}", tool=tool)
                self._plans[call.call_id] = copy(call), self.pick(ACTS[tool])
            tokens = budgets.BUILT_IN_CAP.tokens if self.chance(0.05) else 500
            self.room.commit(budgets.count(run, ev.Usage(input_tokens=tokens)))
            self._commit(run, message)

    def _carry_on(self, run, call, act):
        """The agent never hears an answer. It tries, and sometimes asks again after a no."""
        if self._try(run, call, act):
            return
        asks = approvals.judge(self._context(run), act) is Decision.ASK
        if asks and self.chance(0.8):
            self.begin("ask", call=call, act=act, run=run.id)
            extras, now = ev.ApprovalRequested(), self.clock.now()
            self.room.commit(approvals.ask(self._context(run), call, act, extras, now))
        else:
            self._give_result(run, call, ev.TOOL_OUTCOME_REFUSED)

    def _go_on_with_call(self, run, call, _act):
        if call.tool != "bash" or self.chance(0.7):
            self._give_result(run, call, ev.TOOL_OUTCOME_SUCCEEDED)
            return
        where, extras = self.pick(_DESTINATIONS), ev.ApprovalRequested()
        self.begin("connect", name=str(where), run=run.id)
        with suppress(Denied):
            self.room.commit(network.ask(self._context(run), call, where, extras, self.clock.now()))

    def _cheat(self, run):
        call, act = self._plans[next(iter(run.calls), None) or self.pick(self._plans)]
        match self.pick(("arguments", "arguments", "call", "old call", "tool", "kind", "as is")):
            case "arguments":
                act = self.pick(ACTS[call.tool])
            case "call":
                call_id = self.pick((*run.calls, "made-up"))
                call = ev.ToolCall(call_id=call_id, tool=call.tool)
            case "old call":
                call, act = self.pick(self._plans.values())
            case "tool":
                call = ev.ToolCall(call_id=call.call_id, tool="edit")
            case "kind":
                act = Write(act.subject, folder=act.card().folder)
        self._try(run, call, act)

    def _try(self, run, call, act):
        self.begin("start", call=call, act=act, run=run.id)
        try:
            return self.room.commit(approvals.start_tool(self._context(run), call, act))
        except Denied:
            self.witness.see_refusal(self.world.move.given)
            return []

    def _give_result(self, run, call, outcome):
        self._commit(run, ev.ToolFinished(call_id=call.call_id, outcome=outcome))
