"""Random operations from random members."""

from moothall.checkpoint.caller import ANONYMOUS
from moothall.errors import Denied, MoothallError
from moothall.v1 import events_pb2 as ev
from moothall.v1 import room_pb2 as rpc
from moothall.v1.budget_pb2 import Cap, DecideBudgetRequest
from moothall.v1.team_pb2 import Teammate
from moothall_hostd.api.roles import ROLES
from moothall_hostd.room import budgets, policy_settings
from moothall_hostd.room.cards import kinds
from moothall_hostd.room.members import access, chat, door, invites, passes
from moothall_hostd.room.outside import briefings, imports, questions, remote_agents, tasks
from moothall_hostd.room.threads import runs
from moothall_hostd.room.types import HOST, MAIN
from simulation.room.player import Player
from simulation.room.thread_work import THREAD_WEIGHTS, ThreadWork

RULES = ("make test", "git push *", "ls *", "rm *", "write:notes", "write:src/*")
MODES = ("ask", "edits", "auto", "auto", "auto", "plan")
WEIGHTS = {
    "approval.decide": 22,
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
    "budget.decide": 2,
    "room.close": 0.2,
    **THREAD_WEIGHTS,
}
_ON_THREADS = {"approval.decide", "prompt.submit", "join.knock", "join.decide"}
_ON_THREADS |= THREAD_WEIGHTS.keys() - {"thread.close"}


class People(Player):
    def __init__(self, world):
        super().__init__(world)
        favour = 8 if world.favours_threads else 1
        self._weights = [WEIGHTS[op] * (favour if op in _ON_THREADS else 1) for op in WEIGHTS]

    def act(self):
        (op,) = self.random.choices(list(WEIGHTS), self._weights)
        if op in ROLES[ANONYMOUS]:
            return self._attempt(op, "")
        able = [
            each
            for each in self.state.people.members
            if op in ROLES[self.state.people.role_of(each)]
        ]
        by = self.pick(able if able and self.chance(0.7) else self.world.everyone)
        role = self.state.people.role_of(by)
        if op in ROLES.get(role, ()):
            return self._attempt(op, by)
        self.reached[f"the checkpoint stopped a {role or 'former member'}"] += 1
        return None

    def _attempt(self, op, by):
        self.begin(op, by)
        try:
            if events := self._rule(op, by, self.world.move.given):
                self.room.commit(events)
        except MoothallError as error:
            self.reached[f"{op}: {error.type}"] += 1
        else:
            self.reached[f"{op}: done"] += 1
        if self.room.ended:
            self.world.restart()

    def _rule(self, op, by, given):
        """What the operation's handler would ask of the core. `given` is for the witness."""
        if op in THREAD_WEIGHTS:
            return ThreadWork(self.world).rule(op, by, given)
        state, now = self.state, self.clock.now()
        someone, allow = self.pick(self.world.everyone), self.chance(0.75)
        role = self.pick(("participant", "participant", "viewer"))
        match op:
            case "join.knock":
                key, invite_id = (
                    self.pick("abcdefgh").encode(),
                    self.pick(("", *state.people.invites)),
                )
                given["pairs"] = invite_id in self.world.pairings
                name = self.pick(("gus", "ida", "hana", "Host"))
                return door.knock(state, key, name, invite_id, now)
            case "join.decide":
                role = self.pick(("", role))
                return self._decide(
                    rpc.DecideJoinRequest, self._card(ev.JoinRequested, "k"), allow, role=role
                )
            case "pass.create":
                seat = ev.MemberJoined(
                    member_id=state.next_id("m", ev.MemberJoined),
                    name=self.pick(("bot", "ci", "chat")),
                    role=self.pick(("agent", "agent", "importer")),
                    expires_at={"seconds": int(now) + 3600},
                    terms={"hold": not allow},
                )
                return passes.create(state, seat)
            case "pass.revoke":
                return passes.revoke(state, someone)
            case "agent.add":
                return remote_agents.add(
                    state, self.pick("ab"), "https://a.invalid", has_token=False
                )
            case "agent.remove":
                return remote_agents.remove(state, self.pick("ab"))
            case "task.send":
                text, context = given["text"], given["context"] = (
                    self.mark("task"),
                    self.pick("xy"),
                )
                task = ev.TaskOrigin(task_id=self.pick((text, "t1")), context_id=context)
                return tasks.send(state, text, task, by, "mark", now)
            case "import.offer":
                again = [each.text for each in state.cards.of(ev.ImportOffered)]
                text = given["text"] = self.pick((*again[:1], *map(self.mark, ["import"] * 3)))
                return imports.offer(state, text, text.encode(), by, now)
            case "import.decide":
                given["id"], given["allow"] = self._card(ev.ImportOffered, "o"), self.chance(0.4)
                return self._decide(rpc.DecideImportRequest, given["id"], given["allow"])
            case "task.cancel":
                return tasks.cancel(state, self.some(tasks.account_of(state, by).tasks, "t"), by)
            case "member.leave":
                return door.leave(state, by)
            case "member.kick":
                return door.kick(state, someone, ban=self.chance(0.5))
            case "ban.lift":
                banned = [each.member_id for each in state.people.banned.values()]
                return door.lift_ban(state, self.some(banned, "m"))
            case "member.set_role":
                return access.set_role(state, someone, role)
            case "access.request":
                return access.request(state, self.mark("note"), by, now)
            case "access.decide":
                return self._decide(
                    rpc.DecideAccessRequest, self._card(ev.AccessRequested, "w"), allow
                )
            case "invite.create":
                return invites.for_guest(state, role, now, without_knock=allow)
            case "device.pair":
                return invites.for_device(state, self.pick((0, 1)), now)
            case "invite.revoke" if allow:
                return door.revoke_invite(state, self.some(state.people.invites, "i"))
            case "invite.revoke":
                return door.replace_link(state)
            case "chat.post":
                given["to"] = someone if allow else ""
                return chat.post(state, self.mark("chat"), given["to"], by)
            case "prompt.submit":
                given["text"] = self.mark("host" if by == HOST else "guest")
                # The oldest, so that several people prompt in each.
                threads = list(self.witness.threads.open)[:2]
                given["thread"] = self.some(threads, "t") if threads and self.in_threads() else MAIN
                return runs.submit(state, given["text"], by, now, given["thread"])
            case "prompt.decide":
                return self._decide(
                    rpc.DecidePromptRequest, self._card(ev.PromptQueued, "r"), allow
                )
            case "run.abort":
                run_id = self.pick(("", self.some([run.id for run in state.open_runs()], "r")))
                return runs.abort(state, run_id, by, self.pick(state.threads).id)
            case "approval.decide":
                card = given["id"] = self.some(self.witness.cards, "a")
                choice = given["choice"] = (
                    self._choice(card) if allow else self.pick(ev.Choice.values())
                )
                network = given["network"] = self.chance(0.15)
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
                return policy_settings.set_mode(state, self.pick(MODES), by)
            case "budget.set":
                cap = self.pick((Cap(), Cap(usd=1), Cap(tokens=5000)))
                return budgets.set_cap(state, self.pick(("room", "guests", someone)), cap)
            case "budget.decide":
                given["id"], given["allow"] = self._card(ev.BudgetRequested, "s"), allow
                return self._decide(DecideBudgetRequest, given["id"], allow)
            case "rule.add":
                rule = self.pick(("allow", "deny")), self.pick(RULES), "host"
                return policy_settings.add(state, [rule], by)
            case "rule.remove":
                return policy_settings.remove(state, self.some(state.settings.rules, "p"), by)
            case "briefing.request":
                name = self.pick(("ada", "ada", "Ada", "bo", "cy", "di", "ed", "flo"))
                who = Teammate(name=name, device=f"{name.lower()}{self.pick('112')}")
                return briefings.request(state, who, b"key", self.mark("question"), now)
            case "briefing.decide":
                given["id"], given["allow"] = self.some(state.outside.questions, "q"), allow
                return self._decide(rpc.DecideBriefingRequest, given["id"], allow)
            case "briefing.share":
                return briefings.share(state, self.pick(("off", "ask", "team", "team")))
            case "briefing.ask":
                return questions.ask(state, self.pick(("ada", "bo")), "", "why?")
            case "briefing.give":
                given["id"] = self.some(state.outside.notes, "b")
                return questions.give(state, given["id"])
            case "history.list":
                self._read_history(by)
            case "room.close":
                self.room.stop(close=True)
        return []

    def _choice(self, card_id):
        card = self.state.cards.get(ev.ApprovalRequested, card_id)
        lasting = card and ev.CHOICE_THREAD in card.body.choices and self.chance(0.6)
        return self.pick((ev.CHOICE_THREAD, ev.CHOICE_PERSON)) if lasting else ev.CHOICE_ONCE

    def _card(self, kind, letter):
        return self.some([x.id for x in self.state.cards if isinstance(x.body, kind)], letter)

    def _decide(self, request, card_id, allow, **more):
        named = {request.DESCRIPTOR.fields[0].name: card_id}
        return kinds.decide(self.state, request(**named, allow=allow, **more), self.world.move.by)

    def end_briefing(self):
        """The model answers a teammate, they hang up, or another room answers this one."""
        state, answer = self.state, ev.Briefing(text=self.mark("notes"))
        self.begin("briefing")
        if state.outside.questions:
            asked = self.pick(state.outside.questions.values())
            if state.cards.get(ev.BriefingRequested, asked.request_id) or self.chance(0.2):
                self.room.commit(briefings.withdraw(state, asked.request_id, Denied("Gone.")))
            else:
                finished = ev.BriefingFinished(request_id=asked.request_id, briefing=answer)
                self.room.commit([briefings.finish(finished)])
        if state.outside.asked:
            received = ev.BriefingReceived(
                briefing_id=self.pick(state.outside.asked), briefing=answer
            )
            self.room.commit([questions.receive(received)])

    def _read_history(self, by):
        after = self.random.randint(0, self.state.seq)
        page = self.room.page(self.state.people.member(by), after)
        stored = range(after + 1, page.last_seq + 1)
        entitled = [seq for seq in stored if self.witness.is_entitled(by, seq)]
        assert [event.seq for event in page.events] == entitled, f"the history of {by}"
        self.reached["the history left something out"] += len(entitled) < len(stored)
