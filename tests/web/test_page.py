"""How the relay serves the browser client."""

import re

import httpx
import pytest

from moothall_relay import page

AS_A_BROWSER = {"accept": "text/html"}


@pytest.fixture
async def client(start_relay):
    async with httpx.AsyncClient(base_url=(await start_relay()).url) as client:
        yield client


@pytest.mark.needs("npm")
async def test_the_page_has_a_strict_policy_and_names_only_its_own_files(client):
    served = await client.get("/r/room", headers=AS_A_BROWSER)
    policy = dict(x.split(" ", 1) for x in served.headers["content-security-policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == policy["base-uri"] == "'none'"
    assert {v for k, v in policy.items() if k.endswith("-src")} == {"'none'", "'self'"}
    assert served.headers["referrer-policy"] == "no-referrer"

    names = re.findall(r'(?:src|href)="(.*?)"', served.text)
    assert sorted(names) == ["assets/app.css", "assets/app.js", "assets/icon.svg"]
    for name in names:
        packed = await client.get(f"/r/{name}")
        plain = await client.get(f"/r/{name}", headers={"accept-encoding": "identity"})
        again = await client.get(f"/r/{name}", headers={"if-none-match": packed.headers["etag"]})
        assert packed.headers["content-encoding"] == "gzip"
        assert packed.content == plain.content != b""
        assert again.status_code == 304


async def test_nothing_but_the_bundle_is_served(client):
    for name in ("page.py", "..%2Fpage.py", "%2E%2E", "%00"):
        assert (await client.get(f"/r/assets/{name}")).status_code == 404


async def test_without_the_bundle_a_link_says_how_to_join(client, monkeypatch, tmp_path):
    monkeypatch.setattr(page, "BUNDLE", tmp_path / "absent")
    assert "moothall join" in (await client.get("/r/room", headers=AS_A_BROWSER)).text
