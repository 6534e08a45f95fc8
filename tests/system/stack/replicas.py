"""PostgreSQL, Redis and two directory replicas in containers, behind a load balancer."""

import asyncio
from secrets import token_hex

from testcontainers.core.container import DockerContainer
from testcontainers.core.network import Network

from moothall.state.keyfile import ensure_keys
from support.clients.wire import metric
from system.stack import engine
from system.stack.cluster import Balancer, Box

HTTP, GRPC = 8480, 8481


class Replicas:
    def __init__(self, stack):
        self._stack = stack
        self.bootstrap = token_hex(16)

    async def start(self, folder):
        """The replicas start together, so both find an empty database to migrate."""
        self._network = self._stack.enter_context(Network())
        self.balancer = await Balancer().start(self._stack, (HTTP, GRPC))
        self.url, password = self.balancer.url, token_hex(16)
        database = DockerContainer(engine.POSTGRES, env={"POSTGRES_PASSWORD": password})
        postgres = await self._run("postgres", database)
        await self._run("redis", DockerContainer(engine.REDIS))

        async def accepts_connections():
            return (await postgres.do("exec_run", "pg_isready --host=127.0.0.1")).exit_code == 0

        await engine.eventually(accepts_connections, "PostgreSQL ready")
        ensure_keys(folder / "keys")
        (folder / "team-key-secret").write_text(token_hex(32))
        self._files = [folder / "keys", folder / "team-key-secret"]
        for file in self._files:
            file.chmod(0o644)
        self._settings = {
            "MOOTHALL_HOME": "/tmp/home",
            "MOOTHALL_DATABASE": f"postgresql://postgres:{password}@postgres/postgres",
            "MOOTHALL_REDIS": "redis://redis",
            "MOOTHALL_KEYS": "/run/keys",
            "MOOTHALL_TEAM_KEY_SECRET": "/run/team-key-secret",
            "MOOTHALL_BOOTSTRAP_SECRET": self.bootstrap,
            "MOOTHALL_PUBLIC_URL": self.url,
            "MOOTHALL_PUBLIC_GRPC": f"127.0.0.1:{self.balancer.ports[GRPC]}",
        }
        self.nodes = await asyncio.gather(*(self._replica(f"directory-{n}") for n in (1, 2)))
        self.balancer.nodes = self.nodes
        return self

    async def _run(self, name, container, *ports):
        container.with_network(self._network).with_network_aliases(name)
        return await Box().start(self._stack, container, *ports)

    async def _replica(self, name):
        container = DockerContainer(
            engine.DIRECTORY,
            env=self._settings,
            volumes=[(str(file), f"/run/{file.name}", "ro") for file in self._files],
            read_only=True,
            cap_drop=["ALL"],
        ).with_tmpfs_mount("/tmp")
        return await (await self._run(name, container, HTTP, GRPC)).ready()

    async def each(self, name, **labels):
        """The metric's value on each replica."""
        return [await metric(node.url, name, **labels) for node in self.nodes]
