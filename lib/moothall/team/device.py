"""A device in a team: enrols, logs in, renews its certificate, and proves who it is."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from moothall.checkpoint.tokens import DAY
from moothall.clock import SYSTEM_CLOCK, Clock
from moothall.errors import Denied, Restricted, Unauthenticated
from moothall.team.directory import Directory
from moothall.team.keys import Key, fingerprint
from moothall.team.membership import Membership
from moothall.team.trust import Channel, read_certificate, read_roster
from moothall.transport.client_pipes import RelayPipe
from moothall.transport.dial import open_stream
from moothall.v1.team_pb2 import DeviceLogin, Listing, Proof, Roster, Signed, Statement

RENEW_SECONDS = 20 * DAY
"""With less left than this, a certificate is renewed. So a device can be off for this long."""
MAX_PAGES = 1000
"""Enough pages for all of the largest team's listings."""
MAX_PAGES_OF_ONE = 6
"""Enough for a member's five listings, however small the pages."""


def _check_own(team_key: bytes, key: Key, certificate: Signed, now: float) -> None:
    if read_certificate(team_key, certificate, now).device_key != key.public:
        raise Denied("The directory sent a certificate for another key.", reason="bad_answer")


async def enrol(
    home: Path, url: str, token: str, team: str, invite: str = "", clock: Clock = SYSTEM_CLOCK
) -> Membership:
    """Join the team if the account has yet to, make this device's key, and keep the result.

    `team` is the fingerprint from the link, which the directory's word cannot replace. The
    account's `token` is used for this and nothing else.
    """
    directory, key = Directory(url), Key()
    # A wrong clock is worth knowing of before an invite is spent.
    await directory.challenge(clock)
    joined = (await directory.call("teams.join", token, team=team, invite=invite)).team
    if fingerprint(joined.key) != team:
        raise Denied("The directory shows a key that is not the link's team's.", reason="tampered")
    enrolled = await directory.call("devices.enrol", token, team=team, key=key.public)
    _check_own(joined.key, key, enrolled.certificate, clock.now())
    membership = Membership(home, url, joined.name, joined.key, key, enrolled.certificate)
    membership.save()
    return membership


class Device:
    """This machine as a member of a team, and its client of the directory."""

    def __init__(self, membership: Membership, clock: Clock = SYSTEM_CLOCK) -> None:
        self.membership = membership
        self._directory = Directory(membership.directory)
        self._clock = clock
        self._token = ""
        self._logging_in = asyncio.Lock()

    async def call(self, op: str, /, **fields: Any) -> Any:
        token = await self._logged_in()
        try:
            return await self._directory.call(op, token, **fields)
        except Unauthenticated:
            # It ran out, or the directory lost it. If the device is out, logging in says so.
            if self._token == token:
                self._token = ""
        return await self._directory.call(op, await self._logged_in(), **fields)

    @asynccontextmanager
    async def stream(self, op: str) -> AsyncIterator[RelayPipe]:
        try:
            async with open_stream(self._directory.server, op, await self._logged_in()) as pipe:
                yield pipe
        except Unauthenticated:
            self._token = ""
            raise

    async def roster(self) -> Roster:
        answer = await self.call("teams.roster", team=self.membership.team)
        return read_roster(self.membership.team_key, answer.roster, self._clock.now())

    async def listings(self, owner: str = "") -> list[Listing]:
        found: list[Listing] = []
        after = ""
        for _ in range(MAX_PAGES_OF_ONE if owner else MAX_PAGES):
            page = await self.call("listings.list", owner=owner, after=after)
            found += page.listings
            if not (after := page.next):
                return found
        raise Restricted(
            "The directory lists more rooms than there can be. Tell whoever runs it.",
            reason="too_large",
        )

    async def renew_if_due(self) -> None:
        mine = self.membership
        if mine.certified.expires_at.ToSeconds() - self._clock.now() > RENEW_SECONDS:
            return
        certificate = (await self.call("devices.renew")).certificate
        _check_own(mine.team_key, mine.key, certificate, self._clock.now())
        mine.certificate = certificate
        # The user may have left, or joined another team, since this process read the file.
        saved = Membership.find(mine.home)
        if saved and saved.key.public == mine.key.public:
            mine.save()

    def prove(self, purpose: str, channel: Channel) -> Proof:
        statement = Statement(
            purpose=purpose,
            room=channel.room,
            relay=channel.relay,
            handshake=channel.handshake,
            at=datetime.fromtimestamp(self._clock.now(), UTC),
            nonce=secrets.token_bytes(16),
        )
        mine = self.membership
        return Proof(certificate=mine.certificate, statement=mine.key.sign(statement))

    async def _logged_in(self) -> str:
        async with self._logging_in:
            if not self._token:
                mine, challenge = self.membership, await self._directory.challenge(self._clock)
                login = mine.key.sign(DeviceLogin(challenge=challenge))
                self._token = (
                    await self._directory.call(
                        "devices.connect", certificate=mine.certificate, login=login
                    )
                ).token
            return self._token
