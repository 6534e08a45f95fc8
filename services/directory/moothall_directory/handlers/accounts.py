"""Registering, logging in and out, and what an admin can do to an account."""

import hmac
import secrets
from datetime import UTC, datetime

from moothall.checkpoint.caller import Caller
from moothall.checkpoint.rate_limits import LocalRateLimits
from moothall.checkpoint.tokens import Tokens
from moothall.clock import Clock
from moothall.errors import Invalid, NotFound, Restricted, Unauthenticated
from moothall.v1 import directory_pb2 as rpc
from moothall_directory.hashing import Hasher
from moothall_directory.roles import ADMIN, MEMBER
from moothall_directory.storage import account_store, team_store
from moothall_directory.storage.account_store import Account
from moothall_directory.storage.database import Database
from moothall_directory.storage.invites import INVITE_SECONDS, digest
from moothall_directory.storage.listing_store import ListingStore, owned_by

LOGINS_PER_MINUTE = 20


class Accounts:
    def __init__(
        self,
        database: Database,
        board: ListingStore,
        hasher: Hasher,
        tokens: Tokens,
        budgets: LocalRateLimits,
        bootstrap_secret: str,
        clock: Clock,
    ) -> None:
        self._read, self._write = database.read, database.write
        self._board = board
        self._hasher = hasher
        self._tokens = tokens
        self._budgets = budgets
        self._bootstrap = digest(bootstrap_secret)
        self._clock = clock

    async def register(self, caller: Caller, request: rpc.RegisterRequest) -> rpc.RegisterResponse:
        await self._spend_attempt(caller)
        name, invite, role, now = request.name, digest(request.invite), MEMBER, self._clock.now()
        if hmac.compare_digest(invite, self._bootstrap):
            invite, role = account_store.BOOTSTRAP, ADMIN
        # Before the hash as well as with the insert, so that a stranger costs us no hash.
        await self._read(lambda db: account_store.check_newcomer(db, name, invite, now))
        account = Account(name.lower(), role, await self._hasher.verifier_for(request.secret))
        await self._write(lambda db: account_store.add_account(db, account, name, invite, now))
        return rpc.RegisterResponse(token=await self._log_in(account), role=role)

    async def connect(self, caller: Caller, request: rpc.ConnectRequest) -> rpc.ConnectResponse:
        account = await self._proven(caller, request.name, request.secret)
        return rpc.ConnectResponse(token=await self._log_in(account), role=account.role)

    async def disconnect(
        self, caller: Caller, request: rpc.DisconnectRequest
    ) -> rpc.DisconnectResponse:
        token_id = self._tokens.open(caller.origin.token).token_id
        await self._write(lambda db: account_store.end_login(db, token_id))
        return rpc.DisconnectResponse()

    async def set_credentials(
        self, caller: Caller, request: rpc.SetCredentialsRequest
    ) -> rpc.SetCredentialsResponse:
        token_id = self._tokens.open(caller.origin.token).token_id
        account = await self._proven(caller, caller.id, request.secret)
        verifier = await self._hasher.verifier_for(request.new_secret)
        await self._write(lambda db: account_store.replace_secret(db, account, verifier, token_id))
        return rpc.SetCredentialsResponse()

    async def invite_account(
        self, caller: Caller, request: rpc.InviteAccountRequest
    ) -> rpc.InviteAccountResponse:
        code, now = secrets.token_hex(16), self._clock.now()
        until = now + INVITE_SECONDS
        await self._write(
            lambda db: account_store.add_invite(db, digest(code), caller.id, until, now)
        )
        return rpc.InviteAccountResponse(invite=code, expires_at=datetime.fromtimestamp(until, UTC))

    async def set_disabled(
        self, caller: Caller, request: rpc.SetDisabledRequest
    ) -> rpc.SetDisabledResponse:
        account = await self._read(lambda db: account_store.find(db, request.name))
        if account is None:
            raise NotFound(f"There is no account named {request.name}.")
        if account.id == caller.id:
            raise Invalid("You cannot disable your own account, as nobody could enable it again.")
        await self._write(
            lambda db: account_store.set_disabled(db, account.id, disabled=request.disabled)
        )
        if request.disabled:
            for team in await self._read(lambda db: team_store.teams_of(db, account.id)):
                await self._board.drop(team, owned_by(account.id))
        return rpc.SetDisabledResponse()

    async def _proven(self, caller: Caller, name: str, secret: str) -> Account:
        """Whatever is wrong, the work and the answer are the same."""
        await self._spend_attempt(caller)
        account = await self._read(lambda db: account_store.find(db, name))
        matches = await self._hasher.matches(secret, account.verifier if account else None)
        if not (matches and account and not account.disabled):
            raise Unauthenticated("The name or the secret is wrong.", reason="bad_login")
        return account

    async def _spend_attempt(self, caller: Caller) -> None:
        if not await self._budgets.spend(f"login:{caller.origin.address}", LOGINS_PER_MINUTE):
            raise Restricted("That is too many tries. Wait a minute.", reason="too_fast")

    async def _log_in(self, account: Account) -> str:
        token, now = self._tokens.issue(account.id, account.role), self._clock.now()
        claims = self._tokens.open(token)
        await self._write(
            lambda db: account_store.add_login(db, account, claims.token_id, claims.expires_at, now)
        )
        return token
