"""Plays one seed: picks each step, disturbs it with saves and kills, and calls the oracle."""

import json
import random
from contextlib import AsyncExitStack
from dataclasses import dataclass

from moothall.v1 import events_pb2 as ev
from moothall.v1.proposal_pb2 import VERDICT_APPLY
from moothall_hostd.storage.room_folder import RoomFolder
from simulation.files.disk import Shown
from simulation.files.faults import WHILE_WRITING, Faults
from simulation.files.hostd import Setup
from simulation.files.oracle import Oracle
from simulation.files.room import GUESTS, Room
from simulation.files.writers import Agent, Editor
from support.models.scripted import serve_model
from support.rooms import Relay

_MAX_THREADS = 4


@dataclass
class _Thread:
    job: str
    """The word that its prompts and its tokens hold."""
    owner: str
    id: str = ""
    proposal_id: str = ""
    has_news: bool = True

    def __repr__(self):
        return f"{self.owner}'s {self.job} {self.id} {self.proposal_id}"


class World:
    def __init__(self, seed, folder, reached, without=""):
        self.story = []
        self._random, self._reached = random.Random(seed), reached
        self._home, self._workspace = folder / "home", folder / "app"
        self._sandbox, self._without = ("bubblewrap", "landlock")[seed % 2], without
        self._threads, self._jobs = [], {}
        self._faults = Faults(self._random, self._note, self._save)
        self._doing, self._since = "", 0
        """The step that is being played, and how long the log was before it."""
        self._at_work = set()
        """The jobs whose copies this step may change."""
        self._undone = {}
        """Whether each apply is undone, oldest first."""

    async def play(self, steps):
        async with AsyncExitStack() as stack:
            await self._open(stack)
            for _ in range(steps):
                await self._step()
            for thread in self._threads:
                self._oracle.check_history(thread.id)
            await self._room.close()
            self._oracle.check_unchanged()

    async def _open(self, stack):
        self._workspace.mkdir(parents=True)
        folder = RoomFolder.create(self._home)
        self._copies = folder.path / "copies" / "threads"
        self._editor = Editor(self._random, self._workspace)
        self._agent = Agent(self._random, self._workspace, self._copies)
        self._editor.make_project()
        self._oracle = Oracle(self._workspace, self._copies, self._reached)
        self._model = await stack.enter_async_context(serve_model())
        relay = await Relay().start()
        stack.push_async_callback(relay.stop)
        places = self._home, self._workspace, folder.identity.room
        servers = relay.url, self._model.base_url("openai")
        setup = Setup(*places, *servers, self._sandbox, self._without)
        self._room = Room(setup, self._faults.before_step)
        stack.push_async_callback(self._room.kill)
        await self._room.start()
        await self._room.enter()

    async def _step(self):
        threads = self._threads
        proposed = [each for each in threads if each.proposal_id]
        changed = [each for each in threads if each.has_news]
        weights = {
            self._edit: 3,
            self._work: 2 if changed else 5,
            self._propose: 8 * bool(changed),
            self._apply: 12 * bool(proposed),
            self._decide_otherwise: 4 * bool(proposed),
            self._undo: 3 * bool(self._undone),
            self._update: 2 * bool(threads),
            self._close: 0.5 * len(threads),
        }
        (step,) = self._random.choices(list(weights), weights.values())
        self._doing, self._at_work = step.__name__.strip("_"), set()
        self._since = len(self._room.log)
        await step()
        self._check_the_rest()

    def _check_the_rest(self):
        oracle, threads = self._oracle, self._threads
        at_work = {each.id for each in threads if each.job in self._at_work}
        oracle.check_copies({each.id: each.job for each in threads}, at_work)
        oracle.check_no_secret("an event", str(self._room.log[self._since :]))
        oracle.check_no_secret("a request to the model", json.dumps(self._model.requests))
        self._model.requests.clear()

    def _chance(self, share):
        return self._random.random() < share

    def _note(self, case, detail=""):
        self._reached[case] += 1
        self.story.append(f"{self._since:>4} {case} {detail}")

    def _save(self, paths):
        if saved := self._editor.save(paths):
            self.story.append(f"     saved {saved}")
            self._oracle.see_save(*saved)

    async def _attempt(self, *work, **faults):
        was_killed = await self._faults.attempt(self._room, self._doing, work, **faults)
        self._follow_log()
        return was_killed

    def _follow_log(self):
        """Only the log says what happened, since a kill can take the answer to a call."""
        for event in self._room.log[self._since :]:
            thread = next((x for x in self._threads if x.id == event.thread_id), None)
            match event.WhichOneof("body"):
                case "prompt_queued" if not thread:
                    thread = self._jobs[event.prompt_queued.text]
                    thread.id = event.thread_id
                    self._threads.append(thread)
                case "run_finished" | "thread_updated" if thread:
                    thread.has_news = True
                case "proposal_opened":
                    thread.proposal_id = event.proposal_opened.proposal_id
                case "proposal_decided":
                    thread.proposal_id = ""
                    thread.has_news |= bool(event.proposal_decided.paths)
                case "thread_closed" if thread:
                    self._threads.remove(thread)
                case "run_changed":
                    self._undone[event.run_changed.run_id] = False
                case "run_undone":
                    self._undone[event.run_undone.run_id] = True
                case "run_redone":
                    self._undone[event.run_redone.run_id] = False
                case "tool_finished" if event.tool_finished.outcome == ev.TOOL_OUTCOME_SUCCEEDED:
                    self._reached[f"{event.tool_finished.tool} ran under {self._sandbox}"] += 1

    def _logged(self, name):
        return self._room.logged(name, self._since)

    async def _edit(self, path=""):
        self._note("the host worked", self._editor.work(path))
        self._oracle.see_hosts_work()

    async def _work(self):
        chosen = self._random.sample(self._threads, min(len(self._threads), 2))
        chosen = chosen[: self._random.randint(0, 2)]
        if not chosen or (len(self._threads) < _MAX_THREADS and self._chance(0.5)):
            owner = self._random.choice((*GUESTS, *GUESTS, "hana"))
            chosen.append(thread := _Thread(f"job{len(self._jobs) + 1}", owner))
            self._jobs[f"<{thread.job}>"] = thread
        self._reached["threads ran at once"] += len(chosen) > 1
        await self._attempt(*map(self._prompt, chosen))
        self._oracle.check_unchanged()

    def _prompt(self, thread):
        self._script(thread, self._agent.replies(thread.job, thread.id or "none"))
        self._note("work after a proposal" if thread.proposal_id else "work", thread)
        member, text = self._room.members[thread.owner], f"<{thread.job}>"
        return member.prompt(text, thread_id=thread.id) if thread.id else member.start_thread(text)

    def _script(self, thread, replies):
        self._at_work.add(thread.job)
        self._model.scripts[f"<{thread.job}>"] = replies
        self.story.append(f"     {thread.job} will do {replies}")

    def _owners_call(self, op, thread):
        self._note(op, thread)
        return self._room.members[thread.owner].call(op, thread_id=thread.id)

    async def _propose(self):
        thread = self._random.choice([each for each in self._threads if each.has_news])
        thread.has_news = False
        await self._attempt(self._owners_call("thread.propose", thread))
        self._oracle.check_unchanged()

    async def _update(self):
        thread = self._random.choice(self._threads)
        self._script(thread, self._agent.resolving())
        await self._attempt(self._owners_call("thread.update", thread))
        self._reached["an update met a conflict"] += any(
            each.conflicts for each in self._logged("thread.updated")
        )
        self._oracle.check_unchanged()

    async def _close(self):
        thread = self._random.choice(self._threads)
        self._oracle.check_history(thread.id)
        await self._attempt(self._owners_call("thread.close", thread))
        self._oracle.check_unchanged()

    async def _review(self, verdict):
        """The host reads a proposal. Gives its thread, the files that they take, and their call."""
        thread, host = (
            self._random.choice([x for x in self._threads if x.proposal_id]),
            self._room.host,
        )
        page = await host.call("proposal.show", proposal_id=thread.proposal_id)
        assert not page.more
        self._oracle.check_no_secret("a proposal", str(page))
        shown = [Shown.parse(patch.path, patch.diff) for patch in page.patches]
        self._oracle.check_proposal(shown)
        self._reached.update(f"a proposal left out: {x.reason}" for x in page.proposal.left_out)
        request = {"proposal_id": thread.proposal_id, "verdict": f"VERDICT_{verdict}"}
        if verdict in ("APPLY", "BRANCH") and len(shown) > 1 and self._chance(0.25):
            shown = self._random.sample(shown, self._random.randint(1, len(shown) - 1))
            request["paths"] = [each.path for each in shown]
        self._note(f"the host chose {verdict}", (thread, request.get("paths"), shown))
        return thread, shown, host.call("proposal.decide", reason="Thanks.", **request)

    async def _apply(self):
        thread, shown, deciding = await self._review("APPLY")
        proposal_id, paths = thread.proposal_id, [x for each in shown for x in each[:2]]
        hosts_file = self._random.choice(paths) if self._chance(0.25) else ""
        if hosts_file:
            await self._edit(hosts_file)
        work, others = [deciding], [each for each in self._threads if each is not thread]
        if others and self._chance(0.1):
            work.append(self._prompt(self._random.choice(others)))
        faults = {"steps": WHILE_WRITING, "kills": 0.55, "saves": 0.45, "paths": paths}
        was_killed = await self._attempt(*work, **faults)
        decided = [x for x in self._logged("proposal.decided") if x.verdict == VERDICT_APPLY]
        self._oracle.check_apply(proposal_id, shown, is_logged=bool(decided))
        if decided:
            self._note("an apply by file" if decided[0].paths else "an apply")
            self._reached.update(f"an apply of {kind}" for each in shown for kind in each.kinds)
            self._reached["an apply beside the host's change to its file"] += bool(hosts_file)
        elif not was_killed and self._chance(0.7):
            await self._send_back(thread)

    async def _send_back(self, thread):
        """A conflict would otherwise be met again and again."""
        self._doing = "return"
        self._script(thread, self._agent.resolving())
        self._note("a conflict was returned", thread)
        request = {"proposal_id": thread.proposal_id, "verdict": "VERDICT_RETURN", "reason": "Mend"}
        await self._attempt(self._room.host.call("proposal.decide", **request))
        self._oracle.check_unchanged()

    async def _decide_otherwise(self):
        verdict = self._random.choice(("BRANCH", "BRANCH", "RETURN", "DECLINE"))
        thread, shown, deciding = await self._review(verdict)
        self._doing = verdict.lower()
        if verdict == "RETURN":
            resolving, _ = self._agent.resolving()
            self._script(thread, [resolving, *self._agent.replies(thread.job, thread.id)])
        await self._attempt(deciding)
        self._oracle.check_unchanged()
        for decided in self._logged("proposal.decided"):
            self._note(f"a {self._doing}")
            if decided.branch:
                self._oracle.check_branch(decided.branch, shown)

    async def _undo(self):
        run_id = self._random.choice(list(self._undone)[-2:])
        redo = self._undone[run_id]
        self._doing = word = "redo" if redo else "undo"
        self._note(f"the host chose {word}", run_id)

        def restoring():
            return self._room.host.call(f"run.{word}", run_id=run_id)

        was_killed = await self._attempt(restoring(), steps=WHILE_WRITING, kills=0.3, saves=0)
        if was_killed and self._undone[run_id] == redo:
            self._reached["an undo was cut short"] += self._oracle.check_half_undone(run_id)
            await self._attempt(restoring(), kills=0, saves=0)
        is_logged = self._undone[run_id] != redo
        self._reached[f"an apply was {word}ne"] += is_logged
        self._oracle.check_undo(run_id, redo=redo, is_logged=is_logged)
