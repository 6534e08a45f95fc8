import type { Visit } from "../client/visit";
import { MODES } from "../room/notices";
import type { Thread } from "../room/thread";
import type { RoomView } from "../room/view";
import { oneLine } from "../text/visible";

const TAINT = "It holds words from someone other than the host, so its writes and commands ask.";

export function StatusLine({ visit, thread }: { visit: Visit; thread: Thread }) {
  const { view, ending, trouble } = visit;
  const connection = ending ? "Disconnected" : trouble ? "Reconnecting" : "Connected";
  return (
    <footer>
      <span role="status" class={`connection ${connection.toLowerCase()}`}>
        {connection}
      </span>
      <span class="model" title={oneLine(view.model)}>
        {oneLine(view.model)}
      </span>
      <span title={MODES[view.mode]}>{oneLine(view.mode)} mode</span>
      <span>{contextUsed(thread)}</span>
      <span>{costSoFar(view)}</span>
      {view.status?.tainted && (
        <span class="taint" title={TAINT}>
          main thread tainted
        </span>
      )}
    </footer>
  );
}

export function contextUsed({ context }: Thread): string {
  return `context ${context?.window ? Math.round((100 * context.tokens) / context.window) : 0}%`;
}

export function costSoFar(view: RoomView): string {
  return view.cost().replace(/^\$/, "cost $");
}
