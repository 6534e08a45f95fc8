"""A directory in the test's own process, called over real sockets."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import replace

import httpx
import pytest

from moothall.errors import MoothallError
from moothall.sealed.identity import LISTING_CLAIM
from moothall.server.service import CHORE_SECONDS
from moothall.team.device import Device, enrol
from moothall.team.directory import Directory as Client
from moothall.v1.directory_pb2 import PublishListingRequest, PublishListingResponse
from moothall.v1.team_pb2 import DeviceLogin, Listing
from moothall_directory.server import DirectorySettings, serve_directory
from support.rooms import LOOPBACK, PATIENCE

SECRET = "correct horse"


class Directory:
    def __init__(self, folder, clock, **settings):
        folder.mkdir(mode=0o700, exist_ok=True)
        self.folder, self.audit = folder, []
        settings = {"rounds": 1000, "keys": folder / "keys", "folder": folder} | settings
        self._settings, self._clock = DirectorySettings(LOOPBACK, LOOPBACK, **settings), clock
        self._stack = AsyncExitStack()
        self.team, self.owner = "", ""
        """The id of the team that `teammate` fills, and the name of its founder."""
        self.other = self
        """Another replica, where there is one."""
        self.tokens = {}
        """Each teammate's account's, by name."""

    async def start(self):
        """After a `stop`, on the same ports."""
        serving = serve_directory(self._settings, self.audit.append, self._clock)
        self.service = await self._stack.enter_async_context(serving)
        self._settings = replace(self._settings, http=self.service.http, grpc=self.service.grpc)
        self.url = f"http://{self.service.http}"
        # A move of the clock would close an idle connection under the next call.
        fresh = httpx.Limits(max_keepalive_connections=0)
        client = httpx.AsyncClient(base_url=self.url, timeout=60, limits=fresh)
        self._client = await self._stack.enter_async_context(client)
        return self

    async def stop(self):
        await self._stack.aclose()

    async def call(self, op, token="", **fields):
        """The output, or else the error."""
        headers = {"authorization": f"Bearer {token}"} if token else {}
        reply = await self._client.post("/io", json={"op": op, "input": fields}, headers=headers)
        return reply.json().get("output", reply.json().get("error"))

    async def register(self, name, invite, secret=SECRET):
        return await self.call("accounts.register", name=name, secret=secret, invite=invite)

    async def connect(self, name, secret=SECRET):
        return await self.call("accounts.connect", name=name, secret=secret)

    async def invite(self):
        return (await self.call("accounts.invite", self.admin))["invite"]

    async def with_admin(self):
        self.bootstrap = self._settings.bootstrap_secret or (self.folder / "bootstrap").read_text()
        self.admin = (await self.register("Hana", self.bootstrap))["token"]
        return self

    async def member(self, name="ada"):
        return (await self.register(name, await self.invite()))["token"]

    async def team_invite(self):
        return (await self.call("teams.invite", self.tokens[self.owner], team=self.team))["invite"]

    async def teammate(self, name, home):
        """A device in `home`. The first name founds the team. A name again is another device."""
        if not self.team:
            self.owner, self.tokens[name] = name, await self._account(name, await self.invite())
            founded = await self.call("teams.create", self.tokens[name], name="acme")
            self.team = founded["team"]["team"]
        invite = await self.team_invite()
        if name not in self.tokens:
            self.tokens[name] = await self._account(name, invite)
        membership = await enrol(home, self.url, self.tokens[name], self.team, invite, self._clock)
        return Device(membership, self._clock)

    async def _account(self, name, invite):
        """Hana has hers already."""
        reply = await self.register(name, invite)
        return (await self.connect(name) if reply.get("reason") == "name_taken" else reply)["token"]

    async def metric(self, name):
        lines = (await self._client.get("/metrics")).text.splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(f"{name} "))

    def serving(self, device):
        """The same device, calling this replica."""
        return Device(replace(device.membership, directory=self.url), self._clock)

    async def device_token(self, device):
        client, mine = Client(self.url), device.membership
        challenge = (await client.call("devices.challenge")).challenge
        login = mine.key.sign(DeviceLogin(challenge=challenge))
        return (
            await client.call("devices.connect", certificate=mine.certificate, login=login)
        ).token


def listing_of(room, *paths, repository="git.example/acme/app", **fields):
    changes = [Listing.Change(path=path) for path in paths]
    return Listing(room=room.room, repository=repository, changes=changes, **fields)


def first_frame(device, room, listing=None):
    """`room` is a `RoomIdentity`."""
    claim = room.sign(LISTING_CLAIM, device.membership.key.fingerprint.encode())
    return PublishListingRequest(listing=listing or listing_of(room), keys=room.keys, claim=claim)


async def exchange(pipe, frame):
    """The neighbours that one frame is answered with."""
    await pipe.send(frame if isinstance(frame, bytes) else frame.SerializeToString())
    return list(PublishListingResponse.FromString(await pipe.receive()).neighbours)


async def publish(device, room, listing=None):
    """Lists a room and hangs up, which leaves it listed for a minute."""
    async with device.stream("listings.publish") as pipe:
        return await exchange(pipe, first_frame(device, room, listing))


async def refusal(call):
    """The reason for which it fails, or else the error's type."""
    with pytest.raises(MoothallError) as raised:
        await asyncio.wait_for(call, PATIENCE)
    return raised.value.reason or raised.value.type


async def outcomes(*calls):
    """Of calls made at once: "ok" or the reason, sorted."""
    ends = await asyncio.gather(*calls, return_exceptions=True)
    return sorted(map(_outcome, ends))


def _outcome(end):
    if isinstance(end, dict):
        return end.get("reason", end.get("type", "ok"))
    return (end.reason or end.type) if isinstance(end, Exception) else "ok"


async def after_chores(clock, check):
    """Waits for something that a replica does by itself, every two seconds."""
    async with asyncio.timeout(PATIENCE):
        while not await check():
            clock.advance(CHORE_SECONDS)
