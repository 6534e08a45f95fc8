"""A reply's way from the model to sealed batches. Time is virtual, so each hold is exact."""

import asyncio
from types import SimpleNamespace

from moothall.sealed.batches import BatchOpener
from moothall.sealed.identity import RoomIdentity
from moothall.v1 import events_pb2 as ev
from moothall_hostd.api.relay.broadcast import Broadcast
from moothall_hostd.live.reply_stream import ReplyStream
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.storage.reply_file import ReplyFile
from simulation.network.timeline import Timeline


def delta(text, draft=1):
    return ev.Event(text_delta=ev.TextDelta(text=text, draft=draft))


class Follower:
    """Stands for a session, and keeps the first epoch that it is sent."""

    def __init__(self):
        self.origin, self.epoch = SimpleNamespace(connection=1), None

    def send(self, message):
        self.epoch = self.epoch or message.epoch


def batches(followers, *script):
    """Each batch with the millisecond that it left at. A number in the script is a pause."""
    identity, loop, sent, first = RoomIdentity(), Timeline(), [], Follower()
    broadcast = Broadcast(identity, lambda frame: sent.append((loop.time(), frame.batch)))

    async def play():
        for each in [first, *(Follower() for _ in range(followers - 1))]:
            broadcast.add(each, ev.MemberJoined())
        for step in [*script, 1000]:
            if isinstance(step, int):
                await asyncio.sleep(step / 1000)
            else:
                broadcast.publish([step])

    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.run(play())
    opener = BatchOpener(identity.keys.signing_key, first.epoch)
    return [(round(at * 1000), list(opener.open(frame).events)) for at, frame in sent if frame]


def test_a_small_room_holds_nothing_at_a_models_pace():
    sent = batches(10, delta("a"), 10, delta("b"), 10, delta("c"))
    assert sent == [(0, [delta("a")]), (10, [delta("b")]), (20, [delta("c")])]


def test_a_large_room_gets_fewer_batches_and_the_last_delta_still_leaves():
    script = [step for letter in "abcdefghi" for step in (delta(letter), 11)]
    sent = batches(200, *script)
    assert sent == [(0, [delta("a")]), (77, [delta("bcdefgh")]), (158, [delta("i")])]


def test_a_stored_event_leaves_at_once_and_drafts_are_not_joined_across_it():
    stored = ev.Event(seq=7, chat_posted=ev.ChatPosted(text="hi"))
    sent = batches(200, delta("a"), delta("b"), delta("c", 2), delta("d", 2), stored, delta("e", 2))
    assert sent[1:] == [(0, [delta("b"), delta("cd", 2), stored]), (70, [delta("e", 2)])]


def told_of(folder, *script):
    """Each delta's text with the millisecond that it was told at. None discards the draft."""
    loop, told = Timeline(), []

    def tell(events):
        told.extend((round(loop.time() * 1000), event.text_delta.text) for event in events)

    async def play():
        reply = ReplyStream(
            SimpleNamespace(
                state=SimpleNamespace(seq=1),
                run=SimpleNamespace(id="r1", tainted=False, thread_id=""),
            ),
            Redactor(),
            tell,
            ReplyFile(folder / "draft"),
        )
        for step in [*script, 1000]:
            if isinstance(step, int):
                await asyncio.sleep(step / 1000)
            elif step:
                reply.write(step)
            else:
                reply.discard()
        reply.discard()

    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.run(play())
    return told


def test_what_comes_close_behind_a_delta_is_one_redacted_delta(tmp_path):
    told = told_of(
        tmp_path, "Now ", 1, "use ghp_", 0, "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6 ", 9, "again "
    )
    assert told == [(0, "Now "), (2, "use [redacted:github-token] "), (10, "again ")]


def test_a_discarded_draft_tells_nothing_more(tmp_path):
    assert told_of(tmp_path, "sent ", 1, "never sent ", None) == [(0, "sent ")]
