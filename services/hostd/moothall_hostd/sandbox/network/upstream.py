"""The proxy that the host's own machine must go through, as in many companies."""

import asyncio
import base64
import ssl
import urllib.request
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

import h11

from moothall.errors import Invalid
from moothall_hostd.policy.destination import Destination

_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Upstream:
    """An HTTP proxy, with the host's login for it."""

    host: str
    port: int
    uses_tls: bool
    login: str = field(repr=False)

    @classmethod
    def on_the_way_to(cls, destination: Destination, scheme: str) -> "Upstream | None":
        """By hostd's own `https_proxy`, `http_proxy`, `all_proxy` and `no_proxy`."""
        proxies = urllib.request.getproxies_environment()
        url = proxies.get(scheme) or proxies.get("all")
        if not url or urllib.request.proxy_bypass(str(destination)):
            return None
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            default_port = _DEFAULT_PORTS[parts.scheme]
            login = f"{parts.username}:{parts.password or ''}" if parts.username else ""
            port, uses_tls = parts.port or default_port, parts.scheme == "https"
            return cls(parts.hostname or "", port, uses_tls, unquote(login))
        except (KeyError, ValueError):
            # The URL may hold a password, so it is not quoted.
            raise Invalid("The host's own proxy must be an http:// or https:// URL.") from None

    async def tunnel(self, to: Destination) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Plain HTTP goes through a tunnel too, since a proxy's error page may quote the login."""
        tls = await asyncio.to_thread(ssl.create_default_context) if self.uses_tls else None
        reader, writer = await asyncio.open_connection(self.host, self.port, ssl=tls)
        try:
            await self._connect(to, reader, writer)
        except BaseException:
            writer.close()
            raise
        return reader, writer

    async def _connect(
        self, to: Destination, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        headers = [("Host", str(to))]
        if self.login:
            encoded = base64.b64encode(self.login.encode()).decode()
            headers.append(("Proxy-Authorization", f"Basic {encoded}"))
        http = h11.Connection(h11.CLIENT)
        writer.write(http.send(h11.Request(method="CONNECT", target=str(to), headers=headers)))
        try:
            # No further, because what follows the head is the server's.
            http.receive_data(await reader.readuntil(b"\r\n\r\n"))
            response = http.next_event()
        except (EOFError, asyncio.LimitOverrunError, h11.ProtocolError):
            response = h11.NEED_DATA
        if not isinstance(response, h11.Response):
            raise Invalid("The host's own proxy did not answer in HTTP.")
        if response.status_code // 100 != 2:
            raise Invalid(f"The host's own proxy answered with status {response.status_code}.")
