"""What a room shows its team, and the stream that keeps it in the directory."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

import structlog

from moothall.cancellation import backoff, race
from moothall.checkpoint.schema import check_input
from moothall.errors import MoothallError, NotFound
from moothall.sealed.identity import LISTING_CLAIM
from moothall.team.device import Device
from moothall.transport.client_pipes import RelayPipe
from moothall.transport.pipe import decode
from moothall.v1 import events_pb2 as ev
from moothall.v1.directory_pb2 import PublishListingRequest, PublishListingResponse
from moothall.v1.team_pb2 import Listing
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.types import HOST, RECENT_SECONDS, timestamp
from moothall_hostd.team.conflicts import Conflicts
from moothall_hostd.team.repository import Repository, read_repository
from moothall_hostd.workspace.host_paths import HostPaths

RENEW_SECONDS = 20
PAUSE_SECONDS = 1
"""Between two frames, to stay within the directory's two a second."""
MAX_BYTES = 8000
_ANSWER_SECONDS = 15
_FAREWELL_SECONDS = 2
_MAX_PATH = 512
_MAX_PRESENT = 30
_MAX_NEIGHBOURS = 64
_MAX_NEIGHBOUR_BYTES = 16 << 10
_REFUSALS = ("certificate_expired", "not_a_member", "room_taken", "too_many_listings")
_LISTING_EVENTS = ("run_", "approval_", "tool_finished", "presence_changed")
"""The events that can change a listing."""
_log = structlog.get_logger()


class Lister:
    """Keeps the room's listing in the directory up to date."""

    def __init__(
        self,
        room: LiveRoom,
        device: Device,
        paths: HostPaths,
        relay: Callable[[], str],
    ) -> None:
        self.conflicts = Conflicts()
        self.status = ev.ListingChanged(
            team=device.membership.team_name, private=room.state.options.private
        )
        self.was_listed = False
        """The directory has taken the listing, and has not refused it since."""
        self._room = room
        self._device = device
        self._paths = paths
        self._relay = relay
        self._changed = asyncio.Event()
        self._failures = 0
        self._brief_streams = 0
        """In a row. One that is answered once and then ends must not be reopened at full speed."""

    async def run(self) -> NoReturn:
        """Nothing that the directory does, or fails to do, stops the room."""
        with self._room.listening(self._notice):
            while True:
                try:
                    await self._publish()
                except MoothallError as error:
                    self._failed(error)
                    if error.reason in _REFUSALS:
                        await self._room.clock.sleep(RENEW_SECONDS)
                await asyncio.sleep(backoff(self._brief_streams))

    def _notice(self, events: Sequence[ev.Event]) -> None:
        if any((event.WhichOneof("body") or "").startswith(_LISTING_EVENTS) for event in events):
            self._changed.set()

    def _failed(self, error: MoothallError) -> None:
        self._failures += 1
        self._brief_streams += 1
        if error.reason in _REFUSALS:
            self.was_listed = False
        # A replica that stops is no news, since the listing outlives the stream.
        if self._failures > 1 or not self.was_listed:
            self._report(type(error)(error.message[:500], reason=error.reason[:64]))

    def _report(self, error: MoothallError | None) -> None:
        if (self.status.listed, self.status.error.reason) != (
            not error,
            error.reason if error else "",
        ):
            if error:
                _log.warning("the room is not listed", reason=error.reason)
            self.status = ev.ListingChanged(
                team=self.status.team, listed=not error, error=error.to_proto() if error else None
            )
            self._room.tell([ev.Event(only_for=[HOST], listing_changed=self.status)])

    async def _publish(self) -> NoReturn:
        clock, fingerprint = self._room.clock, self._device.membership.key.fingerprint
        redact = self._room.redactor.redact
        request = PublishListingRequest(
            keys=self._room.identity.keys,
            claim=self._room.identity.sign(LISTING_CLAIM, fingerprint.encode()),
        )
        async with self._device.stream("listings.publish") as pipe:
            try:
                while True:
                    self._changed.clear()
                    repository = await asyncio.to_thread(read_repository, self._paths, redact)
                    request.listing.CopyFrom(self._listing(repository))
                    self._hear(await _exchange(pipe, request), request.listing, repository)
                    if not request.claim:
                        self._brief_streams = 0
                    request.Clear()
                    await race(clock.sleep(RENEW_SECONDS), self._next_change())
            except asyncio.CancelledError:
                with suppress(MoothallError, TimeoutError):
                    async with asyncio.timeout(_FAREWELL_SECONDS):
                        await pipe.send(PublishListingRequest(withdraw=True).SerializeToString())
                        while True:
                            await pipe.receive()
                raise

    async def _next_change(self) -> None:
        await self._room.clock.sleep(PAUSE_SECONDS)
        await self._changed.wait()

    def _hear(self, answer: PublishListingResponse, ours: Listing, repository: Repository) -> None:
        self._failures, self.was_listed, now = 0, True, self._room.clock.now()
        self._report(None)
        neighbours = [
            each
            for each in answer.neighbours
            if ours.repository and each.repository == ours.repository and each.room != ours.room
        ]
        self.conflicts.learn(neighbours, repository.prefix, now)
        if not self._room.ended:
            self._room.commit(self.conflicts.news(self._room.state.changes.files, now))

    def _listing(self, repository: Repository) -> Listing:
        room, state, redact = self._room, self._room.state, self._room.redactor.redact
        present = {
            each.teammate.name
            for each in state.people.members.values()
            if each.member_id in room.here
        }
        listing = Listing(
            room=self._room.identity.room,
            relay=self._relay(),
            workspace=redact(self._paths.workspace.name)[:256],
            repository=redact(repository.name)[:512],
            branch=redact(repository.branch)[:256],
            status=_status(state),
            present=sorted(present - {""})[:_MAX_PRESENT],
            knock=room.state.options.team_viewers == "ask",
        )
        space = MAX_BYTES - listing.ByteSize()
        for path, at in reversed(state.changes.files.items()):
            change = Listing.Change(path=redact(repository.prefix + path), at=timestamp(at))
            if at > room.clock.now() - RECENT_SECONDS and len(change.path) <= _MAX_PATH:
                if (space := space - change.ByteSize() - 3) < 0:
                    break
                listing.changes.append(change)
        return listing


def _status(state: RoomState) -> str:
    runs = [thread.run for thread in state.threads if thread.run]
    if any(run.waits_for_host for run in runs):
        return "waiting"
    return "working" if runs else "idle"


async def _exchange(pipe: RelayPipe, request: PublishListingRequest) -> PublishListingResponse:
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            await pipe.send(request.SerializeToString())
            answer = decode(PublishListingResponse, await pipe.receive())
    except TimeoutError:
        raise NotFound("The directory has gone silent.", reason="silent") from None
    # Before the check, whose cost would otherwise be the directory's to choose.
    answer = PublishListingResponse(
        neighbours=[
            each
            for each in answer.neighbours[:_MAX_NEIGHBOURS]
            if each.ByteSize() <= _MAX_NEIGHBOUR_BYTES
        ]
    )
    answer.DiscardUnknownFields()
    check_input(answer)
    return answer
