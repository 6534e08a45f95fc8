"""The processes that a scenario measures, each fresh, and all on loopback."""

import asyncio
import json
import os
import socket
import sys
import tempfile
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from prometheus_client.parser import text_string_to_metric_families

from moothall.client import join
from moothall.client.guest import Guest
from moothall.link import Link
from support.servers.redis import Redis

MOOTHALL = str(Path(sys.executable).with_name("moothall"))
_ROOT = Path(__file__).resolve().parents[2]
_LIFTED = "10000000"


def check(holds: object, problem: str) -> None:
    if not holds:
        raise RuntimeError(problem)


@dataclass(frozen=True)
class Child:
    process: asyncio.subprocess.Process
    folder: Path

    @property
    def home(self) -> Path:
        return self.folder / "home"

    async def said(self) -> Any:
        """Its next line of JSON."""
        assert self.process.stdout
        line = await self.process.stdout.readline()
        check(line, "a process ended before it was ready")
        return json.loads(line)

    def rss_mib(self) -> float:
        pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20

    def cpu_seconds(self) -> float:
        """User and system time, of all its threads."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Relay(Child):
    url: str

    async def gauge(self, name: str, **labels: str) -> float:
        async with httpx.AsyncClient(trust_env=False, timeout=60) as client:
            page = (await client.get(f"{self.url}/metrics")).text
        return sum(
            each.value
            for family in text_string_to_metric_families(page)
            for each in family.samples
            if each.name == f"moothall_relay_{name}" and labels.items() <= each.labels.items()
        )


class Stage(AsyncExitStack):
    async def start(self, *command: str, output: Any = asyncio.subprocess.PIPE) -> Child:
        """With an empty home, and none of the caller's settings or keys."""
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="moothall-bench-")))
        environment = {
            "HOME": str(folder),
            "PATH": os.defpath,
            "LANG": "C.UTF-8",
            "MOOTHALL_HOME": str(folder / "home"),
            "PYTHONPATH": os.pathsep.join([str(_ROOT), str(_ROOT / "tests")]),
            "GRPC_ENABLE_FORK_SUPPORT": "0",
        }
        (folder / "work").mkdir()
        process = await asyncio.create_subprocess_exec(
            *command,
            cwd=folder / "work",
            env=environment,
            stdin=asyncio.subprocess.PIPE,
            stdout=output,
            limit=1 << 20,
        )
        self.push_async_callback(_end, process)
        return Child(process, folder)

    async def module(self, name: str, *arguments: object) -> Child:
        return await self.start(sys.executable, "-m", f"bench.speed.{name}", *map(str, arguments))

    async def relay(self, *flags: str, transport: str = "grpc") -> Relay:
        """The stock command, with its limits for one address lifted, as all guests share one."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        if transport == "websocket":
            # Clients are sent to a port of ours that does not listen, as if gRPC were blocked.
            shut = self.enter_context(socket.socket())
            shut.bind(("127.0.0.1", 0))
            flags += ("--public-url", f"http://{address}")
            flags += ("--public-grpc", f"127.0.0.1:{shut.getsockname()[1]}")
        child = await self.start(
            *(MOOTHALL, "relay", "--http", address, "--grpc", "127.0.0.1:0", *flags),
            *("--address-rate", _LIFTED, "--address-connections", _LIFTED),
            output=asyncio.subprocess.DEVNULL,
        )
        relay = Relay(child.process, child.folder, f"http://{address}")
        while True:
            check(relay.process.returncode is None, "the relay did not start")
            with suppress(httpx.TransportError):
                await relay.gauge("rooms")
                return relay
            await asyncio.sleep(0.1)

    async def two_nodes(self) -> tuple[Relay, Relay]:
        redis = await Redis(self.enter_context(tempfile.TemporaryDirectory())).start()
        self.push_async_callback(redis.stop)
        first = await self.relay("--redis", redis.url)
        keys = first.home / "keys"
        return first, await self.relay("--redis", redis.url, "--keys", str(keys))

    async def host(
        self, relay: Relay, *, rooms: int = 1, messages: int = 0
    ) -> tuple[Child, list[Link]]:
        host = await self.module("host", relay.url, rooms, messages)
        return host, [Link.parse(link) for link in await host.said()]

    async def host_with_http_model(self, relay: Relay) -> tuple[Child, list[Link]]:
        model = await self.module("script")
        host = await self.start(
            *(MOOTHALL, "hostd", "--json", "--admission", "open", "--relay", relay.url),
            *("--model", "openai:bench", "--base-url", await model.said()),
        )
        return host, [Link.parse((await host.said())["data"]["link"])]

    async def guest(self, link: Link, number: int) -> Guest:
        return await self.enter_async_context(join(link, f"guest-{number}"))


async def _end(process: asyncio.subprocess.Process) -> None:
    if process.returncode is None:
        process.kill()
    await process.communicate()
