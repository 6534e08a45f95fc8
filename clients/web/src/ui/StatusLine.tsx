import type { Visit } from "../client/visit";
import { MODES } from "../room/notices";
import type { RoomView } from "../room/view";
import { oneLine } from "../text/visible";

export function StatusLine({ visit }: { visit: Visit }) {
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
      <span>{contextUsed(view)}</span>
      <span>{costSoFar(view)}</span>
    </footer>
  );
}

export function contextUsed({ context }: RoomView): string {
  return `context ${context?.window ? Math.round((100 * context.tokens) / context.window) : 0}%`;
}

export function costSoFar(view: RoomView): string {
  return view.cost().replace(/^\$/, "cost $");
}
