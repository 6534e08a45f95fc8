"""Line mode: what is typed is a prompt, unless it starts with a slash."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from moothall.client import Room
from moothall.errors import Invalid, MoothallError, NotFound
from moothall.v1.events_pb2 import Event
from moothall_terminal.screen import Screen
from moothall_terminal.transcript import Transcript


@dataclass(frozen=True)
class Command:
    usage: str
    help: str
    run: Callable[["LineMode", Room, str], Awaitable[object]]
    for_host: bool | None = None
    """Whose help lists it, if not everyone's. What is allowed is for the room to say."""


class LineMode:
    def __init__(self) -> None:
        self._screen = Screen()
        self.transcript = Transcript(self._screen)

    def show(self, event: Event) -> None:
        self.transcript.show(event)

    async def obey(self, room: Room, line: bytes) -> bool:
        self._screen.typed()
        text = line.decode("utf-8-sig", errors="replace").strip()
        word, _, rest = text.partition(" ")
        try:
            if word.lower() == "/quit":
                return False
            if word.startswith("/") and not word.startswith("//"):
                if word.lower() not in COMMANDS:
                    raise NotFound(
                        f"There is no {word[:40]}. See /help, or start a prompt with //."
                    )
                await COMMANDS[word.lower()].run(self, room, rest.strip())
            elif text.lower() in ("y", "yes", "n", "no") and self._has_cards():
                raise self._which_card()
            elif text:
                await room.call("prompt.submit", text=text.removeprefix("/"))
        except MoothallError as error:
            self.transcript.error(error.type, error.message)
        return True

    async def answer(self, room: Room, words: str, *, allow: bool) -> None:
        # Always by id: a card that is withdrawn and replaced must not take the other's answer.
        card, _, reason = words.partition(" ")
        match (card := card.lower())[:1]:
            case "a":
                choice = "CHOICE_ONCE" if allow else "CHOICE_REJECT"
                await room.call("approval.decide", approval_id=card, choice=choice, reason=reason)
            case "k":
                await room.call("join.decide", request_id=card, allow=allow)
            case "r":
                await room.call("prompt.decide", run_id=card, allow=allow)
            case _:
                raise self._which_card()

    async def cards(self, _room: Room, _: str) -> None:
        if not self.transcript.cards:
            raise self._which_card()
        for card in list(self.transcript.cards.values()):
            self.transcript.show(card)

    async def whisper(self, room: Room, words: str) -> None:
        member, _, text = words.partition(" ")
        await room.call("chat.post", to=self.member_id(member), text=text)

    async def who(self, room: Room, _: str) -> None:
        described = await room.call("room.describe")
        for member in described.members:
            self.transcript.note(f"[{member.member_id}] {member.name}", "")
        if described.HasField("running"):
            self.transcript.note(f"Running: {described.running.run_id}", "")
        if described.queue:
            self.transcript.note(f"Queued: {', '.join(run.run_id for run in described.queue)}", "")

    async def invite(self, room: Room, words: str) -> None:
        if words.lower() == "revoke":
            await room.call("invite.revoke")
        elif words:
            raise Invalid("Use /invite, or /invite revoke.")
        else:
            self._screen.whole((await room.call("invite.show")).link)

    async def help(self, _room: Room, _: str) -> None:
        for command in COMMANDS.values():
            if command.for_host in (None, self.transcript.is_host):
                self.transcript.note(f"{command.usage:<20}{command.help}", "")
        self.transcript.note(f"{'/quit':<20}Stop this client.", "")

    def member_id(self, word: str) -> str:
        """An id as it is, and otherwise the latest member of that name."""
        names = self.transcript.names
        if not word:
            raise Invalid("Name a member, by id or by name. /who lists them.")
        if word in names:
            return word
        if any(name.casefold().startswith(f"{word.casefold()} ") for name in names.values()):
            raise Invalid(f"{word} may be the start of a longer name. Use an id from /who.")
        return next((n for n in reversed(names) if names[n].casefold() == word.casefold()), word)

    def _has_cards(self) -> bool:
        return self.transcript.is_host and bool(self.transcript.cards)

    def _which_card(self) -> Invalid:
        cards = self.transcript.cards
        if not cards:
            return Invalid("No card is open.")
        return Invalid(f"Answer a card by its id, as in /yes {next(iter(cards))}. See /cards.")


COMMANDS = {
    command.usage.split()[0]: command
    for command in (
        Command(
            "/yes ID",
            "Allow a knock, a held prompt, a write or a command.",
            lambda mode, room, words: mode.answer(room, words, allow=True),
            for_host=True,
        ),
        Command(
            "/no ID [REASON]",
            "Refuse one. The model is told the reason.",
            lambda mode, room, words: mode.answer(room, words, allow=False),
            for_host=True,
        ),
        Command("/cards", "Show the open cards again.", LineMode.cards),
        Command(
            "/abort [RUN]",
            "Stop the run, or withdraw a queued prompt.",
            lambda _, room, words: room.call("run.abort", run_id=words),
        ),
        Command(
            "/say TEXT",
            "Talk to people. The model does not see it.",
            lambda _, room, words: room.call("chat.post", text=words),
        ),
        Command("/tell MEMBER TEXT", "Talk to one person.", LineMode.whisper),
        Command("/who", "List the members and the queue.", LineMode.who),
        Command(
            "/kick MEMBER",
            "Remove a guest.",
            lambda mode, room, words: room.call("member.kick", member_id=mode.member_id(words)),
            for_host=True,
        ),
        Command("/invite [revoke]", "Show the link, or replace it.", LineMode.invite, True),
        Command(
            "/trust",
            "Lift the taint of what guests have said so far.",
            lambda _, room, __: room.call("context.trust"),
            for_host=True,
        ),
        Command(
            "/clear",
            "Empty the model's context.",
            lambda _, room, __: room.call("context.clear"),
            for_host=True,
        ),
        Command("/close", "Close the room.", lambda _, room, __: room.call("room.close"), True),
        Command(
            "/leave", "Give up your seat.", lambda _, room, __: room.call("member.leave"), False
        ),
        Command("/help", "Show this list.", LineMode.help),
    )
}
