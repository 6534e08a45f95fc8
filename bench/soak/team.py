"""The directory's load: a team that gains members and devices, and a listing that counts up."""

import asyncio
import itertools
from pathlib import Path

from bench.soak.crowd import Crowd
from moothall.sealed.identity import LISTING_CLAIM, RoomIdentity
from moothall.team.device import Device, enrol
from moothall.team.directory import Directory
from moothall.team.keys import Key
from moothall.transport.pipe import decode
from moothall.v1.directory_pb2 import PublishListingRequest, PublishListingResponse
from moothall.v1.team_pb2 import Listing

_OWNER, _SECRET = "owner", "correct horse"
_WRITER, _LISTER = "the directory's writer", "the directory's lister"
_DEVICES = 8


class Team:
    id: str
    _owner: Device

    def __init__(self, crowd: Crowd, url: str) -> None:
        self._crowd = crowd
        self._record = crowd.record.directory
        self._url = url
        self._call = Directory(url).call
        self._listed = 0
        crowd.expect(_WRITER, _LISTER)

    async def found(self, home: Path, bootstrap_secret: str) -> None:
        token = await self._register(_OWNER, bootstrap_secret)
        self.id = (await self._call("teams.create", token, name="soak")).team.team
        self._owner = Device(await enrol(home, self._url, token, self.id))

    async def invite(self) -> str:
        return str((await self._owner.call("teams.invite", team=self.id)).invite)

    async def grow(self) -> None:
        numbers, dice = itertools.count(), self._crowd.dice(_WRITER)
        while self._crowd.is_busy:
            with self._crowd.attempt(_WRITER):
                name, invite = f"member{next(numbers)}", await self.invite()
                await self._written(dice.random())
                token = await self._register(name, invite)
                self._record.present.add(name)
                for _ in range(_DEVICES):
                    await self._written(dice.random())
                    key = Key()
                    await self._call("devices.enrol", token, team=self.id, key=key.public)
                    if dice.random() < 0.25:
                        self._record.present.add(key.fingerprint)
                        continue
                    await self._written(dice.random())
                    await self._call("devices.remove", token, team=self.id, device=key.fingerprint)
                    self._record.absent.add(key.fingerprint)
                await self._written(0)
            await asyncio.sleep(1)

    async def publish(self) -> None:
        room, numbers = RoomIdentity(), itertools.count(1)
        claim = room.sign(LISTING_CLAIM, self._owner.membership.key.fingerprint.encode())
        while self._crowd.is_busy:
            with self._crowd.attempt(_LISTER):
                # Before the next write, which would hide that a kill had lost the last.
                await self._read_back()
                request = PublishListingRequest(keys=room.keys, claim=claim)
                async with self._owner.stream("listings.publish") as pipe:
                    while self._crowd.is_busy:
                        number = next(numbers)
                        request.listing.CopyFrom(Listing(room=room.room, branch=str(number)))
                        await pipe.send(request.SerializeToString())
                        decode(PublishListingResponse, await pipe.receive())
                        request.Clear()
                        self._listed = number
                        self._crowd.served(_LISTER)
                        await asyncio.sleep(1)
                        await self._read_back()
            await asyncio.sleep(1)

    async def take_stock(self) -> None:
        members = (await self._owner.roster()).members
        self._record.roster = [x for each in members for x in (each.name, *each.devices)]
        for listing in await self._owner.listings():
            if room := self._crowd.record.rooms.get(listing.owner):
                room.listed = True

    async def _register(self, name: str, invite: str) -> str:
        made = await self._call("accounts.register", name=name, secret=_SECRET, invite=invite)
        return str(made.token)

    async def _written(self, pause: float) -> None:
        self._record.writes += 1
        self._crowd.served(_WRITER)
        await asyncio.sleep(pause)

    async def _read_back(self) -> None:
        if self._listed:
            found = await self._owner.listings(_OWNER)
            self._record.listing_reads.append(
                (self._listed, int(found[0].branch) if found else None)
            )
