"""The soak's checks pass a sound record, and each fails on one that is spoilt in one way."""

import pytest
from bench.soak import checks
from bench.soak.record import Call, DirectoryRecord, Kill, Reader, Record, RoomRecord, Sample

from moothall.v1.events_pb2 import Event


def samples(mebibytes=lambda minute: 80, files=lambda minute: 20, seconds=720):
    return [Sample(at, mebibytes(at / 60), int(files(at / 60))) for at in range(0, seconds, 5)]


def sound():
    bodies = [
        {"actor": "ada", "chat_posted": {"text": "hello"}},
        {"actor": "ada", "chat_posted": {"text": "psst", "to": "host"}},
        {"actor": "bot", "prompt_queued": {"run_id": "r", "text": "t", "task": {"task_id": "k"}}},
        {"run_started": {"run_id": "r"}},
        {"message_finished": {"text": "so be it", "draft": 1}},
        {"approval_requested": {"approval_id": "a1", "call_id": "c", "command": "echo t1 >>x"}},
        {"actor": "host", "approval_decided": {"approval_id": "a1", "answer": "ANSWER_ALLOWED"}},
        {"tool_finished": {"call_id": "c", "outcome": "TOOL_OUTCOME_SUCCEEDED"}},
        {"run_finished": {"run_id": "r", "outcome": "RUN_OUTCOME_COMPLETED"}},
    ]
    log = [Event(seq=seq, **body) for seq, body in enumerate(bodies, 1)]
    calls = [
        Call("chat", "hello", "ada", acknowledged=True),
        Call("whisper", "psst", "ada", "host"),
        Call("task", "t", "bot", acknowledged=True, task_ids={"k"}),
        Call("yes", "a1", "host", acknowledged=True),
        Call("prompt", "never arrived", "ada"),
    ]
    readers = [Reader("bo", events=log[:1] + log[2:], streamed={1: "so be it"})]
    return Record(
        rooms={"room": RoomRecord(calls, readers, log, ["t1"], listed=True)},
        directory=DirectoryRecord({"ada"}, {"gone"}, 2, ["ada"], [(1, 1), (2, 3)]),
        kills=[Kill("redis", 1)],
        samples={service: samples() for service in checks.VICTIMS},
    )


def faults(record):
    judging = [check for check in checks.CHECKS.values() if check is not checks.enough]
    return "\n".join(fault for check in judging for fault in check(record))


def test_a_sound_record_fails_only_for_being_small():
    assert faults(sound()) == ""
    assert "kills of redis: 1, under 2" in checks.enough(sound())


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda room: room.log.pop(0), "is in the log 0 times"),
        (lambda room: room.log.append(room.log[0]), "is in the log 2 times"),
        (lambda room: room.log.append(room.log[1]), "is in the log 2 times"),
        (lambda room: room.log.pop(2), "is in the log 0 times"),
        (lambda room: room.log.append(room.log[2]), "is in the log 2 times"),
        (lambda room: room.calls[2].task_ids.add("other"), "is in the log as task k"),
        (lambda room: room.calls.pop(0), "nobody made"),
        (lambda room: room.log.pop(), "never ended"),
        (lambda room: room.log.append(room.log[3]), "2 of run_started"),
        (lambda room: setattr(room.log[-1].run_finished, "outcome", 3), "RUN_OUTCOME_FAILED"),
        (lambda room: room.readers[0].events.pop(1), "holds event 4 where the log has event 3"),
        (lambda room: room.readers[0].events.pop(), "holds nothing"),
        (lambda room: room.readers[0].events.insert(0, room.log[0]), "holds event 1 where"),
        (lambda room: room.readers[0].events.insert(1, room.log[1]), "holds event 2 where"),
        (lambda room: room.readers[0].streamed.update({1: "so so be it"}), "other text"),
        (lambda room: room.trace.append("t1"), "t1 ran 2 times"),
        (lambda room: room.trace.clear(), "t1 ran 0 times"),
        (lambda room: room.trace.append("t2"), "t2 ran unapproved"),
        (lambda room: room.calls.pop(3), "t1 ran unapproved"),
        (lambda room: setattr(room, "audit_failure", "the chain breaks"), "the chain breaks"),
        (lambda room: setattr(room, "listed", False), "is not listed"),
    ],
)
def test_a_spoilt_room_fails(spoil, fault):
    record = sound()
    spoil(record.rooms["room"])
    assert fault in faults(record)


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda record: record.directory.roster.clear(), "ada is not in the roster"),
        (lambda record: record.directory.roster.append("ada"), "in the roster 2 times"),
        (lambda record: record.directory.roster.append("gone"), "removed, and is back"),
        (lambda record: record.directory.listing_reads.append((4, 3)), "then 3 was read"),
        (lambda record: record.directory.listing_reads.append((4, None)), "then None was read"),
        (lambda record: record.kills[0].missing.append("ada"), "these were not: ['ada']"),
        (lambda record: record.surprises.append("a traceback"), "a traceback"),
    ],
)
def test_a_lost_write_or_a_client_that_stays_away_fails(spoil, fault):
    record = sound()
    spoil(record)
    assert fault in faults(record)


@pytest.mark.parametrize(
    ("seen", "verdict"),
    [
        (samples(lambda minute: 80 + 0.3 * minute), "hostd grows by 0.30 MiB a minute"),
        (samples(lambda minute: 80 + int(minute)), "hostd grows by 0.96 MiB a minute"),
        (samples(files=lambda minute: 6 * minute), "hostd keeps 18 more files open"),
        (samples(seconds=560), "hostd was not watched for long enough to tell"),
        (samples(lambda minute: 80 + 10 * min(minute, 5)), ""),
        (samples(lambda minute: 120 if 9 < minute < 9.3 else 80), ""),
    ],
    ids=["a leak", "a leak in steps", "a leak of files", "too short", "warming up", "a burst"],
)
def test_memory_must_level_off(seen, verdict):
    record = sound()
    record.samples["hostd"] = seen
    assert faults(record) == verdict
