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
    <div class="bar wide">
      <button
        type="button"
        class="quiet"
        aria-label={`Back to thread ${thread.id}`}
        onClick={() => go({ threadId: thread.id })}
      >
        <Icon name="back" />
      </button>
      <div class="bar-title">
        <h2 class="gist">{what}</h2>
        <p class="gist">
          {thread.id} · <bdi>{oneLine(thread.title)}</bdi>
        </p>
      </div>
      {children}
    </div>
  );
}
