"""How long it takes to list a team's rooms: `PYTHONPATH=tests python -m bench.listings [SIZE]...`

Two `moothall directory` processes share a PostgreSQL and a Redis. Each member lists one room
through the first, and one member reads them all from the second.
"""

import asyncio
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from sqlalchemy import Connection, insert

from moothall.sealed.identity import LISTING_CLAIM, RoomIdentity
from moothall.team.device import Device
from moothall.team.keys import Key
from moothall.team.membership import Membership
from moothall.transport.client_pipes import RelayPipe
from moothall.v1.directory_pb2 import PublishListingRequest
from moothall.v1.team_pb2 import Certificate, Listing
from moothall_directory.storage import device_store, tables
from moothall_directory.storage.database import Database
from moothall_directory.storage.team_keys import TeamKeys
from support.servers.postgres import running_postgres
from support.servers.redis import Redis

SECRET = "a team key secret for this run alone"
TURNS = 15


@asynccontextmanager
async def replica(home: Path, database: str, redis: str) -> AsyncIterator[str]:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "moothall_terminal", "directory", "--http", "127.0.0.1:0"),
        *("--database", database, "--redis", redis, "--team-key-secret", home / "secret"),
        # The whole team comes from one address.
        *("--address-rate", "1000000"),
        env=os.environ | {"MOOTHALL_HOME": str(home)},
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    assert process.stderr
    try:
        while "http" not in (said := json.loads(await process.stderr.readline())):
            pass
        yield f"http://{said['http']}"
    finally:
        process.terminate()
        await process.communicate()


def found_team(db: Connection, size: int, home: Path, url: str) -> list[Device]:
    """Straight into the database, since each real registration is a million rounds of PBKDF2."""
    key, now, devices = Key(), time.time(), []
    team, ends = key.fingerprint, datetime.fromtimestamp(now + 3600, UTC)
    locked = TeamKeys(SECRET).lock(key)
    db.execute(insert(tables.teams).values((team, "bench", key.public, locked)))
    for number in range(size):
        name, own = f"member{number}.of{size}", Key()
        db.execute(insert(tables.accounts).values((name, name, "member", "", 1, "", False, name)))
        db.execute(insert(tables.members).values((team, name, number == 0)))
        device_store.enrol(db, team, name, own.public, now)
        signed = key.sign(Certificate(team=team, name=name, device_key=own.public, expires_at=ends))
        devices.append(Device(Membership(home, url, "bench", key.public, own, signed)))
    return devices


def frame_of(device: Device, number: int) -> bytes:
    """All are in one repository, and each shares some of its ten paths with others."""
    room, now = RoomIdentity(), datetime.now(UTC)
    paths = [f"src/billing/module_{number * 5 + step}.py" for step in range(10)]
    listing = Listing(
        room=room.room,
        relay="https://relay.example.com",
        workspace="bills",
        repository="git.example.com/acme/bills",
        branch=f"feature/{number}",
        status="working",
        changes=[Listing.Change(path=path, at=now) for path in paths],
    )
    claim = room.sign(LISTING_CLAIM, device.membership.key.fingerprint.encode())
    return PublishListingRequest(listing=listing, keys=room.keys, claim=claim).SerializeToString()


async def renew(pipe: RelayPipe, frame: bytes) -> None:
    await pipe.send(frame)
    await pipe.receive()


async def milliseconds(work: Callable[[], Awaitable[object]], pause: float = 0) -> float:
    taken = []
    for _ in range(TURNS):
        await asyncio.sleep(pause)
        began = time.perf_counter()
        await work()
        taken.append(1000 * (time.perf_counter() - began))
    return statistics.median(taken)


async def measure(devices: list[Device], elsewhere: str) -> None:
    reader = Device(replace(devices[0].membership, directory=elsewhere))
    frames = [frame_of(device, number) for number, device in enumerate(devices)]
    # Logged in beforehand, so that the first listing is still in its minute at the end.
    for device in (reader, *devices):
        await device.call("directory.describe")
    for device, frame in zip(devices, frames, strict=True):
        async with device.stream("listings.publish") as pipe:
            await renew(pipe, frame)
    listing = await milliseconds(reader.listings)
    if len(await reader.listings()) != len(devices):
        sys.exit("Listings ran out before they were read. Try again on an idle machine.")
    async with devices[0].stream("listings.publish") as pipe:
        renewal = await milliseconds(partial(renew, pipe, frames[0]), pause=0.5)
    roster = await milliseconds(reader.roster)
    print(
        f"{len(devices):>5} members: list all {listing:.0f} ms "
        f"({listing / len(devices):.2f} a room), renew one {renewal:.0f} ms, roster {roster:.0f} ms"
    )


async def main(sizes: list[int]) -> None:
    async with AsyncExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="moothall-bench-")))
        (home / "secret").write_text(SECRET)
        address = stack.enter_context(running_postgres(settings=())).new_database()
        redis = await Redis(home).start()
        stack.push_async_callback(redis.stop)
        one, two = [
            await stack.enter_async_context(replica(home, address, redis.url)) for _ in range(2)
        ]
        database = stack.enter_context(closing(Database(address)))
        for size in sizes:
            await measure(
                await database.write(partial(found_team, size=size, home=home, url=one)), two
            )


if __name__ == "__main__":
    asyncio.run(main([int(size) for size in sys.argv[1:]] or [100, 1000]))
