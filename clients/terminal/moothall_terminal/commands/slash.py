"""What is typed, in line mode and the app: a prompt, unless it starts with a slash."""

from moothall.errors import Denied, NotFound
from moothall_terminal.commands import (
    agents,
    budgets,
    card_answers,
    invites,
    mcp,
    passes,
    people,
    private_files,
    proposals,
    runs,
    settings,
    skills,
    threads,
)
from moothall_terminal.commands.command import Command, Context, command, split
from moothall_terminal.view.entries import Table
from moothall_terminal.view.notices import ASKING_TO_WRITE
from moothall_terminal.view.room_view import RoomView


class Quit(Exception):
    """The person wants this client to stop."""


@command("/help")
async def show_help(room: Context, _: str) -> None:
    """Show this list."""
    room.view.learn(await room.call("room.describe"))
    room.output.add(Table([(each.usage, each.help) for each in offered(room.view).values()]))


@command("/quit")
async def stop(_room: Context, _: str) -> None:
    """Stop this client."""
    raise Quit


# In the order of /help.
_TOPICS = (
    card_answers,
    threads,
    proposals,
    runs,
    people,
    private_files,
    settings,
    invites,
    passes,
    agents,
    budgets,
    skills,
    mcp,
)
_DEFINED = [*(each for topic in _TOPICS for each in vars(topic).values()), show_help, stop]
COMMANDS = {each.usage.split()[0]: each for each in _DEFINED if isinstance(each, Command)}


def offered(view: RoomView) -> dict[str, Command]:
    return {name: each for name, each in COMMANDS.items() if view.may(*each.needs)}


def answers_a_card(name: str) -> bool:
    return name in COMMANDS and not set(COMMANDS[name].needs).isdisjoint(card_answers.OPERATIONS)


def gives_a_verdict(name: str) -> bool:
    return name in COMMANDS and "proposal.decide" in COMMANDS[name].needs


def parse(text: str) -> tuple[str, str]:
    """A command's name and its arguments. A prompt has no name."""
    text = text.strip()
    if not text.startswith("/") or text.startswith("//"):
        return "", text.removeprefix("/")
    name, rest = split(text)
    return name.lower(), rest


async def handle_input(room: Context, text: str) -> None:
    name, words = parse(text)
    has_cards = room.view.cards and room.view.may(*card_answers.OPERATIONS)
    if name in COMMANDS:
        await COMMANDS[name].run(room, words)
    elif name:
        raise NotFound(f"There is no {name[:40]}. See /help, or start a prompt with //.")
    elif words.lower() in ("y", "yes", "n", "no") and has_cards:
        raise card_answers.which_card(room.view)
    elif words:
        await _prompt(room, words)


async def _prompt(room: Context, text: str) -> None:
    try:
        if room.starts_thread:
            await threads.start.run(room, text)
        else:
            await room.call("prompt.submit", text=text, thread_id=room.thread.id)
    except Denied as error:
        if room.view.roles.get(room.view.me) != "viewer" or error.reason:
            raise
        raise Denied(f"{error.message} {ASKING_TO_WRITE}") from None
