import pytest


@pytest.fixture
def room_with(open_room):
    """A room with the named model behind the scripted server, as with --base-url."""

    async def start(spec, *replies, **options):
        room = await open_room(provider=spec.partition(":")[0], model=replies, **options)
        await room.host.call("model.set", model=spec)
        return room

    return start
