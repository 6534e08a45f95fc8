"""What stands around the conversation: the status line, the queue, and who is here."""

from collections.abc import Collection
from itertools import islice

from textual.strip import Strip

from moothall_terminal.ui.rendering import rows
from moothall_terminal.ui.rendering.rows import BLANK, BOLD, CYAN, DIM, GREEN, PLAIN, YELLOW, Span
from moothall_terminal.view.entries import Prompt
from moothall_terminal.view.room_view import RoomView

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_QUEUE_ROWS = 2
_DOT: Span = (" · ", DIM)


def status(view: RoomView, connection: str, width: int) -> Strip:
    state = [(connection, DIM if connection == "connected" else YELLOW), (" ", PLAIN)]
    if not view.model:
        return rows.apart([], state, width)
    context = view.current.context
    share = round(100 * context.tokens / context.window) if context.window else 0
    taint = "taint unknown" if view.status is None else "tainted" if view.status.tainted else ""
    if view.current.id:
        taint = "tainted" if view.current.is_tainted else ""
    figures = [
        (view.mode, YELLOW if view.mode == "auto" else DIM),
        (taint, YELLOW),
        (f"context {share}%", YELLOW if share >= 70 else DIM),
        (view.cost(), DIM),
    ]
    rest = [span for figure in figures if figure[0] for span in (_DOT, figure)]
    free = width - sum(len(text) for text, _ in (*rest, *state)) - 3
    # A model's name can be long, and is the part that gives way.
    model = rows.row([(view.model.partition(" (")[0], DIM)], max(free, 8)).text
    return rows.apart([(f" {model}", DIM), *rest], state, width)


def working(view: RoomView, now: float) -> list[Span]:
    run = view.current.running
    cards = (view.cards[each] for each in view.cards_of(view.current))
    if run is None or any(each.HasField("approval_requested") for each in cards):
        return []
    whose = "" if run.author_id == view.me else f" for {run.author}"
    stop = " · Esc twice stops it" if view.me in (run.author_id, "host") else ""
    spinner = _SPINNER[int(now * 8) % len(_SPINNER)]
    return [(f"{spinner} ", CYAN), (f"Working on {run.run_id}{whose}{stop}", DIM)]


def next_step(view: RoomView, unproposed: str) -> list[Span]:
    """What can be done with a thread that has stopped. `unproposed` is the size of its changes."""
    thread = view.current
    if thread.is_checking:
        return [("  The host's check is running…", DIM)]
    if thread.queue:
        return []
    if unproposed:
        return [(f"  Changed {unproposed} · /diff shows it · /propose puts it to the host", GREEN)]
    if view.may("proposal.decide"):
        proposing = (each for each in (thread, *view.open_threads()) if each.proposal)
        if waiting := next(proposing, None):
            told = f"{waiting.proposal_id} of {waiting.id} waits for your verdict"
            return [(f"  {told} · Ctrl+R reviews it", YELLOW)]
    elif thread.proposal:
        return [(f"  {thread.proposal_id} waits for the host · Ctrl+R shows it", DIM)]
    return []


def company(view: RoomView, typing: Collection[str], width: int) -> list[Span]:
    """Who is typing, or else who else is here."""
    others = [each for each in view.roles if each in view.here and each != view.me]
    named = [each for each in view.roles if each in typing] or others
    if not named:
        return []
    doing = "typing…" if typing else "here"
    text = f"{', '.join(map(view.who, named[:8]))} {'is' if len(named) == 1 else 'are'} {doing}"
    if len(named) > 8 or rows.row([(text, DIM)], width).text != text:
        text = f"{len(named)} {'other is' if len(named) == 1 else 'others are'} {doing}"
    return [(f"{text} ", CYAN if typing else DIM)]


def queue(view: RoomView, width: int) -> list[Strip]:
    waiting = [each for each in view.current.waiting() if each.run_id not in view.cards]
    drawn = [
        rows.row([("  queued ", DIM), *_queued(view, x)], width) for x in waiting[:_QUEUE_ROWS]
    ]
    if len(waiting) > _QUEUE_ROWS:
        drawn[-1] = rows.row([(f"  and {len(waiting) - _QUEUE_ROWS + 1} more", DIM)], width)
    return drawn


def _queued(view: RoomView, prompt: Prompt) -> list[Span]:
    held = " (held)" if prompt.run_id in view.cards else ""
    start = " ".join(prompt.text[:300].split())
    return [(f"{prompt.run_id}{held} {prompt.author}: ", DIM), (start, PLAIN)]


def side_panel(view: RoomView, typing: Collection[str], width: int, height: int) -> list[Strip]:
    inner = width - 3
    drawn = [rows.row([(view.workspace, BOLD)], inner), BLANK]
    members = sorted(view.roles, key=lambda each: (each not in typing, each not in view.here))
    if len(members) <= (most := max(height // 2, 1)):
        members = list(view.roles)
    for member in members[:most]:
        is_here = member in view.here
        role = view.roles[member] if is_here or member in view.passes else "away"
        about = "you" if member == view.me else role
        about = "" if about in ("participant", "host") else about
        mark = ("● ", GREEN) if is_here else ("○ ", DIM)
        name = (view.who(member), PLAIN if is_here else DIM)
        remark = ("typing…", CYAN) if member in typing else (about, DIM)
        drawn.append(rows.apart([mark, name], [remark], inner))
    if len(members) > most:
        drawn.append(rows.row([(f"and {len(members) - most} more (/who)", DIM)], inner))
    if view.current.queue:
        drawn += [BLANK, rows.row([(f"Queue ({len(view.current.queue)})", BOLD)], inner)]
    for prompt in islice(view.current.waiting(), height):
        whose, start = _queued(view, prompt)
        drawn += [rows.row([whose], inner), rows.row([rows.INDENT, start], inner)]
    return rows.behind((" │ ", DIM), [*drawn, *[BLANK] * height][:height])
