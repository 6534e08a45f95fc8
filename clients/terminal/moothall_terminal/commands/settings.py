"""The commands that change the room's mode, rules, model and token, or close it."""

from moothall.errors import Invalid
from moothall_terminal.commands.command import Context, command, split
from moothall_terminal.view.notices import MODES
from moothall_terminal.view.thread_view import MAIN


@command("/mode MODE", "mode.set", words=list(MODES))
async def mode(room: Context, words: str) -> None:
    """Change to ask, edits, auto or plan."""
    if words.lower() not in MODES:
        raise Invalid("Use /mode with ask, edits, auto or plan. /who shows the present one.")
    await room.call("mode.set", mode=words.lower())


@command("/allow RULE", "rule.add")
async def allow(room: Context, words: str) -> None:
    """Add a rule, such as pytest * or write:docs/**."""
    await _add_rule(room, "allow", words)


@command("/deny RULE", "rule.add")
async def deny(room: Context, words: str) -> None:
    """Add a rule, such as git push *."""
    await _add_rule(room, "deny", words)


@command("/rules [remove ID]", "rule.list", "rule.remove", words=["remove"])
async def rules(room: Context, words: str) -> None:
    """List the rules, or remove one."""
    match words.lower().split():
        case ["remove", rule_id]:
            await room.call("rule.remove", rule_id=rule_id)
        case []:
            listed = await room.call("rule.list")
            for rule in listed.rules:
                room.print(f"{rule.rule_id} {rule.effect} ({rule.source}): {rule.text}")
            room.print(f"{len(listed.built_in)} built-in denies apply in every room.")
        case _:
            raise Invalid("Use /rules, or /rules remove p1.")


@command("/model NAME [URL]", "model.set")
async def model(room: Context, words: str) -> None:
    """Go on with another PROVIDER:NAME."""
    model, base_url = split(words)
    await room.call("model.set", model=model, base_url=base_url)


@command("/token revoke", "token.revoke", words=["revoke"])
async def token(room: Context, words: str) -> None:
    """Replace the token that your own programs use."""
    if words.lower() != "revoke":
        raise Invalid("Use /token revoke. A program must then read the token file again.")
    await room.call("token.revoke")
    room.print("The old token is revoked, and the token file has a new one.")


@command("/close", "room.close")
async def close(room: Context, words: str) -> None:
    """Close the room."""
    if words.lower() in room.view.threads.keys() - {MAIN}:
        raise Invalid(f"/close closes the whole room. /end {words} closes that thread.")
    room.check_in_main("/end closes a thread. /close closes the whole room")
    await room.call("room.close")


async def _add_rule(room: Context, effect: str, text: str) -> None:
    known = set(room.view.rules)
    rule = (await room.call("rule.add", effect=effect, text=text)).rule
    if rule.rule_id in known:
        room.print(f"That is {rule.rule_id} already.")
