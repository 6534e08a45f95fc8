"""A real Redis on a Unix socket. It keeps nothing, so a restart is the worst case."""

import asyncio


class Redis:
    def __init__(self, folder):
        self._folder = str(folder)
        self._socket = f"{folder}/redis.sock"
        self.url = f"unix://:hunter2-secret@{self._socket}"
        self._process = None

    async def start(self):
        flags = ("--port", "0", "--unixsocket", self._socket, "--save", "", "--dir", self._folder)
        self._process = await asyncio.create_subprocess_exec(
            "redis-server",
            *flags,
            "--requirepass",
            "hunter2-secret",
            stdout=asyncio.subprocess.PIPE,
        )
        while b"ready to accept" not in (line := await self._process.stdout.readline()).lower():
            assert line, "Redis did not start"
        return self

    async def stop(self):
        if self._process.returncode is None:
            self._process.kill()
        await self._process.communicate()
