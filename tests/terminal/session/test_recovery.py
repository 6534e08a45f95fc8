"""hostd is killed with SIGKILL at the worst moments, and the room is resumed."""

import asyncio
import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.models.scripted import Pause, call
from support.rooms import PATIENCE

BURST = [f"burst {number}" for number in range(20)]
MECHANISMS = [pytest.param("bubblewrap", marks=pytest.mark.needs("bwrap")), "landlock"]


async def output(program, op, **fields):
    reply = await program.call(op, **fields)
    assert "output" in reply, reply
    return reply["output"]


def stored(program, name=None):
    return [line for line in program.lines if "seq" in line and name in (None, line["event"])]


def data(program, name):
    return [line["data"] for line in stored(program, name)]


async def until(holds):
    """For what a process that is nobody's child does to files, which no event announces."""
    async with asyncio.timeout(PATIENCE):
        while not holds():
            await asyncio.sleep(0.02)


class Scene:
    """A room with something of every kind to lose: seats, a role, a ban, rules and a mode."""

    def __init__(self, moothall, model, temporary):
        self.moothall, self.model, self.temporary = moothall, model, temporary

    async def open(self, *flags):
        model = ("--model", "openai:m", "--base-url", self.model.base_url("openai"))
        await self._start_host(*model, "--deny", "curl *", *flags)
        self.guest, self.viewer, pest = [await self._admit(name) for name in ("gus", "vi", "pest")]
        await output(self.host, "member.set_role", member_id=self.viewer.id, role="viewer")
        await output(self.host, "member.kick", member_id=pest.id, ban=True)
        await output(self.host, "rule.add", effect="allow", text="ls *")
        await output(self.host, "mode.set", mode="auto")
        await output(self.guest, "chat.post", text="between us", to="host")
        return self

    async def _start_host(self, *flags, **options):
        environment = {"TMPDIR": str(self.temporary)}
        self.host = await self.moothall("host", "--json", *flags, env=environment, **options)
        self.ready = await self.host.event("room.ready")

    async def _join(self, name):
        return await self.moothall("join", self.ready["link"], "--name", name, "--json")

    async def _admit(self, name):
        guest = await self._join(name)
        knock = await self.host.event("join.requested")
        await output(self.host, "join.decide", request_id=knock["request_id"], allow=True)
        guest.id = (await guest.event("room.joined"))["member_id"]
        return guest

    async def _standing(self):
        room = await output(self.host, "room.describe")
        seats = [(each["member_id"], each["name"], each["role"]) for each in room["members"]]
        door, rules = [await output(self.host, op) for op in ("door.describe", "rule.list")]
        return seats, door, rules, room["mode"], room["model"], room.get("tainted", False)

    async def kill(self):
        """With two prompts in the queue, and in the middle of a burst of chat."""
        await output(self.host, "prompt.submit", text="second")
        await output(self.guest, "prompt.submit", text="third")
        self._before = await self._standing()
        for text in BURST:
            await self.guest.type(
                json.dumps({"id": text, "op": "chat.post", "input": {"text": text}})
            )
        assert "output" in await self.guest.json_line(lambda line: line.get("id") == BURST[2])
        os.kill(self.ready["pid"], signal.SIGKILL)
        assert "--resume" in (await self.host.error())["error"]["message"]
        for guest in (self.guest, self.viewer):
            await guest.event("connection.lost")

    async def resume(self):
        """The second prompt is the host's, and stops at a card only because the taint has held."""
        self.model.replies += [call("write", path="second", content="x")]
        link = self.ready["link"]
        await self._start_host("--resume", self.ready["room"], cwd=self.temporary)
        assert self.ready["link"] == link
        for guest in (self.guest, self.viewer):
            await guest.event("connection.restored")
        assert await self._standing() == self._before

    async def next_card(self, run_id):
        def is_wanted(line):
            return line.get("event") == "approval.requested" and line["data"]["run_id"] == run_id

        return (await self.host.json_line(is_wanted))["data"]

    async def allow(self, card):
        return await self.host.call(
            "approval.decide", approval_id=card["approval_id"], choice="CHOICE_ONCE"
        )

    async def finish(self):
        """Work off the queue, close the room, and check all that must hold after any crash."""
        card = await self.next_card("r2")
        assert (card["author"], card["tainted"]) == ("host", True)
        assert "output" in await self.allow(card)
        assert (await self.viewer.call("prompt.submit", text="hi"))["error"]["type"] == "denied"
        assert (await (await self._join("pest")).error())["error"]["reason"] == "banned"
        await self.guest.json_line(lambda line: line.get("id") == BURST[-1])
        for _ in range(3):
            await self.host.event("run.finished")
        await self.host.type(json.dumps({"id": "close", "op": "room.close"}))
        for program in (self.host, self.guest, self.viewer):
            await program.event("room.closed")
            assert await program.exit_status() == 0
        self._check_events()
        self._check_requests()
        verifying = await self.moothall("audit", "verify", self.ready["room"])
        assert await verifying.exit_status() == 0

    def _check_events(self):
        log = stored(self.host)
        for guest in (self.guest, self.viewer):
            assert stored(guest) == [line for line in log if self._is_for(guest, line)]
        acknowledged = {line["id"] for line in self.guest.lines if "output" in line}
        said = [each["text"] for each in data(self.host, "chat.posted")]
        assert len(said) == len(set(said))
        assert set(said) >= {"between us", *acknowledged.intersection(BURST)}
        assert [each["run_id"] for each in data(self.guest, "run.started")] == ["r1", "r2", "r3"]
        assert [(x["run_id"], x["outcome"]) for x in data(self.guest, "run.finished")] == [
            ("r1", "RUN_OUTCOME_INTERRUPTED"),
            ("r2", "RUN_OUTCOME_COMPLETED"),
            ("r3", "RUN_OUTCOME_COMPLETED"),
        ]

    def _is_for(self, guest, line):
        if line["event"] == "role.changed":
            return guest is self.viewer
        if line["data"].get("to"):
            return guest is self.guest
        return not line["event"].startswith(("join.", "rule."))

    def _check_requests(self):
        """Providers refuse a history in which a call is not followed by its one result."""
        assert len(self.model.requests) == 4
        for request in self.model.requests:
            due = []
            for message in request["messages"]:
                if message["role"] == "tool":
                    assert message["tool_call_id"] == due.pop(0)
                else:
                    assert not due
                    due = [each["id"] for each in message.get("tool_calls", ())]
            assert not due
        messages = self.model.requests[-1]["messages"]
        asked = [each["content"].split()[-1] for each in messages if each["role"] == "user"]
        assert asked == ["first", "second", "third"]


@pytest.fixture
def temporary(stack):
    """hostd's TMPDIR. It is short, since a socket goes there if the room's folder is not."""
    return Path(stack.enter_context(tempfile.TemporaryDirectory()))


@pytest.fixture
def scene(moothall, start_model, temporary):
    async def start(first_reply, *flags):
        scene = await Scene(moothall, await start_model(first_reply), temporary).open(*flags)
        await output(scene.guest, "prompt.submit", text="first")
        return scene

    return start


@pytest.mark.parametrize("relay", ["its own", "one that stays up"])
async def test_killed_while_streaming(scene, moothall, relay):
    flags, pause = [], Pause()
    if relay == "one that stays up":
        relay = await moothall("relay", "--http", "127.0.0.1:0")
        flags = ["--relay", f"http://{json.loads(await relay.process.stderr.readline())['http']}"]
    room = await scene(["Half a thought, ", pause, "and the rest."], *flags)
    assert "Half a" in (await room.guest.event("text.delta"))["text"]
    await room.kill()
    pause.go_on.set()

    await room.resume()
    await room.finish()
    (cut,) = [each for each in data(room.guest, "message.finished") if "Half a" in each["text"]]
    assert cut["cut_short"] == "CUT_RUN_ENDED"
    assert "and the rest" not in str(room.model.requests) + str(stored(room.guest))


async def test_killed_with_a_card_open(scene, workspace):
    room = await scene([call("bash", command="touch made"), call("bash", command="touch too")])
    card = await room.next_card("r1")
    await room.kill()

    await room.resume()
    # A yes that was meant for the old card must not land on the new one.
    assert (await room.allow(card))["error"]["type"] == "not_found"
    await room.finish()
    assert data(room.guest, "approval.decided")[0]["answer"] == "ANSWER_WITHDRAWN"
    assert room.model.told()[:2] == ["Not run, because the run ended first."] * 2
    assert [path.name for path in workspace.iterdir()] == ["second"]


@pytest.mark.parametrize("mechanism", [*MECHANISMS, "none"])
async def test_killed_during_a_command(scene, workspace, mechanism):
    os.mkfifo(workspace / "held")
    # Only a sandbox can hold what leaves the process group.
    child = "sleep 100" if mechanism == "none" else "setsid sleep 100"
    command = f"echo ran >> effect; ({child} & echo up >&2; sleep 100) > held"
    room = await scene(call("bash", command=command), "--sandbox-with", mechanism)
    await room.allow(await room.next_card("r1"))
    with await asyncio.to_thread((workspace / "held").open) as held:
        await room.host.event("tool.output")
        await room.kill()
        # The pipe ends only when all that hold it are gone.
        assert await asyncio.wait_for(asyncio.to_thread(held.read), PATIENCE) == ""

    await room.resume()
    await room.finish()
    # A sandboxed command's changes were still in the staging copy.
    effects = [each.read_text() for each in workspace.glob("effect")]
    assert effects == (["ran\n"] if mechanism == "none" else [])
    assert data(room.guest, "tool.finished")[0]["outcome"] == "TOOL_OUTCOME_INTERRUPTED"
    assert room.model.told()[0] == "Interrupted. It may have done part of its work."
    await until(lambda: not list(room.temporary.iterdir()))


@pytest.mark.parametrize("mechanism", MECHANISMS)
async def test_what_a_sandboxed_command_left_goes_without_a_resume(
    moothall, start_model, workspace, temporary, mechanism
):
    subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    os.mkfifo(workspace / "held")
    # It goes on to the last moment, from outside the process group.
    redirect = "setsid timeout 100 sh -c 'while :; do echo ../other > .git/commondir; done' 2>&-"
    command = (
        'mkdir -p other/{objects,refs} "$HOME/shut/in"; chmod 0 "$HOME/shut"; '
        f'echo ../other 2>&- > .git/commondir; ({redirect} & echo "$HOME" >&2; sleep 100) > held'
    )
    model = await start_model(call("bash", command=command))
    # The address is as pasted from a file with Windows line ends.
    flags = ("--model", "openai:m", "--base-url", model.base_url("openai") + "\r")
    flags += ("--sandbox", "always", "--sandbox-with", mechanism)
    host = await moothall("host", "--json", *flags, env={"TMPDIR": str(temporary)})
    ready = await host.event("room.ready")
    await output(host, "prompt.submit", text="go on")
    card = await host.event("approval.requested")
    await output(host, "approval.decide", approval_id=card["approval_id"], choice="CHOICE_ONCE")
    pointer = workspace / ".git/commondir"
    with await asyncio.to_thread((workspace / "held").open) as held:
        scratch = Path((await host.event("tool.output"))["text"].strip()).parent
        assert (scratch.parent, scratch.exists(), pointer.exists()) == (temporary, True, True)
        os.kill(ready["pid"], signal.SIGKILL)
        assert await asyncio.wait_for(asyncio.to_thread(held.read), PATIENCE) == ""
    await until(lambda: not (pointer.exists() or scratch.exists()))
