"""How one command's connections get from its sandbox to its proxy in hostd.

They come as descriptors over a socket pair: a listening socket, or one that is connected. On
Linux the proxy thus has no port on the host's machine that anything else could use.
"""

import asyncio
import socket
from collections.abc import Mapping
from contextlib import closing

# Above Linux's range for ephemeral ports, so that a command's own sockets do not come upon it.
_PORT = 61080
_LISTENER = b"L"
_OWN_LOOPBACK = "localhost,127.0.0.1,::1,0.0.0.0"
# A request waits while its card is open, and these tools would give up within a minute.
_PATIENT = dict.fromkeys(("PIP_DEFAULT_TIMEOUT", "UV_HTTP_TIMEOUT", "CARGO_HTTP_TIMEOUT"), "1800")
_PROXY_VARIABLES = (
    *("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"),
    *("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"),
)


class ProxyLink:
    """The two ends of the channel, and the port at which the command finds the proxy."""

    def __init__(self) -> None:
        self._ours, self._theirs = socket.socketpair()
        self._ours.setblocking(False)
        self._listener: socket.socket | None = None
        self.port: int = _PORT

    @property
    def descriptor(self) -> int:
        """The sandbox's end. What starts the command closes it first."""
        return self._theirs.fileno()

    def listen_on_host(self) -> None:
        """For a mechanism that can only open a port to the command. It sets `port`."""
        with closing(socket.create_server(("127.0.0.1", 0))) as listener:
            socket.send_fds(self._theirs, [_LISTENER], [listener.fileno()])
            self.port = listener.getsockname()[1]

    def environment(self, host: Mapping[str, str]) -> dict[str, str]:
        """With this proxy in place of any that the host's variables name."""
        kept = {name: value for name, value in host.items() if not name.lower().endswith("_proxy")}
        return {
            **kept,
            **dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{self.port}"),
            **dict.fromkeys(("no_proxy", "NO_PROXY"), _OWN_LOOPBACK),
            **_PATIENT,
            "NODE_USE_ENV_PROXY": "1",
        }

    async def accept(self) -> socket.socket:
        while not self._listener:
            await _readable(self._ours)
            kind, descriptors, _, _ = socket.recv_fds(self._ours, 1, 1)
            # There is none if hostd has too many files open.
            for descriptor in descriptors:
                received = socket.socket(fileno=descriptor)
                received.set_inheritable(False)
                received.setblocking(False)
                if kind != _LISTENER:
                    return received
                self._listener = received
        return (await asyncio.get_running_loop().sock_accept(self._listener))[0]

    def close(self) -> None:
        for each in (self._ours, self._theirs, self._listener):
            if each:
                each.close()


async def _readable(channel: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(channel, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(channel)
