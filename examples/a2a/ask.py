"""Hand a task to a room with the official A2A client, and print its reply and diff.

    pip install a2a-sdk
    MOOTHALL_PASS=mhp1... python ask.py PASS_URL "Add a test for split()"

It uses nothing of Moothall's.
"""

import asyncio
import os
import sys
from uuid import uuid4

import httpx
from a2a.client import ClientConfig, create_client
from a2a.types import Message, Part, Role, SendMessageRequest, TaskState
from a2a.utils.errors import A2AError


def shown(text: str) -> str:
    """What a room sends is not to steer this terminal."""
    return "".join(x if x.isprintable() or x in "\n\t" else ascii(x)[1:-1] for x in text)


async def ask(url: str, token: str, text: str) -> bool:
    message = Message(message_id=uuid4().hex, role=Role.ROLE_USER, parts=[Part(text=text)])
    artifacts, state = {}, None
    # The stream is kept alive every 15 s, however long the host takes.
    async with httpx.AsyncClient(headers={"authorization": f"Bearer {token}"}, timeout=60) as http:
        client = await create_client(url, ClientConfig(httpx_client=http))
        async for event in client.send_message(SendMessageRequest(message=message)):
            if event.HasField("artifact_update"):
                news = [event.artifact_update.artifact]
            else:
                status = (event.task if event.HasField("task") else event.status_update).status
                state, news = status.state, event.task.artifacts
                print(shown(status.message.parts[0].text), file=sys.stderr)
            artifacts |= {each.name: each.parts[0].text for each in news}
    for name in ("reply", "diff"):
        if name in artifacts:
            print(shown(artifacts[name]))
    return state == TaskState.TASK_STATE_COMPLETED


if __name__ == "__main__":
    if len(sys.argv) != 3 or not os.environ.get("MOOTHALL_PASS"):
        sys.exit(__doc__)
    try:
        sys.exit(not asyncio.run(ask(sys.argv[1], os.environ["MOOTHALL_PASS"], sys.argv[2])))
    except A2AError as error:
        sys.exit(shown(str(error)))
