import type { Ending, Remedy } from "../client/endings";
import type { Visit } from "../client/visit";
import { oneLine } from "../text/visible";

const REMEDIES: Record<Remedy, string> = {
  knock: "Knock again",
  reconnect: "Try again",
  newSeat: "Take a new seat",
};

export function Ended({ visit, ending }: { visit: Visit; ending: Ending }) {
  const { title, advice, remedy } = ending;
  return (
    <div class="ended">
      <div role="alert">
        <h2>{title}</h2>
        <p>{oneLine(advice)}</p>
      </div>
      {remedy && (
        <button type="button" onClick={() => visit.recover(remedy)}>
          {REMEDIES[remedy]}
        </button>
      )}
    </div>
  );
}
