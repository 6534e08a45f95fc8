import { useState } from "preact/hooks";
import type { Thread } from "../../room/thread";
import type { Entry, RoomView } from "../../room/view";

export type Unread = (thread: Thread) => Entry[];

/** What each conversation has gained since the page opened, or since it was last shown. */
export function useUnread(view: RoomView, shown?: Thread): Unread {
  const [read] = useState(
    () => new Map([view.main, ...view.threads.values()].map((x) => [x, x.entries.length])),
  );
  if (shown) read.set(shown, shown.entries.length);
  return (thread) => thread.entries.slice(read.get(thread) ?? 0);
}
