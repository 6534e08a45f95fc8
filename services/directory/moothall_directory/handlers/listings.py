"""Listing a room, and finding a team's."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from sqlalchemy import Connection

from moothall.cancellation import CancelScope
from moothall.checkpoint.caller import Caller
from moothall.checkpoint.rate_limits import Bucket
from moothall.checkpoint.schema import check_input
from moothall.checkpoint.tokens import revoked
from moothall.errors import Denied, MoothallError, Restricted, Unauthenticated, invalid_fields
from moothall.sealed.identity import LISTING_CLAIM, is_signed, room_id
from moothall.team.directory import DIRECTORY
from moothall.transport.pipe import Pipe, decode
from moothall.v1 import directory_pb2 as rpc
from moothall.v1.error_pb2 import FieldError
from moothall.v1.team_pb2 import Listing
from moothall_directory.handlers.base import Handlers
from moothall_directory.roles import Actor
from moothall_directory.storage import device_store, team_store
from moothall_directory.storage.listing_store import (
    EVERYONE,
    LISTING_SECONDS,
    MAX_LISTINGS,
    changing,
    listed_by,
    owned_by,
)

MAX_LISTING_BYTES = 8192
FRAMES_PER_SECOND = 2
FRAMES_PER_MINUTE = MAX_LISTINGS * FRAMES_PER_SECOND * 60
"""For each member, so that opening more connections does not raise the limit."""
MAX_NEIGHBOURS = 64
PAGE_ROOMS = 200
PAGE_CHARACTERS = 120_000
"""Counted as stored. JSON can take six times a listing's bytes, so a page stays under 600 KB."""
_FILED_PATHS = 128
"""How many of a room's latest paths are indexed. Older ones are shown, but do not rank it."""
_TOKENS_PER_QUERY = 1000


@dataclass(frozen=True)
class _StoredListing:
    device: str
    listing: Listing

    @classmethod
    def read(cls, record: str) -> "_StoredListing":
        device, encoded = record.split()
        return cls(device, Listing.FromString(base64.b64decode(encoded)))

    def record(self) -> str:
        return f"{self.device} {base64.b64encode(self.listing.SerializeToString()).decode()}"


@dataclass
class Listings(Handlers):
    """Handles the `listings.*` operations."""

    streams: dict[CancelScope, tuple[Actor, str]] = field(default_factory=dict)
    """The streams that are open on this replica, each with its device and its token's id."""

    async def list_listings(
        self, caller: Caller, request: rpc.ListListingsRequest
    ) -> rpc.ListListingsResponse:
        actor = Actor.named(caller.id)
        teams = await self.sql.read(_teams_to_list, actor, request.team or actor.team)
        label = owned_by(request.owner) if request.owner else EVERYONE
        last_team, _, last_key = request.after.partition("/")
        page, rooms, characters = rpc.ListListingsResponse(), PAGE_ROOMS, PAGE_CHARACTERS
        for team in (each for each in teams if each >= last_team):
            after = last_key if team == last_team else ""
            records = await self.listings.find(
                team, [label], after=after, rooms=rooms, characters=characters
            )
            page.listings.extend(await self._of_members(team, records))
            rooms, characters = rooms - len(records), characters - sum(map(len, records))
            if rooms <= 0 or characters <= 0:
                last = _StoredListing.read(records[-1]).listing
                page.next = f"{team}/{owned_by(last.owner)}{last.room}"
                break
        return page

    async def publish_listing(
        self, caller: Caller, request: rpc.PublishListingRequest, pipe: Pipe
    ) -> None:
        """A stream that drops leaves its listing, so that a replica's death hides no room."""
        actor, token_id = Actor.named(caller.id), self.tokens.open(caller.origin.token).token_id
        room = _claimed_room(request, actor)
        frames = Bucket(FRAMES_PER_SECOND, FRAMES_PER_SECOND)
        self.streams[caller.scope] = actor, token_id
        try:
            while not request.withdraw:
                await self._count_frame(actor, frames)
                listing = _checked(request.listing, room, self.clock.now())
                listing.owner = await self.sql.read(_name_of, actor, token_id)
                response = rpc.PublishListingResponse(neighbours=await self._store(actor, listing))
                if (following := await self._exchange(caller, pipe, response)) is None:
                    return
                request = following
            await self.listings.drop(actor.team, owned_by(actor.account) + room)
            await pipe.send(rpc.PublishListingResponse().SerializeToString())
        finally:
            del self.streams[caller.scope]

    async def end_lapsed_streams(self) -> None:
        """A login may have been ended on any replica, and only the database knows."""
        streams = list(self.streams.items())
        for start in range(0, len(streams), _TOKENS_PER_QUERY):
            some = dict(streams[start : start + _TOKENS_PER_QUERY])
            for scope, why in await self.sql.read(_lapsed, some):
                scope.cancel(why)

    async def _count_frame(self, actor: Actor, frames: Bucket) -> None:
        theirs = f"frames:{actor.account}/{actor.team}"
        if not (
            frames.take(1, self.clock.now())
            and await self.rate_limits.allow(theirs, FRAMES_PER_MINUTE)
        ):
            raise Restricted(
                f"That is over {FRAMES_PER_SECOND} listings a second. Send one every 20 s.",
                reason="too_fast",
            )

    async def _store(self, actor: Actor, listing: Listing) -> list[Listing]:
        """Returns the listings of the same repository, first those that change the same paths."""
        repository, record = listing.repository, _StoredListing(actor.device, listing).record()
        paths = dict.fromkeys(change.path for change in listing.changes[:_FILED_PATHS])
        near = [changing(repository, path) for path in [*paths, ""]] if repository else []
        labels = [owned_by(actor.account), listed_by(actor.device), *(near if paths else [])]
        await self.listings.put(actor.team, listing.room, record, labels)
        if not near:
            return []
        most = MAX_NEIGHBOURS + 1
        records = await self.listings.find(
            actor.team, near, rooms=most, characters=most * 2 * MAX_LISTING_BYTES
        )
        found = await self._of_members(actor.team, [each for each in records if each != record])
        return [each for each in found if each.room != listing.room][:MAX_NEIGHBOURS]

    async def _exchange(
        self, caller: Caller, pipe: Pipe, response: rpc.PublishListingResponse
    ) -> rpc.PublishListingRequest | None:
        """The checkpoint sees only a stream's first frame, so the rest are checked here."""
        silent = Restricted(
            "The listing was not renewed for a minute. Connect again.", reason="silent"
        )
        timer = self.clock.call_later(LISTING_SECONDS, lambda: caller.scope.cancel(silent))
        try:
            await pipe.send(response.SerializeToString())
            frame = await pipe.receive()
        finally:
            timer.cancel()
        if frame is None:
            return None
        DIRECTORY["listings.publish"].check_size(len(frame))
        request = decode(rpc.PublishListingRequest, frame)
        check_input(request)
        return request

    async def _of_members(self, team: str, records: Sequence[str]) -> list[Listing]:
        """The store may lag behind a removal: Redis was away, or a frame was on its way."""
        if not (stored := [_StoredListing.read(record) for record in records]):
            return []
        devices = {each.device for each in stored}
        holders = await self.sql.read(device_store.holders, team, devices)
        return [
            each.listing
            for each in stored
            if holders.get(each.device) == each.listing.owner.lower()
        ]


def _teams_to_list(db: Connection, actor: Actor, team: str) -> list[str]:
    if not team:
        return team_store.teams_of(db, actor.account)
    team_store.check_member(db, team, actor)
    return [team]


def _claimed_room(first: rpc.PublishListingRequest, actor: Actor) -> str:
    key = first.keys.signing_key
    if not is_signed(key, LISTING_CLAIM, actor.device.encode(), first.claim):
        raise _unclaimed()
    return room_id(key)


def _unclaimed() -> Denied:
    return Denied(
        "A stream lists one room. Start it with that room's signature of the device's fingerprint.",
        reason="bad_claim",
    )


def _checked(listing: Listing, room: str, now: float) -> Listing:
    if listing.room != room:
        raise _unclaimed()
    listing.ClearField("owner")
    if listing.ByteSize() > MAX_LISTING_BYTES:
        raise Restricted(
            f"A listing holds at most {MAX_LISTING_BYTES:,} bytes. Leave out its oldest changes.",
            reason="too_large",
        )
    for change in listing.changes:
        # JSON cannot spell such a time, so it would spoil the page for the whole team.
        if change.at.seconds < 0 or not 0 <= change.at.nanos < 10**9:
            raise invalid_fields([FieldError(field="listing.changes.at", message="is not a time")])
        if change.at.seconds > now:
            change.at.FromDatetime(datetime.fromtimestamp(now, UTC))
    return listing


def _name_of(db: Connection, actor: Actor, token_id: str) -> str:
    """The name in the device's certificate, for as long as its login holds."""
    if not device_store.logged_in(db, [token_id]):
        raise _why_lapsed(db, actor)
    return team_store.check_member(db, actor.team, actor).name


def _lapsed(
    db: Connection, streams: dict[CancelScope, tuple[Actor, str]]
) -> list[tuple[CancelScope, MoothallError]]:
    holding = device_store.logged_in(db, {token_id for _, token_id in streams.values()})
    return [
        (scope, _why_lapsed(db, actor))
        for scope, (actor, token_id) in streams.items()
        if token_id not in holding
    ]


def _why_lapsed(db: Connection, actor: Actor) -> Unauthenticated:
    if device_store.holders(db, actor.team, [actor.device]):
        return revoked()
    return device_store.not_a_member()
