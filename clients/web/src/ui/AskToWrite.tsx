import { useState } from "preact/hooks";
import { ops } from "../client/operations";
import type { Visit } from "../client/visit";
import { useAction } from "./hooks";
import { Problem } from "./Text";

export function AskToWrite({ visit }: { visit: Visit }) {
  const [note, setNote] = useState("");
  const { run, busy, problem } = useAction();
  if ([...visit.view.cards.values()].some((card) => card.kind === "access")) {
    return (
      <p class="ask" role="status">
        You have asked to write. The host has yet to answer.
      </p>
    );
  }
  const ask = async (event: Event) => {
    event.preventDefault();
    if (!busy && (await run(() => visit.call(ops.requestAccess, { note })))) setNote("");
  };
  return (
    <form class="ask" onSubmit={ask}>
      <span>You can watch and chat. To prompt the agent, ask the host.</span>
      <input
        aria-label="Note for the host"
        placeholder="Add a note"
        maxLength={300}
        value={note}
        onInput={(event) => setNote(event.currentTarget.value)}
      />
      <button type="submit">Ask to write</button>
      <Problem text={problem} />
    </form>
  );
}
