"""The `moothall` command on a real pseudo-terminal."""

import asyncio
import os
import pty
import re
import termios
from contextlib import suppress

from support.rooms import PATIENCE


class Terminal:
    async def start(self, moothall, stack, *arguments, **env):
        self._master, self._slave = pty.openpty()
        termios.tcsetwinsize(self._slave, (24, 80))
        self._raw, self._read_to, self._news = b"", 0, asyncio.Event()
        asyncio.get_running_loop().add_reader(self._master, self._read)
        stack.callback(os.close, self._slave)
        stack.callback(self.hang_up)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._slave)
        env = {"TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"} | env
        self.program = await moothall(*arguments, **streams, env=env)
        process = self.program.process
        process.stdout = process.stderr = asyncio.StreamReader()
        process.stdout.feed_eof()
        return self

    def _read(self):
        self._raw += os.read(self._master, 65536)
        self._news.set()

    def hang_up(self):
        if asyncio.get_running_loop().remove_reader(self._master):
            os.close(self._master)
            self._master = os.open(os.devnull, os.O_RDONLY)

    @property
    def text(self):
        return self._raw.decode(errors="ignore")

    async def expect(self, pattern):
        with suppress(TimeoutError):
            async with asyncio.timeout(2 * PATIENCE):
                while not (found := re.compile(pattern).search(self.text, self._read_to)):
                    self._news.clear()
                    await self._news.wait()
        assert found, self.text[-3000:]
        self._read_to = found.end()
        return found[0]

    def type(self, keys):
        os.write(self._master, keys.encode())

    def echoes(self):
        return bool(termios.tcgetattr(self._slave)[3] & termios.ECHO)
