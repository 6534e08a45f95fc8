// What is going on now: the run, the queue, who is typing, and a lost connection.

import { ops } from "../client/operations";
import type { Visit } from "../client/visit";
import type { Thread } from "../room/thread";
import type { Prompt, RoomView } from "../room/view";
import { oneLine } from "../text/visible";
import { useAction, useNow } from "./hooks";
import { Name, Problem } from "./Text";

const TYPING_MS = 5000;

export function Activity({ visit, thread }: { visit: Visit; thread: Thread }) {
  const { view, trouble } = visit;
  const { run, problem } = useAction();
  const now = useNow();
  const abort = (prompt: Prompt, label: string) =>
    visit.may(ops.abortRun) &&
    prompt.author.id === view.me && (
      <button
        type="button"
        class="link"
        key={prompt.runId}
        onClick={() => run(() => visit.call(ops.abortRun, { runId: prompt.runId }))}
      >
        {label}
      </button>
    );
  return (
    <>
      {thread.queue.size > 0 && (
        <ol class="queue" aria-label="Queue" tabIndex={thread.queue.size > 2 ? 0 : undefined}>
          {thread.waiting().map((prompt) => (
            <li key={prompt.runId}>
              <span class="tag">
                {view.cards.has(prompt.runId) ? "Held for the host" : "Queued"}
              </span>
              <Name who={prompt.author} />
              <bdi class="gist">{oneLine(prompt.text.slice(0, 200).replace(/\n+/g, " "))}</bdi>
              {abort(prompt, "Withdraw")}
            </li>
          ))}
        </ol>
      )}
      <div class="activity">
        {trouble ? (
          <span class="trouble">Reconnecting. Nothing is lost meanwhile.</span>
        ) : (
          (thread.running || view.waitsForBudget(thread)) && (
            <>
              <span class="pulse" />
              <span>{doing(view, thread)}</span>
              {thread.running && abort(thread.running, "Stop")}
            </>
          )
        )}
        <span class="typing">{typing(view, now)}</span>
      </div>
      <Problem text={problem} />
    </>
  );
}

function doing(view: RoomView, thread: Thread): string {
  if (view.waitsForBudget(thread)) return "Waiting for the host to allow more spending";
  if (!view.cardsOf(thread).some((card) => card.stopsRun)) return "The agent is working";
  if (view.role === "device") return "Waiting for you";
  const answerers = [...view.members.values()].filter((x) => ["host", "device"].includes(x.role));
  return answerers.some((x) => x.here)
    ? "Waiting for the host"
    : "Waiting for the host, who is away";
}

function typing(view: RoomView, now: number) {
  const [first, ...others] = [...view.typing].filter(([, at]) => now - at < TYPING_MS);
  if (!first) return null;
  if (others.length) return `${others.length + 1} people are typing`;
  return (
    <>
      <bdi>{oneLine(view.person(first[0]).name)}</bdi> is typing
    </>
  );
}
