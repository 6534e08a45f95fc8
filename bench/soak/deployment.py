"""The compose stack with three rooms, and what an operator can do to its containers."""

import asyncio
import re
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from bench.soak.record import Sample
from moothall.v1.events_pb2 import Event
from support import ROOT
from system.stack import engine
from system.stack.compose import Compose

TAG = "soak"
ROOMS = ("hostd", "hostd-2", "hostd-3")
RELAYS = ("relay-1", "relay-2")
SERVICES = (*RELAYS, "directory", "gateway", "redis", *ROOMS)
LOGS = ROOT / "build/soak.log"
_START_SECONDS = 180
_READ_LOG = """
import glob, sqlite3
[path] = glob.glob("/var/lib/moothall/rooms/*/log.sqlite")
db = sqlite3.connect(f"file:{path}?mode=ro", uri=True)
for (body,) in db.execute("SELECT body FROM records ORDER BY seq"):
    print(body.hex())
"""


class _Compose(Compose):  # type: ignore[misc]
    async def show_logs(self) -> None:
        LOGS.parent.mkdir(exist_ok=True)
        LOGS.write_text(await self("logs", "--no-color", "--timestamps"))


async def _docker(*arguments: str) -> str:
    return str(await asyncio.to_thread(engine.docker, *arguments))


class Deployment:
    def __init__(self, stack: AsyncExitStack) -> None:
        self._compose = _Compose(stack, Path(__file__).with_name("compose.yml"), tag=TAG)
        self._stack = stack
        self._http = httpx.AsyncClient(trust_env=False, verify=False)

    async def start_servers(self) -> None:
        await self._stack.enter_async_context(self._http)
        await self._compose.up(*RELAYS, "directory", "gateway", "model")

    async def join_team(self, room: str, team: str, invite: str) -> None:
        link = f"http://directory:8480/t/{team}#{invite}"
        once = ("run", "--rm", "--no-deps", "-T", "--env=MOOTHALL_PASSWORD=correct horse")
        await self._compose(*once, room, "team", "join", link, "--name", room)

    async def start_rooms(self) -> None:
        await self._compose("up", "--detach", "--wait", "--no-deps", *ROOMS)

    def url(self, service: str) -> str:
        return str(self._compose.url(f"{service.upper().replace('-', '_')}_PORT"))

    def container(self, service: str) -> str:
        return f"{self._compose.project}-{service}-1"

    async def run(self, service: str, *command: str) -> str:
        return await _docker("exec", self.container(service), *command)

    async def kill(self, service: str) -> None:
        await _docker("kill", "--signal=KILL", self.container(service))

    async def start(self, service: str) -> None:
        """The engine takes a kill for the operator's wish, and suspends the restart policy."""
        await _docker("start", self.container(service))
        try:
            async with asyncio.timeout(_START_SECONDS):
                while not await self._is_ready(service):  # noqa: ASYNC110
                    await asyncio.sleep(0.2)
        except TimeoutError:
            raise RuntimeError(f"{service} is not ready again. See {LOGS}.") from None

    async def _is_ready(self, service: str) -> bool:
        try:
            if service == "redis":
                users = (*RELAYS, "directory")
                return all([await self.gauge(each, "moothall_redis_up") for each in users])
            return (await self._http.get(f"{self.url(service)}/readyz")).is_success
        except httpx.TransportError:
            return False

    async def crashes(self, service: str) -> int:
        """How often the restart policy has acted since the last `start`."""
        return int(await _docker("inspect", "--format={{.RestartCount}}", self.container(service)))

    async def tracebacks(self) -> Counter[str]:
        logs = await self._compose("logs", "--no-color")
        return Counter(re.findall(r"^(\S+)-1 .*Traceback \(most", logs, re.MULTILINE))

    async def log(self, room: str) -> list[Event]:
        bodies = await self.run(room, "python3", "-c", _READ_LOG)
        return [Event.FromString(bytes.fromhex(body)) for body in bodies.split()]

    async def metrics(self, service: str) -> dict[str, list[tuple[dict[str, str], float]]]:
        text = (await self._http.get(f"{self.url(service)}/metrics", timeout=30)).text
        found: dict[str, list[tuple[dict[str, str], float]]] = {}
        for family in text_string_to_metric_families(text):
            for each in family.samples:
                found.setdefault(each.name, []).append((each.labels, each.value))
        return found

    async def gauge(self, service: str, name: str) -> float:
        return (await self.metrics(service))[name][0][1]

    async def sample(self, service: str, seconds: float) -> Sample:
        if service == "redis":
            said = await self.run(service, "sh", "-c", "grep VmRSS /proc/1/status; ls /proc/1/fd")
            _, kibibytes, _, *files = said.split()
            return Sample(seconds, int(kibibytes) / 1024, len(files))
        found = await self.metrics(service)
        [(_, resident)] = found["process_resident_memory_bytes"]
        [(_, open_files)] = found["process_open_fds"]
        return Sample(seconds, resident / 2**20, int(open_files))
