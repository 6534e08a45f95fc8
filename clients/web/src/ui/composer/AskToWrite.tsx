import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { ops } from "../../client/operations";
import type { Visit } from "../../client/visit";
import { useAction } from "../hooks";
import { Problem } from "../Text";

export function AskToWrite({ visit }: { visit: Visit }) {
  const [note, setNote] = useState("");
  const [open, setOpen] = useState(false);
  const field = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => field.current?.focus(), [open]);
  const { run, busy, problem } = useAction();
  if (visit.view.hasCard("accessRequested")) {
    return (
      <p class="ask" role="status">
        The host has your request to write.
      </p>
    );
  }
  if (!open) {
    return (
      <p class="ask">
        You can watch and chat.
        <button type="button" class="link" onClick={() => setOpen(true)}>
          Ask to write
        </button>
      </p>
    );
  }
  const ask = async (event: Event) => {
    event.preventDefault();
    if (!busy && (await run(() => visit.call(ops.requestAccess, { note })))) setOpen(false);
  };
  return (
    <form class="ask" onSubmit={ask}>
      <input
        aria-label="Note for the host"
        placeholder="Add a note, if you like"
        ref={field}
        maxLength={300}
        value={note}
        onInput={(event) => setNote(event.currentTarget.value)}
      />
      <button type="submit">Ask the host</button>
      <Problem text={problem} />
    </form>
  );
}
