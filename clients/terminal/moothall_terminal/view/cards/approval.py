"""The card of a tool call, or of a network name that a running command wants."""

from typing import Any

from moothall.cli.text import visible
from moothall.v1 import events_pb2 as ev
from moothall_terminal.view.cards.card import Answer, Card, yes_and_no
from moothall_terminal.view.entries import say
from moothall_terminal.view.room_view import RoomView

REQUESTS: dict[str, dict[str, Any]] = {
    "/yes ID": {"choice": "CHOICE_ONCE"},
    "/yes ID network": {"choice": "CHOICE_ONCE", "network": True},
    "/yes ID thread": {"choice": "CHOICE_THREAD"},
    "/yes ID person": {"choice": "CHOICE_PERSON"},
    "/yes ID project": {"choice": "CHOICE_ALWAYS"},
    "/yes ID outside": {"choice": "CHOICE_ONCE", "unsandboxed": True},
    "/always ID": {"choice": "CHOICE_ALWAYS"},
    "/no ID": {"choice": "CHOICE_REJECT", "reason": ""},
    "/block ID": {"choice": "CHOICE_BLOCK", "reason": ""},
}


def describe(event: ev.Event, view: RoomView) -> Card:
    asked = event.approval_requested
    run = view.thread(event.thread_id).running
    facts = [run.origin.text] if run and run.origin else []
    if asked.network_host:
        facts.append(f"This command is running, and waits to {_action(asked)}.")
    if asked.recipient:
        whither = f"The message goes to {asked.recipient}, at {asked.address}"
        facts.append(f"Its answer will taint the run. {whither}")
    if asked.mcp_server:
        tool = visible(asked.mcp_tool, exact=True)
        facts.append(f"Those are the exact arguments for its tool '{tool}'.")
    if asked.reach:
        network = " It asks for the network." if asked.wants_network and asked.sandboxed else ""
        facts.append(asked.reach + network)
    if asked.masked:
        seen = "Only you see it whole." if view.me == "host" else "Only the host sees it whole."
        facts.append(f"It holds a secret. {seen}")
    return Card(
        f"the agent asks to {_action(asked)}{' outside the workspace' if asked.folder else ''}",
        "\n".join(filter(None, (asked.command, asked.message, asked.diff.removesuffix("\n")))),
        say("Prompted by {}.", view.who(asked.author)),
        _network_answers(asked, view) if asked.network_host else _approval_answers(asked, view),
        facts,
        asked.reason,
        asked.warnings,
        asked.path,
        is_tainted=asked.tainted,
        is_diff=bool(asked.diff) and not (asked.command or asked.message),
        is_red=bool(asked.folder or asked.mcp_server or asked.private_files),
    )


def _action(asked: ev.ApprovalRequested) -> str:
    if host := asked.network_host:
        return f"connect to {f'[{host}]' if ':' in host else host}:{asked.network_port}"
    if asked.mcp_server:
        return f"call a tool of the MCP server {asked.mcp_server}"
    if asked.recipient:
        return f"send this to {asked.recipient}"
    if asked.tool == "skill_install":
        return "install these files as a skill"
    if asked.command or asked.diff:
        return "run this command" if asked.command else "make this change"
    if asked.private_files:
        return "read a private file"
    return f"use {asked.tool}" if asked.message else asked.tool


def _network_answers(asked: ev.ApprovalRequested, view: RoomView) -> list[Answer]:
    answers = yes_and_no("for this command", "allows that name for this command", reason=True)
    if ev.CHOICE_THREAD in asked.choices:
        effect = "allows that name for every command in this thread"
        answers.append(Answer("h", "for this thread", "/yes ID thread", effect))
    if ev.CHOICE_ALWAYS in asked.choices and view.may("network.revoke"):
        effect = "allows that name in every thread of every room in this workspace"
        answers.append(Answer("a", "for the project", "/yes ID project", effect))
    return answers


def _approval_answers(asked: ev.ApprovalRequested, view: RoomView) -> list[Answer]:
    answers = yes_and_no("allow once", "allows it once", reason=True)
    author = view.who(asked.author)
    if ev.CHOICE_THREAD in asked.choices:
        effect = f"allows it, and lets {author} run commands in this thread without asking"
        answers.append(Answer("h", "in this thread", "/yes ID thread", effect))
    if ev.CHOICE_PERSON in asked.choices and view.may("leave.revoke"):
        effect = f"allows it, and lets {author} run commands in every thread without asking"
        answers.append(Answer("e", "in every thread", "/yes ID person", effect))
    if asked.offers_network:
        answers.append(Answer("w", "with network", "/yes ID network", "allows it with the network"))
    if asked.offers_unsandboxed and view.me == "host":
        effect = "runs it once as you, with your files, your keys and the network"
        answers.append(Answer("o", "outside the sandbox", "/yes ID outside", effect))
    if ev.CHOICE_ALWAYS in asked.choices and view.may("rule.add"):
        effect = f"allows `{asked.rule}` from now on"
        if asked.private_files:
            effect = "allows it, and shares the private files with every room in this workspace"
        answers.append(Answer("a", "always", "/always ID", effect))
    if ev.CHOICE_BLOCK in asked.choices:
        effect = f"denies `{'`, `'.join(asked.blocks)}` from now on"
        answers.append(Answer("b", "block", "/block ID", effect, takes_reason=True))
    status = view.status
    can_lift = status is None or (status.tainted and not status.taint_is_permanent)
    if asked.offers_trust and can_lift and view.may("context.trust"):
        effect = "vouches for what guests and other agents have said, for the calls after this one"
        answers.append(Answer("t", "trust", "/trust", effect))
    return answers
