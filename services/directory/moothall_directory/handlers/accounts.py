"""Registering, logging in and out, and what an admin can do to an account."""

import hmac
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime

from moothall.checkpoint.caller import Caller
from moothall.errors import Invalid, NotFound, Restricted, Unauthenticated
from moothall.v1 import directory_pb2 as rpc
from moothall_directory.handlers.base import Handlers
from moothall_directory.hashing import Hasher
from moothall_directory.roles import ADMIN, MEMBER
from moothall_directory.storage import account_store, team_store
from moothall_directory.storage.account_store import Account
from moothall_directory.storage.invites import INVITE_SECONDS, digest
from moothall_directory.storage.listing_store import owned_by

LOGINS_PER_MINUTE = 20


@dataclass
class Accounts(Handlers):
    """Handles the `accounts.*` operations."""

    hasher: Hasher
    bootstrap_secret: str = field(repr=False)

    async def register(self, caller: Caller, request: rpc.RegisterRequest) -> rpc.RegisterResponse:
        await self._count_attempt(caller)
        name, invite, role, now = request.name, digest(request.invite), MEMBER, self.clock.now()
        if hmac.compare_digest(invite, digest(self.bootstrap_secret)):
            invite, role = account_store.BOOTSTRAP, ADMIN
        # Before the hash as well as with the insert, so that a stranger costs us no hash.
        await self.sql.read(account_store.check_newcomer, name, invite, now)
        account = Account(name.lower(), role, await self.hasher.verifier_for(request.secret))
        await self.sql.write(account_store.add_account, account, name, invite, now)
        return rpc.RegisterResponse(token=await self._log_in(account), role=role)

    async def connect(self, caller: Caller, request: rpc.ConnectRequest) -> rpc.ConnectResponse:
        account = await self._authenticate(caller, request.name, request.secret)
        return rpc.ConnectResponse(token=await self._log_in(account), role=account.role)

    async def disconnect(self, caller: Caller, request: rpc.DisconnectRequest) -> None:
        token_id = self.tokens.open(caller.origin.token).token_id
        await self.sql.write(account_store.end_login, token_id)

    async def set_credentials(self, caller: Caller, request: rpc.SetCredentialsRequest) -> None:
        token_id = self.tokens.open(caller.origin.token).token_id
        account = await self._authenticate(caller, caller.id, request.secret)
        verifier = await self.hasher.verifier_for(request.new_secret)
        await self.sql.write(account_store.replace_secret, account, verifier, token_id)

    async def invite_account(
        self, caller: Caller, request: rpc.InviteAccountRequest
    ) -> rpc.InviteAccountResponse:
        code, now = secrets.token_hex(16), self.clock.now()
        until = now + INVITE_SECONDS
        await self.sql.write(account_store.add_invite, digest(code), caller.id, until, now)
        return rpc.InviteAccountResponse(invite=code, expires_at=datetime.fromtimestamp(until, UTC))

    async def set_disabled(self, caller: Caller, request: rpc.SetDisabledRequest) -> None:
        account = await self.sql.read(account_store.find, request.name)
        if account is None:
            raise NotFound(f"There is no account named {request.name}.")
        if account.id == caller.id:
            raise Invalid("You cannot disable your own account, as nobody could enable it again.")
        await self.sql.write(account_store.set_disabled, account.id, disabled=request.disabled)
        if request.disabled:
            for team in await self.sql.read(team_store.teams_of, account.id):
                await self.listings.drop(team, owned_by(account.id))

    async def _authenticate(self, caller: Caller, name: str, secret: str) -> Account:
        """Whatever is wrong, the work and the answer are the same."""
        await self._count_attempt(caller)
        account = await self.sql.read(account_store.find, name)
        matches = await self.hasher.matches(secret, account.verifier if account else None)
        if not (matches and account and not account.disabled):
            raise Unauthenticated("The name or the secret is wrong.", reason="bad_login")
        return account

    async def _count_attempt(self, caller: Caller) -> None:
        if not await self.rate_limits.allow(f"login:{caller.origin.address}", LOGINS_PER_MINUTE):
            raise Restricted("That is too many tries. Wait a minute.", reason="too_fast")

    async def _log_in(self, account: Account) -> str:
        token, now = self.tokens.issue(account.id, account.role), self.clock.now()
        claims = self.tokens.open(token)
        await self.sql.write(
            account_store.add_login, account, claims.token_id, claims.expires_at, now
        )
        return token
