"""A directory in the test's own process, called over real sockets."""

from contextlib import AsyncExitStack

import httpx

from harness.rooms import LOOPBACK
from moothall_directory.server import DirectorySettings, serve_directory

SECRET = "correct horse"


class Directory:
    def __init__(self, folder, clock, **settings):
        folder.mkdir(mode=0o700, exist_ok=True)
        self.folder, self.audit = folder, []
        settings = {"rounds": 1000, "keys": folder / "keys", "folder": folder} | settings
        self._settings, self._clock = DirectorySettings(LOOPBACK, LOOPBACK, **settings), clock
        self._stack = AsyncExitStack()

    async def start(self):
        serving = serve_directory(self._settings, self.audit.append, self._clock)
        self.service = await self._stack.enter_async_context(serving)
        # A move of the clock would close an idle connection under the next call.
        fresh = httpx.Limits(max_keepalive_connections=0)
        client = httpx.AsyncClient(base_url=f"http://{self.service.http}", timeout=60, limits=fresh)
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
        self.bootstrap = (self.folder / "bootstrap").read_text()
        self.admin = (await self.register("Hana", self.bootstrap))["token"]
        return self

    async def member(self, name="ada"):
        return (await self.register(name, await self.invite()))["token"]
