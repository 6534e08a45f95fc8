import pytest

from support.servers.hostile_directory import RogueDirectory


@pytest.fixture
async def rogue(stack, clock):
    return await RogueDirectory(clock).start(stack)


@pytest.fixture
def rogue_room(rogue, open_room, home):
    """Hana's room, listed in the rogue directory."""

    async def start(**options):
        room = await open_room(membership=rogue.device("hana", home).membership, **options)
        await room.host.next("listing.changed", listed=True)
        return room

    return start
