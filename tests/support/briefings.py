"""Rooms that ask each other, in a team whose directory lists and signs what a test tells it to."""

from starlette.responses import JSONResponse

from moothall.link import Link
from moothall.team.trust import Channel
from moothall.transport.envelope import to_json
from moothall.v1.directory_pb2 import ListListingsResponse
from moothall.v1.room_pb2 import RequestBriefingRequest, RequestBriefingResponse
from support.rooms import OpenRoom, Relay, raw_call
from support.servers.hostile_directory import RogueDirectory


class Colleagues(RogueDirectory):
    def __init__(self, stack, folder, clock):
        super().__init__(clock)
        self.stack, self.folder, self.listings = stack, folder, []

    async def start(self):
        self.relay = await Relay().start()
        self.stack.push_async_callback(self.relay.stop)
        return await super().start(self.stack)

    def person(self, name):
        """A new device each time."""
        return self.device(name, self.folder / f"home-{len(self.members)}")

    async def room(self, name, **options):
        mine = self.person(name).membership
        workspace = self.folder / f"work-{len(self.members)}" / "app"
        workspace.mkdir(parents=True)
        room = OpenRoom(self.stack, mine.home, workspace, self.clock)
        await room.open(relay=self.relay.url, membership=mine, **options)
        if not options.get("private"):
            await room.host.next("listing.changed", listed=True)
            room.listing = next(x.listing for x in self.heard if x.listing.room == room.ready.room)
            room.listing.owner = name
            self.listings.append(room.listing)
        return room

    async def _answer(self, request):
        if (await request.json())["op"] != "listings.list":
            return await super()._answer(request)
        return JSONResponse({"output": to_json(ListListingsResponse(listings=self.listings))})


async def question(room, device, text="What have you learned?", line=None):
    """Ask with no room of one's own, and give the briefing."""
    line, link = line or await room.line(), Link.parse(room.link)
    proof = device.prove("briefing.request", Channel(link.room, link.relay, line.handshake))
    request = RequestBriefingRequest(question=text, proof=proof)
    output = await raw_call(line, "briefing.request", request)
    return RequestBriefingResponse.FromString(output).briefing


async def decide(room, allow=True, by=None):
    """Answer the next card, and give it."""
    card = await room.host.next("briefing.requested", held=True)
    await (by or room.host).call("briefing.decide", request_id=card.request_id, allow=allow)
    return card


async def ask(room, name, /, of=None, **fields):
    """The `briefing.received` that follows. The host of the room `of` says yes."""
    fields = {"question": "What have you learned?"} | fields
    asked = await room.host.call("briefing.ask", name=name, **fields)
    if of:
        await decide(of)
    return await room.host.next("briefing.received", briefing_id=asked.briefing_id)
