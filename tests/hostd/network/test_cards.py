"""The network by name, from a command in a real sandbox to the host's card and back."""

import os
import shlex

import pytest

from moothall.errors import Denied, Invalid, NotFound
from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.cards.network import MAX_CARDS_PER_RUN, MAX_REFUSALS_PER_RUN
from support.models.scripted import call
from support.proposals import propose
from support.rooms import refusal

pytestmark = pytest.mark.threat("B13")
MECHANISMS = [pytest.param("bubblewrap", marks=pytest.mark.needs("bwrap")), "landlock"]


def fetch(*hosts):
    return "curl -sS " + " ".join(f"http://{host}/hello" for host in hosts)


def script(room, word, *commands, **more):
    room.model.scripts[word] = [call("bash", command=each, **more) for each in commands]


def asked(room):
    return [f"{x.network_host}:{x.network_port}" for x in room.host.seen("approval.requested")]


async def outputs(room, run_id):
    await room.host.next("run.finished", run_id=run_id)
    return [each.output for each in room.host.seen("tool.finished") if each.run_id == run_id]


async def allowed(room):
    listed = (await room.host.call("network.list")).allowed
    return [(each.name, "project" if each.project else each.thread_id) for each in listed]


@pytest.mark.parametrize("mechanism", MECHANISMS)
async def test_an_answer_covers_a_command_a_thread_or_the_project(open_room, internet, mechanism):
    room = await open_room(sandbox_with=mechanism, threads="open", dialer=internet.dialer)
    gus, phone = await room.admit(), await room.pair()
    at_once = f"for n in 1 2 3 4; do {fetch('a.test')} --proxytunnel & done; wait"
    script(room, "otter", at_once, fetch("a.test", "b.test", "c.test", "c.test"), fetch("a.test"))
    otter = await gus.start_thread("otter")

    card = await room.host.next("approval.requested")
    assert (card.network_host, card.network_port, card.command) == ("a.test", 80, at_once)
    assert internet.lookups == []
    answer = {"approval_id": card.approval_id, "choice": "CHOICE_ONCE"}
    for wider in ({"network": True}, {"unsandboxed": True}, {"choice": "CHOICE_PERSON"}):
        assert isinstance(
            await refusal(room.host.call("approval.decide", **answer | wider)), Invalid
        )
    error = await refusal(phone.call("approval.decide", **answer | {"choice": "CHOICE_ALWAYS"}))
    assert "for the project" in error.message
    await phone.call("approval.decide", **answer)
    await room.host.answer("CHOICE_THREAD")
    await room.host.answer("CHOICE_ALWAYS")
    await room.host.answer("CHOICE_REJECT", reason="Use the mirror.")

    first, second, third = await outputs(room, otter.run_id)
    assert (first.split(), third.split()) == (["hello"] * 4, ["hello"])
    assert second.count("hello") == 2
    assert "[Not connected to c.test:80. The host refused. Use the mirror.]" in second
    assert asked(room) == ["a.test:80", "a.test:80", "b.test:80", "c.test:80"]
    assert set(internet.lookups) == {"a.test", "b.test"}
    assert await allowed(room) == [("b.test:80", "project"), ("a.test:80", otter.thread_id)]
    assert not room.host.seen("leave.given")

    # Another thread has the project's name alone, and a name covers one port.
    await room.restart()
    await room.host.skip_history()
    script(room, "heron", fetch("b.test", "a.test", "b.test:81"))
    heron = await room.host.start_thread("heron")
    refused = [await room.host.answer("CHOICE_REJECT") for _ in range(2)]
    assert [(x.network_host, x.network_port) for x in refused] == [("a.test", 80), ("b.test", 81)]
    assert (await outputs(room, heron.run_id))[0].count("hello") == 1

    assert (await room.host.call("network.revoke", name="B.test")).names == ["b.test:80"]
    await room.host.call("thread.close", thread_id=otter.thread_id)
    assert await allowed(room) == []
    assert isinstance(await refusal(room.host.call("network.revoke", name="b.test")), NotFound)


@pytest.mark.parametrize("mechanism", MECHANISMS)
async def test_a_command_cannot_use_anothers_proxy_or_go_round_its_own(
    open_room, internet, mechanism
):
    room = await open_room(sandbox_with=mechanism, threads_at_once=1, dialer=internet.dialer)
    script(room, "otter", fetch("a.test", "b.test"))
    otter = await room.host.start_thread("otter")
    await room.host.answer()
    waiting = await room.host.next("approval.requested", network_host="b.test")

    # That command is still running, with its yes. As it waits for the host, it takes no turn.
    own, site = room.ready.http, f"127.0.0.1:{internet.port}"
    through_proxy = f"{fetch(own)} --noproxy ''"
    script(
        room, "heron", fetch("a.test"), f"{fetch(site, own)}; ls -l /proc/self/fd/", through_proxy
    )
    heron = await room.host.start_thread("heron")
    assert (await room.host.answer("CHOICE_REJECT")).run_id == heron.run_id
    refused, direct, own_port = await outputs(room, heron.run_id)
    assert "The host refused" in refused
    assert direct.count("Failed to connect") == 2
    assert "socket:" not in direct.partition(" 2 -> ")[2]
    assert "That port is Moothall's own" in own_port
    assert len(internet.connections) == 1

    await room.host.call("run.abort", run_id=otter.run_id)
    ended = await room.host.next("approval.decided", approval_id=waiting.approval_id)
    assert ended.answer == ev.ANSWER_WITHDRAWN


async def test_a_card_stops_the_commands_clock_and_ends_with_it(open_room, internet):
    room = await open_room(dialer=internet.dialer)
    # Curl gives up after the command's time would have, had it been running.
    script(room, "otter", f"{fetch('a.test')} --max-time 3", timeout_seconds=2)
    otter = await room.host.start_thread("otter")
    assert "[Exit status 28.]" in (await outputs(room, otter.run_id))[0]
    assert [x.answer for x in room.host.seen("approval.decided")] == [ev.ANSWER_WITHDRAWN]


async def test_a_runs_cards_are_bounded_and_come_one_at_a_time(open_room, internet):
    room = await open_room(dialer=internet.dialer)
    many = f"{fetch('n[1-25].test')} --parallel --parallel-immediate"
    for word, choice, limit in (
        ("otter", "CHOICE_ONCE", MAX_CARDS_PER_RUN),
        ("heron", "CHOICE_REJECT", MAX_REFUSALS_PER_RUN),
    ):
        script(room, word, many)
        started, before = await room.host.start_thread(word), len(asked(room))
        for _ in range(limit):
            card = await room.host.next("approval.requested")
            assert (await room.host.call("thread.list")).threads[-1].cards == 1
            await room.host.call("approval.decide", approval_id=card.approval_id, choice=choice)
        await outputs(room, started.run_id)
        assert len(asked(room)) - before <= limit
    assert len(internet.connections) == MAX_CARDS_PER_RUN


async def test_one_yes_for_the_project_frees_every_thread_until_it_is_revoked(open_room, internet):
    room = await open_room(dialer=internet.dialer)
    hold = (
        "import http.client, os; port = int(os.environ['HTTPS_PROXY'].rpartition(':')[2]);"
        "proxy = http.client.HTTPConnection('127.0.0.1', port); proxy.set_tunnel('a.test', 443);"
        "proxy.connect(); print('open', flush=True); print('closed', proxy.sock.recv(1))"
    )
    runs = []
    for word in ("otter", "heron"):
        script(room, word, f"python3 -c {shlex.quote(hold)}")
        runs.append((await room.host.start_thread(word)).run_id)
    await room.host.until(lambda: len(asked(room)) == 2)
    await room.host.answer("CHOICE_ALWAYS")
    await room.host.until(lambda: len({x.run_id for x in room.host.seen("tool.output")}) == 2)
    await room.host.call("network.revoke", name="a.test:443")
    for run_id in runs:
        assert (await outputs(room, run_id))[0].split() == ["open", "closed", "b''"]
    assert len(asked(room)) == 2


async def test_a_check_gets_the_projects_names_alone_and_no_card(open_room, internet):
    room = await open_room(dialer=internet.dialer, check=fetch("a.test", "b.test"))
    script(room, "otter", f"{fetch('a.test', 'b.test')} > fetched")
    otter = await room.host.start_thread("otter")
    await room.host.answer("CHOICE_ALWAYS")
    await room.host.answer("CHOICE_THREAD")
    await outputs(room, otter.run_id)
    output = (await propose(room.host, otter.thread_id)).check.output
    assert output.count("hello") == 1
    assert "[Not connected to b.test:80. The host has not allowed it for the project.]" in output
    assert len(asked(room)) == 2


async def test_only_the_main_thread_offers_the_whole_network(open_room, internet, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://hana:pass%40word@127.0.0.1:1")
    monkeypatch.setenv("ALL_PROXY", "hana:pass%40word@127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "*")
    room = await open_room(dialer=internet.dialer)
    gus = await room.admit()
    script(room, "otter", "true", network=True)
    await gus.start_thread("otter")
    card = await room.host.next("approval.requested")
    assert (card.offers_network, card.wants_network) == (False, False)
    answer = {"approval_id": card.approval_id, "choice": "CHOICE_ONCE", "network": True}
    error = await refusal(room.host.call("approval.decide", **answer))
    assert "A thread never gets the whole network" in error.message

    show = "env | grep -i _proxy | rev"
    whole = f"{fetch(f'127.0.0.1:{internet.port}')}; {show}"
    script(room, "heron", f"{fetch('a.test')}; {show}", whole)
    run_id = await gus.prompt("heron")
    assert (await room.host.answer()).offers_network
    assert (await room.host.answer("CHOICE_THREAD")).network_host == "a.test"
    await room.host.answer(network=True)
    for output in await outputs(room, run_id):
        assert output.startswith("hello")
        assert "127.0.0.1" in output[::-1]
        assert "hana" not in output[::-1]
    assert await allowed(room) == [("a.test:80", "")]


@pytest.mark.threat("B10")
async def test_only_the_hosts_own_command_in_the_main_thread_can_leave_the_sandbox(open_room, home):
    room = await open_room()
    gus, phone = await room.admit(), await room.pair()
    (home / "mine").write_text("reached")
    read = f"sh -c 'cat \"$(printf %s {os.fspath(home)[::-1]} | rev)/mine\"'"

    async def card_for(member, word, **where):
        script(room, word, read)
        await member.prompt(word, **where)
        return await room.host.next("approval.requested")

    def let_out(member, card, choice="CHOICE_ONCE"):
        answer = {"approval_id": card.approval_id, "choice": choice, "unsandboxed": True}
        return member.call("approval.decide", **answer)

    async def stays_inside(card):
        assert not card.offers_unsandboxed
        assert isinstance(await refusal(let_out(room.host, card)), Invalid)
        await room.host.call("approval.decide", approval_id=card.approval_id, choice="CHOICE_ONCE")
        assert "reached" not in (await outputs(room, card.run_id))[0]

    await stays_inside(await card_for(gus, "otter"))
    await stays_inside(await card_for(room.host, "heron", thread_id=await gus.run_thread("hi")))

    room.model.scripts = {}
    card = await card_for(room.host, "otter")
    assert card.offers_unsandboxed
    assert isinstance(await refusal(let_out(phone, card)), Denied)
    assert isinstance(await refusal(let_out(room.host, card, "CHOICE_REJECT")), Invalid)
    await let_out(room.host, card)
    assert await outputs(room, card.run_id) == ["reached"]
    assert not room.host.seen("tool.started")[-1].sandboxed
    (record,) = (await gus.call("record.list", run_id=card.run_id)).runs
    assert record.calls[0].decision.unsandboxed

    await room.restart(sandbox="always")
    await room.host.skip_history()
    await stays_inside(await card_for(room.host, "otter"))
