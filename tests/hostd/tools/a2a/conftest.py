import pytest

from support.remote_agents import TOKEN


@pytest.fixture
def start_agent(stack):
    def start(*replies, **options):
        # Imported here, as the SDK takes seconds to load.
        from support.servers.a2a_agent import PlainAgent

        return PlainAgent(*replies).start(stack, **options)

    return start


@pytest.fixture
def with_helper(open_room):
    async def start(agent, **options):
        room = await open_room(**options)
        await room.host.call("agent.add", name="helper", url=agent.url, token=TOKEN)
        return room

    return start
