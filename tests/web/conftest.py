import pytest

from support.clients.browser import DESKTOP, PHONE, chromium


@pytest.fixture
async def browser():
    """Every test that uses it also checks the policy, and that nothing foreign is asked for."""
    async with chromium() as browser:
        yield browser
        assert browser.faults == []


@pytest.fixture
def admit(browser):
    """A guest in a browser, who has knocked and been let in. Their member id is `id`."""

    async def admit(room, name="ada", role="", device=DESKTOP, link=None, **options):
        tab = await browser.open(link or room.link, device, **options)
        await tab.knock(name)
        knock = await room.host.next("join.requested")
        seat = await room.host.call(
            "join.decide", request_id=knock.request_id, allow=True, role=role
        )
        tab.id = seat.member_id
        await tab.inside()
        return tab

    return admit


@pytest.fixture
def pair(browser):
    """The host's phone."""

    async def pair(room, hours=0, **options):
        link = (await room.host.call("device.pair", hours=hours)).link
        phone = await browser.open(link, PHONE, **options)
        await phone.knock("phone")
        await phone.inside()
        return phone

    return pair
