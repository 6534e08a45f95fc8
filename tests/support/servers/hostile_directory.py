"""A directory that holds a team's key, as any does, and signs whatever it likes with it."""

from contextlib import suppress
from datetime import UTC, datetime

from prometheus_client import CollectorRegistry
from starlette.responses import JSONResponse
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocketDisconnect

from moothall.clock import SYSTEM_CLOCK
from moothall.server.http_server import serve_http
from moothall.team.device import Device
from moothall.team.keys import Key
from moothall.team.membership import Membership
from moothall.team.trust import CERTIFICATE_SECONDS
from moothall.transport.envelope import to_json
from moothall.v1 import directory_pb2 as rpc
from moothall.v1.team_pb2 import Certificate, Roster
from support.rooms import LOOPBACK


class RogueDirectory:
    def __init__(self, clock):
        self.key, self.clock = Key(), clock
        self.members, self.neighbours, self.heard = [], [], []
        self.frozen_roster = None
        self.rosters_read = 0
        self.hangs_up = False
        self.answers = {}
        """By operation: the envelope to send in place of the usual one."""

    async def start(self, stack):
        routes = [
            Route("/io", self._answer, methods=["POST"]),
            WebSocketRoute("/ws/listings.publish", self._take_listings),
        ]
        serving = serve_http(
            LOOPBACK, routes, CollectorRegistry(), None, lambda: True, SYSTEM_CLOCK
        )
        self.http = await stack.enter_async_context(serving)
        return self

    def device(self, name, home, seconds=CERTIFICATE_SECONDS):
        """One with a certificate and a place on the roster, under any name."""
        key = Key()
        certificate = Certificate(
            team=self.key.fingerprint,
            name=name,
            device_key=key.public,
            expires_at=self._in(seconds),
        )
        self.members.append(Roster.Member(name=name, devices=[key.fingerprint]))
        home.mkdir(mode=0o700, exist_ok=True)
        url, signed = f"http://{self.http}", self.key.sign(certificate)
        return Device(Membership(home, url, "core", self.key.public, key, signed), self.clock)

    def roster(self, key=None):
        roster = Roster(team=self.key.fingerprint, issued_at=self._in(0), members=self.members)
        return (key or self.key).sign(roster)

    @property
    def listing(self):
        return self.heard[-1].listing

    def _in(self, seconds):
        return datetime.fromtimestamp(self.clock.now() + seconds, UTC)

    async def _answer(self, request):
        op = (await request.json())["op"]
        if op in self.answers:
            return JSONResponse(self.answers[op])
        match op:
            case "directory.describe":
                # gRPC gets no answer there, so the stream comes by WebSocket.
                answer = rpc.DescribeDirectoryResponse(grpc_port=self.http.port)
            case "devices.challenge":
                answer = rpc.GetChallengeResponse(challenge="anything", now=self._in(0))
            case "devices.connect":
                answer = rpc.ConnectDeviceResponse(token="anything")
            case "teams.roster":
                self.rosters_read += 1
                answer = rpc.GetRosterResponse(roster=self.frozen_roster or self.roster())
            case _:
                return JSONResponse({"error": {"type": "denied", "message": "No."}})
        return JSONResponse({"output": to_json(answer)})

    async def _take_listings(self, socket):
        await socket.accept()
        with suppress(WebSocketDisconnect):
            while True:
                request = rpc.PublishListingRequest.FromString(await socket.receive_bytes())
                if request.withdraw:
                    return await socket.close()
                self.heard.append(request)
                answer = rpc.PublishListingResponse(neighbours=self.neighbours)
                await socket.send_bytes(answer.SerializeToString())
                if self.hangs_up:
                    return await socket.close()
