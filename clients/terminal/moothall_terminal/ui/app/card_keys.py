"""What each key does while a card has the keys."""

from collections.abc import Callable

from moothall_terminal.ui.app.draft import Draft
from moothall_terminal.ui.app.keys import FAR, STEPS, TURNING
from moothall_terminal.ui.app.main_screen import MainScreen

_ANSWER_LETTERS = frozenset("ynabwtvpheo")
"""On a card that has no such answer, these give a hint and do not start a message."""


def press_on_card(
    main: MainScreen, draft: Draft, send: Callable[[str], None], key: str, character: str
) -> bool:
    """False if the card has given up the keys, and this one is for someone else."""
    cards = main.cards
    letter, cards.letter = cards.letter, ""
    is_retry = character == letter and not cards.picked
    is_answer = character in _ANSWER_LETTERS or cards.answer_for(character)
    match key:
        case "shift+tab":
            cards.take_keys()
        case "up" | "down":
            cards.scroll(STEPS[key])
        case "pageup" | "pagedown":
            cards.page(STEPS[key])
        case "home" | "end":
            cards.scroll(FAR if key == "end" else -FAR)
        case "left" | "right":
            cards.pick_next(STEPS[key])
        case "backspace":
            cards.pick(None)
        case "enter" if cards.picked:
            send(cards.picked.command)
            cards.release_keys()
        case "tab" if cards.card and cards.picked and cards.picked.takes_reason:
            draft.interrupt(f"{cards.picked.command} ", card_id=cards.card.id)
            main.hint = "Type the reason, which the model is told. Ctrl+C goes back."
            cards.release_keys()
        case "escape" | "ctrl+c":
            cards.release_keys()
        case _ if key in TURNING:
            cards.release_keys()
            return False
        case _ if is_answer and (not letter or is_retry):
            cards.pick(answer := cards.answer_for(character))
            cards.letter = character
            if answer is None:
                main.hint = f"This card has no answer `{character}`."
            elif cards.picked is None:
                main.hint = "This is a new card. Read it, then press the letter again."
        case _ if character:
            cards.release_keys()
            draft.type(letter)
            return False
    return True
