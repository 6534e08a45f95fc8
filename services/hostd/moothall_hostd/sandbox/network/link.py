"""How one command's connections get from its sandbox to its proxy in hostd.

They come as descriptors over a socket pair: a listening socket, or one that is connected. On
Linux the proxy thus has no port on the host's machine that anything else could use.
"""

import asyncio
import re
import socket
from collections.abc import Mapping
from contextlib import closing

from moothall_hostd.sandbox.toolchains import java_options

# Above Linux's range for ephemeral ports, so that a command's own sockets do not come upon it.
_PORT = 61080
_LISTENER = b"L"
_LOGIN = re.compile(r"(?:(?<=://)|^(?!\w+://)).*@")
_OWN_LOOPBACK = "localhost,127.0.0.1,::1,0.0.0.0"
# A request waits while its card is open, and these tools would give up within a minute.
_PATIENT = dict.fromkeys(("PIP_DEFAULT_TIMEOUT", "UV_HTTP_TIMEOUT", "CARGO_HTTP_TIMEOUT"), "1800")
# Without the second, Node 22 says at every start that its use of a proxy is experimental.
_NODE = {"NODE_USE_ENV_PROXY": "1", "NODE_NO_WARNINGS": "1"}
# Each look for a newer version, and each report of usage, would cost the host a card.
_NO_CALLING_HOME = {
    "npm_config_update_notifier": "false",
    **dict.fromkeys(("NO_UPDATE_NOTIFIER", "PIP_DISABLE_PIP_VERSION_CHECK", "DO_NOT_TRACK"), "1"),
    **dict.fromkeys(("NEXT_TELEMETRY_DISABLED", "DOTNET_CLI_TELEMETRY_OPTOUT"), "1"),
}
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
        self.descriptor: int | None = self._theirs.fileno()
        """The sandbox's end, if it needs one. It is closed there before the command starts."""

    def listen_on_host(self) -> None:
        """For a mechanism that can only open a port to the command. It sets `port`."""
        with closing(socket.create_server(("127.0.0.1", 0))) as listener:
            socket.send_fds(self._theirs, [_LISTENER], [listener.fileno()])
            self.port, self.descriptor = listener.getsockname()[1], None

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


def proxy_environment(given: Mapping[str, str], link: ProxyLink | None) -> dict[str, str]:
    """With the command's proxy in place of the host's. With none, the host's loses its login."""
    hosts = {name for name in given if name.lower().endswith("_proxy")}
    if not link:
        return {**given, **{name: _LOGIN.sub("", given[name]) for name in hosts}}
    for_java = {
        **dict.fromkeys(("http.proxyHost", "https.proxyHost"), "127.0.0.1"),
        **dict.fromkeys(("http.proxyPort", "https.proxyPort"), str(link.port)),
    }
    return {
        **{name: value for name, value in given.items() if name not in hosts},
        **java_options(given, for_java),
        **dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{link.port}"),
        **dict.fromkeys(("no_proxy", "NO_PROXY"), _OWN_LOOPBACK),
        **_PATIENT,
        **_NODE,
        **_NO_CALLING_HOME,
    }


async def _readable(channel: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(channel, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(channel)
