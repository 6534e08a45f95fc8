"""Links, invites, passes and addresses."""

import base64
from contextlib import suppress

import httpx
from websockets.exceptions import InvalidURI
from websockets.uri import parse_uri

from bench.fuzz.check import Check, check_growth, encoded, joined, text_of
from bench.fuzz.stand import IDENTITY, NOW
from moothall.address import Address
from moothall.errors import Invalid, Unauthenticated
from moothall.link import Link, relay_url
from moothall.passes import Pass
from moothall.sealed.identity import PASS
from moothall.team.link import TeamLink
from moothall.v1.task_pb2 import KIND_AGENT, KIND_IMPORT

_ROOM, _CODE = IDENTITY.room, IDENTITY.invite_code(1)
_URLS = (
    "https://relay.example.com",
    "HTTP://127.0.0.1:8080/a/b/",
    "http://[::1]:80",
    "http://é.fr",
)
_PASSES = [Pass.issue(IDENTITY, "p1", kind, int(NOW) + 60) for kind in (KIND_AGENT, KIND_IMPORT)]
_UNSIGNED = _PASSES[0].token[:-80] + "A" * 80
_EXPIRED = Pass.issue(IDENTITY, "p2", KIND_AGENT, int(NOW))


def link(data: bytes) -> None:
    """It reads back as itself, and as one kind only. Its secret stays out of what is dialled."""
    text, found = text_of(data), list[Link | TeamLink]()
    for parse in (Link.parse, TeamLink.parse):
        with suppress(Invalid):
            found.append(parse(text))
    assert len(found) < 2
    for each in found:
        assert each.parse(str(each)) == each
        assert str(each).isprintable()
        assert "#" not in (each.relay if isinstance(each, Link) else each.directory)


def relay_address(data: bytes) -> None:
    """Links can be made of it, and both libraries that dial it reach for one host and port."""
    try:
        url = relay_url(text_of(data))
    except Invalid:
        return
    assert relay_url(url) == url
    for made in (Link(url, _ROOM, _CODE), TeamLink(url, _ROOM, _CODE), TeamLink(url, _ROOM)):
        assert made.parse(str(made)) == made
    try:
        by_http, by_websocket = httpx.URL(url), parse_uri("ws" + url.removeprefix("http"))
    except (httpx.InvalidURL, InvalidURI, ValueError):
        return  # `dial` reports these as an address that does not answer.
    assert (by_http.port or {"http": 80, "https": 443}[by_http.scheme]) == by_websocket.port
    if url.isascii():
        assert by_http.raw_host.decode().lower() == by_websocket.host.lower()


def listening_address(data: bytes) -> None:
    """It reads back as itself, and no part of the text is silently dropped."""
    text = text_of(data)
    try:
        address = Address.parse(text, "--http")
    except Invalid:
        return
    assert Address.parse(str(address), "--http") == address
    assert str(address).isprintable()
    host, _, port = text.strip().rpartition(":")
    assert (host.strip("[]").lower(), int(port)) == (address.host.lower(), address.port)


def forged_pass(data: bytes) -> None:
    with suppress(Unauthenticated):
        assert Pass.read(text_of(data), NOW) in _PASSES


def self_made_pass(data: bytes) -> None:
    """Anyone can sign a pass to a room of their own, with anything in it."""
    body = IDENTITY.keys.signing_key + data
    token = base64.urlsafe_b64encode(body + IDENTITY.sign(PASS, body)).decode().rstrip("=")
    with suppress(Unauthenticated):
        held = Pass.read(f"mhp1.{token}", NOW)
        assert (held.room, len(data)) == (_ROOM, 25)
        assert held.role == {KIND_AGENT: "agent", KIND_IMPORT: "importer"}[data[16]]  # type: ignore[index]
        assert NOW < held.expires_at == int.from_bytes(data[17:]) < 2**38


def growth(data: bytes) -> None:
    def read(text: str) -> None:
        for parse in (Link.parse, TeamLink.parse, relay_url, lambda it: Address.parse(it, "")):
            with suppress(Invalid):
                parse(text)

    check_growth(read, data)


CHECKS = [
    Check(link, encoded(f"<{url}/{k}/{_ROOM}#{_CODE}>." for url in _URLS for k in "rt")),
    Check(relay_address, encoded(_URLS)),
    Check(listening_address, encoded(["127.0.0.1:8080", " [::1]:0 ", "Relay.example:65535"])),
    Check(forged_pass, encoded([*(each.token for each in (*_PASSES, _EXPIRED)), _UNSIGNED])),
    Check(self_made_pass, [bytes(16) + b"\1" + (int(NOW) + n).to_bytes(8) for n in (0, 1)]),
    Check(growth, [joined("http://a", "/t/a", "", "/", f"/r/{_ROOM}#{_CODE}")]),
]
WORDS = encoded(
    ["/r/", "/t/", "://", "::", "%25", "xn--", "[v1.a]", _ROOM, *"#@[]\\=+/?\u212a\uff0f"]
)
