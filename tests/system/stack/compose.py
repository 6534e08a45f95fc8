"""docker-compose.yml, brought up as a project of its own on free ports."""

import asyncio
import os
import re
from secrets import token_hex

from support import ROOT
from support.clients.programs import Program
from support.manual import follow
from support.servers.ports import free_ports
from system.stack import engine

PORTS = (
    "RELAY_1_PORT",
    "RELAY_1_GRPC_PORT",
    "RELAY_2_PORT",
    "RELAY_2_GRPC_PORT",
    "DIRECTORY_PORT",
    "DIRECTORY_GRPC_PORT",
    "GATEWAY_PORT",
    "GATEWAY_GRPC_PORT",
    "PROMETHEUS_PORT",
)


class Compose:
    def __init__(self, stack, *overrides, tag="test"):
        self._stack = stack
        self._tag = tag
        self._programs = []
        self._files = (ROOT / "docker-compose.yml", *overrides)
        self.project = f"moothall-{tag}-{token_hex(4)}"
        self._command = ("compose", "--env-file", os.devnull, "--project-name", self.project)
        self._command += tuple(f"--file={each}" for each in self._files)

    async def up(self, *services, **variables):
        """Those services and what they depend on, or else all."""
        named = set(re.findall(r"\$\{(\w+)", "".join(each.read_text() for each in self._files)))
        self.variables = {name: value for name, value in os.environ.items() if name not in named}
        # A link names its port, so the engine cannot be left to choose.
        ports = [name for name in named if name.endswith("_PORT")]
        self.variables |= zip(ports, map(str, free_ports(len(ports))), strict=True)
        self.variables |= variables | engine.images(self._tag)
        self._stack.push_async_callback(self._down)
        await self("up", "--detach", "--wait", *services)
        return self

    async def __call__(self, *arguments, given=""):
        command = (*self._command, *arguments)
        running = asyncio.create_task(
            asyncio.to_thread(engine.docker, *command, env=self.variables, input=given)
        )
        try:
            return await asyncio.shield(running)
        finally:
            # An `up` that outlived its caller would make containers after `down`.
            await asyncio.gather(running, return_exceptions=True)

    async def follow(self, commands, folder):
        """Shell commands from the docs, which find this project by the environment."""
        project = {
            "COMPOSE_FILE": str(ROOT / "docker-compose.yml"),
            "COMPOSE_ENV_FILES": os.devnull,
            "COMPOSE_PROJECT_NAME": self.project,
        }
        await asyncio.to_thread(follow, commands, folder, self.variables | project)

    async def show_logs(self):
        """pytest shows them if the test has failed."""
        print(await self("logs", "--tail=40"))

    async def _down(self):
        try:
            await self.show_logs()
        finally:
            await self("down", "--volumes", "--remove-orphans", "--timeout=0")
        for process in self._programs:
            await asyncio.wait_for(process.communicate(), engine.PATIENCE)

    def url(self, port):
        return f"http://127.0.0.1:{self.variables[port]}"

    async def in_hostd(self, *command):
        """A program that runs until the test ends, or the container does."""
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *("docker", *self._command, "exec", "-T", "hostd", *command),
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd=ROOT,
            env=self.variables,
        )
        self._programs.append(process)
        return Program(process)

    async def attach(self):
        host = await self.in_hostd("moothall", "attach", "--json")
        host.link = (await host.event("room.ready"))["link"]
        return host
