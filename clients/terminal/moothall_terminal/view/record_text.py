"""The record of runs, threads, leave and proposals in words, for `audit show` and /record."""

from collections.abc import Iterator
from typing import NamedTuple

from google.protobuf.descriptor import EnumDescriptor

from moothall import amounts
from moothall.timestamps import checked
from moothall.v1 import events_pb2 as ev
from moothall.v1.record_pb2 import (
    Act,
    CallRecord,
    LeaveRecord,
    ProposalRecord,
    RunRecord,
    ThreadRecord,
)
from moothall.v1.undo_pb2 import ChangeKind, RunChanged
from moothall_terminal.view.changes import counted
from moothall_terminal.view.proposals import file_line
from moothall_terminal.view.thread_notices import verdict_words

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
    where = run.thread_id and f", in {run.thread_id},"
    yield Part(f"{run.run_id}{where} was proposed{_by(run.proposed)}:", run.prompt)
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
        yield from _changes(run.changed)
    if run.HasField("ended"):
        outcome = _word(ev.RunOutcome.DESCRIPTOR, run.outcome)
        yield Part(f"It ended as {outcome}{_by(run.ended)}{':' if run.error else '.'}", run.error)
    else:
        yield Part("It has not ended.")
    yield from _undoing(run)
    cache = f" Of that, {amounts.dollars(run.spent.cache_usd)} paid for the cache."
    yield Part(f"It spent {amounts.spending(run.spent)}.{cache * bool(run.spent.cache_usd)}")


def told_of_thread(thread: ThreadRecord) -> Iterator[Part]:
    yield Part(f"{thread.thread_id} was started{_by(thread.started)}:", thread.prompt)
    if thread.HasField("closed"):
        yield Part(
            f"It was closed{_by(thread.closed)}{':' if thread.reason else '.'}", thread.reason
        )


def told_of_leave(leave: LeaveRecord) -> Iterator[Part]:
    how = "was taken back" if leave.revoked else f"in {leave.thread_id or 'every thread'} was given"
    yield Part(f"Leave to run {how}{_by(leave.decided)}.")
    yield Part(f"Whose leave: {person(leave.member.member_id, leave.member)}")


def told_of_proposal(record: ProposalRecord) -> Iterator[Part]:
    opened = record.opened
    made = f"{opened.proposal_id}, of {opened.thread_id}, was proposed{_by(record.proposed)}:"
    yield Part(made, opened.summary)
    if record.copied_from:
        yield Part(f"It was made in the room {record.copied_from}, of which this is a fork.")
    files = "\n".join(file_line(file).text for file in opened.files)
    yield Part(f"It has {counted(record.file_count, 'file')}:", files)
    yield from (Part("It warned:", warning) for warning in opened.warnings)
    if opened.HasField("check"):
        yield Part(
            f"Its check {'passed' if opened.check.passed else 'failed'}:", opened.check.command
        )
    if record.HasField("seen"):
        yield Part(f"Its diff was fetched to the last page{_by(record.seen)}.")
    for each in record.comments:
        said = each.comment
        place = f"{said.path}:{said.line}" if said.line else said.path
        yield Part(
            f"It got a comment{_by(each.commented)}:", f"{place and f'{place}: '}{said.text}"
        )
    if record.comments_left_out:
        left_out = counted(record.comments_left_out, "more comment")
        yield Part(f"`moothall audit show` has {left_out}.")
    yield from _fate(record)
    if record.HasField("changed"):
        yield from _changes(record.changed)
    yield from _undoing(record)


def _fate(record: ProposalRecord) -> Iterator[Part]:
    decision = record.decision
    if record.HasField("decided"):
        end = ":" if decision.reason else "."
        yield Part(
            f"It was {verdict_words(decision).text}{_by(record.decided)}{end}", decision.reason
        )
        if decision.paths:
            yield Part("Only these files were taken:", "\n".join(decision.paths))
    elif record.replaced_by:
        yield Part(f"It was replaced by {record.replaced_by}.")
    elif record.HasField("voided"):
        yield Part(f"It ended when its thread was closed{_by(record.voided)}.")
    else:
        yield Part("It has no verdict yet.")


def _undoing(record: RunRecord | ProposalRecord) -> Iterator[Part]:
    if record.HasField("undid"):
        files = counted(record.undone.file_count, "file")
        yield Part(f"It was undone{_by(record.undid)}, in {files}.")
        for left in record.undone.unrestorable:
            yield Part(f"Not restored ({left.reason}):", left.path)
    if record.HasField("redid"):
        files = counted(record.redone.file_count, "file")
        yield Part(f"It was redone{_by(record.redid)}, in {files}.")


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


def _changes(changed: RunChanged) -> Iterator[Part]:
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
