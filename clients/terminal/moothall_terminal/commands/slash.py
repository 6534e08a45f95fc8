"""What is typed, in line mode and the app: a prompt, unless it starts with a slash.

A command is one method with `@_command`. Its docstring is its help.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from moothall.client import Room
from moothall.errors import Denied, Invalid, NotFound
from moothall_terminal.commands import (
    agents,
    budgets,
    card_answers,
    invites,
    mcp,
    passes,
    private_files,
    skills,
)
from moothall_terminal.commands.member_names import member_id
from moothall_terminal.view import changes, record_text
from moothall_terminal.view.briefing_notices import SHARING, sharing
from moothall_terminal.view.notices import ASKING_TO_WRITE, MODES
from moothall_terminal.view.output import Output
from moothall_terminal.view.room_view import PASS_ROLES, RoomView

_Run = Callable[["Slash", str], Awaitable[None]]


class Quit(Exception):
    """The person wants this client to stop."""


@dataclass(frozen=True)
class Command:
    usage: str
    help: str
    needs: tuple[str, ...]
    """Help and completion offer it to those whom the room allows all of these operations."""
    words: tuple[str, ...]
    """What completion offers for its last argument. A MEMBER in `usage` is completed too."""
    run: _Run

    @property
    def answers_a_card(self) -> bool:
        return any(operation in card_answers.OPERATIONS for operation in self.needs)


COMMANDS: dict[str, Command] = {}


def _command(usage: str, *needs: str, words: Sequence[str] = ()) -> Callable[[_Run], _Run]:
    def register(run: _Run) -> _Run:
        COMMANDS[usage.split()[0]] = Command(usage, run.__doc__ or "", needs, tuple(words), run)
        return run

    return register


def offered(view: RoomView) -> dict[str, Command]:
    return {name: command for name, command in COMMANDS.items() if view.may(*command.needs)}


def parse(text: str) -> tuple[str, str]:
    """A command's name and its arguments. A prompt has no name."""
    text = text.strip()
    if not text.startswith("/") or text.startswith("//"):
        return "", text.removeprefix("/")
    name, rest = _split(text)
    return name.lower(), rest


class Slash:
    def __init__(self, room: Room, view: RoomView, output: Output) -> None:
        self._room, self._call = room, room.call
        self._view = view
        self._output = output
        self._answers = card_answers.Answers(room, view)
        self._member_id = partial(member_id, view)

    async def handle_input(self, text: str) -> None:
        name, words = parse(text)
        has_cards = self._view.cards and self._view.may(*card_answers.OPERATIONS)
        if name in COMMANDS:
            await COMMANDS[name].run(self, words)
        elif name:
            raise NotFound(f"There is no {name[:40]}. See /help, or start a prompt with //.")
        elif words.lower() in ("y", "yes", "n", "no") and has_cards:
            raise self._answers.which_card()
        elif words:
            await self._prompt(words)

    async def _prompt(self, text: str) -> None:
        try:
            await self._call("prompt.submit", text=text)
        except Denied as error:
            if self._view.roles.get(self._view.me) != "viewer" or error.reason:
                raise
            raise Denied(f"{error.message} {ASKING_TO_WRITE}") from None

    @_command("/yes ID", *card_answers.OPERATIONS)
    async def yes(self, words: str) -> None:
        """Allow what a card asks, once."""
        await self._answers.yes(*_split(words.lower()))

    @_command("/no ID [REASON]", *card_answers.OPERATIONS)
    async def no(self, words: str) -> None:
        """Refuse it. The model is told the reason."""
        await self._answers.no(*_split(words))

    @_command("/always ID", "approval.decide", "rule.add")
    async def always(self, words: str) -> None:
        """Allow it, and add the card's allow rule."""
        await self._answers.decide(words, "CHOICE_ALWAYS")

    @_command("/block ID [REASON]", "approval.decide")
    async def block(self, words: str) -> None:
        """Refuse it, and add the card's deny rule."""
        card, reason = _split(words)
        await self._answers.decide(card, "CHOICE_BLOCK", reason=reason)

    @_command("/cards")
    async def cards(self, _: str) -> None:
        """Show the open cards again."""
        if not self._view.cards:
            raise self._answers.which_card()
        self._output.show_cards()

    @_command("/abort [RUN]", "run.abort")
    async def abort(self, words: str) -> None:
        """Stop the run, or withdraw a queued prompt."""
        await self._call("run.abort", run_id=words.lower())

    @_command("/say TEXT", "chat.post")
    async def say(self, words: str) -> None:
        """Talk to people. The model does not see it."""
        await self._call("chat.post", text=words)

    @_command("/tell MEMBER TEXT", "chat.post")
    async def tell(self, words: str) -> None:
        """Talk to one person."""
        member, text = _split(words)
        await self._call("chat.post", to=self._member_id(member), text=text)

    @_command("/access [NOTE]", "access.request")
    async def access(self, words: str) -> None:
        """Ask the host to let you prompt."""
        await self._call("access.request", note=words)

    @_command("/who", "room.describe")
    async def who(self, _: str) -> None:
        """List the members, the queue and the mode."""
        room = await self._call("room.describe")
        for member in room.members:
            where = "by a pass" if member.role in PASS_ROLES else "here" if member.here else "away"
            device = member.teammate.device and f", teammate on device {member.teammate.device}"
            self._print(f"[{member.member_id}] {member.role}, {where}{device}: {member.name}")
        if room.HasField("running"):
            self._print(f"Running: {room.running.run_id}")
        if room.queue:
            self._print(f"Queued: {', '.join(run.run_id for run in room.queue)}")
        taint = " The context is tainted." if room.tainted else ""
        self._print(f"Mode: {room.mode}. Model: {room.model}.{taint}")

    @_command("/files [TEXT]", "file.find")
    async def files(self, words: str) -> None:
        """Name files whose path holds the text."""
        for path in (await self._call("file.find", query=words)).paths or ["No file matches."]:
            self._print(path)

    @_command("/private [VERB PATH]", *private_files.OPERATIONS, words=["share", "unshare"])
    async def private(self, words: str) -> None:
        """List the files that guests cannot see, or share or unshare one."""
        await private_files.handle_input(self._room, self._output, words)

    @_command("/mode MODE", "mode.set", words=list(MODES))
    async def mode(self, words: str) -> None:
        """Change to ask, edits, auto or plan."""
        if words.lower() not in MODES:
            raise Invalid("Use /mode with ask, edits, auto or plan. /who shows the present one.")
        await self._call("mode.set", mode=words.lower())

    @_command("/allow RULE", "rule.add")
    async def allow(self, words: str) -> None:
        """Add a rule, such as pytest * or write:docs/**."""
        await self._add_rule("allow", words)

    @_command("/deny RULE", "rule.add")
    async def deny(self, words: str) -> None:
        """Add a rule, such as git push *."""
        await self._add_rule("deny", words)

    @_command("/rules [remove ID]", "rule.list", "rule.remove", words=["remove"])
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

    @_command("/diff [RUN]")
    async def diff(self, words: str) -> None:
        """Show what a run changed, by default the latest."""
        changes.show_diff(self._view, self._output, words)

    @_command("/undo [RUN]", "run.undo")
    async def undo(self, words: str) -> None:
        """Take back what a run changed, by default the latest."""
        await self._call("run.undo", run_id=words.lower())

    @_command("/redo [RUN]", "run.redo")
    async def redo(self, words: str) -> None:
        """Bring back what an undo took, by default the latest."""
        await self._call("run.redo", run_id=words.lower())

    @_command("/trust", "context.trust")
    async def trust(self, _: str) -> None:
        """Lift the taint of what guests have said so far."""
        await self._call("context.trust")

    @_command("/clear", "context.clear")
    async def clear(self, _: str) -> None:
        """Empty the model's context."""
        await self._call("context.clear")

    @_command(
        "/ask @NAME QUESTION",
        "briefing.ask",
        "briefing.give",
        "briefing.share",
        words=["give", "share"],
    )
    async def ask(self, words: str) -> None:
        """Ask a teammate's agent. Also /ask give and /ask share."""
        whom, question = _split(words)
        match words.lower().split():
            case ["give", *briefing] if len(briefing) < 2:
                await self._call("briefing.give", briefing_id="".join(briefing))
            case ["share", choice] if choice in SHARING:
                await self._call("briefing.share", sharing=choice)
            case ["share"] if self._view.may("briefing.share"):
                self._print(sharing(self._view.sharing))
            case _ if whom.startswith("@") and question:
                name, _, room = whom[1:].rstrip(",:").partition("/")
                await self._call("briefing.ask", name=name, room=room, question=question)
            case _:
                raise Invalid(
                    "Use /ask @NAME QUESTION, /ask give [ID], or /ask share off|ask|team."
                )

    @_command("/model NAME [URL]", "model.set")
    async def model(self, words: str) -> None:
        """Go on with another PROVIDER:NAME."""
        model, base_url = _split(words)
        await self._call("model.set", model=model, base_url=base_url)

    @_command(
        "/invite [once|revoke]",
        "invite.show",
        "invite.create",
        "invite.revoke",
        "door.describe",
        words=["once", "revoke"],
    )
    async def invite(self, words: str) -> None:
        """Show the link, make one for one person, or replace it."""
        await invites.handle_input(self._room, self._view, self._output, words)

    @_command("/pair [HOURS]", "device.pair")
    async def pair(self, words: str) -> None:
        """Make a link by which your other device answers cards."""
        await invites.pair(self._room, self._output, words)

    @_command(
        "/pass [KIND NAME]",
        *("pass.create", "pass.list", "pass.revoke"),
        words=[*passes.KINDS, "revoke"],
    )
    async def passes(self, words: str) -> None:
        """List passes, make an agent or import one, or revoke one."""
        await passes.handle_input(self._room, self._output, words)

    @_command(
        "/agent [add|remove]", "agent.add", "agent.list", "agent.remove", words=["add", "remove"]
    )
    async def agent(self, words: str) -> None:
        """List the agents that yours may ask, or add NAME URL [TOKEN]."""
        await agents.handle_input(self._room, self._output, words)

    @_command("/budget [MEMBER CAP]", "budget.set", words=["off"])
    async def budget(self, words: str) -> None:
        """Cap a member, guests or room, as in $5, 200k or off."""
        await budgets.handle_input(self._room, self._view, self._output, words, self._member_id)

    @_command("/spent", "budget.show")
    async def spent(self, _: str) -> None:
        """Show what has been spent, and the caps."""
        await budgets.handle_input(self._room, self._view, self._output, "", self._member_id)

    @_command("/record [RUN]", "record.list")
    async def record(self, words: str) -> None:
        """Show who proposed and approved a run, and its cost."""
        await record_text.handle_input(self._room, self._output, words)

    @_command("/skills", "skill.list")
    async def skills(self, _: str) -> None:
        """List the skills that the agent can read."""
        await skills.show(self._room, self._output)

    @_command("/skill add|remove", "skill.add", "skill.remove", words=["add", "remove"])
    async def skill(self, words: str) -> None:
        """Add skills from a folder, archive or git URL, or remove one."""
        await skills.handle_input(self._room, self._output, words)

    @_command("/mcp [VERB ...]", *mcp.OPERATIONS, words=mcp.VERBS)
    async def mcp(self, words: str) -> None:
        """List MCP servers, or add, import, enable, disable or remove."""
        await mcp.handle_input(self._room, self._output, words)

    @_command("/role MEMBER ROLE", "member.set_role", words=["participant", "viewer"])
    async def role(self, words: str) -> None:
        """Make a guest a viewer or a participant."""
        member, _, role = words.rpartition(" ")
        await self._call("member.set_role", member_id=self._member_id(member), role=role.lower())

    @_command("/kick MEMBER", "member.kick")
    async def kick(self, words: str) -> None:
        """Remove a guest or a device."""
        await self._call("member.kick", member_id=self._member_id(words))

    @_command("/ban MEMBER", "member.kick")
    async def ban(self, words: str) -> None:
        """Remove a guest, whose key can then not knock."""
        await self._call("member.kick", member_id=self._member_id(words), ban=True)

    @_command("/unban MEMBER", "ban.lift")
    async def unban(self, words: str) -> None:
        """Let them knock again."""
        await self._call("ban.lift", member_id=self._member_id(words))

    @_command("/token revoke", "token.revoke", words=["revoke"])
    async def token(self, words: str) -> None:
        """Replace the token that your own programs use."""
        if words.lower() != "revoke":
            raise Invalid("Use /token revoke. A program must then read the token file again.")
        await self._call("token.revoke")
        self._print("The old token is revoked, and the token file has a new one.")

    @_command("/close", "room.close")
    async def close(self, _: str) -> None:
        """Close the room."""
        await self._call("room.close")

    @_command("/leave", "member.leave")
    async def leave(self, _: str) -> None:
        """Give up your seat."""
        await self._call("member.leave")

    @_command("/help")
    async def help(self, _: str) -> None:
        """Show this list."""
        self._view.learn(await self._call("room.describe"))
        self._output.table([(each.usage, each.help) for each in offered(self._view).values()])

    @_command("/quit")
    async def quit(self, _: str) -> None:
        """Stop this client."""
        raise Quit

    async def _add_rule(self, effect: str, text: str) -> None:
        known = set(self._view.rules)
        rule = (await self._call("rule.add", effect=effect, text=text)).rule
        if rule.rule_id in known:
            self._print(f"That is {rule.rule_id} already.")

    def _print(self, text: str) -> None:
        self._output.note(text, "")


def _split(words: str) -> tuple[str, str]:
    first, rest, *_ = *words.split(maxsplit=1), "", ""
    return first, rest
