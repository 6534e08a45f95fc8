"""The sentences in which line mode and the app tell what has happened."""

from typing import NamedTuple

from moothall.v1 import events_pb2 as ev
from moothall.v1.budget_pb2 import BudgetChanged
from moothall.v1.mcp_pb2 import McpChanged, McpFailed
from moothall.v1.skill_pb2 import SkillAdded, SkillRemoved
from moothall.v1.team_pb2 import Teammate
from moothall.v1.undo_pb2 import RunChanged, RunRedone, RunUndone
from moothall_terminal.commands import budgets, mcp
from moothall_terminal.view import changes
from moothall_terminal.view.room_view import TYPED, RoomView, body
from moothall_terminal.view.screen import DIM, YELLOW

INVITATION = "Invite people with this link. It opens in a browser, or with `moothall join`."
CLOSED = "The host closed the room. If they reopen it, the same link brings you back."
CLOSED_TO_TEAM = "The host closed the room. If they reopen it, `moothall rooms` shows it."
ASKING_TO_WRITE = "/access asks the host to let you prompt."
_NAMED_PATHS = 5
MODES = {
    "ask": "Writes and commands ask.",
    "edits": "Writes pass and commands ask. Both ask once a guest has prompted.",
    "auto": "Writes and commands pass. Both ask once a guest has prompted.",
    "plan": "Nothing is written or run.",
}
_ANSWERS = {
    ev.ANSWER_ALLOWED: "allowed",
    ev.ANSWER_REFUSED: "refused",
    ev.ANSWER_LAPSED: "lapsed without an answer",
    ev.ANSWER_WITHDRAWN: "withdrawn",
}
_WELCOMES = {
    "host": "Type a prompt, or /help.",
    "participant": "Type a prompt, or /help.",
    "viewer": f"You can watch and /say things. {ASKING_TO_WRITE}",
    "device": "This device answers the host's cards. See /help.",
}
_JOINED_AS = {
    "viewer": " as a viewer",
    "device": " as the host's device",
}
_PASS_LETS = {
    "agent": "an outside agent can hand this room tasks",
    "importer": "a chat service can offer the host text",
}
_OUTCOMES = {
    ev.RUN_OUTCOME_COMPLETED: "is done",
    ev.RUN_OUTCOME_ABORTED: "was stopped",
    ev.RUN_OUTCOME_FAILED: "failed",
    ev.RUN_OUTCOME_INTERRUPTED: "was interrupted",
    ev.RUN_OUTCOME_REFUSED: "was not passed by the host",
}
_CUT_BY = {
    ev.CUT_OUTPUT_LIMIT: " at the model's output limit",
    ev.CUT_CONTEXT_FULL: " because the model's context was full",
}


class Notice(NamedTuple):
    """Our own sentence, which may quote a name."""

    text: str
    style: str = DIM


def notice_of(event: ev.Event, view: RoomView) -> Notice | None:
    """For an event that a sentence tells in full. The view has applied it."""
    who = view.who
    match body(event):
        case ev.RoomJoined() as joined:
            welcome = _WELCOMES.get(joined.role, "See /help.")
            return Notice(f"You are {who(joined.member_id)}. {welcome}{_mark(joined, view)}", "")
        case ev.JoinWaiting():
            return Notice("You have knocked. The host has two minutes to answer.", "")
        case ev.ConnectionLost(error=error):
            return Notice(f"{error.message} Reconnecting.", YELLOW)
        case ev.ConnectionRestored():
            return Notice("Connected again.")
        case ev.RoomOpened() as opened:
            return Notice(f"{who('host')} opened {opened.workspace}. Model: {opened.model}")
        case ev.RoomClosed():
            return Notice("The host closed the room.")
        case ev.RoomForked(source=source):
            return Notice(f"The above was forked from the room {source}. Its guests stayed there.")
        case ev.MemberJoined() as joined:
            return _arrival(joined, view)
        case ev.MemberLeft(member_id=member_id, off_team=True):
            return Notice(f"{who(member_id)} lost their seat: they or the room left the team.")
        case ev.MemberLeft() as left if left.member_id in view.passes:
            return Notice(f"The pass of {who(left.member_id)} {pass_ending(left)}.")
        case ev.MemberLeft() as left:
            how = "was banned" if left.banned else "was removed" if left.kicked else "left"
            return Notice(
                f"{who(left.member_id)} {'is no longer paired' if left.expired else how}."
            )
        case ev.ListingChanged() as listing:
            return _listing(listing)
        case ev.ConflictNoticed(owner=owner, paths=paths):
            more = f" and {len(paths) - _NAMED_PATHS:,} more" * (len(paths) > _NAMED_PATHS)
            named = f"{', '.join(paths[:_NAMED_PATHS])}{more}"
            return Notice(f"Possible conflict: {owner}'s room has also changed {named}", YELLOW)
        case ev.PairingRenewed(member_id=member_id):
            return Notice(f"{who(member_id)} is paired anew.")
        case ev.BanLifted(member_id=member_id):
            return Notice(f"{who(member_id)} may knock again.")
        case ev.PresenceChanged(member_id="host", here=here) if view.me != "host":
            return Notice("The host is here." if here else "The host is away. Cards will wait.")
        case ev.RoleChanged() as changed:
            return Notice(f"{who(changed.member_id)} is now a {changed.role}.")
        case ev.JoinDecided() | ev.AccessDecided() as decided:
            return Notice(f"{settled(decided.request_id, decided.answer)}.")
        case ev.ApprovalDecided() as approval:
            return Notice(f"{settled(approval.approval_id, approval.answer)}.")
        case ev.ImportDecided() as offer:
            return Notice(f"{settled(offer.offer_id, offer.answer)}.")
        case ev.PromptPassed(run_id=run_id):
            return Notice(f"{settled(run_id, ev.ANSWER_ALLOWED)}.")
        case ev.RunRetrying() as retry:
            again = f"Trying again in {retry.wait_seconds:g} s."
            return Notice(f"{retry.error.message} {again}", YELLOW)
        case ev.RunWaiting(silent_seconds=seconds):
            return Notice(f"The model has sent nothing for {seconds} s. Still waiting.", YELLOW)
        case ev.MessageFinished(cut_short=cut) if cut:
            return Notice(cut_short(cut), YELLOW)
        case ev.RunFinished() as finished:
            return Notice(f"{finished.run_id} {_OUTCOMES.get(finished.outcome, 'ended')}.")
        case RunChanged() as made:
            return Notice(changes.summary(made, view), YELLOW if made.problem else DIM)
        case RunUndone() as undone:
            return Notice(changes.undoing(undone), "")
        case RunRedone() as redone:
            return Notice(changes.redoing(redone), "")
        case ev.ContextTrusted():
            return Notice("The host trusts what has been said so far.")
        case ev.ContextCleared():
            return Notice("The host emptied the model's context.")
        case ev.ContextCompacted(turns=turns):
            return Notice(f"The context was filling up, so {turns:,} turns became a summary.")
        case ev.ModeChanged(mode=mode):
            return Notice(f"The mode is {mode}. {MODES.get(mode, '')}")
        case BudgetChanged() as change:
            return Notice(budgets.changed(change, view))
        case ev.ModelChanged(model=model):
            return Notice(f"The model is now {model}")
        case ev.ToolFinished(source=source) if source:
            return Notice(f"That came from {source}, outside the room. The run is tainted.", YELLOW)
        case SkillAdded(name=name, description=about, replaced=replaced):
            return Notice(f"The skill {name} is {'replaced' if replaced else 'installed'}: {about}")
        case SkillRemoved(name=name):
            return Notice(f"The skill {name} is removed.")
        case McpChanged() as changed:
            return Notice(mcp.change(changed), YELLOW if changed.state == "down" else DIM)
        case McpFailed(name=name, problem=problem):
            return Notice(f"{name}: {problem} /mcp enable {name} starts it again.", YELLOW)
        case ev.AgentAdded() as agent:
            return Notice(f"With your yes each time, the agent can ask {agent.name} at {agent.url}")
        case ev.AgentRemoved(name=name):
            return Notice(f"The agent can no longer ask {name}.")
        case ev.RuleAdded() as rule if rule.source != "config":
            return Notice(f"Rule {rule.rule_id}: {rule.effect} {rule.text}")
        case ev.RuleRemoved(rule_id=rule_id):
            return Notice(f"Rule {rule_id} is removed.")
    return None


def _arrival(joined: ev.MemberJoined, view: RoomView) -> Notice:
    if lets := _PASS_LETS.get(joined.role):
        return Notice(f"The host made a pass for {view.who(joined.member_id)}: {lets}.")
    how = _JOINED_AS.get(joined.role, "")
    text = f"{view.who(joined.member_id)} joined{how}.{_mark(joined, view)}"
    if not joined.HasField("teammate"):
        return Notice(text)
    text = f"{text} {certified(joined.teammate)}"
    # The welcome comes before the history, which may have pushed it off the screen.
    is_new_viewer = joined.member_id == view.me and view.roles[view.me] == "viewer"
    return Notice(f"{text} {ASKING_TO_WRITE}", "") if is_new_viewer else Notice(text)


def _mark(seated: ev.RoomJoined | ev.MemberJoined, view: RoomView) -> str:
    is_first = seated.name.startswith(TYPED) and view.typed_seatings == 1
    return f" A {TYPED} marks a name that was only typed: no team has certified it." * is_first


def certified(teammate: Teammate) -> str:
    return f"The team certifies the name {teammate.name}, on device {teammate.device}."


def pass_ending(left: ev.MemberLeft) -> str:
    return "expired" if left.expired else "was revoked" if left.kicked else "ended"


def origin(task: ev.TaskOrigin) -> str:
    """Who signed is all that is known of an outside agent. Its name is the host's choice."""
    if not task.signer:
        return "An outside agent asks, unsigned."
    name = task.teammate.name
    whose = f"which the team certifies as {name}'s" if name else "with no certified name"
    return f"An outside agent asks, signed by the key {task.signer}, {whose}."


def _listing(listing: ev.ListingChanged) -> Notice | None:
    team = f"the team {listing.team}"
    if listing.private:
        return Notice(f"The room is private: {team} does not see it.")
    if listing.listed:
        return Notice(f"The room is listed in {team}, whose members can find it and come in.")
    if listing.HasField("error"):
        why = listing.error.message
        return Notice(f"The room is not listed in {team}, but its link works. {why}", YELLOW)
    return None


def cut_short(cut: ev.Cut) -> str:
    return f"The reply was cut short{_CUT_BY.get(cut, '')}."


def settled(card_id: str, answer: ev.Answer) -> str:
    return f"{card_id} {_ANSWERS.get(answer, 'settled')}"


def waiting(card_id: str) -> str:
    return f"{card_id} waits for the host"


def saying(chat: ev.ChatPosted, view: RoomView) -> str:
    """What follows the speaker's name."""
    to = f" privately to {view.who(chat.to)} (the host's log keeps it)" if chat.to else ""
    return f"says{to}"
