import pytest

from moothall.client import attach, join
from moothall.v1.events_pb2 import Event, JoinWaiting
from support.clients.app import Person


@pytest.fixture
def start_app(stack, clock):
    def start(visit, size=(80, 24), **options):
        return Person(visit, clock, **options).start(stack, size)

    return start


@pytest.fixture
def host_app(start_app, home):
    async def start(**options):
        async def visit(app):
            async with attach(home=home) as room:
                await app.attend(room)

        host = await start_app(visit, **options)
        await host.until(lambda: host.app.main.view.operations)
        return host

    return start


@pytest.fixture
def knocking_app(start_app):
    def start(link, name="gus", **options):
        async def visit(app):
            waiting = Event(join_waiting=JoinWaiting())
            async with join(link, name, on_waiting=lambda: app.show(waiting)) as room:
                await app.attend(room)

        return start_app(visit, **options)

    return start


@pytest.fixture
def guest_app(knocking_app):
    async def start(room, name="gus", role="", **options):
        guest = await knocking_app(room.link, name, **options)
        knock = await room.host.next("join.requested", name=name)
        await room.host.call("join.decide", request_id=knock.request_id, allow=True, role=role)
        await guest.until(lambda: guest.app.main.view.operations and "joined" in guest.screen)
        return guest

    return start
