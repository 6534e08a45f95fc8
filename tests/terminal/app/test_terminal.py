"""The `moothall` command on a real pseudo-terminal."""

import asyncio
import re
import signal
import subprocess

import pytest

from moothall.client import attach, join
from moothall_hostd.redaction.credentials import read_credentials

KEY = "-".join(["wren", "4471", "nightjar"])
ENTER_SCREEN, LEAVE_SCREEN = "\x1b[?1049h", "\x1b[?1049l"


@pytest.mark.threat("T9")
async def test_a_first_run_asks_for_the_key_and_shows_the_link(on_terminal, start_model, home):
    model = await start_model("Hello there.")
    address = model.base_url("openai")
    host = await on_terminal("host", OPENAI_BASE_URL=address)
    await host.expect("Which provider")
    host.type("o\r")
    await host.expect("The openai key")
    host.type(f"\x1b[200~{KEY}\r\x1b[201~\r")
    await host.expect("Store this key")
    host.type(f"y\r{KEY}\r")  # Pasted twice.
    await host.expect("█▀▀▀▀▀█")
    await host.expect(r"\x1b\[\?7h\x1b\[0;1mhttp://127.0.0.1:\d+/r/\w{26}#\w{26}\x1b")
    host.type("hello\r")
    await host.expect("Hello there")

    async with attach(home=home) as room:
        pid = (await anext(room.events())).room_ready.pid
    pids = f"{pid},{host.program.process.pid}"
    processes = subprocess.check_output(["ps", "eww", "-p", pids], text=True)
    with open(f"/proc/{pid}/fd/2", "a") as errors:  # noqa: PTH123
        errors.write("hostd has a worry\n")
    await host.expect("Logged: hostd has a worry")

    host.type("/quit\r")
    await host.expect(re.escape(LEAVE_SCREEN))
    await host.expect("hostd has a worry")
    await host.expect("moothall host --resume")
    assert (await host.program.exit_status(), host.echoes()) == (0, True)
    assert [each["authorization"] for each in model.headers] == [f"Bearer {KEY}"]
    assert read_credentials(home) == {("openai", address): KEY}
    files = [path for path in home.rglob("*") if path.is_file()]
    assert [x.name for x in files if KEY.encode() in x.read_bytes()] == ["credentials.json"]
    assert KEY not in f"{processes} {host.text} {model.requests}"


async def test_a_key_that_the_provider_refuses_is_not_stored(on_terminal, start_model, home):
    model = await start_model()
    model.key = KEY
    address = model.base_url("openai")
    host = await on_terminal("host", "--model", "openai:m", OPENAI_BASE_URL=address)
    await host.expect("The openai key")
    host.type("mistyped\r")
    await host.expect("Store this key")
    host.type("y\r")
    await host.expect("refused that key")
    assert await host.program.exit_status() == 1
    assert read_credentials(home) == {}


async def test_a_key_is_not_stored_unasked_and_a_closed_window_closes_the_room(
    on_terminal, dead_port, home
):
    address = f"http://127.0.0.1:{dead_port}/v1"
    host = await on_terminal("host", "--model", "openai:m", OPENAI_BASE_URL=address)
    await host.expect("The openai key")
    host.type(f"{KEY}\r")
    await host.expect("Store this key")
    host.type(f"{KEY}\r")
    await host.expect("█▀▀▀▀▀█")
    async with attach(home=home) as room:
        events = room.events()
        await anext(events)
        host.hang_up()
        host.program.process.send_signal(signal.SIGHUP)
        assert [event async for event in events][-1].HasField("room_closed")
    await host.program.exit_status()
    assert read_credentials(home) == {}


async def test_the_demo_stays_open_for_a_third_guest(on_terminal):
    demo = await on_terminal("demo", NO_COLOR="1")
    for card in ("k1", "k2", "a1", "a2"):
        await demo.expect(f"type /yes {card}")
        demo.type(f"/yes {card}\r")
    await demo.expect("proposes c2")
    demo.type("/apply c1\r/apply c2\r")
    await demo.expect("Now be a guest yourself")
    link = re.search(r"http://127.0.0.1:\d+/r/\w{26}#\w{26}", demo.text)[0]

    async def visit():
        async with join(link, "ada") as room:
            await room.call("chat.post", text="from-a-third-guest")

    visiting = asyncio.create_task(visit())
    await demo.expect("type /yes k3")
    demo.type("/yes k3\r")
    await visiting
    await demo.expect("from-a-third-guest")
    assert "\a\x1b]9;Moothall: a card waits" in demo.text
    demo.type("\x03\x03")
    await demo.expect("The project's test passes")
    await demo.expect("The log is verified")
    assert await demo.program.exit_status() == 0


async def test_why_a_guest_is_out_stays_on_the_terminal(open_room, on_terminal):
    room = await open_room(admission="open")
    wrong = await on_terminal("join", room.link[:-26] + "a" * 26)
    await wrong.expect(re.escape(LEAVE_SCREEN))
    await wrong.expect("Ask the host for a current one")
    assert await wrong.program.exit_status() == 1

    dumb = await on_terminal("join", room.link, "--name", "dumb", TERM="dumb")
    plain = await on_terminal("join", room.link, "--name", "plain", MOOTHALL_PLAIN="true")
    guest = await on_terminal("join", room.link, "--name", "gus")
    for each in (dumb, plain, guest):
        await each.expect("openai:scripted")
    assert [ENTER_SCREEN in each.text for each in (dumb, plain, guest)] == [False, False, True]
    await room.host.call("room.close")
    await guest.expect("same link brings you back")
    guest.type("\x03")
    await guest.expect(re.escape(LEAVE_SCREEN))
    await guest.expect("same link brings you back")
    assert await guest.program.exit_status() == 0

    await room.relay.stop()
    late = await on_terminal("join", room.link)
    await late.expect("If the host has closed the room, ask them to reopen it")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
async def test_a_signal_restores_the_terminal_even_at_the_key_question(on_terminal, number):
    host = await on_terminal("host", "--model", "openai:m")
    await host.expect("The openai key")
    assert not host.echoes()
    host.program.process.send_signal(number)
    await host.expect(re.escape(LEAVE_SCREEN))
    assert (await host.program.exit_status(), host.echoes()) == (0, True)
