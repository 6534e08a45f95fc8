"""`moothall demo`: a real room on a scratch project, with a scripted guest."""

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
from moothall.errors import Denied, Internal
from moothall.v1.events_pb2 import ANSWER_REFUSED, ANSWER_WITHDRAWN, Event
from moothall_hostd.flags import RoomFlags
from moothall_hostd.models.demo_script import PROJECT, TEST_COMMAND, DemoScript
from moothall_hostd.offline.audit import prove, verdict
from moothall_hostd.redaction.environment import command_environment
from moothall_terminal.session.frontends import wants_app
from moothall_terminal.session.hostd_process import hostd_process
from moothall_terminal.ui.line_mode import LineMode
from moothall_terminal.view.entries import Link
from moothall_terminal.view.screen import GREEN, RED
from moothall_terminal.view.transcript import Transcript

_GUEST = "Scripted guest"
_REQUEST = (
    f"test_bill.py fails: a cent goes missing. Please fix bill.py, then run `{TEST_COMMAND}`."
)
_YOUR_TURN = "Now be a guest yourself: open this link in a browser. /quit ends the demo."


class _GuestProgress:
    """Notices when the scripted guest's visit is over."""

    def __init__(self) -> None:
        self.over = asyncio.Event()
        self._guests_run = self._guests_knock = ""

    def follow(self, event: Event) -> None:
        if event.prompt_queued.text == _REQUEST:
            self._guests_run = event.prompt_queued.run_id
        # In a team, a name that was only typed has a mark.
        if event.join_requested.name.removeprefix("~") == _GUEST:
            self._guests_knock = event.join_requested.request_id
        decided = event.join_decided
        turned_away = decided.answer in (ANSWER_REFUSED, ANSWER_WITHDRAWN)
        done = event.HasField("run_finished") and event.run_finished.run_id == self._guests_run
        if done or (turned_away and decided.request_id == self._guests_knock):
            self.over.set()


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
        scripted = "The guest is a script." if model else "The guest and the model are scripts."
        welcome = f"This is a real room on a scratch project, and you are its host. {scripted}"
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
                await race(attend(room, progress.follow), _visit(link), progress.over.wait())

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
                await race(app.attend(room, progress.follow), _visit(link), hand_over(app, link))

    await run_app(visit)
    return room_id


async def _visit(link: str) -> None:
    while True:
        try:
            async with join(link, _GUEST) as room:
                await room.call("prompt.submit", text=_REQUEST)
                # A guest counts as here while they follow the room.
                async with aclosing(room.events()) as events:
                    async for _ in events:
                        pass
        except Denied as error:
            # Whoever looked away while `make run` installed still gets their demo.
            if error.reason == "lapsed":
                continue
        await forever()


async def _answer_every_card(mode: LineMode, room: Room, observe: Callable[[Event], None]) -> None:
    await mode.meet(room)
    async with aclosing(room.events()) as events:
        async for event in events:
            mode.show(event)
            observe(event)
            card = event.approval_requested
            if card.command and card.command != TEST_COMMAND:
                # A real model can ask for anything, and nobody is here to read it.
                answer = f"/no {card.approval_id} The only command allowed is: {TEST_COMMAND}"
            elif card_id := card.approval_id or event.join_requested.request_id:
                answer = f"/yes {card_id}"
            else:
                continue
            mode.transcript.note(f"There is no terminal, so the demo answers: {answer}", "")
            await mode.handle_input(room, answer.encode())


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
