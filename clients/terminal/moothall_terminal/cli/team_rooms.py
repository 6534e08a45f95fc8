"""`moothall rooms` and `moothall join @NAME`: list a team's rooms, and join one."""

import shutil
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from moothall.cli.text import visible, write_line
from moothall.client import enter
from moothall.errors import MoothallError, NotFound
from moothall.state.home import SOCKET_NAME, answers, moothall_home
from moothall.team.device import Device
from moothall.team.membership import Membership
from moothall.transport.envelope import to_json
from moothall.v1.team_pb2 import Listing
from moothall_terminal.cli.teams import this_device
from moothall_terminal.session import frontends
from moothall_terminal.session.display import Display
from moothall_terminal.view import listings
from moothall_terminal.view.tables import aligned, clipped

_CELL = 44


async def show(*, json: bool, plain: bool) -> None:
    if not json and frontends.wants_app(plain):
        await _browse(Device(Membership.load(moothall_home())))
        return
    found = listings.ordered(await (await this_device()).listings())
    if json:
        for listing in found:
            write_line(to_json(listing))
    elif found:
        _print_table(found)
    else:
        print(listings.NONE_OPEN, file=sys.stderr)


def _print_table(found: Sequence[Listing]) -> None:
    def cells(each: Listing) -> list[str]:
        theirs = (listings.place(each), each.branch, each.status)
        return [listings.handle(each), *(clipped(visible(x), _CELL) or "-" for x in theirs)]

    heading, *lines = aligned([("ROOM", *listings.HEADINGS[1:4]), *map(cells, found)])
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    print(heading)
    for line, listing in zip(lines, found, strict=True):
        print(clipped(line, columns))
        changed = [each.path for each in listing.changes]
        for label, words in (("present", listing.present), ("changed", changed)):
            if words:
                print(clipped(f"  {label}: {visible(', '.join(words))}", columns))
        if warning := listings.loopback_warning(listing):
            print(f"  ! {warning}")
    sys.stdout.flush()


async def _browse(device: Device) -> None:
    from moothall_terminal.ui.lobby.room_list import RoomList
    from moothall_terminal.ui.lobby.screen import Lobby

    def is_ours(listing: Listing) -> bool:
        return answers(device.membership.home / "rooms" / listing.room / SOCKET_NAME)

    room_list = RoomList(device.membership.team_name, is_ours)
    while listing := await Lobby(device, room_list).choose():
        try:
            if is_ours(listing):
                await frontends.attach_to(listing.room, Display())
            else:
                await _enter(listing, device, None, Display())
            return
        except MoothallError as error:
            room_list.problem = f"{listings.handle(listing)}: {error.message}"


async def join(wanted: str, serve: Path | None, display: Display) -> None:
    device = await this_device()
    await _enter(await listings.find(device, wanted), device, serve, display)


async def _enter(listing: Listing, device: Device, serve: Path | None, display: Display) -> None:
    try:
        await frontends.visit_as_guest(partial(enter, listing, device), serve, display)
    except NotFound as error:
        if error.reason not in ("unreachable", "no_room"):
            raise
        advice = listings.loopback_warning(listing) or f"Ask {listing.owner} whether it is open."
        raise NotFound(
            f"The room does not answer at {listing.relay}. {advice}", reason=error.reason
        ) from None
