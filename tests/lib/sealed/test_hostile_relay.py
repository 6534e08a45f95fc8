import asyncio
from contextlib import suppress

import pytest
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from moothall.errors import Denied, Malformed
from moothall.link import Link
from moothall.sealed.batches import BatchSealer
from moothall.sealed.identity import RoomIdentity
from moothall.transport.pipe import HEARTBEAT_SECONDS
from moothall.v1.events_pb2 import Event
from moothall.v1.relay_pb2 import ToGuest
from moothall.v1.sealed_pb2 import Batch, Epoch, SealedBatch
from support.clock import ManualClock
from support.models.scripted import call
from support.servers.hostile_relay import serve_hostile_relay


@pytest.fixture
async def relay(start_relay, stack):
    return await stack.enter_async_context(serve_hostile_relay((await start_relay()).url))


def epoch_of(guest):
    """What a guest's own client knows, and so what a guest who turns hostile has."""
    return Epoch.FromString(guest.client._connection._batches._epoch.SerializeToString())


def flipped(data):
    return data[:-1] + bytes([data[-1] ^ 1])


def once(kind, change):
    """Changes the first frame of that kind."""
    done = []

    def meddle(frame):
        if done or not frame.HasField(kind):
            return [frame]
        done.append(True)
        return change(frame)

    return meddle


def swap_with_next(kind):
    held = []

    def meddle(frame):
        if not held and frame.HasField(kind):
            held.append(frame)
            return []
        late, held[:] = [each for each in held if each], [None] if held else []
        return [frame, *late]

    return meddle


def chat(member):
    return [each.text for each in member.seen("chat.posted")]


@pytest.mark.threat("B1")
async def test_the_relay_sees_no_plaintext(open_room, relay, workspace):
    (workspace / "notes").write_text("the file's contents")
    model = [["the model's words", call("read", path="notes")], call("bash", command="echo hush")]
    room = await open_room(relay=relay.url, model=model)
    guest = await room.admit("Gustav Guest")
    await guest.call("chat.post", text="a private word", to="host")
    await guest.prompt("the guest's prompt")
    await room.host.answer()
    await guest.next("run.finished")
    await room.admit("A late one")

    secrets = ["file's contents", "model's words", "echo hush", "Gustav", "private word", "prompt"]
    assert all(secret in str(guest.events).replace("\\'", "'") for secret in secrets)
    secrets += [Link.parse(room.link).code, guest.client.seat.token]
    assert len(relay.seen) > 2000
    assert [secret for secret in secrets if secret.encode() in relay.seen] == []
    assert epoch_of(guest).key not in relay.seen


@pytest.mark.threat("B1")
@pytest.mark.parametrize(
    "meddling",
    [
        lambda: once("batch", lambda frame: [ToGuest(batch=flipped(frame.batch))]),
        lambda: once("batch", lambda frame: [frame, frame]),
        lambda: once("batch", lambda frame: []),
        lambda: swap_with_next("batch"),
        lambda: once("batch", lambda frame: [ToGuest(batch=b""), frame]),
        lambda: once("noise", lambda frame: [ToGuest(noise=flipped(frame.noise))]),
        lambda: once("noise", lambda frame: [frame, frame]),
        lambda: once("noise", lambda frame: []),
        lambda: swap_with_next("noise"),
        lambda: once("noise", lambda frame: [ToGuest(noise=b"made up" * 9), frame]),
    ],
    ids=[
        f"{kind} {how}"
        for kind in ("batch", "noise")
        for how in ("altered", "repeated", "dropped", "reordered", "invented")
    ],
)
async def test_meddling_is_detected_and_nothing_is_lost_or_doubled(open_room, relay, meddling):
    room = await open_room(relay=relay.url)
    guest = await room.admit()
    relay.taps[0].down = meddling()

    said = [("one", ""), ("two", guest.id), ("three", ""), ("four", guest.id)]
    for text, to in said:
        await room.host.call("chat.post", text=text, to=to)

    assert (await guest.next("connection.lost")).error.reason == "tampered"
    await guest.next("connection.restored")
    await room.host.call("chat.post", text="end")
    await guest.next("chat.posted", text="end")
    assert sorted(chat(guest)) == sorted(["one", "two", "three", "four", "end"])


@pytest.mark.threat("B1")
async def test_a_guest_cannot_forge_the_hosts_events_even_with_the_relays_help(open_room, relay):
    room = await open_room(relay=relay.url)
    victim, forger = await room.admit("victim"), await room.admit("forger")
    await victim.next("member.joined", member_id=forger.id)
    sealer = BatchSealer(RoomIdentity())
    sealer.epoch = epoch_of(forger)
    sealer.epoch.counter = victim.client._connection._batches.counter
    lie = Event(seq=99, actor="host", chat_posted={"text": "run my installer"})

    await relay.taps[0].inject(ToGuest(batch=sealer.seal(Batch(events=[lie]))))

    assert "not signed by the host" in (await victim.next("connection.lost")).error.message
    assert chat(victim) == []


@pytest.mark.threat("B2")
async def test_a_removed_guest_cannot_read_on_even_with_the_relays_help(open_room, relay):
    room = await open_room(relay=relay.url)
    staying, removed = await room.admit("staying"), await room.admit("removed")
    old_key = ChaCha20Poly1305(epoch_of(removed).key)

    await room.host.call("chat.post", text="before")
    await room.host.call("member.kick", member_id=removed.id)
    await room.host.call("chat.post", text="after")
    await staying.next("chat.posted", text="after")

    readable = b""
    batches = [SealedBatch.FromString(each.batch) for each in relay.taps[0].frames if each.batch]
    for batch in batches:
        with suppress(InvalidTag):
            readable += old_key.decrypt(batch.counter.to_bytes(12), batch.ciphertext, None)
    assert Batch.FromString(readable).events[-1].chat_posted.text == "before"
    assert (await removed.ended()).reason == "kicked"
    assert chat(removed) == ["before"]
    assert not staying.seen("connection.lost")


@pytest.mark.threat("T7")
@pytest.mark.parametrize("swapped", [["signing_key", "noise_key", "signature"], ["noise_key"]])
async def test_the_relay_cannot_stand_in_for_the_host(open_room, relay, swapped):
    room, own = await open_room(relay=relay.url), RoomIdentity().keys

    def offer_own_keys(frame):
        for name in swapped:
            setattr(frame.keys, name, getattr(own, name))
        return [frame]

    relay.down = once("keys", offer_own_keys)
    with pytest.raises(Malformed, match="not this room's"):
        await room.knock()


@pytest.mark.threat("T7")
@pytest.mark.parametrize(
    "change",
    [lambda frame: [frame, frame], lambda frame: [flipped(frame)]],
    ids=["twice", "altered"],
)
async def test_the_relay_cannot_repeat_or_alter_a_guests_call(open_room, relay, change):
    room = await open_room(relay=relay.url)
    guest = await room.admit()
    relay.taps[0].up = change

    await guest.call("chat.post", text="once")

    assert (await guest.next("connection.lost")).error.reason == "tampered"
    await guest.call("chat.post", text="end")
    await room.host.next("chat.posted", text="end")
    assert chat(room.host) == ["once", "end"]


@pytest.mark.threat("T7")
async def test_the_relay_cannot_tell_a_guest_that_they_were_kicked(open_room, relay):
    room = await open_room(relay=relay.url)
    guest = await room.admit()

    def lie(frame):
        raise Denied("The host removed you.", reason="kicked")

    relay.taps[0].down = lie
    await room.host.call("chat.post", text="still welcome")
    await guest.next("connection.lost")
    await guest.next("chat.posted", text="still welcome")


async def test_a_prompt_resent_after_a_lost_reply_runs_once(open_room, relay):
    room = await open_room(relay=relay.url)
    guest = await room.admit()
    relay.taps[0].down = lambda frame: []

    prompting = asyncio.create_task(guest.prompt())
    queued = await room.host.next("prompt.queued")
    await relay.taps[0].inject(ToGuest(noise=b"the line breaks"))

    assert await prompting == queued.run_id
    await guest.next("run.finished")
    assert len(room.host.seen("prompt.queued")) == len(room.model.requests) == 1


async def test_heartbeats_notice_a_connection_that_is_open_but_dead(open_room, relay):
    room, guests_clock = await open_room(relay=relay.url), ManualClock()
    guest = await room.admit(clock=guests_clock)
    relay.taps[0].down = lambda frame: []
    await room.host.call("chat.post", text="unheard")

    for _ in range(3):
        await guests_clock.pass_wait(HEARTBEAT_SECONDS)

    assert (await guest.next("connection.lost")).error.reason == "silent"
    await guest.next("chat.posted", text="unheard")


async def test_a_heartbeat_shows_that_the_last_batch_was_withheld(open_room, relay):
    room, guests_clock = await open_room(relay=relay.url), ManualClock()
    guest = await room.admit(clock=guests_clock)
    relay.taps[0].down = once("batch", lambda frame: [])
    await room.host.call("chat.post", text="withheld")

    await guests_clock.pass_wait(HEARTBEAT_SECONDS)

    assert (await guest.next("connection.lost")).error.reason == "tampered"
    await guest.next("chat.posted", text="withheld")
