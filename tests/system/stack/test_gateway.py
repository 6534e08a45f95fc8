"""Two gateway replicas before a relay cluster. The room and the A2A client are in this process."""

import pytest
from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import A2AError

from moothall.clock import SYSTEM_CLOCK
from support.clients.a2a_client import BINDINGS, agent_at, artifacts, message
from support.clients.wire import metric
from support.models.scripted import call
from support.rooms import OpenRoom
from system.stack.cluster import Cluster

pytestmark = pytest.mark.usefixtures("images")

EDIT = call("edit", path="greeting.txt", old="hello", new="good day")


async def test_a_task_begun_on_a_replica_that_is_killed_is_finished_on_the_other(
    stack, home, workspace
):
    cluster = await Cluster(stack).start()
    front = await cluster.start_gateways()
    first, second = front.nodes
    (workspace / "greeting.txt").write_text("hello\n")
    room = await OpenRoom(stack, home, workspace, SYSTEM_CLOCK).open(
        [EDIT, "It is formal now."],
        relay=cluster.balancer.url,
        relay_token=await cluster.keys("issue", "hana"),
        gateway=front.url,
    )
    made = await room.host.call("pass.create", name="bot", kind="KIND_AGENT")

    front.nodes = [first]
    agent = await stack.enter_async_context(agent_at(front.url, made.token))
    changes = agent.stream(request := message("Be more formal."))
    task = (await anext(changes)).task
    card = await room.host.next("approval.requested")
    assert [await metric(x.url, "moothall_gateway_streams") for x in (first, second)] == [1, 0]

    front.nodes = [second]
    await first.do("kill")
    with pytest.raises(A2AError):
        [each async for each in changes]

    # A client that cannot tell whether its message arrived sends it again.
    request.configuration.return_immediately = True
    assert (await agent.send(request)).id == task.id
    changes = agent.subscribe(task.id)
    assert (await anext(changes)).task.status.message.parts[0].text == "Waiting for the host."
    await room.host.call("approval.decide", approval_id=card.approval_id, choice="CHOICE_ONCE")
    last = [each async for each in changes][-1]
    assert last.status_update.status.state == a2a.TASK_STATE_COMPLETED
    assert (workspace / "greeting.txt").read_text() == "good day\n"
    assert len(room.host.seen("run.started")) == 1

    for binding in BINDINGS:
        async with agent_at(front.url, made.token, binding) as agent:
            result = artifacts(await agent.get(task.id))
        assert result["reply"] == "It is formal now."
        assert "+good day\n" in result["diff"]
    for replica in (first, second):
        log = (await replica.do("logs")).decode()
        assert "task.send" in log
        assert made.token not in log
