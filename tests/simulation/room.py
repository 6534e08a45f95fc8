"""Plays a room from a seed: random people, random operations and an agent that cheats."""

import os
import random
from contextlib import ExitStack
from copy import copy
from itertools import count
from pathlib import Path

from moothall.checkpoint.caller import ANONYMOUS
from moothall.errors import Denied, MoothallError
from moothall.transport.envelope import event_name
from moothall.v1 import events_pb2 as ev
from moothall.v1 import room_pb2 as rpc
from moothall.v1.budget_pb2 import Cap
from moothall.v1.team_pb2 import Teammate
from moothall_hostd.api.roles import ROLES
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.policy.actions import Command, Read, Write
from moothall_hostd.policy.shell.judge import Decision
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.room import budgets, forking, policy_settings
from moothall_hostd.room.cards import approvals, kinds
from moothall_hostd.room.cards.kinds import may_see
from moothall_hostd.room.members import access, chat, door, invites, passes
from moothall_hostd.room.outside import briefings, imports, questions, remote_agents, tasks
from moothall_hostd.room.state.run import TRANSITIONS, RunState, table_key
from moothall_hostd.room.threads import compaction, runs
from moothall_hostd.room.types import AGENT, HOST, PolicySettings, RoomOptions
from moothall_hostd.storage.log import Head
from simulation.witness import Move, Witness, marks
from support.clock import ManualClock
from support.rooms import body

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
RULES = ("make test", "git push *", "ls *", "rm *", "write:notes", "write:src/*")
MODES = ("ask", "edits", "auto", "auto", "auto", "plan")
WEIGHTS = {
    "approval.decide": 16,
    "prompt.submit": 12,
    **dict.fromkeys(("chat.post", "join.knock", "join.decide", "prompt.decide", "mode.set"), 5),
    **dict.fromkeys(("access.request", "access.decide", "context.trust", "rule.remove"), 3),
    **dict.fromkeys(("device.pair", "rule.add", "member.set_role", "history.list"), 2),
    **dict.fromkeys(("member.kick", "member.leave", "ban.lift", "invite.create"), 1),
    **dict.fromkeys(("invite.revoke", "run.abort", "context.clear", "model.set"), 1),
    **dict.fromkeys(("briefing.request", "briefing.decide"), 3),
    **dict.fromkeys(("briefing.ask", "briefing.share"), 1),
    "briefing.give": 0.5,
    "pass.create": 1.5,
    "pass.revoke": 1,
    "task.send": 4,
    "task.cancel": 1,
    "import.offer": 5,
    "import.decide": 1,
    "agent.add": 0.5,
    "agent.remove": 0.5,
    "budget.set": 0.5,
    "room.close": 0.2,
}
_WINDOW = 400


class _Log:
    """Keeps bytes, as the real one does, without its wait for the disk."""

    path = Path(os.devnull, "log")
    """No reply can be kept beside it."""
    identity = None

    def __init__(self, rows=()):
        self.rows = list(rows)

    def append(self, events, cause):
        for event in events:
            event.seq = len(self.rows) + 1
            self.rows.append(event.SerializeToString())

    def after(self, seq):
        return map(ev.Event.FromString, self.rows[seq:])

    def bodies_after(self, seq):
        yield from self.rows[seq:]

    @property
    def head(self):
        return Head(len(self.rows), b"")


class _Transitions:
    """Fails if a rule makes an event that the table of a run's states does not allow."""

    def __init__(self):
        self._states = {}

    def see(self, event):
        said = body(event)
        if isinstance(said, ev.PromptQueued):
            self._states[said.run_id] = RunState.HELD if said.held else RunState.QUEUED
        elif any(type(said) in row for row in TRANSITIONS.values()):
            row = TRANSITIONS[self._states[said.run_id]]
            self._states[said.run_id] = row[table_key(said)]


class Simulation:
    def __init__(self, seed, reached):
        self.story = []
        self._random = random.Random(seed)
        self._reached = reached
        self._witness, self._transitions = Witness(reached), _Transitions()
        self._clock, self._log, self._listening = ManualClock(), _Log(), ExitStack()
        self._numbers = count(1)
        self._everyone = [HOST]
        self._pairings = set()
        self._plans = {}
        self._room = None

    def play(self, steps):
        moves = (self._person_acts, self._agent_acts, self._time_passes, self._restart, self._fork)
        moves += (self._briefing_ends,)
        with self._listening:
            self._restart()
            for move in self._random.choices(moves, (55, 48, 1.2, 0.8, 0.1, 2), k=steps):
                move()
            self._restart()
            self._begin("the end")
            for run_id in list(self._state.main.queue):
                self._room.commit(runs.abort(self._state, run_id, HOST))
        self._witness.check_all_ended()

    def _pick(self, options):
        return self._random.choice(list(options))

    def _chance(self, share):
        return self._random.random() < share

    def _some(self, ids, letter):
        """Mostly one that is open. Otherwise one that may be spent, or may never have been."""
        if ids and self._chance(0.9):
            return self._pick(ids)
        return f"{letter}{self._random.randint(1, 5)}"

    def _begin(self, op, by="", /, **given):
        self._move = Move(op, by, given)

    def _hear(self, events):
        for event in events:
            self.story.append((event.seq, event_name(event), self._move))
            self._witness.see(event, self._move)
            self._transitions.see(event)
            if event.HasField("member_joined"):
                self._everyone.append(event.member_joined.member_id)
            if self._move.op == "device.pair":
                self._pairings.add(event.invite_created.invite_id)
        for member_id, member in self._state.people.members.items():
            for event in events:
                entitled = self._witness.is_entitled(member_id, event.seq)
                assert may_see(member, event) == entitled, f"{member_id} and event {event.seq}"
                if not entitled:
                    self._reached[f"{event_name(event)} was kept from a {member.role}"] += 1

    def _time_passes(self):
        self._begin("time")
        self._clock.advance(self._pick((1, 60, 121, 301, 1801, 3601)))

    def _restart(self):
        self._begin("restart", HOST)
        if self._room and self._chance(0.3):
            self._room.stop(close=False)
        self._listening.close()
        options = RoomOptions(
            prompts=self._pick(("open", "open", "review")),
            admission=self._pick(("approve", "open")),
            sandbox=self._pick(("tainted", "always")),
            team=self._pick(("", "core", "core", "core")),
            flag_policy=self._policy(),
            file_policy=self._policy(),
        )
        # A copy, since the room that crashed still has its timer.
        self._log = _Log(self._log.rows)
        room = LiveRoom(options, self._log, self._clock, Redactor())
        assert not self._room or room.state == self._state, "the log folds to another state"
        self._room, self._state, self._options = room, room.state, options
        self._listening.enter_context(room.listening(self._hear))
        room.open(ev.RoomOpened(host_name="hana"))

    def _policy(self):
        return PolicySettings(self._pick(("", *MODES)), self._few_rules(), self._few_rules())

    def _fork(self):
        """Play goes on in the fork, whose events are numbered afresh."""
        self._begin("fork", HOST)
        kept = [each for event in self._log.after(0) if (each := forking.carried(event))]
        self._witness.follow_into_fork([event.seq for event in kept])
        self._pairings.clear()
        self._log = _Log()
        self._log.append(kept, None)
        self._listening.close()
        self._room = LiveRoom(self._options, self._log, self._clock, Redactor())
        self._state = self._room.state
        self._listening.enter_context(self._room.listening(self._hear))
        self._room.commit(forking.wind_down(self._state, ev.RoomForked(), {}))
        self._restart()

    def _few_rules(self):
        return [rule for rule in RULES if self._chance(0.04)]

    def _person_acts(self):
        (op,) = self._random.choices(list(WEIGHTS), WEIGHTS.values())
        if op in ROLES[ANONYMOUS]:
            return self._attempt(op, "")
        able = [
            each
            for each in self._state.people.members
            if op in ROLES[self._state.people.role_of(each)]
        ]
        by = self._pick(able if able and self._chance(0.7) else self._everyone)
        role = self._state.people.role_of(by)
        if op in ROLES.get(role, ()):
            return self._attempt(op, by)
        self._reached[f"the checkpoint stopped a {role or 'former member'}"] += 1
        return None

    def _attempt(self, op, by):
        self._begin(op, by)
        try:
            if events := self._rule(op, by, self._move.given):
                self._room.commit(events)
        except MoothallError as error:
            self._reached[f"{op}: {error.type}"] += 1
        else:
            self._reached[f"{op}: done"] += 1
        if self._room.ended:
            self._restart()

    def _rule(self, op, by, given):
        """What the operation's handler would ask of the core. `given` is for the witness."""
        state, now = self._state, self._clock.now()
        someone, allow = self._pick(self._everyone), self._chance(0.75)
        role = self._pick(("participant", "participant", "viewer"))
        match op:
            case "join.knock":
                key, invite_id = (
                    self._pick("abcdefgh").encode(),
                    self._pick(("", *state.people.invites)),
                )
                given["pairs"] = invite_id in self._pairings
                name = self._pick(("gus", "ida", "hana", "Host"))
                return door.knock(state, key, name, invite_id, now)
            case "join.decide":
                role = self._pick(("", role))
                return self._decide(
                    rpc.DecideJoinRequest, self._card(ev.JoinRequested, "k"), allow, role=role
                )
            case "pass.create":
                seat = ev.MemberJoined(
                    member_id=state.next_id("m", ev.MemberJoined),
                    name=self._pick(("bot", "ci", "chat")),
                    role=self._pick(("agent", "agent", "importer")),
                    expires_at={"seconds": int(now) + 3600},
                    terms={"hold": not allow},
                )
                return passes.create(state, seat)
            case "pass.revoke":
                return passes.revoke(state, someone)
            case "agent.add":
                return remote_agents.add(
                    state, self._pick("ab"), "https://a.invalid", has_token=False
                )
            case "agent.remove":
                return remote_agents.remove(state, self._pick("ab"))
            case "task.send":
                text, context = given["text"], given["context"] = (
                    self._mark("task"),
                    self._pick("xy"),
                )
                task = ev.TaskOrigin(task_id=self._pick((text, "t1")), context_id=context)
                return tasks.send(state, text, task, by, "mark", now)
            case "import.offer":
                again = [each.text for each in state.cards.of(ev.ImportOffered)]
                text = given["text"] = self._pick((*again[:1], *map(self._mark, ["import"] * 3)))
                return imports.offer(state, text, text.encode(), by, now)
            case "import.decide":
                given["id"], given["allow"] = self._card(ev.ImportOffered, "o"), self._chance(0.4)
                return self._decide(rpc.DecideImportRequest, given["id"], given["allow"])
            case "task.cancel":
                return tasks.cancel(state, self._some(tasks.account_of(state, by).tasks, "t"), by)
            case "member.leave":
                return door.leave(state, by)
            case "member.kick":
                return door.kick(state, someone, ban=self._chance(0.5))
            case "ban.lift":
                banned = [each.member_id for each in state.people.banned.values()]
                return door.lift_ban(state, self._some(banned, "m"))
            case "member.set_role":
                return access.set_role(state, someone, role)
            case "access.request":
                return access.request(state, self._mark("note"), by, now)
            case "access.decide":
                return self._decide(
                    rpc.DecideAccessRequest, self._card(ev.AccessRequested, "w"), allow
                )
            case "invite.create":
                return invites.for_guest(state, role, now, without_knock=allow)
            case "device.pair":
                return invites.for_device(state, self._pick((0, 1)), now)
            case "invite.revoke" if allow:
                return door.revoke_invite(state, self._some(state.people.invites, "i"))
            case "invite.revoke":
                return door.replace_link(state)
            case "chat.post":
                given["to"] = someone if allow else ""
                return chat.post(state, self._mark("chat"), given["to"], by)
            case "prompt.submit":
                given["text"] = self._mark("host" if by == HOST else "guest")
                return runs.submit(state, given["text"], by, now)
            case "prompt.decide":
                return self._decide(
                    rpc.DecidePromptRequest, self._some(state.main.queue, "r"), allow
                )
            case "run.abort":
                return runs.abort(state, self._pick(("", self._some(state.main.queue, "r"))), by)
            case "approval.decide":
                card = given["id"] = self._some(self._witness.cards, "a")
                choice = given["choice"] = ev.CHOICE_ONCE if allow else self._random.randint(0, 4)
                network = given["network"] = self._chance(0.15)
                request = rpc.DecideApprovalRequest(
                    approval_id=card, choice=choice, network=network
                )
                return kinds.decide(state, request, by)
            case "context.trust":
                return runs.trust(state)
            case "context.clear":
                return runs.clear(state)
            case "model.set":
                return runs.change_model(state, "other")
            case "mode.set":
                return policy_settings.set_mode(state, self._pick(MODES), by)
            case "budget.set":
                cap = self._pick((Cap(), Cap(usd=1), Cap(tokens=5000)))
                return budgets.set_cap(state, self._pick(("room", "guests", someone)), cap)
            case "rule.add":
                rule = self._pick(("allow", "deny")), self._pick(RULES), "host"
                return policy_settings.add(state, [rule], by)
            case "rule.remove":
                return policy_settings.remove(state, self._some(state.settings.rules, "p"), by)
            case "briefing.request":
                name = self._pick(("ada", "ada", "Ada", "bo", "cy", "di", "ed", "flo"))
                who = Teammate(name=name, device=f"{name.lower()}{self._pick('112')}")
                return briefings.request(state, who, b"key", self._mark("question"), now)
            case "briefing.decide":
                given["id"], given["allow"] = self._some(state.outside.questions, "q"), allow
                return self._decide(rpc.DecideBriefingRequest, given["id"], allow)
            case "briefing.share":
                return briefings.share(state, self._pick(("off", "ask", "team", "team")))
            case "briefing.ask":
                return questions.ask(state, self._pick(("ada", "bo")), "", "why?")
            case "briefing.give":
                given["id"] = self._some(state.outside.notes, "b")
                return questions.give(state, given["id"])
            case "history.list":
                self._read_history(by)
            case "room.close":
                self._room.stop(close=True)
        return []

    def _card(self, kind, letter):
        return self._some([x.id for x in self._state.cards if isinstance(x.body, kind)], letter)

    def _decide(self, request, card_id, allow, **more):
        named = {request.DESCRIPTOR.fields[0].name: card_id}
        return kinds.decide(self._state, request(**named, allow=allow, **more), self._move.by)

    def _briefing_ends(self):
        """The model answers a teammate, they hang up, or another room answers this one."""
        state, answer = self._state, ev.Briefing(text=self._mark("notes"))
        self._begin("briefing")
        if state.outside.questions:
            asked = self._pick(state.outside.questions.values())
            if state.cards.get(ev.BriefingRequested, asked.request_id) or self._chance(0.2):
                self._room.commit(briefings.withdraw(state, asked.request_id, Denied("Gone.")))
            else:
                finished = ev.BriefingFinished(request_id=asked.request_id, briefing=answer)
                self._room.commit([briefings.finish(finished)])
        if state.outside.asked:
            received = ev.BriefingReceived(
                briefing_id=self._pick(state.outside.asked), briefing=answer
            )
            self._room.commit([questions.receive(received)])

    def _mark(self, kind):
        return f"<{kind} {next(self._numbers)}>"

    def _read_history(self, by):
        after = self._random.randint(0, self._state.seq)
        page = self._room.page(self._state.people.member(by), after)
        stored = range(after + 1, page.last_seq + 1)
        entitled = [seq for seq in stored if self._witness.is_entitled(by, seq)]
        assert [event.seq for event in page.events] == entitled, f"the history of {by}"
        self._reached["the history left something out"] += len(entitled) < len(stored)

    def _agent_acts(self):
        self._begin("agent")
        run = self._state.main.run
        if run is None:
            self._room.commit(runs.start_next(self._state, self._state.main))
        elif self._plans and self._chance(0.3):
            self._cheat(run)
        elif run.started_call:
            self._give_result(run, run.started_call, ev.TOOL_OUTCOME_SUCCEEDED)
        elif not run.calls:
            self._take_turn(run)
        elif run.state is not RunState.ASKING:
            self._carry_on(run, *self._plans[next(iter(run.calls))])

    def _commit(self, **body):
        self._room.commit([ev.Event(actor=AGENT, **body)])

    def _take_turn(self, run):
        conversation = run.history.items
        self._witness.check_context(conversation)
        if self._chance(0.45):
            outcome = self._pick((ev.RUN_OUTCOME_COMPLETED, ev.RUN_OUTCOME_FAILED))
            self._room.commit(runs.finish(self._state, run, outcome, AGENT))
        elif self._chance(0.3) and (turns := compaction.items_to_replace(conversation, _WINDOW)):
            summary = " ".join(sorted(marks(conversation[:turns])))
            self._commit(context_compacted=ev.ContextCompacted(summary=summary, turns=turns))
        else:
            message = ev.MessageFinished(run_id=run.id)
            for tool in self._random.choices(list(ACTS), (3, 3, 1), k=self._pick((1, 1, 2))):
                call = message.calls.add(call_id=f"c{next(self._numbers)}", tool=tool)
                self._plans[call.call_id] = copy(call), self._pick(ACTS[tool])
            self._room.commit(budgets.count(run, ev.Usage(input_tokens=500)))
            self._commit(message_finished=message)

    def _carry_on(self, run, call, act):
        """The agent never hears an answer. It tries, and sometimes asks again after a no."""
        if self._try(call, act):
            return
        asks = approvals.judge(self._room.running(), act) is Decision.ASK
        if asks and self._chance(0.8):
            self._begin("ask", call=call, act=act)
            extras, now = ev.ApprovalRequested(), self._clock.now()
            self._room.commit(approvals.ask(self._room.running(), call, act, extras, now))
        else:
            self._give_result(run, call.call_id, ev.TOOL_OUTCOME_REFUSED)

    def _cheat(self, run):
        call, act = self._plans[next(iter(run.calls), None) or self._pick(self._plans)]
        match self._pick(("arguments", "arguments", "call", "old call", "tool", "kind", "as is")):
            case "arguments":
                act = self._pick(ACTS[call.tool])
            case "call":
                call_id = self._pick((*run.calls, "made-up"))
                call = ev.ToolCall(call_id=call_id, tool=call.tool)
            case "old call":
                call, act = self._pick(self._plans.values())
            case "tool":
                call = ev.ToolCall(call_id=call.call_id, tool="edit")
            case "kind":
                act = Write(act.subject, folder=act.card().folder)
        self._try(call, act)

    def _try(self, call, act):
        self._begin("start", call=call, act=act)
        try:
            return self._room.commit(approvals.start_tool(self._room.running(), call, act))
        except Denied:
            self._witness.see_refusal(self._move.given)
            return []

    def _give_result(self, run, call_id, outcome):
        self._commit(tool_finished=ev.ToolFinished(run_id=run.id, call_id=call_id, outcome=outcome))
