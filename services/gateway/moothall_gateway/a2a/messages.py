"""A2A's messages as ours, and our tasks as A2A's."""

import base64
from collections.abc import Iterator

from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError
from a2a.utils.task import validate_page_size
from google.protobuf.message import DecodeError

from moothall.signatures import EXTENSION
from moothall.v1 import task_pb2 as ours

TEXT = "text/plain"
DIFF = "text/x-diff"
# A2A's two interrupted states ask something of the caller, and waiting for the host does not.
_STATES = {
    ours.TASK_STATE_QUEUED: a2a.TASK_STATE_SUBMITTED,
    ours.TASK_STATE_WAITING: a2a.TASK_STATE_WORKING,
    ours.TASK_STATE_WORKING: a2a.TASK_STATE_WORKING,
    ours.TASK_STATE_COMPLETED: a2a.TASK_STATE_COMPLETED,
    ours.TASK_STATE_REJECTED: a2a.TASK_STATE_REJECTED,
    ours.TASK_STATE_CANCELED: a2a.TASK_STATE_CANCELED,
    ours.TASK_STATE_FAILED: a2a.TASK_STATE_FAILED,
}


def is_final(task: ours.Task) -> bool:
    return task.state >= ours.TASK_STATE_COMPLETED


def send_request(message: a2a.Message) -> ours.SendTaskRequest:
    for part in message.parts:
        if not part.HasField("text") or not (part.media_type or TEXT).lower().startswith("text/"):
            raise ContentTypeNotSupportedError("A room takes only text parts. Send it as text.")
    request = ours.SendTaskRequest(
        message_id=message.message_id,
        context_id=message.context_id,
        text="\n".join(part.text for part in message.parts),
    )
    if EXTENSION in message.metadata.fields:
        encoded = message.metadata.fields[EXTENSION].string_value
        try:
            request.signature.MergeFromString(base64.b64decode(encoded, validate=True))
        except (ValueError, DecodeError):
            request.ClearField("signature")
        if not request.signature.key:
            raise InvalidParamsError(f"{EXTENSION} must be an AgentSignature in base64.")
    return request


def list_request(asked: a2a.ListTasksRequest) -> ours.ListTasksRequest:
    if asked.HasField("page_size"):
        validate_page_size(asked.page_size)
    if asked.status not in a2a.TaskState.values():
        raise InvalidParamsError("status must be a TaskState.")
    states = [state for state, theirs in _STATES.items() if theirs == asked.status]
    return ours.ListTasksRequest(
        context_id=asked.context_id,
        # No task is in the unspecified state, so it stands for one that a room never uses.
        states=states or ([ours.TASK_STATE_UNSPECIFIED] if asked.status else []),
        updated_since=asked.status_timestamp_after
        if asked.HasField("status_timestamp_after")
        else None,
        page_size=asked.page_size,
        after=asked.page_token,
        whole=asked.include_artifacts or asked.history_length > 0,
    )


def task_of(task: ours.Task) -> a2a.Task:
    asked = _message(task, task.message_id, a2a.ROLE_USER, task.prompt)
    return a2a.Task(
        id=task.task_id,
        context_id=task.context_id,
        status=_status(task),
        artifacts=_artifacts(task),
        history=[asked] if task.prompt else [],
    )


def changes(
    before: ours.Task, task: ours.Task
) -> Iterator[a2a.TaskArtifactUpdateEvent | a2a.TaskStatusUpdateEvent]:
    """The artifacts come first, since a final status ends the stream. Each replaces its last."""
    sent = _artifacts(before)
    for artifact in _artifacts(task):
        if artifact not in sent:
            yield a2a.TaskArtifactUpdateEvent(
                task_id=task.task_id, context_id=task.context_id, artifact=artifact, last_chunk=True
            )
    if task.state != before.state:
        yield a2a.TaskStatusUpdateEvent(
            task_id=task.task_id, context_id=task.context_id, status=_status(task)
        )


def _status(task: ours.Task) -> a2a.TaskStatus:
    name = f"{task.task_id}-{task.state}-{task.updated_at.ToMilliseconds()}"
    return a2a.TaskStatus(
        state=_STATES.get(task.state, a2a.TASK_STATE_UNSPECIFIED),
        message=_message(task, name, a2a.ROLE_AGENT, task.status),
        timestamp=task.updated_at,
    )


def _message(task: ours.Task, message_id: str, role: a2a.Role, text: str) -> a2a.Message:
    return a2a.Message(
        message_id=message_id,
        task_id=task.task_id,
        context_id=task.context_id,
        role=role,
        parts=[a2a.Part(text=text)],
    )


def _artifacts(task: ours.Task) -> list[a2a.Artifact]:
    return [
        a2a.Artifact(
            artifact_id=name,
            name=name,
            parts=[a2a.Part(text=text, media_type=kind)],
            metadata={"truncated": True} if task.truncated else None,
        )
        for name, text, kind in (("reply", task.reply, TEXT), ("diff", task.diff, DIFF))
        if text
    ]
