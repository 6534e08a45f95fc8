"""The sentences that tell what has happened in a room. The browser's notices.ts has the same."""

import math
from collections.abc import Iterator

from moothall import amounts
from moothall.cli.text import visible
from moothall.v1 import events_pb2 as ev
from moothall.v1.budget_pb2 import BudgetChanged
from moothall.v1.mcp_pb2 import McpChanged, McpFailed
from moothall.v1.skill_pb2 import SkillAdded, SkillRemoved
from moothall.v1.team_pb2 import Teammate
from moothall.v1.undo_pb2 import RunRedone, RunUndone
from moothall_terminal.view import changes
from moothall_terminal.view.entries import Entry, Notice, Quotation, say
from moothall_terminal.view.room_view import TYPED, RoomView, body
from moothall_terminal.view.screen import DIM, YELLOW

INVITATION = "Invite people with this link. It opens in a browser, or with `moothall join`."
CLOSED = "The host closed the room. If they reopen it, the same link brings you back."
CLOSED_TO_TEAM = "The host closed the room. If they reopen it, `moothall rooms` shows it."
ASKING_TO_WRITE = "/access asks the host to let you prompt."
MODES = {
    "ask": "Writes and commands ask.",
    "edits": "Writes pass and commands ask. Both ask once a guest has prompted.",
    "auto": "Writes and commands pass. Both ask once a guest has prompted.",
    "plan": "Nothing is written or run.",
}
SHARING = {
    "off": "Teammates' questions are refused.",
    "ask": "Each question from a teammate gets a card.",
    "team": "Devices that you have said yes to are answered without a card.",
}
_ANSWERS = {
    ev.ANSWER_ALLOWED: "was allowed",
    ev.ANSWER_REFUSED: "was refused",
    ev.ANSWER_LAPSED: "lapsed without an answer",
    ev.ANSWER_WITHDRAWN: "was withdrawn",
}
_LASTING = {
    ev.CHOICE_ALWAYS: ", from now on",
    ev.CHOICE_BLOCK: ", from now on",
    ev.CHOICE_THREAD: ", for this thread",
    ev.CHOICE_PERSON: ", in every thread",
}
_WELCOMES = {
    "host": "Type a prompt, or /help.",
    "participant": "Type a prompt, or /help.",
    "viewer": f"You can watch and /say things. {ASKING_TO_WRITE}",
    "device": "This device answers the host's cards. See /help.",
}
_JOINED_AS = {"viewer": " as a viewer", "device": " as the host's device"}
_PASS_LETS = {
    "agent": "an outside agent can hand this room tasks",
    "importer": "a chat service can offer the host text",
}
_OUTCOMES = {
    ev.RUN_OUTCOME_COMPLETED: "is done",
    ev.RUN_OUTCOME_ABORTED: "was stopped",
    ev.RUN_OUTCOME_FAILED: "failed",
    ev.RUN_OUTCOME_INTERRUPTED: "was interrupted",
    ev.RUN_OUTCOME_REFUSED: "was not passed",
}
_CUT_BY = {
    ev.CUT_OUTPUT_LIMIT: " at the model's output limit",
    ev.CUT_CONTEXT_FULL: " because the model's context was full",
}
_CAPS = {"room": "The room's cap", "guests": "The default cap for each guest"}


def notices_of(event: ev.Event, view: RoomView) -> Iterator[Entry]:
    """For an event that sentences tell in full. The view has applied it."""
    who = view.who
    match happened := body(event):
        case ev.RoomJoined(member_id=member, role=role) as joined:
            welcome = _WELCOMES.get(role, "See /help.")
            yield say(f"You are {{}}. {welcome}{_mark(joined, view)}", who(member), style="")
        case ev.JoinWaiting():
            yield say("You have knocked. The host has two minutes to answer.", style="")
        case ev.MemberJoined() as joined:
            yield _arrival(joined, view)
        case ev.MemberLeft() as left:
            yield say(_departure(left, view), who(left.member_id))
        case ev.PairingRenewed(member_id=member):
            yield say("{} is paired anew.", who(member))
        case ev.BanLifted(member_id=member):
            yield say("{} may knock again.", who(member))
        case ev.PresenceChanged(member_id="host", here=here) if view.me != "host":
            yield say("The host is here." if here else "The host is away. Cards will wait.")
        case ev.RoleChanged(member_id=member, role=role):
            yield say("{} is now a {}.", who(member), role)
        case ev.RunRetrying(error=error, wait_seconds=wait):
            yield say(f"{{}} Trying again in {math.ceil(wait)} s.", error.message, style=YELLOW)
        case ev.RunWaiting(silent_seconds=seconds):
            yield say(f"The model has sent nothing for {seconds} s. Still waiting.", style=YELLOW)
        case ev.MessageFinished(cut_short=cut) if cut:
            yield say(f"The reply was cut short{_CUT_BY.get(cut, '')}.", style=YELLOW)
        case ev.ToolFinished(source=source) if source:
            came = "That came from {}, outside the room. The run is tainted."
            yield say(came, source, style=YELLOW)
        case RunUndone() | RunRedone():
            yield changes.undo_or_redo(happened)
        case ev.ContextTrusted():
            yield say("The host trusts what has been said so far.")
        case ev.ContextCleared():
            stays = " The taint stays, since the agent was given notes."
            yield say(
                f"The host emptied the model's context.{stays if event.status.tainted else ''}"
            )
        case ev.ContextCompacted(turns=turns):
            yield say(f"The context was filling up, so {turns:,} turns became a summary.")
        case ev.ConnectionLost(error=error):
            yield say("{} Reconnecting.", error.message, style=YELLOW)
        case ev.ConnectionRestored():
            yield say("Connected again.")
        case ev.RoomOpened(workspace=workspace, model=model):
            yield say("{} opened {}. Model: {}", who("host"), workspace, model)
        case ev.RoomClosed():
            yield say("The host closed the room.")
        case ev.RoomForked(source=source):
            yield say("The above was forked from the room {}. Its guests stayed there.", source)
        case ev.ListingChanged():
            yield from _listing(happened)
        case ev.ConflictNoticed(owner=owner, paths=paths):
            conflict = "Possible conflict: {}'s room has also changed {}"
            yield say(conflict, owner, changes.some(paths, len(paths)), style=YELLOW)
        case ev.ModeChanged(mode=mode):
            yield say(f"The mode is {{}}. {MODES.get(mode, '')}", mode)
        case ev.ModelChanged(model=model):
            yield say("The model is now {}", model)
        case BudgetChanged(scope=scope, cap=cap):
            whose = say(_CAPS[scope]) if scope in _CAPS else say("The cap of {}", who(scope))
            yield say(f"{{}} is {amounts.cap(cap) or 'lifted'}.", whose)
        case SkillAdded(name=name, description=about, replaced=replaced):
            how = "replaced" if replaced else "installed"
            yield say(f"The skill {{}} is {how}: {{}}", name, about)
        case SkillRemoved(name=name):
            yield say("The skill {} is removed.", name)
        case McpChanged(name=name, state=state, tools=tools):
            states = {"up": f"up, with {changes.counted(tools, 'tool')}", "off": "switched off"}
            now = say(states[state]) if state in states else state
            style = YELLOW if state == "down" else DIM
            yield say("The MCP server {} is {}.", name, now, style=style)
        case McpFailed(name=name, problem=problem):
            again = f"/mcp enable {name} starts it again."
            yield say("{}: {}", name, problem, style=YELLOW, hint=again)
        case ev.AgentAdded(name=name, url=url):
            yield say("With your yes each time, the agent can ask {} at {}", name, url)
        case ev.AgentRemoved(name=name):
            yield say("The agent can no longer ask {}.", name)
        case ev.RuleAdded() as rule if rule.source != "config":
            yield say("Rule {}: {} {}", rule.rule_id, rule.effect, rule.text)
        case ev.RuleRemoved(rule_id=rule_id):
            yield say("Rule {} is removed.", rule_id)
        case ev.SharingChanged(sharing=choice):
            yield sharing(choice)
        case ev.BriefingRequested(held=False, teammate=peer) as asked:
            heading = say("{} asks this room ({}), with no card", peer.name, asked.request_id)
            yield Quotation(heading, asked.question)
        case ev.BriefingAsked(briefing_id=name) as own:
            heading = say("You ask {} ({}). It may wait for their yes", own.name, name)
            yield Quotation(heading, own.question)
        case (
            ev.BriefingFinished(request_id=name) | ev.BriefingReceived(briefing_id=name) as ended
        ) if ended.HasField("error"):
            yield say("{} got no answer. {}", name, ended.error.message, style=YELLOW)
        case ev.BriefingFinished(request_id=name, briefing=briefing):
            yield from _quoted(say("{} was answered", name), briefing, is_whole=False)
        case ev.BriefingReceived(briefing_id=name, teammate=peer, briefing=briefing):
            heading = say("{}'s agent answers {}, from the device {}", peer.name, name, peer.device)
            how = (
                f"/ask give {name} hands it over, and then every write and command in this room "
                "asks, for good."
            )
            unseen = say("Your agent has not seen this.", style="", hint=how)
            yield from _quoted(heading, briefing, is_whole=True)
            yield unseen
        case ev.NotesGiven(name=name, kind=kind):
            given = "The host gave the agent {}'s {}, to read with the next prompt."
            yield say(f"{given} Every later run is tainted.", name, kind, style=YELLOW)


def _quoted(heading: Notice, briefing: ev.Briefing, *, is_whole: bool) -> Iterator[Quotation]:
    done = say("What that agent did, from its tool calls")
    for title, lines in ((heading, briefing.text.split("\n")), (done, briefing.done)):
        if lines:
            # What a model could read and a person could not is spelled out.
            yield Quotation(title, "\n".join(visible(x, exact=True) for x in lines), is_whole)


def _arrival(joined: ev.MemberJoined, view: RoomView) -> Notice:
    who = view.who(joined.member_id)
    if lets := _PASS_LETS.get(joined.role):
        return say(f"The host made a pass for {{}}: {lets}.", who)
    arrival = say(f"{{}} joined{_JOINED_AS.get(joined.role, '')}.{_mark(joined, view)}", who)
    if not joined.HasField("teammate"):
        return arrival
    arrival = say("{} {}", arrival, certified(joined.teammate))
    # The welcome comes before the history, which may have pushed it off the screen.
    if joined.member_id == view.me and joined.role == "viewer":
        return say("{}", arrival, style="", hint=ASKING_TO_WRITE)
    return arrival


def _departure(left: ev.MemberLeft, view: RoomView) -> str:
    if left.off_team:
        return "{} lost their seat: they or the room left the team."
    if left.member_id in view.passes:
        how = "expired" if left.expired else "was revoked" if left.kicked else "ended"
        return f"The pass of {{}} {how}."
    if left.expired:
        return "{} is no longer paired."
    return "{} was banned." if left.banned else "{} was removed." if left.kicked else "{} left."


def _mark(seated: ev.RoomJoined | ev.MemberJoined, view: RoomView) -> str:
    if seated.name.startswith(TYPED) and view.typed_seatings == 1:
        return f" A {TYPED} marks a name that was only typed: no team has certified it."
    return ""


def _listing(listing: ev.ListingChanged) -> Iterator[Notice]:
    team = say("the team {}", listing.team)
    if listing.private:
        yield say("The room is private: {} does not see it.", team)
    elif listing.listed:
        yield say("The room is listed in {}, whose members can find it and come in.", team)
    elif listing.HasField("error"):
        why = listing.error.message
        yield say("The room is not listed in {}, but its link works. {}", team, why, style=YELLOW)


def sharing(choice: str) -> Notice:
    return say(f"Sharing is {{}}. {SHARING.get(choice, '')}", choice)


def certified(teammate: Teammate) -> Notice:
    return say("The team certifies the name {}, on device {}.", teammate.name, teammate.device)


def origin(task: ev.TaskOrigin) -> Notice:
    """Who signed is all that is known of an outside agent. Its name is the host's choice."""
    if not task.signer:
        return say("An outside agent asks, unsigned.")
    name = task.teammate.name
    whose = say("which the team certifies as {}'s", name) if name else say("with no certified name")
    return say("An outside agent asks, signed by the key {}, {}.", task.signer, whose)


def verdict(noun: str, card_id: str, event: ev.Event, view: RoomView) -> Notice:
    """`prompt.passed` has no answer, since it can only be a yes."""
    answer = _ANSWERS.get(getattr(body(event), "answer", ev.ANSWER_ALLOWED), "was settled")
    approval = event.approval_decided
    how = _LASTING.get(approval.choice, "")
    how += ", with the network" if approval.network else ""
    how += ", outside the sandbox" if approval.unsandboxed else ""
    sentence = f"{noun} {{}} {answer}{{}}{how}."
    return say(sentence, card_id, by_whom(event, view), detail=approval.reason)


def short_verdict(decided: ev.ApprovalDecided) -> str:
    answer = _ANSWERS.get(decided.answer, "settled").removeprefix("was ")
    return f"{decided.approval_id} {answer}{' outside the sandbox' * decided.unsandboxed}"


def waiting(card_id: str) -> str:
    return f"{card_id} waits for the host"


def passed(event: ev.Event, view: RoomView) -> Notice:
    return say("It was held, and passed{}.", by_whom(event, view))


def run_end(event: ev.Event, view: RoomView) -> Notice:
    outcome = _OUTCOMES.get(event.run_finished.outcome, "ended")
    return say(f"{{}} {outcome}{{}}.", event.run_finished.run_id, by_whom(event, view))


def saying(to: str) -> str:
    """What follows the name of someone who chats."""
    return f"says privately to {to} (the host's log keeps it)" if to else "says"


def by_whom(event: ev.Event, view: RoomView) -> Notice:
    return say(" by {}", view.who(event.actor)) if event.actor in view.names else say("")
