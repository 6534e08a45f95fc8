"""An approval card as lines: what would happen first, and then the facts and the answers."""

from moothall.v1 import events_pb2 as ev
from moothall_terminal.screen import BOLD, GREEN, MARGIN, RED, YELLOW, Screen
from moothall_terminal.text import visible


def show_card(screen: Screen, card: ev.ApprovalRequested, author: str, role: str) -> None:
    body = card.command or card.diff.removesuffix("\n")
    lines = body.split("\n") if body else []
    act = "run this command" if card.command else "make this change" if card.diff else card.tool
    where = " outside the workspace" if card.folder else ""
    heading = f"{card.approval_id}: the agent asks to {act}{where}"
    screen.line("?", heading, RED if card.folder else YELLOW)
    for line in lines:
        style = {"+": GREEN, "-": RED}.get(line[:1], "") if card.diff else BOLD
        screen.block(MARGIN, line, style, exact=True)
    # The facts come last, where a long command cannot push them off the screen.
    if card.path:
        screen.block("  in ", visible(card.path, exact=True), BOLD, exact=True)
    size = f" All {len(lines):,} lines count." if len(lines) > 10 else ""
    size = size or (f" All {len(body):,} characters count." if len(body) > 400 else "")
    about = f"{'TAINTED. ' if card.tainted else ''}{card.reason}{size} Prompted by {author}."
    screen.line("?", about, RED if card.tainted else YELLOW)
    if card.reach:
        asks = " It asks for the network." if card.wants_network and card.sandboxed else ""
        screen.line("?", card.reach + asks, YELLOW)
    for warning in card.warnings:
        screen.line("!", warning, RED)
    if card.masked:
        seen = "Only you see it whole." if role == "host" else "Only the host sees it whole."
        screen.line("?", f"It holds a secret. {seen}", YELLOW)


def other_answers(card: ev.ApprovalRequested, role: str) -> list[str]:
    """Besides a plain yes and no."""
    name, answers = card.approval_id, []
    if card.sandboxed:
        answers.append(f"/yes {name} network allows it with the network.")
    if card.rule and role == "host":
        answers.append(f"/always {name} allows `{card.rule}` from now on.")
    if card.blocks:
        answers.append(f"/block {name} denies `{'`, `'.join(card.blocks)}` from now on.")
    if card.offers_trust and role == "host":
        answers.append("/trust vouches for what guests have said, for the calls after this one.")
    return answers
