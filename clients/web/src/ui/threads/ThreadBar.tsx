// Above a conversation: which thread it is, and what can be done with it.

import { useState } from "preact/hooks";
import { ops } from "../../client/operations";
import type { Visit } from "../../client/visit";
import type { Thread } from "../../room/thread";
import { oneLine } from "../../text/visible";
import { AnswerButton } from "../cards/AnswerButton";
import { useAction } from "../hooks";
import { go } from "../navigation";
import { Name, Problem } from "../Text";

export function ThreadBar({ visit, thread }: { visit: Visit; thread: Thread }) {
  const { id: threadId, title, owner } = thread;
  const [isClosing, setClosing] = useState(false);
  const { run, busy, problem } = useAction();
  const update = () => busy || run(() => visit.call(ops.updateThread, { threadId }));
  const close = () => run(() => visit.call(ops.closeThread, { threadId }));
  const manages = visit.manages(thread);
  return (
    <div class="bar">
      <h2 class="gist">
        <bdi>{threadId ? oneLine(title) : "Main thread"}</bdi>
      </h2>
      <p class="gist whose">
        {threadId ? `${threadId} · ` : "The host's live files, and the room's chat"}
        {threadId && <Name who={visit.view.person(owner)} />}
      </p>
      {threadId && !thread.isClosed && (
        <div class="bar-actions">
          {thread.hasCopy && visit.may(ops.diffThread) && (
            <button type="button" onClick={() => go({ threadId, showsChanges: true })}>
              Changes
            </button>
          )}
          {thread.hasCopy && manages && (
            <button
              type="button"
              title="Merge the host's later edits into this thread's copy"
              aria-disabled={busy}
              onClick={update}
            >
              Update
            </button>
          )}
          {manages && (
            <button type="button" aria-expanded={isClosing} onClick={() => setClosing(!isClosing)}>
              {isClosing ? "Keep it" : "Close"}
            </button>
          )}
        </div>
      )}
      {isClosing && manages && (
        <p class="bar-question">
          Closing deletes its copy, with any change that the host has not taken.
          <AnswerButton class="danger" disabled={busy} onAnswer={close}>
            Close the thread
          </AnswerButton>
        </p>
      )}
      <Problem text={problem} />
    </div>
  );
}

export function NewThread() {
  return (
    <div class="new-thread">
      <h2>Start a thread</h2>
      <ol>
        <li>
          <strong>Ask.</strong> The agent works in its own copy of the project, so you wait for
          nobody. Everyone here can watch.
        </li>
        <li>
          <strong>Propose.</strong> When you are content, send the changes as one diff.
        </li>
        <li>
          <strong>The host decides.</strong> Until then, nothing touches their files.
        </li>
      </ol>
    </div>
  );
}
