import type { Visit } from "../client/visit";
import { MODES } from "../room/notices";
import { contextUsed, costSoFar } from "../text/figures";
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
