"""Redis and two relay nodes in containers, behind a load balancer in the test's process."""

import asyncio
import itertools
from contextlib import suppress
from secrets import token_hex

from testcontainers.core.container import DockerContainer
from testcontainers.core.network import Network

from support import ROOT
from support.clients.wire import metric
from system.stack import engine

HTTP, GRPC = 8470, 8471
GATEWAY_HTTP, GATEWAY_GRPC = 8490, 8491


class Box:
    """A container. The engine's client blocks, so it runs off the loop that the balancer needs."""

    async def start(self, stack, container, *ports):
        container.ports = {f"{port}/tcp": ("127.0.0.1", None) for port in ports}
        stack.push_async_callback(asyncio.to_thread, container.stop)
        await asyncio.to_thread(container.start)
        self._container = container.get_wrapped_container()
        stack.push_async_callback(self._print_log)
        await self.do("reload")
        published = self._container.ports
        self.ports = {port: int(published[f"{port}/tcp"][0]["HostPort"]) for port in ports}
        self.url = f"http://127.0.0.1:{self.ports[ports[0]]}" if ports else None
        return self

    async def do(self, action, *arguments, **options):
        return await asyncio.to_thread(getattr(self._container, action), *arguments, **options)

    async def run(self, *command):
        status, (out, err) = await self.do("exec_run", list(command), demux=True)
        assert status == 0, (command, out, err)
        return (out or b"").decode().strip()

    async def ready(self):
        async def answers():
            return (await engine.get(f"{self.url}/readyz")).is_success

        await engine.eventually(answers, f"{self._container.name} ready")
        return self

    async def _print_log(self):
        """pytest shows it if the test has failed."""
        print(self._container.name, (await self.do("logs", tail=60)).decode(), sep="\n")


class Balancer:
    """Hands each TCP connection to the next of `nodes`, knowing nothing of what it carries."""

    def __init__(self):
        self.nodes = []
        self.blocked = set()
        self.ports = {}
        self._connections = set()

    async def start(self, stack, ports=(HTTP, GRPC)):
        for port in ports:
            server = await asyncio.start_server(self._acceptor(port), "127.0.0.1", 0)
            self.ports[port] = server.sockets[0].getsockname()[1]
            stack.push_async_callback(self._stop, server)
        self.url = f"http://127.0.0.1:{self.ports[ports[0]]}"
        return self

    def _acceptor(self, port):
        turns = itertools.count()

        def accept(reader, writer):
            if port in self.blocked or not self.nodes:
                writer.close()
                return
            node = self.nodes[next(turns) % len(self.nodes)]
            task = asyncio.create_task(_carry(reader, writer, node.ports[port]))
            self._connections.add(task)
            task.add_done_callback(self._connections.discard)

        return accept

    async def _stop(self, server):
        server.close()
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)


async def _carry(client_reader, client, port):
    try:
        with suppress(OSError):
            node_reader, node = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(_copy(client_reader, node), _copy(node_reader, client))
    finally:
        client.close()


async def _copy(reader, writer):
    try:
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
                await writer.drain()
    finally:
        writer.close()


class Cluster:
    def __init__(self, stack):
        self._stack = stack

    async def start(self, **settings):
        """The settings are the relay's flags, such as `address_rate=10`."""
        self._network = self._stack.enter_context(Network())
        self._keys = engine.docker("volume", "create").strip()
        self._stack.callback(engine.docker, "volume", "rm", self._keys)
        self.balancer = await Balancer().start(self._stack)

        password = token_hex(16)
        command = ["redis-server", "--appendonly", "yes", "--requirepass", password]
        self.redis = await self._run("redis", DockerContainer(engine.REDIS, command=command))
        self._settings = settings | {
            "redis": f"redis://:{password}@redis:6379",
            "require_host_token": "true",
            "public_url": self.balancer.url,
            "public_grpc": f"127.0.0.1:{self.balancer.ports[GRPC]}",
        }
        # The first node makes the key file, in the volume that they share.
        self.nodes = [await self.start_node(name) for name in ("relay-1", "relay-2")]
        await self.whole()
        self.balancer.nodes = self.nodes
        return self

    async def _run(self, name, container, *ports):
        container.with_network(self._network).with_network_aliases(name)
        return await Box().start(self._stack, container, *ports)

    async def start_node(self, name):
        container = DockerContainer(
            engine.RELAY,
            env={f"MOOTHALL_{flag.upper()}": str(value) for flag, value in self._settings.items()},
            volumes=[(self._keys, "/var/lib/moothall", "rw")],
            read_only=True,
            cap_drop=["ALL"],
        ).with_tmpfs_mount("/tmp")
        return await (await self._run(name, container, HTTP, GRPC)).ready()

    async def start_gateways(self):
        """Two replicas, on a relay node each and with nowhere to write. Gives their balancer."""
        ports = (GATEWAY_HTTP, GATEWAY_GRPC)
        front = await Balancer().start(self._stack, ports)

        async def replica(number):
            env = {
                "MOOTHALL_RELAY": f"http://relay-{number}:{HTTP}",
                "MOOTHALL_PUBLIC_URL": front.url,
                "MOOTHALL_PUBLIC_GRPC": f"127.0.0.1:{front.ports[GATEWAY_GRPC]}",
            }
            container = DockerContainer(engine.GATEWAY, env=env, read_only=True, cap_drop=["ALL"])
            return await (await self._run(f"gateway-{number}", container, *ports)).ready()

        front.nodes = await asyncio.gather(replica(1), replica(2))
        return front

    async def start_prometheus(self):
        """With the compose file's configuration, whose targets have these nodes' names."""
        files = [
            (str(ROOT / "deploy" / name), f"/etc/prometheus/{name}", "ro")
            for name in ("prometheus.yml", "alerts.yml")
        ]
        container = DockerContainer(engine.PROMETHEUS, volumes=files)
        return (await self._run("prometheus", container, 9090)).url

    async def each(self, name, **labels):
        """The metric's value on each node."""
        return [await metric(node.url, name, **labels) for node in self.nodes]

    async def until(self, name, values, **labels):
        async def reached():
            return await self.each(name, **labels) == values

        await engine.eventually(reached, f"{name}{labels} at {values}")

    async def whole(self):
        await self.until("moothall_redis_up", [1, 1])
        await self.until("moothall_relay_nodes", [2, 2])

    async def kill(self, node):
        self.balancer.nodes = self.nodes = [each for each in self.nodes if each is not node]
        await node.do("kill")

    async def keys(self, *arguments):
        return await self.nodes[0].run("moothall", "keys", *arguments)
