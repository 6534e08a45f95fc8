"""The verdict on a record. Each check yields what is wrong, and does no I/O."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from statistics import median

from bench.soak.record import Kind, Record, RoomRecord, Sample
from moothall.v1 import events_pb2 as ev

VICTIMS = ("relay-1", "relay-2", "directory", "gateway", "redis", "hostd", "hostd-2")
"""The third room is spared, to show what the others' deaths do to a room that stays up."""
PATIENCE = 60
"""Seconds in which everyone must be back."""
MAX_MEBIBYTES_A_MINUTE = 0.25
MAX_MORE_FILES = 8
MIN_JUDGED_SECONDS = 300
_LEAST: dict[Kind, int] = {
    "chat": 500,
    "whisper": 200,
    "prompt": 20,
    "task": 10,
    "yes": 20,
    "no": 3,
}
_ANSWERS: dict[int, Kind] = {ev.ANSWER_ALLOWED: "yes", ev.ANSWER_REFUSED: "no"}

Faults = Iterator[str]


def _in_each_room(check: Callable[[RoomRecord], Faults]) -> Callable[[Record], Faults]:
    return lambda record: (
        f"{name}: {fault}" for name, room in record.rooms.items() for fault in check(room)
    )


def _logged_calls(log: Iterable[ev.Event]) -> Iterator[tuple[Kind, str, str, str]]:
    for event in log:
        match body := getattr(event, event.WhichOneof("body") or "at"):
            case ev.ChatPosted() if event.actor != "host":
                yield "whisper" if body.to else "chat", body.text, event.actor, body.to
            case ev.PromptQueued():
                yield "task" if body.HasField("task") else "prompt", body.text, event.actor, ""
            case ev.ApprovalDecided() if body.answer in _ANSWERS:
                yield _ANSWERS[body.answer], body.approval_id, event.actor, ""


def unfinished_runs(events: Sequence[ev.Event]) -> set[str]:
    queued = {each.prompt_queued.run_id for each in events}
    return queued - {each.run_finished.run_id for each in events} - {""}


def calls(room: RoomRecord) -> Faults:
    logged = Counter(_logged_calls(room.log))
    task_ids = {each.prompt_queued.text: each.prompt_queued.task.task_id for each in room.log}
    for call in room.calls:
        if call.task_ids - {task_ids.get(call.text)}:
            yield f"{call} is in the log as task {task_ids.get(call.text)}"
        times = logged.pop((call.kind, call.text, call.by, call.to), 0)
        if times > 1 or times < call.acknowledged:
            yield f"{call} is in the log {times} times"
    for made_up in logged:
        yield f"nobody made the logged call {made_up}"


def runs(room: RoomRecord) -> Faults:
    for run_id in sorted(unfinished_runs(room.log)):
        yield f"run {run_id} never ended"
    for kind in ("run_started", "run_finished"):
        ids = Counter(getattr(each, kind).run_id for each in room.log)
        yield from (f"run {x} has {n} of {kind}" for x, n in ids.items() if x and n > 1)
    for end in (each.run_finished for each in room.log):
        if end.run_id and end.outcome not in (ev.RUN_OUTCOME_COMPLETED, ev.RUN_OUTCOME_INTERRUPTED):
            outcome = ev.RunOutcome.Name(end.outcome)
            yield f"run {end.run_id} ended as {outcome}: {end.error.message}"


def _may_see(member_id: str, event: ev.Event) -> bool:
    # A whisper is judged by its address, and not by hostd's own mark on it.
    parties = [event.actor, event.chat_posted.to] if event.chat_posted.to else event.only_for
    return not parties or member_id in parties


def histories(room: RoomRecord) -> Faults:
    for reader in room.readers:
        due = (x for x in room.log[reader.after_seq :] if _may_see(reader.member_id, x))
        for held, logged in zip_longest(reader.events, due):
            if held is None and not reader.stays:
                break
            if held != logged:
                has, lacks = (f"event {x.seq}" if x else "nothing" for x in (held, logged))
                yield f"{reader.member_id} holds {has} where the log has {lacks}"
                break
        for message in (each.message_finished for each in reader.events):
            if message.draft and reader.streamed.get(message.draft, message.text) != message.text:
                yield f"{reader.member_id} was streamed other text than draft {message.draft}'s"


def tools(room: RoomRecord) -> Faults:
    ran = Counter(room.trace)
    said_yes = {call.text for call in room.calls if call.kind == "yes"}
    allowed = said_yes & {text for kind, text, _, _ in _logged_calls(room.log) if kind == "yes"}
    outcomes = {each.tool_finished.call_id: each.tool_finished.outcome for each in room.log}
    approved = set()
    for card in (each.approval_requested for each in room.log):
        if card.approval_id in allowed and (mark := re.match(r"echo (\S+)", card.command)):
            approved.add(mark[1])
            outcome = outcomes.get(card.call_id, ev.TOOL_OUTCOME_UNSPECIFIED)
            # A crash can come before the command has started, or before it has left its trace.
            possible = {ev.TOOL_OUTCOME_SUCCEEDED: [True], ev.TOOL_OUTCOME_REFUSED: [False]}
            possible[ev.TOOL_OUTCOME_INTERRUPTED] = [True, False]
            if (mark[1] in ran) not in possible.get(outcome, []):
                yield f"{mark[1]} ran {ran[mark[1]]} times, as {ev.ToolOutcome.Name(outcome)}"
    yield from (f"{mark} ran {times} times" for mark, times in ran.items() if times > 1)
    yield from (f"{mark} ran unapproved" for mark in ran if mark not in approved)


def audit(room: RoomRecord) -> Faults:
    if room.audit_failure:
        yield room.audit_failure


def directory(record: Record) -> Faults:
    kept, roster = record.directory, Counter(record.directory.roster)
    yield from (f"{x} is not in the roster" for x in sorted(kept.present - roster.keys()))
    yield from (f"{x} was removed, and is back" for x in sorted(kept.absent & roster.keys()))
    yield from (f"{x} is in the roster {n} times" for x, n in roster.items() if n > 1)
    for acknowledged, read in kept.listing_reads:
        if read is None or read < acknowledged:
            yield f"listing {acknowledged} was acknowledged, and then {read} was read"
    yield from (f"{name} is not listed" for name, room in record.rooms.items() if not room.listed)


def recovery(record: Record) -> Faults:
    for kill in record.kills:
        if kill.missing:
            yield f"{PATIENCE} s after {kill.service} was back, these were not: {kill.missing}"


def judged(samples: Sequence[Sample]) -> Sequence[Sample]:
    """The first half is for warming up, which takes hostd about five minutes.

    It ends with a step of 2 MiB, when pathlib's use of Python's interned strings doubles the table.
    """
    return samples[len(samples) // 2 :]


def growth(samples: Sequence[Sample]) -> float:
    """MiB a minute: the median slope between all pairs, which one burst does not move."""
    pairs = ((a, b) for n, a in enumerate(samples) for b in samples[n + 1 :])
    slopes = [(b.mebibytes - a.mebibytes) / (b.seconds - a.seconds) for a, b in pairs]
    return 60 * median(slopes or [0])


def more_files(samples: Sequence[Sample]) -> int:
    """From the first half's fewest to the second's, since visitors' sockets come and go."""
    files, half = [each.files for each in samples], len(samples) // 2
    return min(files[half:]) - min(files[:half] or files)


def memory(record: Record) -> Faults:
    for service in sorted({*VICTIMS, *record.samples}):
        samples = judged(record.samples.get(service, []))
        if not samples or samples[-1].seconds - samples[0].seconds < MIN_JUDGED_SECONDS:
            yield f"{service} was not watched for long enough to tell"
            continue
        if (rate := growth(samples)) > MAX_MEBIBYTES_A_MINUTE:
            yield f"{service} grows by {rate:.2f} MiB a minute"
        if (more := more_files(samples)) > MAX_MORE_FILES:
            yield f"{service} keeps {more} more files open"


def enough(record: Record) -> Faults:
    kills, kept = Counter(each.service for each in record.kills), record.directory
    counts = [(f"kills of {service}", kills[service], 2) for service in VICTIMS]
    counts += [
        ("rooms", len(record.rooms), 3),
        ("writes to the directory", kept.writes, 200),
        ("listings read back", len(kept.listing_reads), 100),
        ("pairs of node and transport", sum(n >= 10 for n in record.connections.values()), 4),
    ]
    for name, room in record.rooms.items():
        done = Counter(call.kind for call in room.calls if call.acknowledged)
        counts += [(f"{name}'s calls of kind {x}", done[x], least) for x, least in _LEAST.items()]
        streamed = min((len(each.streamed) for each in room.readers if each.stays), default=0)
        counts += [
            (f"{name}'s commands", len(room.trace), 20),
            (f"{name}'s replies streamed to each guest", streamed, 20),
            (f"{name}'s visitors", sum(bool(x.events) for x in room.readers if not x.stays), 30),
        ]
    yield from (f"{what}: {count}, under {least}" for what, count, least in counts if count < least)


CHECKS: dict[str, Callable[[Record], Iterable[str]]] = {
    "An acknowledged call is logged once, and any other at most once": _in_each_room(calls),
    "Each run ends once, completed or interrupted": _in_each_room(runs),
    "Each guest holds exactly its history, in order": _in_each_room(histories),
    "A command runs at most once, and only if approved": _in_each_room(tools),
    "The logs verify": _in_each_room(audit),
    "The directory has each acknowledged write": directory,
    "Everyone comes back unaided": recovery,
    "No crash, traceback or error that a kill does not explain": lambda record: record.surprises,
    "Memory and open files level off": memory,
    "Enough happened": enough,
}
