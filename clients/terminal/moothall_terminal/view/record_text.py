"""A run's record in words, for `audit show` and /record."""

from collections.abc import Iterator
from typing import NamedTuple

from google.protobuf.descriptor import EnumDescriptor

from moothall import amounts
from moothall.timestamps import checked
from moothall.v1 import events_pb2 as ev
from moothall.v1.record_pb2 import Act, CallRecord, RunRecord
from moothall.v1.undo_pb2 import ChangeKind
from moothall_terminal.view.changes import counted

_ALWAYS = {
    ev.CHOICE_ALWAYS: ", with an allow rule",
    ev.CHOICE_BLOCK: ", with a deny rule",
    ev.CHOICE_THREAD: ", for the thread",
    ev.CHOICE_PERSON: ", with leave in every thread",
}


class Part(NamedTuple):
    """Our own sentence, and someone else's text that belongs under it."""

    sentence: str
    quoted: str = ""


def told(run: RunRecord) -> Iterator[Part]:
    yield Part(f"{run.run_id} was proposed{_by(run.proposed)}:", run.prompt)
    if run.copied_from:
        yield Part(f"It took place in the room {run.copied_from}, of which this is a fork.")
    if run.signer:
        yield Part(f"It was signed by the key {run.signer}.")
    if run.HasField("passed"):
        yield Part(f"It was held, and passed{_by(run.passed)}.")
    if run.calls_left_out:
        yield Part(f"{run.calls_left_out:,} calls are left out. `moothall audit show` has all.")
    for call in run.calls:
        yield from _call(call)
    if run.HasField("changed"):
        yield from _changes(run)
    if run.HasField("ended"):
        outcome = _word(ev.RunOutcome.DESCRIPTOR, run.outcome)
        yield Part(f"It ended as {outcome}{_by(run.ended)}{':' if run.error else '.'}", run.error)
    else:
        yield Part("It has not ended.")
    if run.HasField("undid"):
        yield Part(f"It was undone{_by(run.undid)}, in {counted(run.undone.file_count, 'file')}.")
        for left in run.undone.unrestorable:
            yield Part(f"Not restored ({left.reason}):", left.path)
    if run.HasField("redid"):
        yield Part(f"It was redone{_by(run.redid)}, in {counted(run.redone.file_count, 'file')}.")
    cache = f" Of that, {amounts.dollars(run.spent.cache_usd)} paid for the cache."
    yield Part(f"It spent {amounts.spending(run.spent)}.{cache * bool(run.spent.cache_usd)}")


def person(member_id: str, who: Act) -> str:
    """The name comes last, since its owner chose it."""
    about = f"teammate on device {who.teammate.device}" if who.teammate.device else who.role
    return f"[{member_id}{f', {about}' * (about != member_id)}] {who.name}"


def _call(call: CallRecord) -> Iterator[Part]:
    outcome = _word(ev.ToolOutcome.DESCRIPTOR, call.outcome) if call.outcome else "no result"
    card = f"card {call.approval_id}" if call.approval_id else "no card"
    yield Part(f"Call of {call.tool} ({card}, {outcome}):", call.subject)
    if call.shown:
        yield Part(f"{call.approval_id} showed:", call.shown.removesuffix("\n"))
    if call.HasField("decision"):
        said = call.decision
        answer = _word(ev.Answer.DESCRIPTOR, said.answer)
        how = _ALWAYS.get(said.choice, "") + ", with the network" * said.network
        how += ", outside the sandbox" * said.unsandboxed
        end = ":" if said.reason else "."
        yield Part(f"{call.approval_id} was {answer}{how}{_by(call.decided)}{end}", said.reason)


def _changes(run: RunRecord) -> Iterator[Part]:
    changed = run.changed
    if changed.doubt:
        yield Part("Some of these changes may be someone else's:", changed.doubt)
    if changed.problem:
        yield Part("Its changes were not recorded:", changed.problem)
        return
    yield Part(f"It changed {counted(changed.file_count, 'file')}.")
    for file in changed.files:
        kind = _word(ChangeKind.DESCRIPTOR, file.kind).capitalize()
        yield Part(f"{kind}:", f"{file.old_path} -> {file.path}" if file.old_path else file.path)
    for left in changed.unrestorable:
        yield Part(f"Changed, with no snapshot ({left.reason}):", left.path)
    if changed.diff:
        yield Part(f"Its diff{', cut short' * changed.cut}:", changed.diff.removesuffix("\n"))


def _by(act: Act) -> str:
    when = f" at {checked(act.at).ToJsonString()[:19]}Z"
    return f"{when} by {person(act.member_id, act)}" if act.role else when


def _word(enum: EnumDescriptor, number: int) -> str:
    """The last word of its name. A later Moothall may have more values."""
    value = enum.values_by_number.get(number)
    return value.name.rpartition("_")[2].lower() if value else "unknown"
