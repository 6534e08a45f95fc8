"""The `moothall` command, run as a user's script would run it."""

import asyncio
import itertools
import json
import os
import sys
from pathlib import Path

from support.rooms import PATIENCE

MOOTHALL = str(Path(sys.executable).with_name("moothall"))


class Program:
    @classmethod
    async def start(cls, *arguments, env=None, **options):
        pipe = asyncio.subprocess.PIPE
        options = {"stdin": pipe, "stdout": pipe, "stderr": pipe, "limit": 1 << 24} | options
        command = (MOOTHALL, *map(str, arguments))
        environment = os.environ | (env or {})
        return cls(await asyncio.create_subprocess_exec(*command, env=environment, **options))

    def __init__(self, process):
        self.process = process
        self.out = self.err = ""
        self.lines = []
        self._unclaimed = []
        self._ids = itertools.count(1)

    async def type(self, line):
        self.process.stdin.write((line if isinstance(line, bytes) else line.encode()) + b"\n")
        await self.process.stdin.drain()

    async def _read_line(self):
        line = (await asyncio.wait_for(self.process.stdout.readline(), 2 * PATIENCE)).decode()
        assert line, f"it ended after:\n{self.out}\n{(await self.process.stderr.read()).decode()}"
        self.out += line
        return line

    async def expect(self, text):
        """Read on to a line that holds the text."""
        while text not in (line := await self._read_line()):
            pass
        return line

    async def json_line(self, wanted):
        while not (found := next(filter(wanted, self._unclaimed), None)):
            self.lines.append(json.loads(await self._read_line()))
            self._unclaimed.append(self.lines[-1])
        self._unclaimed.remove(found)
        return found

    async def event(self, name):
        return (await self.json_line(lambda line: line.get("event") == name))["data"]

    async def error(self):
        return await self.json_line(lambda line: "error" in line)

    async def call(self, op, **fields):
        call_id = str(next(self._ids))
        await self.type(json.dumps({"id": call_id, "op": op, "input": fields}))
        return await self.json_line(lambda line: line.get("id") == call_id)

    async def exit_status(self):
        """Wait for it to end by itself."""
        streams = (self.process.stdout.read(), self.process.stderr.read(), self.process.wait())
        out, err, status = await asyncio.wait_for(asyncio.gather(*streams), 3 * PATIENCE)
        self.out, self.err = self.out + out.decode(), self.err + err.decode()
        assert "Traceback" not in self.out + self.err, self.out + self.err
        return status

    async def quit(self):
        self.process.stdin.close()
        return await self.exit_status()

    async def stop(self):
        if self.process.returncode is None:
            self.process.terminate()
        await self.exit_status()
