"""The commands that start, list, turn to and end threads, and take back what they may do."""

from collections.abc import Sequence
from itertools import count, groupby

from moothall import amounts
from moothall.cli.text import visible
from moothall.errors import Invalid, MoothallError, NotFound
from moothall.v1.thread_pb2 import DiffFile, LeftOut, Patch
from moothall_terminal.commands.command import Context, calling, command
from moothall_terminal.view import proposals, thread_notices
from moothall_terminal.view.entries import Diff
from moothall_terminal.view.screen import DIM, YELLOW


@command("/thread TEXT", "thread.start")
async def start(room: Context, words: str) -> None:
    """Ask in a new thread, which works in its own copy."""
    if not words:
        raise Invalid("Say what the thread is to do, as in /thread fix the failing test.")
    view, started = room.view, await room.call("thread.start", text=words)
    if (view.current, view.starts_thread) == (room.thread, room.starts_thread):
        view.turn_to(view.thread(started.thread_id))
        room.print(f"Your prompts now go to {started.thread_id}. /switch main goes back.", DIM)


@command("/threads", "thread.list")
async def list_threads(room: Context, _: str) -> None:
    """List the open threads, and say which need you."""
    view, listed = room.view, (await room.call("thread.list")).threads
    for each in listed:
        thread = view.thread(each.thread_id)
        needs = view.needs_me(thread)
        facts = (
            view.state_of(thread),
            "needs you" * needs,
            *(f"card {card}" for card in view.cards_of(thread)),
            each.proposal_id and f"proposal {each.proposal_id}",
            f"spent {amounts.spending(each.spent)}",
        )
        about = f"{', '.join(filter(None, facts))}. By {view.who(each.owner)}: {each.title}"
        room.print(f"{each.thread_id} {about}", YELLOW if needs else "")
    if not listed:
        room.print("No thread is open but the main one.")
    if view.may("prompt.submit"):
        room.print(_destination(room), DIM)


@command("/switch THREAD", "thread.list", words=["main", "new"])
async def switch(room: Context, words: str) -> None:
    """Watch and prompt a thread: its id, main, or new."""
    view, name = room.view, words.lower()
    if name == "new":
        view.turn_to(view.current, starts_thread=True)
    elif name == "main":
        view.turn_to(view.main)
    elif not name:
        raise Invalid("Use /switch with a thread's id, main or new. /threads lists them.")
    # A script can name a thread that has not reached this client yet.
    elif name in view.threads or name in await _open_ids(room):
        view.turn_to(view.thread(name))
    else:
        raise NotFound(f"There is no thread {name[:40]!r}. /threads lists them.")
    room.print(_destination(room), DIM)


@command("/update [THREAD]", "thread.update")
async def update(room: Context, words: str) -> None:
    """Merge the workspace's later changes into a thread."""
    await room.call("thread.update", thread_id=room.thread_id(words))


@command("/end [THREAD] [discard]", "thread.close")
async def end(room: Context, words: str) -> None:
    """Close a thread, and delete its copy."""
    named = words.lower().removesuffix("discard")
    view, thread_id = room.view, room.thread_id(named.strip())
    if named == words.lower():
        await _check_holds_no_work(room, thread_id)
    await room.call("thread.close", thread_id=thread_id)
    if view.current.id == thread_id:
        # A guest's next words must not fall into the workspace's own thread unasked.
        view.turn_to(view.main, starts_thread=view.me != "host")
        room.print(_destination(room), DIM)


revoke = calling(
    "/revoke MEMBER", "leave.revoke", "member_id", "Take back their leave to run commands."
)


@command("/network [revoke NAME]", "network.list", "network.revoke", words=["revoke"])
async def network(room: Context, words: str) -> None:
    """List the names that commands may connect to, or take one back."""
    match words.lower().split():
        case ["revoke", name]:
            await room.call("network.revoke", name=name)
        case []:
            allowed = (await room.call("network.list")).allowed
            told = [thread_notices.network_allowance(each).text for each in allowed]
            for line in told or ["No network name is allowed. A command that wants one asks."]:
                room.print(line)
        case _:
            raise Invalid("Use /network, or /network revoke HOST[:PORT].")


async def show_diff(room: Context, thread_id: str) -> None:
    for page in count():
        shown = await room.call("thread.diff", thread_id=thread_id, page=page)
        if not page:
            size = thread_notices.size(shown.files) if shown.files else "nothing"
            room.print(f"{thread_id} has changed {size}.")
            print_files(room, shown.files, shown.left_out)
        print_patches(room, shown.patches)
        if not shown.more:
            return


def print_files(room: Context, files: Sequence[DiffFile], left_out: Sequence[LeftOut]) -> None:
    for line in (*map(proposals.file_line, files), *proposals.left_out(left_out)):
        room.output.add(line)


def print_patches(room: Context, patches: Sequence[Patch]) -> None:
    for path, parts in groupby(patches, lambda patch: patch.path):
        heading = f"In {visible(path, exact=True)}"
        room.output.add(Diff(heading, "".join(part.diff for part in parts)))


async def _check_holds_no_work(room: Context, thread_id: str) -> None:
    """Nothing brings a deleted copy back."""
    how = f"To delete it all the same, type /end {thread_id} discard."
    try:
        files = (await room.call("thread.diff", thread_id=thread_id)).files
    except NotFound:
        raise
    except MoothallError as error:
        raise Invalid(f"{thread_id} may hold changes. {error.message} {how}") from None
    if files and room.view.thread(thread_id).outcome not in ("branched", "declined"):
        size = thread_notices.size(files)
        raise Invalid(f"{thread_id} has changes that the workspace lacks: {size}. {how}")


async def _open_ids(room: Context) -> list[str]:
    return [each.thread_id for each in (await room.call("thread.list")).threads]


def _destination(room: Context) -> str:
    view = room.view
    if view.starts_thread:
        return "Your next prompt starts a new thread."
    where = view.current.id or "the main thread"
    return f"Your prompts go to {where}." if view.may("prompt.submit") else f"You watch {where}."
