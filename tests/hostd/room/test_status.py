"""What events tell a client: which run they belong to, and the room's taint and cost."""

from moothall.transport.envelope import event_name
from moothall.v1 import events_pb2 as ev
from moothall_hostd.room import status
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.storage.fork import fork_room
from moothall_hostd.storage.room_folder import RoomFolder
from moothall_terminal.view.fold import Fold
from support.models.scripted import call
from support.rooms import body


async def test_every_event_of_a_run_names_it(open_room):
    script = ["word " * 1200, "A summary.", call("bash", command="echo hi"), "Done."]
    room = await open_room(context_tokens=4000, model=script)
    await room.host.run()
    start = len(room.host.events)
    run_id = await room.host.prompt()
    await room.host.answer()
    await room.host.next("run.finished", run_id=run_id)

    events = room.host.events[start:]
    assert {event_name(x) for x in events if getattr(body(x), "run_id", "") != run_id} == set()
    told = {"text.delta", "tool.output", "approval.decided", "context.compacted"}
    assert told <= set(map(event_name, events))


async def test_clients_are_told_each_change_of_taint(open_room):
    room = await open_room()
    guest = await room.admit()
    await guest.run()
    described = (await guest.call("room.describe")).status
    await room.host.call("context.trust")
    await guest.next("context.trusted")

    told = [(event_name(x), x.status.tainted) for x in guest.events if x.HasField("status")]
    assert told == [
        ("room.opened", False),
        ("run.started", True),
        ("usage.counted", True),
        ("context.trusted", False),
    ]
    assert described.tainted
    assert described.cost == guest.events[-1].status.cost == ev.Cost(incomplete=True)
    assert all(x.status.seq == x.seq for x in guest.events if x.HasField("status"))


def test_the_cost_of_briefings_is_kept_apart_and_told_to_the_host_alone():
    def counted(usd, **who):
        return ev.UsageCounted(usage=ev.Usage(cost_usd=usd), **who)

    events = [
        ev.Event(usage_counted=counted(1, run_id="r1")),
        ev.Event(usage_counted=counted(4), only_for=["host"]),
        ev.Event(usage_counted=counted(2, run_id="r1")),
    ]
    status.stamp(RoomState(), events)
    assert [each.status for each in events] == [
        ev.RoomStatus(seq=1, cost={"usd": 1}),
        ev.RoomStatus(seq=2, cost={"usd": 1}, briefing_cost={"usd": 4}),
        ev.RoomStatus(seq=3, cost={"usd": 3}),
    ]


def test_a_question_that_never_reached_the_model_leaves_the_cost_known():
    failed = ev.Event(briefing_finished={"error": {"reason": "hung_up"}}, only_for=["host"])
    status.stamp(RoomState(), [failed])
    assert not failed.HasField("status")


async def test_a_fork_tells_its_own_status_though_it_has_fewer_events(open_room, home):
    room = await open_room()
    for _ in range(10):
        await room.host.call("invite.create")
    await room.host.call("context.clear")
    room.folder = RoomFolder.open(home, fork_room(home, room.ready.room, room.clock.now()))
    await room.restart()
    guest = await room.admit()
    await guest.run()

    fold = Fold()
    for event in guest.stored():
        fold.apply(event)
    assert fold.view.status.tainted
    assert all(x.status.seq == x.seq for x in guest.events if x.HasField("status"))
