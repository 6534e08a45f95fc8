import httpx

from support.clients.wire import metric, until_metric
from support.models.scripted import call
from support.proposals import decide, proposal_of


async def test_a_room_is_counted_and_no_label_names_it_or_anyone_in_it(open_room):
    room = await open_room(
        provider="anthropic", prompts="review", model=[call("bash", command=":")]
    )
    guest = await room.admit("Gustav")

    async def hostd(name, **labels):
        return await metric(room.ready.http, f"moothall_hostd_{name}", **labels)

    passed, refused = await guest.prompt(), await guest.prompt()
    assert (await hostd("queue_depth"), await hostd("open_cards")) == (2, 2)
    await room.host.call("prompt.decide", run_id=refused, allow=False)
    await room.host.call("prompt.decide", run_id=passed, allow=True)
    await room.host.answer("CHOICE_REJECT")
    await room.host.next("run.finished", run_id=passed)
    assert (await hostd("connections"), await hostd("open_cards")) == (1, 0)
    await room.host.call("member.kick", member_id=guest.id)

    cards = ["knock allowed", "prompt allowed", "prompt refused", "approval refused"]
    for kind, answer in map(str.split, cards):
        assert await hostd("cards_total", kind=kind, answer=answer) == 1
    assert await hostd("runs_total", outcome="completed") == 1
    assert await hostd("model_tokens_total", direction="output") == 14
    assert await hostd("disconnects_total", reason="kicked") == 1
    async with httpx.AsyncClient() as client:
        for url in (f"http://{room.ready.http}", room.relay.url):
            text = (await client.get(f"{url}/metrics")).text
            assert not [s for s in (room.ready.room, "Gustav", '"m1"', "127.0.0.1") if s in text]


async def test_proposals_are_counted_while_they_wait_and_by_their_verdicts(open_room):
    room = await open_room()

    async def counts():
        decided = "moothall_hostd_proposals_total"
        return [
            await metric(room.ready.http, "moothall_hostd_open_proposals"),
            await metric(room.ready.http, decided, verdict="apply"),
            await metric(room.ready.http, decided, verdict="decline"),
        ]

    first, second = [await proposal_of(room, room.host, f"touch {name}") for name in "ab"]
    assert await counts() == [2, 0, 0]
    await decide(room.host, first)
    assert await counts() == [1, 1, 0]
    await decide(room.host, second, "DECLINE")
    assert await counts() == [0, 1, 1]


async def test_hostd_is_ready_only_while_the_relay_has_its_room(open_room):
    room = await open_room()
    async with httpx.AsyncClient(base_url=f"http://{room.ready.http}") as client:
        for up, status, then in ((1, 200, room.relay.stop), (0, 503, room.relay.start)):
            await until_metric(room.ready.http, "moothall_hostd_relay_up", up)
            assert (await client.get("/readyz")).status_code == status
            await then()
