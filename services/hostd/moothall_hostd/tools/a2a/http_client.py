"""An HTTP client that talks to one origin, and takes only so much from it."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

import httpx

from moothall.address import is_loopback_url
from moothall.transport.client_pipes import trust
from moothall.transport.dial import CONNECT_SECONDS
from moothall_hostd.errors import ToolError

MAX_RESPONSE_BYTES = 8 << 20


def single_origin_client(name: str, url: str, token: str) -> httpx.AsyncClient:
    """Its refusals are `ToolError`s, which repeat nothing that the other side said."""
    home = _origin(httpx.URL(url))

    async def before(request: httpx.Request) -> None:
        if _origin(request.url) != home:
            raise ToolError(
                f"The card of {name} points to another address, so the message was not sent. "
                "If the host trusts that address, they can register it."
            )

    async def after(response: httpx.Response) -> None:
        if response.is_redirect:
            raise ToolError(f"{name} redirects, which is not followed. The host can check its URL.")
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise ToolError(f"{name} wants a valid token. The host should add it again with one.")
        # A small body could unpack to any size.
        if response.headers.get("content-encoding", "identity").lower() != "identity":
            raise ToolError(f"{name} compressed its answer, though it was asked not to.")
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _Bounded(name, response.stream)

    bearer = {"authorization": f"Bearer {token}"} if token else {}
    return httpx.AsyncClient(
        verify=trust(),
        trust_env=not is_loopback_url(url),
        headers={"accept-encoding": "identity"} | bearer,
        timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),
        event_hooks={"request": [before], "response": [after]},
    )


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


@dataclass
class _Bounded(httpx.AsyncByteStream):
    _name: str
    _stream: httpx.AsyncByteStream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_RESPONSE_BYTES:
                raise ToolError(
                    f"{self._name} sent more than {MAX_RESPONSE_BYTES >> 20} MiB. Ask it for less."
                )
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
