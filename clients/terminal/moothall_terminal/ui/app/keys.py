"""The keys that /help lists, and those that mean the same in each part of the screen."""

KEYS = (
    ("Enter", "Send. Ctrl+J, or \\ and Enter, starts a new line."),
    ("Tab", "Complete a /command or an @file."),
    ("Up, Down", "Bring back what you sent."),
    ("Shift+Tab", "Turn to the open card, or to the next one."),
    ("Ctrl+T", "List the threads, and turn to one."),
    ("Ctrl+N", "Send the next prompt to a new thread, or not."),
    ("Ctrl+R", "Review a proposal."),
    ("PgUp, PgDn", "Scroll. Ctrl+Home goes to the start, and Esc to the end."),
    ("Ctrl+O", "Unfold or fold all tool calls. A click does one."),
    ("Esc Esc", "Stop the run."),
    ("Ctrl+C", "Clear the draft, or quit."),
)
TURNING = ("ctrl+t", "ctrl+n", "ctrl+r")
"""They turn to another thread or to a review."""
STEPS = {"up": -1, "down": 1, "left": -1, "right": 1, "pageup": -1, "pagedown": 1}
FAR = 10**9
"""More rows than anything has."""
