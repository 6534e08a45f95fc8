"""Certificates for devices, and how a device logs in with one."""

import asyncio
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime

from sqlalchemy import Connection

from moothall.checkpoint.caller import ANONYMOUS, Caller
from moothall.checkpoint.tokens import DAY
from moothall.errors import Unauthenticated, invalid_fields
from moothall.team.keys import fingerprint, is_key, verified
from moothall.team.trust import CERTIFICATE_SECONDS, read_certificate
from moothall.transport.pipe import decode
from moothall.v1 import directory_pb2 as rpc
from moothall.v1.error_pb2 import FieldError
from moothall.v1.team_pb2 import Certificate, DeviceLogin, Signed
from moothall.v1.token_pb2 import Claims
from moothall_directory.handlers.base import Handlers
from moothall_directory.hashing import busy
from moothall_directory.roles import DEVICE, Actor
from moothall_directory.storage import device_store, team_store
from moothall_directory.storage.listing_store import listed_by

CHALLENGE_SECONDS = 60
MAX_WAITING_LOGINS = 64
# A challenge is a token, so any replica can check it and none stores it until it is used. Being
# bound to this, which no caller can hold, it opens nothing else.
_CHALLENGE = b"challenge"
_TEAM_ID = re.compile(r"[a-z2-7]{26}")


@dataclass
class Devices(Handlers):
    """Handles the `devices.*` operations."""

    _login_slots: asyncio.Semaphore = field(
        default_factory=lambda: asyncio.Semaphore(MAX_WAITING_LOGINS)
    )
    _login_lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def enrol_device(
        self, caller: Caller, request: rpc.EnrolDeviceRequest
    ) -> rpc.EnrolDeviceResponse:
        if not is_key(request.key):
            raise invalid_fields(
                [FieldError(field="key", message="is not a compressed P-384 point")]
            )
        now = self.clock.now()

        def enrol(db: Connection) -> Signed:
            certificate = self._certify(db, request.team, Actor(caller.id), request.key, now)
            device_store.enrol(db, request.team, caller.id, request.key, now)
            return certificate

        return rpc.EnrolDeviceResponse(certificate=await self.sql.write(enrol))

    async def renew_certificate(
        self, caller: Caller, request: rpc.RenewCertificateRequest
    ) -> rpc.RenewCertificateResponse:
        actor, now = Actor.named(caller.id), self.clock.now()
        certificate = await self.sql.write(
            lambda db: self._certify(db, actor.team, actor, device_store.renew(db, actor, now), now)
        )
        return rpc.RenewCertificateResponse(certificate=certificate)

    async def remove_device(self, caller: Caller, request: rpc.RemoveDeviceRequest) -> None:
        actor = Actor.named(caller.id)
        await self.sql.write(device_store.remove, request.team, actor, request.device)
        await self.listings.drop(request.team, listed_by(request.device))

    async def get_challenge(
        self, caller: Caller, request: rpc.GetChallengeRequest
    ) -> rpc.GetChallengeResponse:
        return rpc.GetChallengeResponse(
            challenge=self.tokens.issue("", ANONYMOUS, key=_CHALLENGE, lifetime=CHALLENGE_SECONDS),
            now=datetime.fromtimestamp(self.clock.now(), UTC),
        )

    async def connect_device(
        self, caller: Caller, request: rpc.ConnectDeviceRequest
    ) -> rpc.ConnectDeviceResponse:
        """Anyone can make us check signatures, so these calls run one at a time, in a queue."""
        if self._login_slots.locked():
            raise busy()
        async with self._login_slots, self._login_lock:
            return rpc.ConnectDeviceResponse(token=await self._log_in(request))

    async def _log_in(self, request: rpc.ConnectDeviceRequest) -> str:
        now = self.clock.now()
        certificate, challenge = await self.sql.read(self._authenticate, request, now)
        actor = Actor(
            certificate.name.lower(), certificate.team, fingerprint(certificate.device_key)
        )
        lifetime = min(DAY, certificate.expires_at.ToSeconds() - now)
        token = self.tokens.issue(str(actor), DEVICE, lifetime=lifetime)
        claims = self.tokens.open(token)
        await self.sql.write(device_store.add_login, claims, challenge, now)
        return token

    def _authenticate(
        self, db: Connection, request: rpc.ConnectDeviceRequest, now: float
    ) -> tuple[Certificate, Claims]:
        claimed = decode(Certificate, request.certificate.message)
        login = verified(DeviceLogin, request.login, claimed.device_key)
        if login is None:
            raise Unauthenticated(
                "The challenge is not signed with the certificate's key. Enrol this device.",
                reason="bad_proof",
            )
        try:
            challenge = self.tokens.open(login.challenge, _CHALLENGE)
        except Unauthenticated:
            raise device_store.stale_challenge() from None
        team = team_store.find(db, claimed.team) if _TEAM_ID.fullmatch(claimed.team) else None
        # A forgery costs and reads the same whether its team exists or not.
        signer = team.public_key if team else claimed.device_key
        if verified(Certificate, request.certificate, signer) is None or team is None:
            raise device_store.not_a_member()
        return read_certificate(team.public_key, request.certificate, now), challenge

    def _certify(self, db: Connection, team: str, actor: Actor, key: bytes, now: float) -> Signed:
        certificate = Certificate(
            team=team,
            name=team_store.check_member(db, team, actor).name,
            device_key=key,
            issued_at=datetime.fromtimestamp(now, UTC),
            expires_at=datetime.fromtimestamp(now + CERTIFICATE_SECONDS, UTC),
        )
        return self.team_keys.unlock(team_store.get(db, team)).sign(certificate)
