import type { ComponentChildren } from "preact";
import type { Thread } from "../../room/thread";
import { oneLine } from "../../text/visible";
import { Icon } from "../Icon";
import { go } from "../navigation";

interface Props {
  thread: Thread;
  what: string;
  children?: ComponentChildren;
}

/** Above a diff: what it is, and the way back to its thread. */
export function ReviewBar({ thread, what, children }: Props) {
  return (
    <div class="bar with-back">
      <button
        type="button"
        class="quiet"
        aria-label={`Back to thread ${thread.id}`}
        onClick={() => go({ threadId: thread.id })}
      >
        <Icon name="back" />
      </button>
      <h2 class="gist">{what}</h2>
      <p class="gist whose">
        {thread.id} · <bdi>{oneLine(thread.title)}</bdi>
      </p>
      {children}
    </div>
  );
}
