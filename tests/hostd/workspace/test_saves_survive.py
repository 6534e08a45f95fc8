"""An editor's saves race a real room's writes, edits, undos and redos, and no saved byte is lost.

Left to chance, a save would almost never fall between two system calls. So the seed picks the
calls before which hostd is held up while the editor's thread takes a step.
"""

import os
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from moothall.errors import MoothallError
from moothall_hostd.workspace import file_syscalls
from support.models.scripted import call

NAME, ROUNDS = "raced.txt", 16
SYSTEM_CALLS = {
    "look": [(os, "open"), (os, "lstat")],
    "rename": [(os, "rename"), (os, "replace"), (file_syscalls, "_rename")],
    "finish": [(os, "unlink")],
}
# A lease can hold the editor up until hostd has finished.
PATIENCE_SECONDS = 0.05
RENAME = os.rename


class Editor:
    """Each save adds a line to what the file holds."""

    def __init__(self, file):
        self.file, self.saved = file, []
        self._unfinished = None

    def missing(self):
        return set(self.saved) - set(self.file.read_text().splitlines(keepends=True))

    def step(self, style):
        """A save in place takes two steps: it opens the file, and then it writes."""
        if self._unfinished:
            self.finish()
        elif not self.missing():
            text, line = self.file.read_text(), f"saved {len(self.saved)}\n"
            self.saved.append(line)
            if style == "rename":
                self.file.with_name("editor.tmp").write_text(text + line)
                RENAME(self.file.with_name("editor.tmp"), self.file)
            elif style == "append":
                self._unfinished = self.file.open("a"), line
            else:
                self._unfinished = self.file.open("w"), text + line

    def finish(self):
        if self._unfinished:
            (opened, text), self._unfinished = self._unfinished, None
            with opened:
                opened.write(text)


@pytest.mark.parametrize("seed", [1, 2])
async def test_no_saved_byte_is_lost(open_room, workspace, monkeypatch, stack, seed):
    (file := workspace / NAME).write_text("top\n")
    chance, editor, thread = random.Random(seed), Editor(file), ThreadPoolExecutor(1)
    stack.callback(thread.shutdown)
    racing, steps, outcomes = None, [], Counter()

    def interrupted(kind, system_call):
        def after_a_step_of_the_editor(*arguments, **options):
            concerns_file = any(x in str(arguments) for x in (NAME, ".moothall-"))
            if kind == racing and concerns_file and chance.random() < 0.2 + (kind != "look") / 2:
                style = chance.choice(["rename", "truncate", "append"])
                steps.append(thread.submit(editor.step, style))
                wait(steps[-1:], PATIENCE_SECONDS)
            return system_call(*arguments, **options)

        return after_a_step_of_the_editor

    for kind, places in SYSTEM_CALLS.items():
        for module, name in places:
            monkeypatch.setattr(module, name, interrupted(kind, getattr(module, name)))
    room = await open_room(mode="edits")

    async def run(tool, **arguments):
        room.model.replies += [[call(tool, path=NAME, **arguments)], ["Done."]]
        await room.host.run()

    async def carry_out(operation, line, race):
        nonlocal racing
        if operation == "write":
            await run("read")
        content, racing = file.read_text() + line, race
        try:
            if operation == "write":
                await run("write", content=content)
            elif operation == "edit":
                await run("edit", old="top\n", new=f"top\n{line}")
            else:
                await room.host.call(operation)
        except MoothallError:
            outcomes["refused"] += 1
        racing = None
        thread.submit(editor.finish).result()

    operations = ["write", "edit", "run.undo", "run.redo"]
    for number in range(ROUNDS):
        operation = operations[number % len(operations)]
        # An undo needs a change that no save has followed, and a redo needs an undo.
        for preparation in {"run.undo": ["edit"], "run.redo": ["edit", "run.undo"]}.get(
            operation, []
        ):
            await carry_out(preparation, f"prepared {number}\n", None)
        await carry_out(operation, f"agent {number}\n", chance.choice(list(SYSTEM_CALLS)))
        assert not editor.missing(), f"seed {seed}, round {number}, {operation}"
        assert [each.name for each in workspace.iterdir()] == [NAME]
    assert [step.exception() for step in steps] == [None] * len(steps)
    assert (len(editor.saved) > 5, outcomes["refused"] > 0) == (True, True)
    assert room.host.seen("run.redone")
