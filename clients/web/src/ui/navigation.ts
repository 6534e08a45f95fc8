// What the page shows. The browser's history holds it, so Back and a reload work. The address never
// changes, since it is the room's link.

import { useLayoutEffect, useReducer } from "preact/hooks";

export interface Screen {
  /** Absent for a thread that is yet to be started. */
  threadId?: string;
  /** In place of the conversation: one of the thread's proposals, or its changes so far. */
  proposalId?: string;
  showsChanges?: boolean;
}

const MOVED = "popstate";

function current(): Screen {
  return history.state ?? { threadId: "" };
}

export function go(screen: Screen): void {
  if (JSON.stringify(screen) !== JSON.stringify(current())) history.pushState(screen, "");
  dispatchEvent(new Event(MOVED));
}

/** `onMove` is called after each `go`, and each step back or forward. */
export function useScreen(onMove: () => void): Screen {
  const [, redraw] = useReducer<number, void>((count) => count + 1, 0);
  useLayoutEffect(() => {
    const moved = () => {
      onMove();
      redraw();
    };
    addEventListener(MOVED, moved);
    return () => removeEventListener(MOVED, moved);
  }, []);
  return current();
}
