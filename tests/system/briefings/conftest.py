import pytest

from support.briefings import Colleagues
from support.rooms import running


@pytest.fixture
async def colleagues(stack, tmp_path, clock):
    return await Colleagues(stack, tmp_path, clock).start()


@pytest.fixture
def meanwhile(stack):
    """Start a job, which ends with the test."""
    return lambda job: stack.enter_async_context(running(job))
