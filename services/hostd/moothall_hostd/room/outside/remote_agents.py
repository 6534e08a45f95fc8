"""The agents that the model may ask, and which runs may ask them."""

from urllib.parse import urlsplit

from moothall.address import is_loopback_url, is_web_url
from moothall.errors import Conflict, Denied, Invalid, NotFound, Restricted
from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.outside.tasks import MAX_HOPS
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.types import HOST

MAX_AGENTS = 50
_CARD_PATH = "/.well-known/agent-card.json"


def add(state: RoomState, name: str, url: str, *, has_token: bool) -> list[ev.Event]:
    added = ev.AgentAdded(name=name.lower(), url=_base_url(url), has_token=has_token)
    if added.name in state.settings.agents:
        raise Conflict("An agent has that name already. Remove it first, or choose another.")
    if len(state.settings.agents) >= MAX_AGENTS:
        raise Restricted(f"A room knows at most {MAX_AGENTS} agents. Remove one.")
    return [ev.Event(actor=HOST, only_for=[HOST], agent_added=added)]


def remove(state: RoomState, name: str) -> list[ev.Event]:
    if name.lower() not in state.settings.agents:
        raise NotFound("No agent has that name. agent.list has them all.")
    return [ev.Event(actor=HOST, only_for=[HOST], agent_removed=ev.AgentRemoved(name=name.lower()))]


def warning(agent: ev.AgentAdded) -> str:
    if urlsplit(agent.url).scheme == "https" or is_loopback_url(agent.url):
        return ""
    exposed = "the token, messages and answers" if agent.has_token else "messages and answers"
    return f"{agent.name} is on plain HTTP: anyone on the way can read {exposed}. Prefer https."


def route(task: ev.TaskOrigin | None, mark: str) -> list[str]:
    """The `via` of a message from a run with this origin."""
    if task and not task.signer:
        raise Denied("An unsigned task may be part of a loop, so its run cannot ask other agents.")
    via = [*(task.via if task else ()), mark]
    if len(via) > MAX_HOPS:
        raise Denied(f"The work has come through {MAX_HOPS} rooms, and goes no further.")
    return via


def _base_url(url: str) -> str:
    """The error does not repeat it, since it may be a token in the wrong place."""
    if not is_web_url(url) or "@" in urlsplit(url).netloc or set(url) & set("?#\\"):
        raise Invalid(
            "An agent's URL is http or https, with no password, query or fragment, such as "
            "https://agents.example.com/reviewer. Give a token apart from it."
        )
    return urlsplit(url).geturl().removesuffix(_CARD_PATH).rstrip("/")
