"""Which thread runs next, when more want to than the room runs at once."""

from collections import Counter

from moothall_hostd.room import budgets
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.state.run import Run, RunState
from moothall_hostd.room.state.thread import Thread


def next_thread(state: RoomState) -> Thread | None:
    """The turn goes to whoever has the fewest runs at work, and then to whoever waited longest.

    The main thread takes no turn, and neither does a run that waits for the host.
    """
    threads, paused = state.threads.in_copies(), budgets.paused(state)

    def waits(run: Run) -> bool:
        is_paused = run.state is RunState.WORKING and run.author in paused
        return is_paused or run.waits_for_host

    running = (thread.run for thread in threads if thread.run)
    working = Counter(run.author for run in running if not waits(run))
    if working.total() >= state.options.threads_at_once:
        return None

    def place(run: Run) -> tuple[int, int, int]:
        return working[run.author], state.threads.last_turn.get(run.author, 0), int(run.id[1:])

    ready = [run for thread in threads if (run := thread.next_run(paused))]
    return state.threads[min(ready, key=place).thread_id] if ready else None
