import pytest
from redis.asyncio import Redis

from moothall.checkpoint.rate_limits import Rates
from moothall.checkpoint.tokens import Keyring, Tokens
from moothall.clock import SYSTEM_CLOCK
from moothall.errors import Denied, Unauthenticated
from moothall.server.service import CHORE_SECONDS
from moothall.transport.operations import RELAY
from moothall.v1.relay_pb2 import ForwardRequest, FromHost
from moothall_relay.limits import Limits
from support.clients.streams import Bench
from support.clients.wire import grpc_call, metric, post_io, until_metric
from support.models.scripted import Pause, call

pytestmark = pytest.mark.needs("redis-server")
DESCRIBE = {"op": "relay.describe"}


def by(node, room):
    """The room's link, as it is through another node."""
    return f"{node.url}/r/{room.link.rpartition('/r/')[2]}"


async def redis_is(up, *nodes):
    for node in nodes:
        await until_metric(node.url, "moothall_redis_up", up)


async def test_guests_on_another_node_share_one_stream_and_complete_an_edit(
    start_nodes, open_room, workspace
):
    near, far = await start_nodes(2)
    room = await open_room(relay=far.url, model=[call("write", path="f", content="secret words")])
    guests = [await room.admit(name, link=by(near, room)) for name in "abc"]

    await guests[0].prompt()
    await room.host.answer()

    for guest in guests:
        await guest.next("run.finished")
    assert (workspace / "f").read_text() == "secret words"
    assert guests[0].stored() == guests[1].stored() == guests[2].stored()
    assert await metric(far.url, "moothall_relay_connections", side="node") == 1
    assert await metric(near.url, "moothall_relay_connections", side="guest") == 3
    await room.host.call("member.kick", member_id=guests[1].id)
    assert (await guests[1].ended()).reason == "kicked"

    async with Redis.from_url(near.redis.url) as redis:
        kinds = {b":".join(key.split(b":")[:3]) for key in await redis.keys()}
    assert kinds == {b"moothall:relay:room", b"moothall:relay:nodes", b"moothall:relay:budget"}


@pytest.mark.parametrize("stopped", ["the host's node", "the guests' node", "redis"])
async def test_a_restart_in_mid_reply_loses_and_doubles_nothing(start_nodes, open_room, stopped):
    near, far = await start_nodes(2)
    first, second = Pause(), Pause()
    room = await open_room(relay=far.url, model=[["o", first, "u", second, "t"]])
    guests = [await room.admit(name, link=by(near, room)) for name in "ab"]
    await guests[0].prompt()
    await guests[1].next("text.delta")
    part = {"the host's node": far, "the guests' node": near, "redis": near.redis}[stopped]

    await part.stop()
    first.go_on.set()
    await room.host.next("text.delta", text="u")
    await part.start()
    second.go_on.set()

    guests.append(await room.admit("late", link=by(near, room)))
    await room.host.next("run.finished")
    await room.host.call("chat.post", text="end")
    for guest in guests:
        await guest.next("chat.posted")
        assert guest.stored() == guests[0].stored()
    assert guests[0].text() == guests[1].text() == "out"
    assert bool(guests[0].seen("connection.lost")) == (stopped != "redis")


async def test_without_redis_rooms_go_on_and_can_still_be_found(start_nodes, stack):
    near, far = await start_nodes(2)
    old = await Bench(near, stack).open(relay=far)
    guest = await old.guest()
    await until_metric(near.url, "moothall_relay_nodes", 2)

    await near.redis.stop()

    assert await old.still_serves(guest)
    new = await Bench(near, stack).open(relay=far)
    assert await new.still_serves(await new.guest())
    assert await (await Bench(near, stack).knock()).reason_it_ended() == "no_room"


async def test_a_fresh_proof_moves_a_room_at_once(start_nodes, stack, clock):
    first, second, third = await start_nodes(3, clock=clock)
    bench = await Bench(third, stack).open(relay=first)
    old_host, old_guest = bench.host, await bench.guest()

    await bench.open(relay=second)

    assert await bench.still_serves(await bench.guest())
    assert await old_guest.reason_it_ended() == "host_left"
    bench.relay = first
    assert await bench.still_serves(await bench.guest())
    assert await old_host.reason_it_ended() == "replaced"


async def test_only_a_node_can_forward(start_nodes, stack):
    (node,) = await start_nodes(1)
    request = ForwardRequest(room=(await Bench(node, stack).open()).identity.room)
    tokens = node.service.checkpoint.tokens
    for token, refusal in (
        (None, Unauthenticated),
        (Tokens("relay", SYSTEM_CLOCK).issue("stranger", "node"), Unauthenticated),
        (tokens.issue("someone", "host"), Denied),
    ):
        with pytest.raises(refusal):
            await grpc_call(node.grpc, "relay.forward", request, token, RELAY)


@pytest.mark.threat("T46")
async def test_a_rooms_cap_counts_the_guests_of_every_node(start_nodes, stack):
    near, far = await start_nodes(2, limits=Limits(guests_per_room=1))
    bench = await Bench(far, stack).open()
    guest = await bench.guest()
    bench.relay = near
    assert await (await bench.knock()).reason_it_ended() == "room_full"

    await bench.host.send(FromHost(guest=guest.number, drop=True))
    await guest.reason_it_ended()
    assert await bench.still_serves(await bench.guest())


@pytest.mark.threat("C12")
async def test_a_rate_limit_is_shared_and_falls_back_to_each_nodes_own(start_nodes, clock):
    async def statuses(*nodes):
        return [(await post_io(node.url, DESCRIBE))[0] for node in nodes]

    one, two = await start_nodes(2, clock=clock, rates=Rates(address=4))
    assert await statuses(one, two, one, two, one) == [200, 200, 200, 200, 429]
    await one.redis.stop()
    assert await statuses(two, two, two) == [200, 200, 429]


@pytest.mark.threat("C3")
async def test_a_revoked_token_fails_on_every_node_even_after_redis_forgets(
    start_nodes, start_relay, stack, moothall, home
):
    one, two = await start_nodes(2, require_host_token=True)
    token, other = (one.service.checkpoint.tokens.issue("someone", "host") for _ in range(2))
    benches = [await Bench(node, stack).open(token=token) for node in (one, two)]
    unharmed = await Bench(two, stack).open(token=other)

    revoking = await moothall("keys", "revoke", token, env={"MOOTHALL_REDIS": one.redis.url})
    assert await revoking.exit_status() == 0

    for bench in benches:
        assert await bench.host.reason_it_ended() == "token_revoked"
    assert await metric(two.url, "moothall_relay_disconnects_total", reason="token_revoked") == 1
    assert await unharmed.still_serves(await unharmed.guest())

    await one.redis.stop()
    await redis_is(0, one, two)
    with pytest.raises(Unauthenticated, match="revoked"):
        await Bench(two, stack).open(token=token)

    await one.redis.start()
    await redis_is(1, one, two)
    late = await start_relay(redis=one.redis.url, keys=home / "keys")
    with pytest.raises(Unauthenticated, match="revoked"):
        await Bench(late, stack).open(token=token)


@pytest.mark.threat("C13")
async def test_keys_rotate_under_running_nodes_and_nobody_is_logged_out(
    start_nodes, stack, moothall, clock
):
    async def keys(*arguments):
        program = await moothall("keys", *arguments)
        assert await program.exit_status() == 0, program.err
        return program.out.strip()

    async def works(token):
        await clock.pass_wait(CHORE_SECONDS, waiters=2)
        bench = await Bench(nodes[0], stack).open(relay=nodes[1], token=token)
        return await bench.still_serves(await bench.guest())

    nodes = await start_nodes(2, clock=clock, require_host_token=True)
    old = await keys("issue", "ada")
    await keys("rotate")
    new = await keys("issue", "ada")
    assert old.split(".")[1] != new.split(".")[1]
    assert await works(old)
    assert await works(new)

    await keys("retire", old.split(".")[1])
    assert await works(new)
    with pytest.raises(Unauthenticated):
        await works(old)


@pytest.mark.threat("C13")
@pytest.mark.parametrize("kept", [slice(0, 1), slice(1, 2)], ids=["rotated", "retired"])
async def test_nodes_forward_while_a_change_of_keys_spreads(start_nodes, stack, clock, kept):
    near, far = await start_nodes(2, clock=clock)
    ours = near.service.checkpoint.tokens.keyring
    ours.rotate(keep=1)
    far.service.checkpoint.tokens.keyring = Keyring(dict(list(ours.keys.items())[kept]))
    bench = await Bench(near, stack).open(relay=far)
    assert await bench.still_serves(await bench.guest())


async def test_a_node_that_does_not_forward_is_not_taken_for_a_wrong_link(
    start_nodes, stack, clock
):
    near, far = await start_nodes(2, clock=clock)
    far.service.checkpoint.tokens.keyring.rotate(keep=0)
    bench = await Bench(near, stack).open(relay=far)
    assert await (await bench.knock()).reason_it_ended() == "node_unreachable"
    assert await bench.disconnects("node_unreachable") == 1


async def test_the_rooms_that_a_node_forwards_share_no_small_rate_limit(start_nodes, stack):
    near, far = await start_nodes(2, rates=Rates(identity=1))
    for _ in range(3):
        bench = await Bench(near, stack).open(relay=far)
        assert await bench.still_serves(await bench.guest())
