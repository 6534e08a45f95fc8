"""What a call leaves behind: an audit record and metrics."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Histogram

from moothall.checkpoint.caller import ANONYMOUS, Origin
from moothall.checkpoint.rate_limits import LocalRateLimits
from moothall.clock import Clock
from moothall.errors import MoothallError
from moothall.transport.operations import Operation

AUDIT_FORMAT = 1
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10)


@contextmanager
def audit_file(
    path: Path, on_failure: Callable[[OSError], None]
) -> Iterator[Callable[[str], None]]:
    """A function that appends a record to the file."""

    def append(record: str) -> None:
        line, written = record.encode(), 0
        try:
            # A disk that is filling takes a part, and gives its error for the rest.
            while written < len(line):
                written += file.write(line[written:])
        except OSError as error:
            # Half a line would spoil the next record too.
            with suppress(OSError):
                file.truncate(file.seek(-written, os.SEEK_END))
            on_failure(error)

    with path.open("ab", buffering=0) as file:
        yield append


@dataclass(slots=True)
class CallRecord:
    """Who made one call, and which step of the checkpoint it has reached."""

    origin: Origin
    began: float
    step: str = "envelope"
    operation: Operation | None = None
    subject: str = ""
    role: str = ANONYMOUS

    @property
    def op(self) -> str:
        # A name that a caller made up must not become a metric's label.
        return self.operation.name if self.operation else "unknown"


class AuditLog:
    """Counts every call that ends, and writes a record of each privileged or refused one."""

    def __init__(
        self,
        audit: Callable[[str], object],
        registry: CollectorRegistry,
        clock: Clock,
        audited_refusals: int,
    ) -> None:
        self._audit = audit
        self._clock = clock
        self._refusal_limits = LocalRateLimits(clock)
        self._audited_refusals = audited_refusals
        calls = Counter(
            "moothall_calls", "Calls that ended.", ["op", "transport", "outcome"], registry=registry
        )
        self._refusals = Counter(
            "moothall_refusals", "Calls refused, by checkpoint step.", ["step"], registry=registry
        )
        seconds = Histogram(
            "moothall_call_seconds",
            "How long unary calls took.",
            ["op"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._calls, self._seconds = cache(calls.labels), cache(seconds.labels)

    def opened(self, call: CallRecord) -> None:
        """A stream is audited as it opens too, since it may outlive the process."""
        if call.operation and call.operation.privileged:
            self._write(call, "opened")

    def ended(self, call: CallRecord, error: MoothallError | None) -> None:
        outcome = error.type if error else "ok"
        self._calls(call.op, call.origin.transport, outcome).inc()
        if call.operation and call.operation.shape == "unary":
            self._seconds(call.op).observe(self._clock.now() - call.began)
        if error:
            # A stream that was let in and has since ended was not refused.
            if call.step != "handler" or (call.operation and call.operation.shape == "unary"):
                self._refusals.labels(call.step).inc()
            caller = call.subject or f"at {call.origin.address}"
            if self._refusal_limits.take(caller, self._audited_refusals):
                self._write(call, outcome, step=call.step, reason=error.reason)
        elif call.operation and call.operation.privileged:
            self._write(call, outcome)

    def _write(self, call: CallRecord, outcome: str, **more: str) -> None:
        record = {
            "audit": AUDIT_FORMAT,
            "at": datetime.fromtimestamp(self._clock.now(), UTC).isoformat(),
            "op": call.op,
            "subject": call.subject,
            "role": call.role,
            "transport": call.origin.transport,
            "address": call.origin.address,
            "outcome": outcome,
        }
        self._audit(json.dumps(record | more) + "\n")
