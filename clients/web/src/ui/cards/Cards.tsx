// The questions that wait for the host. They stand outside the conversation, where nobody else's
// text can be, and one at a time, so that a new one never takes the place of one being read.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Visit } from "../../client/visit";
import type { Thread } from "../../room/thread";
import { oneLine } from "../../text/visible";
import { CardFrame } from "./CardFrame";

export function Cards({ visit, thread }: { visit: Visit; thread: Thread }) {
  const [chosen, choose] = useState("");
  const dock = useRef<HTMLDivElement>(null);
  const hadFocus = useRef(false);
  // Whoever answers gets every thread's. A guest gets those of the run that they are watching, and
  // finds held prompts in the queue, and their own request where they made it.
  const cards = [...visit.view.cards.values()].filter(
    (card) => visit.may(card.operation) || (card.stopsRun && card.threadId === thread.id),
  );
  const card = cards.find(({ id }) => id === chosen) ?? cards[0];
  // When the focused button goes, the keyboard lands on the dock and never on another answer.
  hadFocus.current = dock.current?.contains(document.activeElement) ?? false;
  useLayoutEffect(() => {
    if (hadFocus.current && document.activeElement === document.body) dock.current?.focus();
  });
  const next = card && cards[(cards.indexOf(card) + 1) % cards.length];
  return (
    <div class="dock" ref={dock} tabIndex={-1}>
      {card && next && next !== card && (
        <p class="more">
          Card {cards.indexOf(card) + 1} of {cards.length}
          <button type="button" class="link" onClick={() => choose(next.id)}>
            Next: {oneLine(next.heading)}
          </button>
        </p>
      )}
      {card && <CardFrame key={card.id} visit={visit} card={card} />}
    </div>
  );
}
