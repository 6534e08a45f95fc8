"""What each key does, and what becomes of a finished message."""

import re
from collections.abc import Callable, Sequence
from typing import Protocol

from moothall_terminal.commands.agents import without_token
from moothall_terminal.commands.slash import answers_a_card, parse
from moothall_terminal.ui.app import completion
from moothall_terminal.ui.app.card_keys import press_on_card
from moothall_terminal.ui.app.draft import Draft
from moothall_terminal.ui.app.keys import STEPS, TURNING
from moothall_terminal.ui.app.main_screen import MainScreen
from moothall_terminal.ui.app.pages import LinkPage, QuestionPage
from moothall_terminal.ui.app.threads.stage import Remark

_NEW_LINE = ("ctrl+j", "shift+enter", "alt+enter", "ctrl+enter")
_QUITTING = ("ctrl+c", "ctrl+d", "ctrl+q")
_BARE_ANSWER = re.compile(r"[a-z]|yes|no", re.IGNORECASE)


class AppActions(Protocol):
    """What keys can ask of the app."""

    owns_room: bool

    def send(self, text: str, on_failure: Callable[[], None] | None = None) -> None: ...

    def find_files(self, query: str, found: Callable[[Sequence[str]], None]) -> None: ...

    def signal_typing(self) -> None: ...

    def copy_to_clipboard(self, text: str) -> None: ...

    def leave(self) -> None: ...


class Keyboard:
    """Sends each key to the page, the card, the stage, the menu or the composer."""

    def __init__(self, main: MainScreen, app: AppActions) -> None:
        self._main = main
        self._view = main.view
        self._composer = main.composer
        self._app = app
        self._draft = Draft(main.composer, main.view)
        self._armed = ""
        """What the last key asked to have confirmed."""

    def paste(self, text: str) -> None:
        main = self._main
        if isinstance(main.page, QuestionPage):
            main.page.paste(text)
            return
        main.page = None
        main.cards.release_keys()
        main.stage.release_keys()
        self._draft.paste(text)
        self._edited()

    async def press(self, key: str, character: str) -> None:
        """`character` is empty unless the key prints one."""
        main = self._main
        armed, self._armed, main.hint = self._armed, "", ""
        was_selecting = bool(main.get_selected_text())
        main.clear_selection()
        if was_selecting and key == "ctrl+c":
            return  # It was copied as it was selected.
        main.cards.update()
        if main.page and self._on_page(main.page, key, character):
            return
        if main.cards.has_keys and press_on_card(main, self._draft, self._app.send, key, character):
            return
        if main.stage.remark and self._on_remark(main.stage.remark, key):
            return
        if main.stage.has_keys and self._on_stage(key, character):
            return
        if main.menu.chosen and self._on_menu(key):
            return
        match key:
            case "shift+tab":
                main.menu.offer(())
                if main.cards.card:
                    main.turn_to_card()
            case _ if key in TURNING and not main.ending:
                self._turn(key)
            case "pageup" | "pagedown":
                main.scroller.page(STEPS[key])
            case "ctrl+home":
                main.scroller.to_start()
            case "ctrl+end":
                main.scroller.to_end()
            case "ctrl+o":
                main.scroller.fold_all()
            case "escape":
                self._escape(armed)
            case "ctrl+c" if self._composer.text and not main.ending:
                self._composer.remember(without_token(self._composer.text))
                self._clear()
            case _ if key in _QUITTING and (main.ending or not self._composer.text):
                self._quit(key, armed)
            case "enter":
                self._enter()
            case "up" | "down" if self._draft.recall(-STEPS[key]):
                main.menu.offer(())
            case _:
                await self._edit(key, character)

    def _on_page(self, page: LinkPage | QuestionPage, key: str, character: str) -> bool:
        if isinstance(page, QuestionPage):
            self._app.leave() if key in _QUITTING else page.press(key, character)
        elif key == "ctrl+y":
            self._app.copy_to_clipboard(page.link)
            page.is_copied = True
        elif character or key in ("enter", "escape", *_QUITTING):
            self._main.page = None
            return not character
        return True

    def _on_stage(self, key: str, character: str) -> bool:
        main, stage = self._main, self._main.stage
        if stage.would_pick(character) and (answer := main.cards.answer_for(character)):
            stage.take_keys()
            main.hint = f"The card's `{answer.label}` has that letter too. Answer the card first."
            return True
        if (hint := stage.press(key, character)) is not None:
            main.hint = hint
            if stage.remark:
                self._draft.interrupt()
            return True
        if character:
            letter = stage.letter
            stage.release_keys()
            self._draft.type(letter)
            return False
        return key not in ("shift+tab", *TURNING)

    def _on_remark(self, remark: Remark, key: str) -> bool:
        """Until it is sent or given up, keys only edit it."""
        stage, text = self._main.stage, self._composer.text.strip()
        is_sent = key == "enter" and not self._composer.before_cursor.endswith("\\")
        if is_sent or key in ("escape", "ctrl+c"):
            if text:
                self._composer.remember(text)
            self._clear()
            stage.remark = None
            stage.take_keys()
            if is_sent:
                remark.send(text)
            return True
        return key in ("shift+tab", *TURNING, *_QUITTING)

    def _turn(self, key: str) -> None:
        main, view = self._main, self._view
        main.menu.offer(())
        if key == "ctrl+t":
            main.stage.open_list()
        elif key == "ctrl+r":
            main.hint = "" if main.stage.open_nearest_review() else "No proposal is open."
        elif view.has_threads and view.may("thread.start"):
            main.stage.close()
            view.starts_thread = not view.starts_thread
        else:
            main.hint = "You cannot start a thread in this room."

    def _on_menu(self, key: str) -> bool:
        menu = self._main.menu
        word = re.split(r"\s", self._composer.before_cursor)[-1]
        is_wanted = menu.is_steered or word.lower() not in ("", menu.chosen.lower())
        if key in ("up", "down"):
            menu.move(STEPS[key])
        elif key == "tab" or (key == "enter" and is_wanted and self._enter_completes(word)):
            self._composer.write(f"{menu.chosen} ", over=len(word))
            self._edited()
        else:
            return False
        return True

    def _enter_completes(self, word: str) -> bool:
        """An argument, such as a member's name, may be whole as it is."""
        return self._main.menu.is_steered or word[:1] in ("/", "@")

    def _escape(self, armed: str) -> None:
        main, run = self._main, self._view.current.running
        if main.menu.suggestions:
            main.menu.offer(())
        elif main.stage.shown:
            main.stage.take_keys()
        elif main.scroller.place is not None:
            main.scroller.to_end()
        elif run and self._view.may("run.abort") and not main.ending:
            if armed == run.run_id:
                self._app.send(f"/abort {run.run_id}")
            else:
                self._armed, main.hint = run.run_id, f"Esc again stops {run.run_id}."

    def _quit(self, key: str, armed: str) -> None:
        if self._main.ending or not self._view.me or armed == key:
            self._app.leave()
        elif self._app.owns_room:
            # A key that is pressed twice out of habit must not put everyone out.
            self._composer.put("/quit")
            self._main.hint = "Enter closes the room for everyone. Ctrl+C stays."
        else:
            self._armed, self._main.hint = key, f"{key.title()} again quits."

    def _enter(self) -> None:
        main, text = self._main, self._composer.text
        name = parse(text)[0]
        if self._composer.before_cursor.endswith("\\"):
            self._composer.write("\n", over=1)
        elif name == "/quit":
            self._app.leave()
        elif main.ending or not self._view.me or not (name or self._view.workspace):
            main.hint = "Not sent: you are not in the room yet."
        elif why := self._draft.why_unread():
            self._clear()
            main.hint = f"Not sent: {why}"
        elif _BARE_ANSWER.fullmatch(text.strip()) and self._may_mean_a_card():
            self._clear()
            main.hint = "Not sent. To answer a card, press Shift+Tab first."
        elif _BARE_ANSWER.fullmatch(text.strip()) and main.stage.shown:
            self._clear()
            main.hint = "Not sent. Esc goes back to the review."
        elif text.strip():
            if not answers_a_card(name):
                main.stage.close()
            self._composer.remember(without_token(text))
            self._clear()
            main.scroller.to_end()
            self._app.send(text, lambda: self._give_back(text))

    def _may_mean_a_card(self) -> bool:
        cards = self._main.cards
        return self._view.may("approval.decide") and (bool(cards.card) or cards.is_settling)

    def _give_back(self, text: str) -> None:
        if parse(text)[0] not in ("", "/say", "/tell"):
            return
        if self._composer.text:
            self._main.hint = "That was not sent. Up brings it back."
        else:
            self._composer.put(text)

    def _clear(self) -> None:
        self._draft.clear()
        self._main.menu.offer(())

    async def _edit(self, key: str, character: str) -> None:
        if character or key in _NEW_LINE:
            self._draft.type(character or "\n")
        else:
            await self._composer.edit_by(key)
        self._edited(is_typing=bool(character))

    def _edited(self, *, is_typing: bool = True) -> None:
        before, menu = self._composer.before_cursor, self._main.menu
        if self._main.stage.remark:
            return
        name, words = parse(self._composer.text)
        if is_typing and words and name in ("", "/say"):
            self._app.signal_typing()
        query = None if name else completion.file_query(before)
        if query is None or not self._view.may("file.find"):
            menu.offer(completion.for_command(before, self._view))
            return

        def found(paths: Sequence[str]) -> None:
            if self._composer.before_cursor == before:
                menu.offer([completion.Suggestion(f"@{path}", path) for path in paths])

        wanted = query.casefold()
        menu.offer([each for each in menu.suggestions if wanted in each.label.casefold()])
        self._app.find_files(query, found)
