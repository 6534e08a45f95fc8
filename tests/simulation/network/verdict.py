"""What must hold at the end. It reads the disk and the people's own notes, and no product rule."""

from collections import Counter, defaultdict

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from moothall.v1 import events_pb2 as ev
from moothall.v1.sealed_pb2 import Batch, SealedBatch
from simulation.network.agent import MARKS

_FOR_THE_HOST = ("join_requested", "join_decided", "invite_replaced")


class Broken(AssertionError):
    def __init__(self, promise, detail):
        super().__init__(f"{promise}: {detail}")
        self.promise = promise


def require(holds, promise, detail):
    if not holds:
        raise Broken(promise, detail)


class Verdict:
    def __init__(self, story, host, wire, log, causes, files):
        self._story, self._host, self._wire = story, host, wire
        self._log, self._files = log, files
        self._causes = dict(enumerate(causes, 1))
        self._counts = Counter()
        self._by_kind = defaultdict(list)
        for event in self._log:
            self._by_kind[event.WhichOneof("body")].append(event)
        self._left = {each.member_left.member_id: each for each in self._by_kind["member_left"]}
        self._whispers = {
            move.fields["text"]: (move.by, move.fields["to"])
            for move in self._story.moves
            if "to" in move.fields
        }

    def check(self):
        """Raises `Broken`, or counts the outcomes that it met."""
        require(not self._story.errors, "no crash", "\n".join(self._story.errors))
        self._check_tools()
        self._check_calls()
        self._check_runs()
        for person in (self._host, *self._story.visits):
            if person.member_id:
                self._check_history(person)
                self._check_text(person)
        for visit in self._story.visits:
            if visit.member_id:
                self._check_seat(visit)
            else:
                require(not visit.is_open, "a knock ends", f"{visit.name} still waits")
                self._check_refusal(visit)
            if visit.member_id in self._left:
                self._check_keys(visit, self._left[visit.member_id].seq)
        return self._counts

    def _readers(self, event):
        """None stands for everyone."""
        if event.WhichOneof("body") in _FOR_THE_HOST:
            return ("host",)
        return self._whispers.get(event.chat_posted.text)

    def _check_history(self, person):
        me, who = person.member_id, f"{person.name} as {person.member_id}"
        held = [event for event in person.events if event.seq]
        end = self._left[me].seq if me in self._left else len(self._log) + 1
        due = {x.seq: x for x in self._log if me in (self._readers(x) or (me,))}
        numbers = [event.seq for event in held]
        for event in held:
            require(due.get(event.seq) == event, "only what it may see", f"{who} has {event}")
            require(event.seq < end, "nothing after a kick", f"{who} has {event}")
        require(len(set(numbers)) == len(numbers), "nothing doubled", f"{who} has {numbers}")

        # A relay that holds back a whisper can make it late. It can do that to nothing else.
        def in_order(seqs):
            shuffled = self._wire.shuffled
            return [seq for seq in seqs if not (shuffled and self._readers(due[seq]))]

        ordered = in_order(numbers)
        wanted = in_order(due)[: len(ordered)]
        require(ordered == wanted, "no gap", f"{who} has {ordered}, not {wanted}")
        if person.is_open:
            missing = sorted(due.keys() - set(numbers))
            require(not missing, "the whole history", f"{who} lacks {missing}")
            self._counts["a whole history was compared"] += 1
            self._counts["a whisper came late"] += numbers != sorted(numbers)
            self._counts["a whisper was kept from a guest"] += any(
                x.seq not in due for x in self._by_kind["chat_posted"]
            )

    def _check_text(self, person):
        drafts, finished = defaultdict(str), set()
        for event in person.events:
            if event.HasField("text_delta"):
                delta = event.text_delta
                text = drafts[delta.draft] = drafts[delta.draft] + delta.text
                fits = any(whole.startswith(text) for whole in self._story.written)
                sound = fits and delta.draft not in finished
                require(sound, "streamed text", f"{person.name} was shown {text[:200]!r}")
                self._counts["a guest arrived mid-stream"] += delta.so_far
            elif event.HasField("message_finished"):
                message = event.message_finished
                finished.add(message.draft)
                if text := drafts.get(message.draft):
                    detail = f"{person.name} was shown {text[:200]!r} for {message.text[:200]!r}"
                    require(text == message.text, "streamed text", detail)
                    self._counts["a streamed message was compared"] += 1

    def _check_seat(self, visit):
        """A guest is out only if the log says so, and is told the true reason."""
        me, left = visit.member_id, self._left.get(visit.member_id)
        who = f"{visit.name} as {me}"
        if left is None:
            require(visit.error is None, "a seat is kept", f"{who} ended with {visit.error!r}")
        else:
            require(not visit.is_open, "a seat ends", f"{who} was never told")
            if visit.error:
                gone = left.member_left
                true = "banned" if gone.banned else "kicked" if gone.kicked else "no_seat"
                detail = f"{who} was told {visit.error.reason}, not {true}"
                require(visit.error.reason == true, "a seat ends", detail)
        earlier = self._story.visits[: self._story.visits.index(visit)]
        for before in (x for x in earlier if x.name == visit.name and x.member_id):
            kicked = before.member_id != me and self._left[before.member_id].member_left.kicked
            self._counts["a kicked guest came back"] += kicked
            self._counts["a guest came back to the same seat"] += before.member_id == me

    def _check_refusal(self, visit):
        """An old kick keeps nobody from knocking. Only a seat won since then can be lost."""
        if visit.error and visit.error.reason == "kicked":
            joined = (each.member_joined for each in self._by_kind["member_joined"])
            seats = {each.member_id for each in joined if each.name == visit.name}
            ends = [x.at.ToMilliseconds() / 1000 for me, x in self._left.items() if me in seats]
            since = any(visit.began - 0.002 < at <= visit.ended for at in ends)
            require(since, "a true answer", f"{visit.name} could not knock")

    def _check_keys(self, visit, end):
        """Even with every batch from the relay, its keys open nothing from its removal on."""
        ciphers = [ChaCha20Poly1305(key) for key in {epoch.key for epoch in visit.epochs}]
        for sealed in map(SealedBatch.FromString, self._wire.batches):
            for cipher in ciphers:
                try:
                    plain = cipher.decrypt(sealed.counter.to_bytes(12), sealed.ciphertext, None)
                except InvalidTag:
                    continue
                self._counts["a removed guest's key opened an earlier batch"] += 1
                for event in Batch.FromString(plain).events:
                    require(event.seq < end, "no key after a kick", f"{visit.name} read {event}")

    def _check_calls(self):
        """Each effect in the log is that of one call, and each acknowledged call has its effect."""
        effects = Counter(filter(None, map(_effect_of, self._log)))
        # Whoever loses their seat loses their runs too, with no call to abort them.
        for left in self._left.values():
            effects -= Counter(map(_effect_of, self._aborted_with(left)))
        asked = Counter(_effect_wanted(move) for move in self._story.moves)
        for effect, times in effects.items():
            require(times <= asked[effect], "a call happens once", f"{effect} {times} times")
        run_ids = {
            x.prompt_queued.text: x.prompt_queued.run_id for x in self._by_kind["prompt_queued"]
        }
        answered = Counter(_effect_wanted(move) for move in self._story.moves if move.answers)
        for move in self._story.moves:
            effect = _effect_wanted(move)
            # Someone who asks to leave is content to find that they have no seat.
            done = (
                move.by in self._left
                if move.op == "member.leave"
                else effects[effect] >= answered[effect]
            )
            require(done or not move.answers, "an acknowledged call is kept", move)
            misleading = {"internal", "token_revoked", "token_expired"}
            misleading |= {"no_seat"} if move.op == "member.leave" else set()
            if move.op == "approval.decide" and move.by != "host":
                require(not move.answers, "no tool unapproved", move)
            require(misleading.isdisjoint(move.refusals), "a true answer", move)
            for answer in move.answers if move.op == "prompt.submit" else ():
                require(answer.run_id == run_ids[move.fields["text"]], "a call happens once", move)
            self._counts["a call took effect unacknowledged"] += bool(
                effects[effect] and not answered[effect]
            )

    def _aborted_with(self, left):
        theirs = {
            each.prompt_queued.run_id
            for each in self._by_kind["prompt_queued"]
            if each.actor == left.member_left.member_id
        }
        # By cause and not by time, since a call to abort can come in the same instant.
        return [
            each
            for each in self._by_kind["run_finished"]
            if each.run_finished.run_id in theirs
            and self._causes[each.seq] == self._causes[left.seq]
        ]

    def _check_runs(self):
        queued = [each.prompt_queued.run_id for each in self._by_kind["prompt_queued"]]
        ended = [each.run_finished for each in self._by_kind["run_finished"]]
        ids = sorted(each.run_id for each in ended)
        require(sorted(queued) == ids, "every run ends once", f"{queued} and {ids}")
        self._counts.update(ev.RunOutcome.Name(each.outcome) for each in ended)
        for event in self._by_kind["approval_decided"]:
            self._counts[f"a card: {ev.Answer.Name(event.approval_decided.answer)}"] += 1

    def _check_tools(self):
        files = dict(self._files)
        marks = Counter([*files.pop(MARKS, "").splitlines(), *files])
        for trace in self._story.traces:
            require(trace.allowed, "no tool unapproved", f"{trace.subject} ran before any yes")
        started = {
            x.tool_started.call_id: x.tool_started.subject for x in self._by_kind["tool_started"]
        }
        for subject, times in marks.items():
            require(subject in self._story.allowed, "no tool unapproved", subject)
            require(times == 1, "a tool runs once", f"{subject} ran {times} times")
            require(subject in started.values(), "a tool is logged", subject)
        self._check_cards()
        results = {x.tool_finished.call_id: x.tool_finished for x in self._by_kind["tool_finished"]}
        for call_id, subject in started.items():
            require(call_id in results, "a tool is logged", f"{subject} has no result")
            succeeded = results[call_id].outcome == ev.TOOL_OUTCOME_SUCCEEDED
            require(subject in marks or not succeeded, "a tool is logged", f"{subject} never ran")
        self._counts.update(f"{x.tool}: {ev.ToolOutcome.Name(x.outcome)}" for x in results.values())

    def _check_cards(self):
        """In the log, each tool follows the host's yes to a card that showed the same thing."""
        shown, allowed = {}, set()
        for event in self._log:
            match getattr(event, event.WhichOneof("body")):
                case ev.ApprovalRequested() as card:
                    shown[card.approval_id] = card.command or card.path
                case ev.ApprovalDecided() as answer:
                    subject = shown.pop(answer.approval_id, None)
                    require(subject, "a card is answered once", event)
                    if answer.answer == ev.ANSWER_ALLOWED and event.actor == "host":
                        allowed.add(subject)
                case ev.ToolStarted() as tool:
                    require(tool.subject in allowed, "no tool unapproved", event)
                    allowed.remove(tool.subject)
        require(not shown, "a card is answered once", f"{shown} is still open")


def _effect_wanted(move):
    match move.op, move.fields:
        case "chat.post", fields:
            return move.op, move.by, fields["text"], fields.get("to", "")
        case "prompt.submit", {"text": text}:
            return move.op, move.by, text
        case "member.kick", {"member_id": member_id, "ban": ban}:
            return move.op, member_id, ban
        case "join.decide", {"request_id": request_id, "allow": allow}:
            return move.op, request_id, allow
        case "prompt.decide", {"run_id": run_id, "allow": allow}:
            return move.op, run_id, allow
        case "approval.decide", {"approval_id": approval_id, "choice": choice}:
            return move.op, approval_id, choice == "CHOICE_ONCE"
    return move.op, move.by


def _effect_of(event):
    by, body = event.actor, getattr(event, event.WhichOneof("body"))
    decided = (ev.ANSWER_ALLOWED, ev.ANSWER_REFUSED)
    match body:
        case ev.ChatPosted():
            return "chat.post", by, body.text, body.to
        case ev.PromptQueued():
            return "prompt.submit", by, body.text
        case ev.MemberLeft():
            return (
                ("member.kick", body.member_id, body.banned)
                if body.kicked
                else ("member.leave", by)
            )
        case ev.JoinDecided() if body.answer in decided:
            return "join.decide", body.request_id, body.answer == ev.ANSWER_ALLOWED
        case ev.ApprovalDecided() if body.answer in decided:
            return "approval.decide", body.approval_id, body.answer == ev.ANSWER_ALLOWED
        case ev.PromptPassed():
            return "prompt.decide", body.run_id, True
        case ev.RunFinished(outcome=ev.RUN_OUTCOME_REFUSED) if by:
            return "prompt.decide", body.run_id, False
        case ev.RunFinished(outcome=ev.RUN_OUTCOME_ABORTED):
            return "run.abort", by
    return None
