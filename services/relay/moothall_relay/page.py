"""What a link shows: the browser client, or a plain page if it was not built in."""

import gzip
import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import quote

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import BaseRoute

BUNDLE = Path(__file__).with_name("web")
_PLAIN_PAGE = (
    "This is a link to a Moothall room. To join, run this with the whole link:\n\n"
    "    moothall join 'LINK'\n"
)
_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types dompurify",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    # Names carry no hash, so that any node can answer in the middle of an upgrade.
    "cache-control": "no-cache",
    "vary": "accept, accept-encoding",
}


@dataclass(frozen=True)
class _File:
    media_type: str
    body: bytes
    packed: bytes
    tag: str

    def response(self, request: Request) -> Response:
        headers = _HEADERS | {"etag": self.tag}
        if self.tag in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        if "gzip" not in request.headers.get("accept-encoding", ""):
            return Response(self.body, headers=headers, media_type=self.media_type)
        headers["content-encoding"] = "gzip"
        return Response(self.packed, headers=headers, media_type=self.media_type)


@cache
def _read(bundle: Path) -> dict[str, _File]:
    files = {}
    for path in bundle.glob("*"):
        if media_type := _TYPES.get(path.suffix):
            body = path.read_bytes()
            tag = f'W/"{hashlib.sha256(body).hexdigest()[:32]}"'
            files[path.name] = _File(media_type, body, gzip.compress(body, 6), tag)
    return files


def page_routes() -> list[BaseRoute]:
    """All under /r/ and named relatively, so that the page works behind any path prefix."""
    pages = APIRouter(prefix="/r")

    @pages.get("/assets/{name}")
    async def asset(name: str, request: Request) -> Response:
        if file := _read(BUNDLE).get(name):
            return file.response(request)
        return PlainTextResponse("There is no such file.\n", 404, _HEADERS)

    @pages.get("/{room}")
    async def page(request: Request) -> Response:
        index = _read(BUNDLE).get("index.html")
        if index and "text/html" in request.headers.get("accept", ""):
            return index.response(request)
        return PlainTextResponse(_PLAIN_PAGE, headers=_HEADERS)

    @pages.get("/{room}/")
    async def without_slash(room: str) -> Response:
        return RedirectResponse(f"../{quote(room, safe='')}")

    return pages.routes
