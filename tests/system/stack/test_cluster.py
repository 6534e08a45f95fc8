"""A room on a relay cluster. hostd, the model and the guests are in the test's process."""

import asyncio

import pytest

from moothall.clock import SYSTEM_CLOCK
from moothall.errors import MoothallError
from support.clients.wire import metric, post_io
from support.models.scripted import Pause, call
from support.rooms import PATIENCE, OpenRoom
from system.stack.cluster import GRPC, Cluster
from system.stack.engine import eventually, query

pytestmark = pytest.mark.usefixtures("images")

EDIT = call("edit", path="greeting.txt", old="hello", new="good day")
DESCRIBE = {"op": "relay.describe"}


@pytest.fixture
async def cluster(stack):
    return await Cluster(stack).start()


@pytest.fixture
def host_on(stack, home, workspace):
    """On the real clock, since the relay expects heartbeats."""
    (workspace / "greeting.txt").write_text("hello\n")

    def open_room(relay, token, model=()):
        room = OpenRoom(stack, home, workspace, SYSTEM_CLOCK)
        return room.open(model, relay=relay.url, relay_token=token)

    return open_room


@pytest.fixture
def split_room(cluster, host_on):
    """The host is on the first node and two guests on the second. Then the balancer has both."""

    async def open_room(*model):
        balancer = cluster.balancer
        balancer.nodes = cluster.nodes[:1]
        room = await host_on(balancer, await cluster.keys("issue", "hana"), model)
        balancer.nodes = cluster.nodes[1:]
        guests = [await room.admit(name) for name in ("ada", "bo")]
        balancer.nodes = cluster.nodes
        assert await cluster.each("moothall_relay_connections", side="host") == [1, 0]
        assert (await cluster.each("moothall_relay_connections", side="guest"))[1] == 2
        return room, guests

    return open_room


async def approve_the_edit(room, guest, run):
    card = await room.host.next("approval.requested")
    assert (room.workspace / "greeting.txt").read_text() == "hello\n"
    await room.host.call("approval.decide", approval_id=card.approval_id, choice="CHOICE_ONCE")
    await guest.next("run.finished", run_id=run)
    assert (room.workspace / "greeting.txt").read_text() == "good day\n"


async def whole_history(room, guests):
    """Checks that each guest holds the host's events, but for the knocks, once and in order."""
    await guests[-1].call("chat.post", text="the end")
    for member in (room.host, *guests):
        await member.next("chat.posted", text="the end")
    history = room.host.stored()
    assert [event.seq for event in history] == list(range(1, len(history) + 1))
    for guest in guests:
        assert guest.stored() == [event for event in history if not event.only_for]


async def in_mid_reply(split_room):
    pause = Pause()
    room, guests = await split_room(["Before, ", pause, "and after.", EDIT], "It is changed.")
    run = await guests[0].prompt()
    await asyncio.wait_for(pause.reached.wait(), PATIENCE)
    for guest in guests:
        await guest.next("text.delta")
    return room, guests, run, pause.go_on.set


def replies(guest):
    return [message.text for message in guest.seen("message.finished")]


@pytest.mark.parametrize("transport", ["grpc", "websocket"])
async def test_a_host_on_one_node_approves_an_edit_for_guests_on_another(
    cluster, split_room, transport
):
    if transport == "websocket":
        cluster.balancer.blocked = {GRPC}
    room, guests = await split_room(EDIT, "It is changed.")
    assert room.link.startswith(f"{cluster.balancer.url}/r/")
    # The two guests share one stream between the nodes.
    assert (await cluster.each("moothall_relay_connections", side="node"))[0] == 1

    await approve_the_edit(room, guests[0], await guests[0].prompt())
    await whole_history(room, guests)

    await room.host.call("member.kick", member_id=guests[1].id)
    await cluster.until("moothall_calls_total", [0, 1], op="relay.join", transport=transport)


@pytest.mark.parametrize("victim", [0, 1], ids=["the host's", "the guests'"])
async def test_killing_a_node_in_mid_reply_loses_nothing(cluster, split_room, victim):
    room, guests, run, go_on = await in_mid_reply(split_room)
    await cluster.kill(cluster.nodes[victim])
    go_on()

    await approve_the_edit(room, guests[0], run)
    await whole_history(room, [*guests, await room.admit("late")])
    for guest in guests:
        assert guest.seen("connection.lost")
        assert replies(guest) == ["Before, and after.", "It is changed."]
    assert await cluster.each("moothall_relay_connections", side="host") == [1]


async def test_restarting_redis_in_mid_reply_loses_nothing(cluster, split_room):
    room, guests, run, go_on = await in_mid_reply(split_room)
    await cluster.redis.do("stop")
    await cluster.until("moothall_redis_up", [0, 0])
    go_on()
    await approve_the_edit(room, guests[0], run)

    await cluster.redis.do("start")
    await cluster.whole()
    late = []
    for number, node in enumerate(cluster.nodes):
        cluster.balancer.nodes = [node]
        late.append(await room.admit(f"late {number}"))
    await whole_history(room, guests + late)
    for guest in guests:
        assert not guest.seen("connection.lost")
        assert replies(guest) == ["Before, and after.", "It is changed."]


async def test_a_revocation_reaches_the_other_node_and_outlives_every_process(cluster, host_on):
    async def refused_by(node):
        cluster.balancer.nodes = [node]
        with pytest.raises(MoothallError):
            await host_on(cluster.balancer, revoked)
        return await metric(node.url, "moothall_refusals_total", step="revocation") == 1

    revoked, kept = [await cluster.keys("issue", name) for name in ("gone", "hana")]
    await cluster.keys("revoke", revoked)
    assert await refused_by(cluster.nodes[1])

    # The nodes go first, or they would give Redis their copies.
    for node in cluster.nodes:
        await cluster.kill(node)
    await cluster.redis.do("restart")
    assert await refused_by(await cluster.start_node("relay-3"))
    await (await host_on(cluster.balancer, kept)).admit()


async def test_a_rate_budget_holds_across_nodes(stack):
    budget = 6
    cluster = await Cluster(stack).start(address_rate=budget)
    answers = [await post_io(cluster.balancer.url, DESCRIBE) for _ in range(2 * budget)]

    # Each node saw no more than the budget, so neither would have refused a call by itself.
    assert await cluster.each("moothall_calls_total", op="relay.describe") == [budget, budget]
    assert [status for status, _ in answers] == [200] * budget + [429] * budget
    assert await cluster.each("moothall_refusals_total", step="rate") == [budget / 2] * 2


async def test_prometheus_scrapes_the_calls_of_both_nodes(cluster):
    prometheus = await cluster.start_prometheus()
    for node, calls in zip(cluster.nodes, (2, 3), strict=True):
        for _ in range(calls):
            await post_io(node.url, DESCRIBE)

    async def scraped():
        found = await query(prometheus, 'moothall_calls_total{op="relay.describe", outcome="ok"}')
        counts = {each["metric"]["instance"]: each["value"][1] for each in found}
        return counts == {"relay-1:8470": "2", "relay-2:8470": "3"}

    await eventually(scraped, "the calls in Prometheus")
