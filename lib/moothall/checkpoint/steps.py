"""The steps that every call takes before, and after, its handler."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import aclosing, asynccontextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

import structlog
from google.protobuf.message import Message
from prometheus_client import CollectorRegistry

from moothall.cancellation import CancelScope
from moothall.checkpoint.audit_log import AuditLog, CallRecord
from moothall.checkpoint.caller import ANONYMOUS, Caller, Origin
from moothall.checkpoint.rate_limits import LocalRateLimits, Rates
from moothall.checkpoint.revocations import LocalRevocations
from moothall.checkpoint.schema import check_input, checked_output
from moothall.checkpoint.tokens import Tokens, expired, revoked
from moothall.clock import Clock
from moothall.errors import Denied, Internal, Malformed, MoothallError, Restricted, Unauthenticated
from moothall.transport.envelope import from_json
from moothall.transport.operations import Operation, Operations, Shape
from moothall.transport.pipe import Pipe, decode

MAX_DEPTH = 4
FIRST_MESSAGE_SECONDS = 10.0

Input = bytes | Mapping[str, Any]
"""A request as it came: protobuf, or proto3 JSON."""

Roles = Mapping[str, Collection[str]]
"""The operations that each role may call, `ANONYMOUS` among the roles."""

_depth = ContextVar("depth", default=0)
_log = structlog.get_logger()


class Checkpoint:
    """Binds a service's handlers to its operations, and lets calls through to them.

    A handler is the method named after its RPC, in snake case. A unary one returns the response,
    a streaming one yields responses, and a two-way one is given the pipe as well.
    """

    def __init__(
        self,
        operations: Operations,
        roles: Roles,
        *,
        tokens: Tokens,
        audit: Callable[[str], object],
        registry: CollectorRegistry,
        clock: Clock,
        rates: Rates,
        rate_limits: LocalRateLimits | None = None,
        revocations: LocalRevocations | None = None,
        role_of: Callable[[str], str | None] | None = None,
    ) -> None:
        """Where roles change, `role_of` gives a subject's present one, or none if it is gone."""
        listed = {name for names in roles.values() for name in names}
        if stray := listed - operations.keys():
            raise TypeError(f"the role table lists unknown operations: {sorted(stray)}")
        if unreachable := operations.keys() - listed:
            raise TypeError(f"no role can reach {sorted(unreachable)}")
        self.operations = operations
        self.tokens = tokens
        self.roles = {role: frozenset(names) for role, names in roles.items()}
        self._role_of = role_of
        self._clock = clock
        self._rates = rates
        self._rate_limits = rate_limits or LocalRateLimits(clock)
        self._revocations = revocations or LocalRevocations(clock)
        self._audit_log = AuditLog(audit, registry, clock, rates.audited_refusals)
        self._handlers: dict[str, Callable[..., Any]] = {}
        self._streams: dict[CancelScope, tuple[str, ...]] = {}
        """The open streams, each with the names by which it can be revoked."""
        self._closed: MoothallError | None = None

    def bind(self, *services: object) -> None:
        """Take the handlers. It is a second step because handlers use the checkpoint themselves."""
        for each in self.operations.values():
            found = (getattr(service, each.handler_name, None) for service in services)
            handler = next(filter(None, found), None)
            streams = each.shape == "stream"
            fits = inspect.isasyncgenfunction if streams else inspect.iscoroutinefunction
            if handler is None or not fits(handler):
                raise TypeError(f"{each.name} needs a {each.shape} handler, {each.handler_name}")
            self._handlers[each.name] = handler

    async def revoke(self, name: str, until: float) -> None:
        """End a token by its id, or all those of a subject, and the streams that they opened."""
        await self._revocations.add(name, until)
        self.end_revoked_streams()

    def end_revoked_streams(self) -> None:
        for scope, names in self._streams.items():
            if any(name in self._revocations.until for name in names):
                scope.cancel(revoked())

    def close(self, why: MoothallError) -> None:
        """End every stream, and refuse new ones."""
        self._closed = why
        for scope in self._streams:
            scope.cancel(why)

    def refuse(self, origin: Origin, error: MoothallError) -> None:
        """Record a frame that ends its connection."""
        self._audit_log.ended(CallRecord(origin, self._clock.now()), error)

    async def unreadable(self, origin: Origin, error: MoothallError) -> NoReturn:
        """Refuse an envelope that a transport could not read as far as an operation's name."""
        async with self._recorded(origin):
            raise error

    async def unary(self, op: str, given: Input, origin: Origin) -> Message:
        """Make a call. A handler calls another operation this way too, with its caller's origin."""
        async with self._recorded(origin) as (call, scope):
            operation = self._find(call, op, "unary")
            caller, request = await self._admit(call, scope, operation, given)
            response = await self._handlers[op](caller, request)
            call.step = "output"
            # A handler need not make a response that has no fields.
            if response is None and not operation.response.DESCRIPTOR.fields:
                response = operation.response()
            return checked_output(operation.response, response)

    async def stream(
        self, op: str, given: Input, origin: Origin, send: Callable[[Message], Awaitable[None]]
    ) -> None:
        async with self._recorded(origin) as (call, scope):
            operation = self._find(call, op, "stream")
            caller, request = await self._admit(call, scope, operation, given)
            async with aclosing(self._handlers[op](caller, request)) as responses:
                async for response in responses:
                    if scope.error:
                        raise scope.error
                    await send(checked_output(operation.response, response))

    async def duplex(self, op: str, pipe: Pipe, origin: Origin) -> None:
        """Only the first message is a request. The rest are opaque, for the handler to limit."""
        async with self._recorded(origin) as (call, scope):
            operation = self._find(call, op, "duplex")
            silent = Restricted("The stream sent nothing. Start with a request.", reason="silent")
            timer = scope.cancel_after(FIRST_MESSAGE_SECONDS, silent, self._clock)
            first = await pipe.receive() or b""
            timer.cancel()
            caller, request = await self._admit(call, scope, operation, first)
            await self._handlers[op](caller, request, pipe)

    @asynccontextmanager
    async def _recorded(self, origin: Origin) -> AsyncIterator[tuple[CallRecord, CancelScope]]:
        """Lets only typed errors out of a call, and records how it ended."""
        call, scope, failure = CallRecord(origin, self._clock.now()), CancelScope(), None
        depth = _depth.get()
        _depth.set(depth + 1)
        try:
            async with scope:
                if depth >= MAX_DEPTH:
                    call.step = "depth"
                    raise Restricted(
                        f"Operations may call each other only {MAX_DEPTH} deep.", reason="too_deep"
                    )
                yield call, scope
        except MoothallError as error:
            failure = error
            if call.step in ("envelope", "token", "revocation"):
                # It failed before the rate limit, and must count against it all the same.
                await self._check_rate(Caller("", ANONYMOUS, origin, scope))
            raise
        except Exception:
            _log.exception("a handler failed", op=call.op)
            failure = Internal("The service failed. Try again; its log has the cause.")
            raise failure from None
        finally:
            _depth.set(depth)
            self._streams.pop(scope, None)
            self._audit_log.ended(call, failure)

    def _find(self, call: CallRecord, op: str, shape: Shape) -> Operation:
        call.operation = operation = self.operations[op]
        if operation.shape != shape:
            raise Malformed(f"{op} is a {operation.shape} call, and this way in is not. Use gRPC.")
        return operation

    async def _admit(
        self, call: CallRecord, scope: CancelScope, operation: Operation, given: Input
    ) -> tuple[Caller, Message]:
        request: Message | Mapping[str, Any]
        if isinstance(given, bytes):
            operation.check_size(len(given))
            request = decode(operation.request, given)
        else:
            request = given

        caller = await self._identify(call, scope, operation)

        call.step = "rate"
        await self._check_rate(caller)

        call.step = "authorize"
        if operation.name not in self.roles.get(caller.role, ()):
            if not caller.id:
                raise Unauthenticated(f"{operation.name} needs a token. Send one as a bearer.")
            raise Denied(f"A {caller.role} may not call {operation.name}.")

        call.step = "input"
        if not isinstance(request, Message):
            request = from_json(operation.request, request)
            operation.check_size(request.ByteSize())
        check_input(request)

        call.step = "handler"
        if seconds := operation.timeout_seconds:
            late = Restricted(f"{call.op} took over {seconds} s. Try again.", reason="too_long")
            scope.cancel_after(seconds, late, self._clock)
        if operation.shape != "unary":
            if self._closed:
                raise self._closed
            self._streams.setdefault(scope, ())
            self._audit_log.opened(call)
        return caller, request

    async def _check_rate(self, caller: Caller) -> None:
        rates, limits = self._rates, {}
        if rates.always_by_address or not caller.id:
            limits[f"address:{caller.origin.address}"] = rates.address
        if caller.id:
            limits[f"identity:{caller.id}"] = rates.by_role.get(caller.role, rates.identity)
        for name, per_minute in limits.items():
            if not await self._rate_limits.allow(name, per_minute):
                raise Restricted(
                    f"That is more than {per_minute:,} calls a minute. Wait a little and try "
                    "again.",
                    reason="too_fast",
                )

    async def _identify(self, call: CallRecord, scope: CancelScope, operation: Operation) -> Caller:
        origin = call.origin
        if not origin.token:
            return Caller("", ANONYMOUS, origin, scope)
        call.step = "token"
        claims = self.tokens.open(origin.token, origin.key, origin.handshake)
        call.subject, call.role = claims.subject, claims.role

        call.step = "revocation"
        names = (claims.token_id, claims.subject)
        if operation.shape != "unary":
            # Listed before the check, so that no revocation can fall between the two.
            self._streams[scope] = names
            scope.cancel_after(claims.expires_at - self._clock.now(), expired(), self._clock)
        is_revoked = await self._revocations.among(names)
        role = self._role_of(claims.subject) if self._role_of else claims.role
        if is_revoked or role is None:
            raise revoked()
        call.role = role
        return Caller(claims.subject, role, origin, scope)
