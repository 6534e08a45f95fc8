"""The slash commands. A method's docstring is its help."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC

from moothall.client import Room
from moothall.errors import Invalid
from moothall_terminal.screen import YELLOW, Screen
from moothall_terminal.transcript import Transcript

_Run = Callable[["Slash", str], Awaitable[None]]
_HOST = ("host",)
_DECIDERS = ("host", "device")
_PEOPLE = ("host", "participant", "viewer")
_ALL = (*_PEOPLE, "device")


@dataclass(frozen=True)
class Command:
    usage: str
    help: str
    roles: tuple[str, ...]
    """Whose help lists it. What is allowed is for the room to say."""
    run: _Run


COMMANDS: dict[str, Command] = {}


def _command(usage: str, roles: tuple[str, ...]) -> Callable[[_Run], _Run]:
    def register(run: _Run) -> _Run:
        COMMANDS[usage.split(maxsplit=1)[0]] = Command(usage, run.__doc__ or "", roles, run)
        return run

    return register


class Slash:
    def __init__(self, room: Room, transcript: Transcript, screen: Screen) -> None:
        self._call = room.call
        self._transcript = transcript
        self._screen = screen

    @_command("/yes ID", _DECIDERS)
    async def yes(self, words: str) -> None:
        """Allow what a card asks, once."""
        # Always by id: a card that is withdrawn and replaced must not take the other's answer.
        card, more = _split(words.lower())
        match card[:1], more:
            case "a", "" | "network":
                await self._decide(card, "CHOICE_ONCE", network=bool(more))
            case "k", "" | "viewer" | "participant":
                await self._call("join.decide", request_id=card, allow=True, role=more)
            case _, "":
                await self._answer_plainly(card, allow=True)
            case _:
                raise Invalid("Only `network` can follow a command's id, and `viewer` a knock's.")

    @_command("/no ID [REASON]", _DECIDERS)
    async def no(self, words: str) -> None:
        """Refuse it. The model is told the reason."""
        card, reason = _split(words)
        if card.lower().startswith("a"):
            await self._decide(card, "CHOICE_REJECT", reason=reason)
        else:
            await self._answer_plainly(card.lower(), allow=False)

    @_command("/always ID", _HOST)
    async def always(self, words: str) -> None:
        """Allow it, and add the card's allow rule."""
        await self._decide(words, "CHOICE_ALWAYS")

    @_command("/block ID [REASON]", _DECIDERS)
    async def block(self, words: str) -> None:
        """Refuse it, and add the card's deny rule."""
        card, reason = _split(words)
        await self._decide(card, "CHOICE_BLOCK", reason=reason)

    @_command("/cards", _ALL)
    async def cards(self, _: str) -> None:
        """Show the open cards again."""
        if not self._transcript.cards:
            raise self.which_card()
        for card in list(self._transcript.cards.values()):
            self._transcript.show(card)

    @_command("/abort [RUN]", ("host", "participant"))
    async def abort(self, words: str) -> None:
        """Stop the run, or withdraw a queued prompt."""
        await self._call("run.abort", run_id=words.lower())

    @_command("/say TEXT", _PEOPLE)
    async def say(self, words: str) -> None:
        """Talk to people. The model does not see it."""
        await self._call("chat.post", text=words)

    @_command("/tell MEMBER TEXT", _PEOPLE)
    async def tell(self, words: str) -> None:
        """Talk to one person."""
        member, text = _split(words)
        await self._call("chat.post", to=self._member_id(member), text=text)

    @_command("/access [NOTE]", ("viewer",))
    async def access(self, words: str) -> None:
        """Ask the host to let you prompt."""
        await self._call("access.request", note=words)

    @_command("/who", _ALL)
    async def who(self, _: str) -> None:
        """List the members, the queue and the mode."""
        room = await self._call("room.describe")
        for member in room.members:
            where = "here" if member.here else "away"
            self._print(f"[{member.member_id}] {member.role}, {where}: {member.name}")
        if room.HasField("running"):
            self._print(f"Running: {room.running.run_id}")
        if room.queue:
            self._print(f"Queued: {', '.join(run.run_id for run in room.queue)}")
        taint = " The context is tainted." if room.tainted else ""
        self._print(f"Mode: {room.mode}. Model: {room.model}.{taint}")

    @_command("/mode MODE", _HOST)
    async def mode(self, words: str) -> None:
        """Change to ask, edits, auto or plan."""
        if words.lower() not in ("ask", "edits", "auto", "plan"):
            raise Invalid("Use /mode with ask, edits, auto or plan. /who shows the present one.")
        await self._call("mode.set", mode=words.lower())

    @_command("/allow RULE", _HOST)
    async def allow(self, words: str) -> None:
        """Add a rule, such as pytest * or write:docs/**."""
        await self._add_rule("allow", words)

    @_command("/deny RULE", _HOST)
    async def deny(self, words: str) -> None:
        """Add a rule, such as git push *."""
        await self._add_rule("deny", words)

    @_command("/rules [remove ID]", _HOST)
    async def rules(self, words: str) -> None:
        """List the rules, or remove one."""
        match words.lower().split():
            case ["remove", rule_id]:
                await self._call("rule.remove", rule_id=rule_id)
            case []:
                listed = await self._call("rule.list")
                for rule in listed.rules:
                    self._print(f"{rule.rule_id} {rule.effect} ({rule.source}): {rule.text}")
                self._print(f"{len(listed.built_in)} built-in denies apply in every room.")
            case _:
                raise Invalid("Use /rules, or /rules remove p1.")

    @_command("/trust", _HOST)
    async def trust(self, _: str) -> None:
        """Lift the taint of what guests have said so far."""
        await self._call("context.trust")

    @_command("/clear", _HOST)
    async def clear(self, _: str) -> None:
        """Empty the model's context."""
        await self._call("context.clear")

    @_command("/model NAME [URL]", _HOST)
    async def model(self, words: str) -> None:
        """Go on with another PROVIDER:NAME."""
        model, base_url = _split(words)
        await self._call("model.set", model=model, base_url=base_url)

    @_command("/invite [once|revoke]", _HOST)
    async def invite(self, words: str) -> None:
        """Show the link, make one for one person, or replace it."""
        match words.lower().split():
            case []:
                self._screen.whole((await self._call("invite.show")).link)
                await self._list_door()
            case ["once", *role] if role in ([], ["viewer"], ["participant"]):
                made = await self._call("invite.create", role="".join(role))
                invite = made.invite
                self._print(f"{invite.invite_id} lets one {invite.role} knock, within an hour:")
                self._screen.whole(made.link)
            case ["revoke"]:
                await self._call("invite.revoke")
            case ["revoke", invite_id]:
                await self._call("invite.revoke", invite_id=invite_id)
                self._print(f"{invite_id} is revoked.")
            case _:
                raise Invalid("Use /invite, /invite once [viewer], or /invite revoke [ID].")

    @_command("/pair", _HOST)
    async def pair(self, _: str) -> None:
        """Make a link by which your other device answers cards."""
        made = await self._call("device.pair")
        self._print(f"Open {made.invite.invite_id} on your other device within ten minutes:")
        self._screen.whole(made.link)
        self._transcript.note(made.warning, YELLOW)

    @_command("/role MEMBER ROLE", _HOST)
    async def role(self, words: str) -> None:
        """Make a guest a viewer or a participant."""
        member, _, role = words.rpartition(" ")
        await self._call("member.set_role", member_id=self._member_id(member), role=role.lower())

    @_command("/kick MEMBER", _HOST)
    async def kick(self, words: str) -> None:
        """Remove a guest or a device."""
        await self._call("member.kick", member_id=self._member_id(words))

    @_command("/ban MEMBER", _HOST)
    async def ban(self, words: str) -> None:
        """Remove a guest, whose key can then not knock."""
        await self._call("member.kick", member_id=self._member_id(words), ban=True)

    @_command("/unban MEMBER", _HOST)
    async def unban(self, words: str) -> None:
        """Let them knock again."""
        await self._call("ban.lift", member_id=self._member_id(words))

    @_command("/close", _HOST)
    async def close(self, _: str) -> None:
        """Close the room."""
        await self._call("room.close")

    @_command("/leave", ("participant", "viewer", "device"))
    async def leave(self, _: str) -> None:
        """Give up your seat."""
        await self._call("member.leave")

    @_command("/help", _ALL)
    async def help(self, _: str) -> None:
        """Show this list."""
        for command in COMMANDS.values():
            if self._transcript.role in command.roles:
                self._print(f"{command.usage:<23}{command.help}")
        self._print(f"{'/quit':<23}Stop this client.")

    def which_card(self) -> Invalid:
        cards = self._transcript.cards
        if not cards:
            return Invalid("No card is open.")
        return Invalid(f"Answer a card by its id, as in /yes {next(iter(cards))}. See /cards.")

    async def _decide(
        self, card: str, choice: str, reason: str = "", network: bool = False
    ) -> None:
        if not card:
            raise self.which_card()
        answer = {"choice": choice, "reason": reason, "network": network}
        await self._call("approval.decide", answer, approval_id=card.lower())

    async def _answer_plainly(self, card: str, *, allow: bool) -> None:
        match card[:1]:
            case "k":
                await self._call("join.decide", request_id=card, allow=allow)
            case "r":
                await self._call("prompt.decide", run_id=card, allow=allow)
            case "w":
                await self._call("access.decide", request_id=card, allow=allow)
            case _:
                raise self.which_card()

    async def _add_rule(self, effect: str, text: str) -> None:
        known = set(self._transcript.rules)
        rule = (await self._call("rule.add", effect=effect, text=text)).rule
        if rule.rule_id in known:
            self._print(f"That is {rule.rule_id} already.")

    async def _list_door(self) -> None:
        door = await self._call("door.describe")
        for invite in door.invites:
            until = invite.expires_at.ToDatetime(UTC).astimezone()
            self._print(f"{invite.invite_id} is open for one {invite.role} until {until:%H:%M}.")
        for member in door.banned:
            self._print(f"Banned: {self._transcript.who(member.member_id)}")

    def _member_id(self, word: str) -> str:
        """An id as it is, and otherwise the latest member of that name."""
        names = self._transcript.names
        if not word:
            raise Invalid("Name a member, by id or by name. /who lists them.")
        if word in names:
            return word
        if any(name.casefold().startswith(f"{word.casefold()} ") for name in names.values()):
            raise Invalid(f"{word} may be the start of a longer name. Use an id from /who.")
        return next((n for n in reversed(names) if names[n].casefold() == word.casefold()), word)

    def _print(self, text: str) -> None:
        self._transcript.note(text, "")


def _split(words: str) -> tuple[str, str]:
    first, _, rest = words.partition(" ")
    return first, rest.strip()
