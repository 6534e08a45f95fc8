"""`moothall demo`: a real room on a scratch project, with two scripted guests."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from pathlib import Path

from moothall.cancellation import forever, race
from moothall.client import Room, attach, join
from moothall.errors import Denied, Internal, MoothallError
from moothall.v1.events_pb2 import ANSWER_REFUSED, ANSWER_WITHDRAWN, Event
from moothall.v1.proposal_pb2 import VERDICT_RETURN
from moothall_hostd.flags import RoomFlags
from moothall_hostd.models.demo_script import PROJECT, TASKS, TEST_COMMAND, DemoScript, Task
from moothall_hostd.offline.audit import prove, verdict
from moothall_hostd.redaction.environment import command_environment
from moothall_terminal.session.frontends import wants_app
from moothall_terminal.session.hostd_process import hostd_process
from moothall_terminal.ui.line_mode import LineMode
from moothall_terminal.view.entries import Link
from moothall_terminal.view.screen import GREEN, RED
from moothall_terminal.view.transcript import Transcript

_YOUR_TURN = "Now be a guest yourself: open this link in a browser. /quit ends the demo."


class _GuestProgress:
    """Notices when each scripted guest has been turned away, or has had a last verdict."""

    def __init__(self) -> None:
        self.over = asyncio.Event()
        self._waited_for = {task.guest for task in TASKS}
        self._guests: dict[str, str] = {}
        """Whose each knock, seat and thread is."""

    def follow(self, event: Event) -> None:
        knock, joined, thread = event.join_requested, event.member_joined, event.thread_started
        # In a team, a name that was only typed has a mark.
        if name := (knock.name or joined.name).removeprefix("~"):
            self._guests[knock.request_id or joined.member_id] = name
        elif thread.thread_id:
            self._guests[thread.thread_id] = self._guests.get(thread.owner, "")
        self._waited_for.discard(self._guests.get(_ended_by(event), ""))
        if not self._waited_for:
            self.over.set()


def _ended_by(event: Event) -> str:
    """The knock, seat or thread whose part in the demo the event ends, if there is one."""
    if event.join_decided.answer in (ANSWER_REFUSED, ANSWER_WITHDRAWN):
        return event.join_decided.request_id
    if event.member_joined.role == "viewer":
        return event.member_joined.member_id
    if event.proposal_decided.verdict == VERDICT_RETURN:
        return ""
    decided, closed = event.proposal_decided, event.thread_closed
    return decided.thread_id or closed.thread_id or event.member_left.member_id


async def demo(model: str | None, base_url: str | None, plain: bool) -> None:
    mode, progress, attended = LineMode(), _GuestProgress(), sys.stdin.isatty()
    say = mode.transcript.note
    # The tests need only a Python, and ours is the one that is sure to be there.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    kept = {k: v for k, v in os.environ.items() if k == "MOOTHALL_HOME" or k[:9] != "MOOTHALL_"}
    environment = kept | {"PATH": path}

    with tempfile.TemporaryDirectory(prefix="moothall-demo-") as scratch:
        project = Path(scratch) / "bills"
        project.mkdir()
        for name, content in PROJECT.items():
            (project / name).write_text(content, encoding="utf-8")
        welcome = (
            "This is a real room on a scratch project, and you are its host. Two guests will each "
            "work in a thread, and bring you a proposal. "
            f"They {'are' if model else 'and the model are'} scripts."
        )
        say(welcome, "")
        await _run_tests(project, environment, mode.transcript)

        model = model or DemoScript.spec
        flags = RoomFlags(workspace=project, model=model, base_url=base_url, private=True)
        if wants_app(plain):
            room_id = await _in_the_app(flags, environment, welcome)
        else:
            async with hostd_process(flags, environment) as room_id, attach(room_id) as room:
                link = (await room.call("invite.show")).link
                attend = mode.attend if attended else partial(_answer_every_card, mode)
                await race(attend(room, progress.follow), _guests(link), progress.over.wait())

        passed = await _run_tests(project, environment, mode.transcript)
    if room_id:
        for line in verdict(prove(room_id, None, None)).splitlines():
            say(line, "")
        say(f"Read it with `moothall audit show {room_id}`.", "")
    say("Next, run `moothall host` in a project of your own.", "")
    if not passed and not attended:
        raise Internal("The demo's test still fails. The lines above show what the model did.")


async def _in_the_app(flags: RoomFlags, environment: dict[str, str], welcome: str) -> str:
    """It stays open until the person quits. The room's id is empty if they quit at once."""
    from moothall_terminal.ui.app.launch import run_app
    from moothall_terminal.ui.app.room_app import RoomApp

    room_id, progress = "", _GuestProgress()

    async def hand_over(app: RoomApp, link: str) -> None:
        await progress.over.wait()
        app.main.note(_YOUR_TURN, GREEN)
        app.main.add(Link("", link))
        await forever()

    async def visit(app: RoomApp) -> None:
        nonlocal room_id
        app.main.note(welcome, "")
        async with hostd_process(flags, environment, ask=app.ask) as room_id:  # noqa: SIM117
            async with attach(room_id) as room:
                link = (await room.call("invite.show")).link
                await race(app.attend(room, progress.follow), _guests(link), hand_over(app, link))

    await run_app(visit)
    return room_id


async def _guests(link: str) -> None:
    await race(*(_visit(link, task) for task in TASKS))


async def _visit(link: str, task: Task) -> None:
    while True:
        try:
            async with join(link, task.guest) as room:
                await _work(room, task)
        except Denied as error:
            # Whoever looked away while `make run` installed still gets their demo.
            if error.reason == "lapsed":
                continue
        await forever()


async def _work(room: Room, task: Task) -> None:
    """Propose whenever the thread stops, as it does again after a return."""
    thread_id = (await room.call("thread.start", text=task.request)).thread_id
    # A guest counts as here while they follow the room.
    async with aclosing(room.events()) as events:
        async for event in events:
            if event.thread_id == thread_id and event.HasField("run_finished"):
                await _propose(room, thread_id)


async def _propose(room: Room, thread_id: str) -> None:
    try:
        await room.call("thread.propose", thread_id=thread_id)
    except MoothallError as error:
        if error.reason not in ("busy", "no_thread"):
            await room.call("chat.post", text=f"I cannot propose. {error.message}")
            await room.call("thread.close", thread_id=thread_id)


async def _answer_every_card(mode: LineMode, room: Room, observe: Callable[[Event], None]) -> None:
    await mode.meet(room)
    async with aclosing(room.events()) as events:
        async for event in events:
            mode.show(event)
            observe(event)
            for answer in _answers_to(event):
                mode.transcript.note(f"There is no terminal, so the demo answers: {answer}", "")
                await mode.handle_input(room, answer.encode())


def _answers_to(event: Event) -> list[str]:
    card, allowed = event.approval_requested, [task.test_command for task in TASKS]
    if card.network_host or (card.command and card.command not in allowed):
        # A real model can ask for anything, and nobody is here to read it.
        return [f"/no {card.approval_id} The only commands allowed are: {', '.join(allowed)}"]
    if card_id := card.approval_id or event.join_requested.request_id:
        return [f"/yes {card_id}"]
    if card_id := event.budget_requested.request_id:
        return [f"/no {card_id}"]
    if proposal_id := event.proposal_opened.proposal_id:
        # Ending the thread also settles a proposal that could not be applied.
        return [f"/proposal {proposal_id}", f"/apply {proposal_id}", f"/end {event.thread_id}"]
    return []


async def _run_tests(project: Path, environment: dict[str, str], transcript: Transcript) -> bool:
    tests = await asyncio.create_subprocess_exec(
        *TEST_COMMAND.split(),
        cwd=project,
        env=command_environment(environment),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.DEVNULL,
    )
    passed = await tests.wait() == 0
    transcript.note(
        f"The project's test {'passes' if passed else 'fails'}.", GREEN if passed else RED
    )
    return passed
