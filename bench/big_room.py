"""A real hostd, with its own relay, whose log already holds a long day's work."""

import asyncio
import json
import os
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.types import AGENT, HOST, timestamp
from moothall_hostd.storage.log import Log
from moothall_hostd.storage.room_folder import RoomFolder

LAST_WORDS = "That is all for today."
"""The last chat message. A client that shows it has caught up."""

_GUEST = "m1"
_CODE = (
    "def split(cents, people):\n    share, left = divmod(cents, people)\n    return share, left\n"
)
_REPLY = f"""The remainder was dropped in `split`. I changed **two** things:

- it now uses `divmod`
- the first people each get one more cent

```python
{_CODE}```

The tests pass."""


@dataclass(frozen=True)
class BigRoom:
    home: Path
    """MOOTHALL_HOME, for `attach`."""
    room: str
    link: str
    """Admission is open."""


@asynccontextmanager
async def big_room(events: int = 10_000) -> AsyncIterator[BigRoom]:
    """With at least so many events, all of which a guest may see."""
    with tempfile.TemporaryDirectory(prefix="moothall-bench-") as scratch:
        home, workspace = Path(scratch, "home"), Path(scratch, "bills")
        await asyncio.to_thread(workspace.mkdir)
        folder = RoomFolder.create(home)
        with closing(Log(folder.log, folder.identity)) as log:
            log.append(_history(events))
        hostd = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "moothall_terminal", "hostd", "--json", "--name", "hana"),
            *("--resume", folder.identity.room, "--model", "script:demo", "--admission", "open"),
            cwd=workspace,
            env=os.environ | {"MOOTHALL_HOME": str(home)},
            stdout=asyncio.subprocess.PIPE,
        )
        try:
            assert hostd.stdout
            ready = json.loads(await hostd.stdout.readline())["data"]
            yield BigRoom(home, ready["room"], ready["link"])
        finally:
            hostd.terminate()
            await hostd.wait()


def _history(length: int) -> list[ev.Event]:
    ada = ev.MemberJoined(member_id=_GUEST, name="ada", role="participant", key=bytes(32))
    events = [
        ev.Event(room_opened=ev.RoomOpened(host_name="hana", workspace="bills", model="script")),
        ev.Event(member_joined=ada),
    ]
    runs = map(_run, count(1))
    while len(events) < length:
        events += next(runs)
    events.append(ev.Event(actor=HOST, chat_posted=ev.ChatPosted(text=LAST_WORDS)))
    start = time.time() - len(events)
    for second, event in enumerate(events):
        event.at.CopyFrom(timestamp(start + second))
    return events


def _run(number: int) -> Iterator[ev.Event]:
    """A prompt, a read, an approved edit, an approved command, a reply and a remark."""
    run = f"r{number}"
    prompt = ev.PromptQueued(
        run_id=run, text=f"A cent goes missing in case {number}. Please fix it."
    )
    yield ev.Event(actor=_GUEST, prompt_queued=prompt)
    yield ev.Event(actor=AGENT, run_started=ev.RunStarted(run_id=run, author=_GUEST, tainted=True))
    yield from _call(run, "read", {"path": "bill.py"}, _CODE * 10, None)
    diff = "--- a/bill.py\n+++ b/bill.py\n@@ -1,1 +1,3 @@\n-pass\n+" + "+".join(
        _CODE.splitlines(True)
    )
    edit = ev.ApprovalRequested(approval_id=f"a{2 * number - 1}", path="bill.py", diff=diff)
    change = {"path": "bill.py", "old": "pass", "new": _CODE}
    yield from _call(run, "edit", change, "Changed bill.py.", edit)
    test = ev.ApprovalRequested(approval_id=f"a{2 * number}", command="pytest -v")
    printed = "".join(f"test_bill.py::test_{n} PASSED\n" for n in range(30))
    yield from _call(run, "bash", {"command": test.command}, printed, test)
    yield ev.Event(actor=AGENT, message_finished=ev.MessageFinished(run_id=run, text=_REPLY))
    finished = ev.RunFinished(run_id=run, outcome=ev.RUN_OUTCOME_COMPLETED)
    yield ev.Event(actor=AGENT, run_finished=finished)
    yield ev.Event(actor=_GUEST, chat_posted=ev.ChatPosted(text=f"Thanks, that was {number}."))


def _call(
    run: str, tool: str, arguments: dict[str, str], output: str, card: ev.ApprovalRequested | None
) -> Iterator[ev.Event]:
    ids: dict[str, Any] = {"run_id": run, "call_id": f"{run}_{tool}", "tool": tool}
    call = ev.ToolCall(call_id=ids["call_id"], tool=tool, arguments=json.dumps(arguments))
    message = ev.MessageFinished(run_id=run, text=f"Next I will use `{tool}`.", calls=[call])
    yield ev.Event(actor=AGENT, message_finished=message)
    subject = arguments.get("path") or arguments["command"]
    started = ev.ToolStarted(**ids, subject=subject)
    if card:
        card.MergeFrom(ev.ApprovalRequested(**ids, author=_GUEST, tainted=True))
        yield ev.Event(actor=AGENT, approval_requested=card)
        started.approval_id = card.approval_id
        yes = ev.ApprovalDecided(
            approval_id=card.approval_id, answer=ev.ANSWER_ALLOWED, choice=ev.CHOICE_ONCE
        )
        yield ev.Event(actor=HOST, approval_decided=yes)
    yield ev.Event(actor=AGENT, tool_started=started)
    result = ev.ToolFinished(**ids, outcome=ev.TOOL_OUTCOME_SUCCEEDED, output=output)
    yield ev.Event(actor=AGENT, tool_finished=result)
