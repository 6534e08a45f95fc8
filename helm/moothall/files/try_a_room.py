"""`helm test`: hosts a room on the relay, and has guests see an approved edit through it."""

import asyncio
import json
import os
import tempfile
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from pathlib import Path
from secrets import token_hex

import httpx

from moothall.client import attach, join
from moothall.link import Link
from moothall_hostd.models.demo_script import PROJECT

# The Service picks a node for each, so with this many some reach the host through another node.
GUESTS = 8
TOKEN = "MOOTHALL_RELAY_TOKEN_FILE"
RELAY = os.environ["MOOTHALL_RELAY"]
DIRECTORY = os.environ.get("DIRECTORY")
GATEWAY = os.environ.get("MOOTHALL_GATEWAY")


async def start_hostd(stack, workspace, environment):
    """Its first line, which is either `room.ready` or an error."""
    hostd = await asyncio.create_subprocess_exec(
        *("moothall", "hostd", "--json", "--model", "script:demo", "--admission", "open"),
        cwd=workspace,
        env=environment,
        stdout=asyncio.subprocess.PIPE,
    )
    line = json.loads(await hostd.stdout.readline())
    stack.push_async_callback(hostd.wait)
    if "error" not in line:
        stack.callback(hostd.terminate)
    return line


async def until(room, kind):
    async with aclosing(room.events()) as events:
        async for event in events:
            if event.HasField(kind):
                return getattr(event, kind)
    raise SystemExit(f"The room closed before {kind}.")


async def check_redis(name, url):
    """A node is ready without Redis, so nothing else would show a wrong address or password."""
    async with httpx.AsyncClient() as client:
        # A node that started before Redis did takes a moment to find it.
        for _ in range(15):
            if "\nmoothall_redis_up 1" in (await client.get(f"{url}/metrics")).text:
                print(f"ok: the {name} reaches Redis")
                return
            await asyncio.sleep(1)
    raise SystemExit(f"The {name} cannot reach Redis. Read its log, and check the Secret's `url`.")


async def check_database():
    """By a login that must fail, so that the test leaves no account behind."""
    login = {"op": "accounts.connect", "input": {"name": "helm-test", "secret": token_hex(16)}}
    async with httpx.AsyncClient(timeout=60) as client:
        reply = (await client.post(f"{DIRECTORY}/io", json=login)).json()
    if reply["error"]["type"] != "unauthenticated":
        raise SystemExit(f"The directory cannot look up an account: {reply['error']['message']}")
    print("ok: the directory reads its database")


async def check_gateway(host):
    """Only the room can answer this, so the gateway has reached it through the relay."""
    made = await host.call("pass.create", name="helm-test", kind="KIND_AGENT")
    async with httpx.AsyncClient(headers={"authorization": f"Bearer {made.token}"}) as client:
        reply = (await client.post(f"{GATEWAY}/io", json={"op": "task.list"}, timeout=60)).json()
    if "error" in reply:
        raise SystemExit(f"The gateway cannot reach the room: {reply['error']['message']}")
    print("ok: a pass reaches the room through the gateway")


async def try_a_room(stack, workspace):
    if TOKEN in os.environ:
        line = await start_hostd(stack, workspace, os.environ | {TOKEN: ""})
        if line.get("error", {}).get("type") != "unauthenticated":
            raise SystemExit(f"A host without a token was not asked for one: {line}")
        print("ok: a host without a token is refused")

    line = await start_hostd(stack, workspace, os.environ)
    if "error" in line:
        raise SystemExit(f"The room did not open: {line['error']['message']}")
    host = await stack.enter_async_context(attach())
    print("ok: a room is open")
    if GATEWAY:
        await check_gateway(host)

    # The link names the public address, which a pod may not be able to reach.
    link = replace(Link.parse((await host.call("invite.show")).link), relay=RELAY)
    guests = [await stack.enter_async_context(join(link, f"guest {n}")) for n in range(GUESTS)]
    print(f"ok: {GUESTS} guests are in")

    await guests[0].call("prompt.submit", text="Please fix the bill.")
    card = await until(host, "approval_requested")
    await host.call("approval.decide", approval_id=card.approval_id, choice="CHOICE_ONCE")
    async with aclosing(host.events()) as events:
        async for event in events:
            if event.approval_requested.command or event.HasField("run_finished"):
                break
    for guest in guests:
        await until(guest, "approval_decided")
    if (workspace / "bill.py").read_text() == PROJECT["bill.py"]:
        raise SystemExit("The approved edit was not made.")
    print("ok: every guest saw the edit approved, and it was made")


async def main(workspace):
    async with asyncio.timeout(180), AsyncExitStack() as stack:
        await check_redis("relay", RELAY)
        if DIRECTORY:
            await check_redis("directory", DIRECTORY)
            await check_database()
        await try_a_room(stack, workspace)


with tempfile.TemporaryDirectory() as folder:
    for name, text in PROJECT.items():
        Path(folder, name).write_text(text)
    asyncio.run(main(Path(folder)))
